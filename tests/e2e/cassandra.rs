//! The Cassandra example, as a process, seen only through its objects and its requests.

mod commands;
mod crashes;
mod crds;
mod faults;
mod input;
mod kubectl;
mod queue;
mod refresh;
mod replacenode;
mod restart;
mod scene;
mod schedule;
mod security;
mod status;
mod takeover;
mod task;
mod upstream;
