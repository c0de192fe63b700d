//! The client-free half of kube-tasks: types, conditions, the ledger and the planner.
//!
//! Depend on `kube-tasks`. This crate promises nothing of its own: any path in it may change in any
//! release, even that of a type which `kube-tasks` re-exports.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod annotations;
pub mod conditions;

#[doc(hidden)]
pub mod claim;
#[doc(hidden)]
pub mod completion;
#[doc(hidden)]
pub mod drain;
#[doc(hidden)]
pub mod event;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod freeze;
#[doc(hidden)]
pub mod grammar;
#[doc(hidden)]
pub mod history;
#[doc(hidden)]
pub mod jobs;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod mark;
#[doc(hidden)]
pub mod order;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod planner;
#[doc(hidden)]
pub mod pods;
#[doc(hidden)]
pub mod pool;
#[doc(hidden)]
pub mod runs;
#[cfg(feature = "schedule")]
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod selector;
#[doc(hidden)]
pub mod signature;
#[doc(hidden)]
pub mod spec;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod time;
#[doc(hidden)]
pub mod timeline;
#[doc(hidden)]
pub mod value_key;
#[doc(hidden)]
pub mod view;
#[doc(hidden)]
pub mod well_known;
#[doc(hidden)]
pub mod workload;
#[doc(hidden)]
pub mod workload_id;

mod containers;
mod progress;
mod reason;
mod retry;
mod status;
mod stored_progress;

pub use backon;
pub use history::AttemptOutcome;
pub use ledger::{Handle, Impact};
pub use planner::{ErrorKind, Inherited};
pub use progress::{
    Conclusion, Counts, Phase, PodProgress, PodState, Progress, TaskJobProgress, Wait,
};
pub use reason::Reason;
pub use retry::RetryPolicy;
pub use spec::{
    Canary, Concurrency, PodFilter, Policy, Pool, TaskJob, TaskSpec, Timeouts, Window, ZonePolicy,
};
pub use status::{Recalled, ShardStatus, Status, TaskPodStatus, TaskStatus, WaitStatus};
pub use stored_progress::StoredProgress;
pub use value_key::ValueKey;
