//! The testkit against real control planes.

mod cluster;
#[cfg(target_os = "linux")]
mod confinement;
mod containers;
mod faults;
#[cfg(target_os = "linux")]
mod leftovers;
mod node;
mod process;
mod servers;
mod serving;
mod watches;
mod workloads;
