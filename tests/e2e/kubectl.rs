//! `kubectl task`, as a process.

mod habits;
pub mod plugin;
mod real_node;
mod running;
mod steering;
mod troubles;
mod tutorial;
