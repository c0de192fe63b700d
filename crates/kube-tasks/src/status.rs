//! What a task reports.

pub use kube_tasks_core::{
    AttemptOutcome, AttemptRecord, BrakeRecord, Conclusion, Counts, HistoryEntry, Inherited,
    PodProgress, PodState, Reason, StoredProgress, TaskJobProgress, TaskPodStatus, Wait,
    WaitStatus,
};

pub use crate::task::output::resource::{TaskOutput, TaskOutputSpec};
