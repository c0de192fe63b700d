//! Maintenance tasks across the pods of a cluster.
