//! Tasks: the traits that an operator's author implements, the executors, and the private driver
//! that runs them.

mod args;
pub(crate) mod chooser;
pub(crate) mod command;
pub(crate) mod context;
pub(crate) mod controller;
pub(crate) mod driver;
pub(crate) mod executor;
pub(crate) mod found_pods;
pub(crate) mod guard;
pub(crate) mod headway;
pub(crate) mod output;
pub(crate) mod packed_pod;
pub(crate) mod policy;
pub(crate) mod ready_action;
mod registry;
pub(crate) mod resource;
mod roles;
pub(crate) mod selected_pods;
pub(crate) mod selection;
pub(crate) mod shard;
pub(crate) mod source;
pub(crate) mod target;
pub(crate) mod target_snapshot;
pub(crate) mod values;
pub(crate) mod work;
pub(crate) mod workloads;
