//! `podtask-operator`, under exactly the rights of its own manifests.

mod gitops;
mod long_answers;
mod restarts;
mod rights;
mod running;
pub mod scene;
pub mod schedule;
mod schema;
mod secrets;
mod selectors;
pub mod workloads;
