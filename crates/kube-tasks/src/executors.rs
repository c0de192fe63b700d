//! Ready-made steps. Make one, set its options, and call `work`.
//!
//! ```
//! use kube_tasks::executors::{Exec, Restart};
//!
//! let drain = Exec::new(["nodetool", "drain"]).container("cassandra").work().repeatable();
//! let work = drain.then(Restart::new().work());
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Run a command in a container, with the feature `exec` | `Exec` |
//! | Check a pod, with the feature `http` | `Probe` |
//! | Run a batch Job beside each pod | [`RunJob`] |
//! | Restart each pod | [`Restart`] |
//! | Restart only the pods that are behind an `OnDelete` template | [`Roll`] |
//! | Have Kubernetes restart whole StatefulSets | [`RestartStatefulSet`] |
//! | Replace a pod with an empty one | [`DeletePodAndVolumes`] |
//! | Decommission and remove the last pods | [`ScaleIn`] |
//! | Ask the target's own controller | [`Delegate`] |
//!
//! Your own step is an async function, or a [`PodExecutor`](crate::PodExecutor) with a [`Handle`].

pub use kube_tasks_core::{Handle, Impact};

pub use crate::blanking::Secrets;
#[cfg(feature = "http")]
pub use crate::task::executor::Probe;
pub use crate::task::executor::{
    Delegate, DeletePodAndVolumes, Restart, RestartStatefulSet, Roll, RunJob, ScaleIn,
    TargetExecutor,
};
#[cfg(feature = "exec")]
pub use crate::task::executor::{Exec, ExecOutput};
pub use crate::task::ready_action::{ReadyAction, ReadyVerdict};
