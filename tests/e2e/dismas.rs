//! `dismas-agent`, as processes, under exactly the rights of its own manifests.

mod faults;
mod fleet;
mod process;
mod scene;
