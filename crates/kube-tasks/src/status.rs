//! How far a task has come: its pods and its waits.
//!
//! ```
//! use k8s_openapi::jiff::Timestamp;
//! use kube_tasks::status::{PodState, StoredProgress};
//!
//! fn failed_pods(task: &impl kube_tasks::Task) -> Vec<String> {
//!     let stored = StoredProgress::read(task);
//!     let pods = stored.at(Timestamp::now()).pods();
//!     pods.iter().filter(|pod| pod.state == PodState::Failed).map(|pod| pod.name.to_owned()).collect()
//! }
//! ```
//!
//! These are the parts of a [`TaskStatus`](crate::TaskStatus), and of the [`Progress`](crate::Progress)
//! from which a [`Status`](crate::Status) of your own is written.

pub use kube_tasks_core::{
    AttemptOutcome, Conclusion, Counts, Inherited, PodProgress, PodState, Reason, ShardStatus,
    StoredProgress, TaskJobProgress, TaskPodStatus, Wait, WaitStatus,
};

pub use crate::task::output::resource::output_crd;
// The plugin reads what the engine stores. Users get it from the plugin.
#[doc(hidden)]
pub use crate::task::output::resource::TaskOutput;
