//! `podtask-operator`, under exactly the rights of its own manifests.

mod rights;
mod running;
pub mod scene;
mod schedule;
mod schema;
mod workloads;
