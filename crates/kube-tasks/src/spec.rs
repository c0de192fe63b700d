//! The parts of a [`Policy`](crate::Policy) and of a [`TaskJob`](crate::TaskJob).
//!
//! ```
//! use std::time::Duration;
//!
//! use kube_tasks::spec::{Canary, Timeouts};
//! use kube_tasks::{Policy, TaskJob, TaskSpec};
//!
//! let mut spec = TaskSpec::new([TaskJob::new("compact").arg("table", "orders")]);
//! spec.policy = Policy::default()
//!     .max_in_flight(2)
//!     .canary(Canary::default().soak(Duration::from_mins(10)))
//!     .timeouts(Timeouts::default().gate(Duration::from_hours(1)));
//! assert_eq!(serde_json::json!(spec)["canary"]["soak"], "10m");
//! ```

pub use kube_tasks_core::{
    Canary, Concurrency, PodFilter, Pool, Timeouts, Window, ZonePolicy, backon,
};
