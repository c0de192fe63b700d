//! Replicas, shutdown, metrics and health, on real operator processes.

mod election;
pub mod endpoints;
mod namespaces;
mod shutdown;
