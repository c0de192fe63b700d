//! `podtask-operator`, under exactly the rights of its own manifests.

mod long_answers;
mod rights;
mod running;
pub mod scene;
mod schedule;
mod schema;
mod workloads;
