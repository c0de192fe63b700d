//! The Cassandra example, as a process, seen only through its objects and its requests.

mod busy;
mod commands;
mod crashes;
mod crds;
mod drained;
mod faults;
mod input;
mod kubectl;
mod queue;
mod rebuild;
mod recording;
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
