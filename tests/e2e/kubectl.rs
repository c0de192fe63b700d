//! `kubectl task`, as a process.

mod connection;
mod grammar;
mod habits;
pub mod plugin;
mod put_back;
mod reach;
mod real_node;
mod running;
mod schedules;
mod steering;
mod troubles;
mod tutorial;
mod uninstall;
