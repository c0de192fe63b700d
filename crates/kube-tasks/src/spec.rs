//! The parts of a spec.

pub use kube_tasks_core::{Canary, Concurrency, PodFilter, Timeouts, Window, ZonePolicy, backon};
