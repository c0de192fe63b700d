//! The testkit against real control planes.

mod cluster;
mod faults;
#[cfg(target_os = "linux")]
mod leftovers;
mod node;
mod process;
mod watches;
