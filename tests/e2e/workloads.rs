//! A target only names workloads, and each of those keeps its own rules.

mod clocks;
mod daemon_sets;
mod deployments;
mod locks;
pub mod scale_in;
mod selectors;
mod stateful_sets;
mod surges;
