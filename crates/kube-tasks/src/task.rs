//! Tasks: the traits that an operator's author implements, the executors, and the private driver
//! that runs them.

mod args;
pub(crate) mod command;
pub(crate) mod controller;
mod driver;
pub(crate) mod executor;
mod output;
mod packed_pod;
pub(crate) mod policy;
pub(crate) mod ready_action;
mod registry;
pub(crate) mod resource;
pub(crate) mod target;
mod target_snapshot;
pub(crate) mod work;
