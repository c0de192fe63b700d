//! The annotations that steer a task. They work on any CRD, whatever its schema.
//!
//! ```
//! # use kube_tasks_core as kube_tasks;
//! use kube_tasks::annotations::PAUSED;
//!
//! // A merge patch that pauses a task.
//! let pause = serde_json::json!({"metadata": {"annotations": {PAUSED: "true"}}});
//! ```
//!
//! After a pause, a pod that has begun still finishes its remaining steps. Such a pod can be
//! skipped only if its work has cleanup, and only between two attempts.
//!
//! After a cancel or a deletion, nothing new starts except cleanup and the `after` hook. The engine
//! cancels running work if the executor supports that, and holds the target until the work ends or
//! `timeouts.grace` passes. Cleanup does not overtake work that is still seen to run: after a
//! cancel it waits for that work, up to the attempt's timeout and its grace. A pod that is settling
//! gets `timeouts.grace` to finish. A disrupted pod that is not proven back by then is left out,
//! and so is each one that an abandoned task had out.
//!
//! A deleted task disappears at the latest after `timeouts.grace` plus twice `timeouts.call`, and
//! `timeouts.cleanup` if its job has cleanup, counted from when the running operator first sees the
//! deletion. If no operator will ever run again, `kubectl task release` removes the finalizer
//! `kube-tasks.io/work-in-flight`.
//!
//! In a `RestartStatefulSet`, skipping a pod skips its set. A rerun needs the same jobs, and
//! ignores `after`.

/// On a task: `true` lets the pods in flight finish and starts no more until it is removed.
pub const PAUSED: &str = "kube-tasks.io/paused";
/// On a task: `true` ends it once the work in flight has stopped, `abandon` ends it at once.
pub const CANCEL: &str = "kube-tasks.io/cancel";
/// On a task: the pods to leave out, separated by commas.
pub const SKIP: &str = "kube-tasks.io/skip";
/// On a task: settles unknown outcomes, as in `db-1=succeeded,db-2=failed,db-3=retry`. The
/// operator removes it once it has acted.
pub const RESOLVE: &str = "kube-tasks.io/resolve";
/// On a task: the stops for approval that it may pass, separated by commas. The stop before a job
/// has the job's name, and the one after its canaries is `JOB/canary`.
pub const APPROVE: &str = "kube-tasks.io/approve";
/// On a schedule: each new value creates one task now, whatever the schedule's ticks.
pub const TRIGGER: &str = "kube-tasks.io/trigger";
/// On a new task: the name of a finished task, whose failed and unknown pods alone are run.
pub const RERUN_FAILED: &str = "kube-tasks.io/rerun-failed";
/// On a new task: like [`RERUN_FAILED`], plus all that the finished task never reached.
pub const RERUN_UNFINISHED: &str = "kube-tasks.io/rerun-unfinished";
/// On a task: policy fields as a JSON object, which override those of the spec.
pub const POLICY: &str = "kube-tasks.io/policy";
/// On a target: any value but `false` holds every task on it. The value is shown as the reason.
pub const FROZEN: &str = "kube-tasks.io/frozen";
/// On a task: its ledger, written by the operator.
pub const LEDGER: &str = "kube-tasks.io/ledger";
