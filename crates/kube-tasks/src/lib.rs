//! Maintenance tasks across the pods of a cluster.

#[cfg(feature = "http")]
pub mod http;
