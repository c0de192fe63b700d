use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a task waits or why it ended: the `reason` of its conditions and events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// The task's earliest start time is still ahead.
    Scheduled,
    /// Another task comes first on this target.
    Queued,
    /// The target does not exist.
    TargetMissing,
    /// The API server refuses or fails a request that the task depends on.
    ApiError,
    /// A command could not validate or order its job, and will be asked again.
    PreparationFailed,
    /// The task is paused.
    Paused,
    /// The target is frozen.
    Frozen,
    /// No maintenance window is open.
    OutsideWindow,
    /// The next pod does not exist.
    PodMissing,
    /// The next pod is not Ready.
    PodNotReady,
    /// The target cannot spare another pod: too many are down, or its own rollout is under way.
    PodsUnavailable,
    /// The command's gate says to wait.
    GateClosed,
    /// The command's gate, a guard or a chooser returned an error.
    GateError,
    /// The executor was refused before it did anything, for example by a PodDisruptionBudget.
    Refused,
    /// The canary pods are done and under observation.
    Soaking,
    /// The pause between two pods is not over.
    PauseBetweenPods,
    /// An attempt failed and the next one is not due yet.
    RetryBackoff,
    /// The executor cannot find out how an attempt is doing.
    PollFailing,
    /// The work has begun and is stuck, as when its Job's pod fits no node.
    WorkStuck,
    /// An attempt timed out or lost contact, and may still be running.
    AttemptOverdue,
    /// Nobody can tell whether an attempt took effect.
    OutcomeUnknown,
    /// The task starts nothing new and waits for the work in flight.
    Stopping,
    /// The task carries the ledger of another task.
    ForeignLedger,
    /// The task has started, but its ledger is gone.
    LedgerLost,
    /// The ledger is older than one that the task has had.
    LedgerRolledBack,
    /// The ledger cannot be decoded.
    LedgerCorrupt,
    /// The ledger has a format that a later release wrote.
    LedgerTooNew,
    /// Another controller began the task, which is watched for a moment before it is taken over.
    TakingOver,
    /// Another controller is advancing the task.
    ForeignController,
    /// Every job ran to its end and no pod failed.
    Succeeded,
    /// The task was a dry run, and the message holds its plan.
    DryRun,
    /// The spec or a steering annotation is invalid.
    InvalidSpec,
    /// The target was deleted or replaced during the run.
    TargetGone,
    /// The work failed on one pod or more, or on the target.
    WorkFailed,
    /// A before or after hook failed.
    HookFailed,
    /// The task ran past its deadline.
    DeadlineExceeded,
    /// The next pod was held back for longer than the gate timeout.
    GateTimeout,
    /// The task was cancelled or deleted.
    Cancelled,
    /// The task waits for the tasks that its `after` names.
    AwaitingTasks,
    /// The task waits for a person to approve a job, or the rest of it after its canaries.
    AwaitingApproval,
    /// A step's guard says to wait.
    GuardClosed,
    /// The command has deferred every pod that is left.
    PodsDeferred,
    /// A task that `after` names did not succeed.
    PrerequisiteFailed,
    /// Nobody approved in time.
    ApprovalTimeout,
    /// A pod's cleanup was given up, and is still owed.
    CleanupFailed,
    /// The run's owner has asked for another.
    Superseded,
    /// A pod's disruptive work is over, and the pod has yet to prove that it is back.
    Settling,
    /// A task has left a pod out of service.
    PodLeftOut,
    /// A canary was deleted or replaced before its soak was over.
    CanaryLost,
    /// A job has run on no pod, since the cluster took its pods away.
    PodsGone,
    /// A roll could not leave every pod current.
    PodsOutdated,
    /// The ledger has work that neither the spec nor a run's owner has asked for.
    LedgerEdited,
    /// The reconciler of a run's owner has not asked for what its Lease says.
    NotAskedFor,
    /// The task's pool has no place for it yet, or an earlier wave has yet to succeed.
    AwaitingPool,
    /// The task's pool has stopped, and waits for a person to resume it.
    PoolStopped,
    /// A job on one pod of each shard had no pod to choose from in some shard.
    ShardsMissed,
    /// A job that is only for some pods has found none of them.
    NoPodMatched,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
