//! `podtask-operator`, under exactly the rights of its own manifests.

mod builder;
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
pub mod story;
pub mod workloads;
