//! Ready-made steps.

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
