//! Replicas, shutdown, metrics and health, on real operator processes.

mod election;
mod endpoints;
mod shutdown;
