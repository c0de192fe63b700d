//! `kubectl task`, as a process.

mod connection;
mod fleet;
mod grammar;
mod habits;
pub mod plugin;
mod pool_troubles;
mod pools;
mod put_back;
mod reach;
mod real_node;
mod running;
mod schedules;
mod shards;
mod steering;
mod troubles;
mod tutorial;
mod uninstall;
