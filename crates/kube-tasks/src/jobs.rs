//! Owns `batch/v1` Jobs: creates, gates, updates and prunes them, and records each result.
//!
//! ```
//! # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! # #[kube(group = "example.com", version = "v1", kind = "Schema", namespaced)]
//! # struct SchemaSpec { version: String }
//! use kube::ResourceExt;
//! use kube_tasks::jobs::{DesiredJob, JobContext, JobOwner};
//! use kube_tasks::{Result, async_trait, names};
//!
//! #[async_trait]
//! impl JobOwner for Schema {
//!     async fn jobs(&self, _: &JobContext) -> Result<Vec<DesiredJob>> {
//!         let job = serde_json::from_value(serde_json::json!({
//!             "metadata": {"name": names::object(&format!("migrate-{}", self.name_any()))},
//!             "spec": {"template": {"spec": {
//!                 "containers": [{"name": "migrate", "image": "migrate", "args": [self.spec.version]}],
//!             }}},
//!         }))?;
//!         // Runs once for each version.
//!         Ok(vec![DesiredJob::new(job, &self.spec.version)])
//!     }
//! }
//! ```
//!
//! Implement [`JobOwner`] on your resource. Then call [`JobSync::sync`] from your own reconciler, or
//! add [`OwnerStatus`] and let a [`JobController`] do the rest.
//!
//! These are Kubernetes Jobs, and have nothing to do with a task's [jobs](crate::TaskJob). To run
//! one beside each pod of a task, use [`RunJob`](crate::executors::RunJob).
//!
//! Each Job has a name and a run key. Its result is recorded on the owner before a TTL or pruning
//! can remove it, and that key does not run again.
//!
//! # What is applied
//!
//! Jobs are written by server-side apply, and only when a hash of the desired Job changes. So
//! server defaults, the order of environment variables and other managers' fields do not count as
//! drift, and a manual edit is not undone until the desired Job changes. Labels, annotations,
//! `parallelism`, `suspend`, `backoffLimit`, `maxFailedIndexes`, `activeDeadlineSeconds`,
//! `podReplacementPolicy` and the size of an indexed Job change in place. Everything else follows
//! `on_change`.
//!
//! | Default, unless the Job sets the field | Why |
//! |---|---|
//! | `podReplacementPolicy: Failed`, if it needs one pod and may try again | Kubernetes would otherwise start a second pod while the first is shutting down. Any other Job keeps Kubernetes' default, under which an evicted pod counts as failed. |
//! | `backoffLimit: 0`, if it is not `repeatable` | Kubernetes would run it up to seven times |
//! | `restartPolicy: Never` | Kubernetes would otherwise run a failed container again |
//!
//! `ttlSecondsAfterFinished` is set once the result is recorded and `on_result` has succeeded. A
//! Job that has ended is then also suspended, so that it does not run if it is restored from a
//! backup. Jobs are deleted with foreground propagation, and with UID and resourceVersion
//! preconditions.
//!
//! Only Jobs that the library created or adopted are pruned. Before it first uses a name, the
//! library checks once whether a Job of that name exists, even if the gate is closed. If one does:
//!
//! - It is adopted if the owner controls it, or if nothing controls it and it has all the desired
//!   labels. Any other Job of that name is an error.
//! - An adopted Job counts as the run of the desired key if it also has the desired annotations.
//!   Otherwise it counts as an earlier run.
//! - An adopted Job's pods are not watched. They are listed at each sync until the Job ends.
//!
//! # When a Job has succeeded
//!
//! A Job's result is its own `Complete` or `Failed` condition, checked against its pod. The message
//! of a failure names the container and its exit code.
//!
//! | Case | Result |
//! |---|---|
//! | The pod exits with 0 after it was evicted or deleted | Failed. A program that is told to stop may exit with 0 before its work is done. |
//! | The Job is `Complete`, but its pod ended and went while no operator was watching | Unknown, with the reason `PodVanished` |
//! | The template's containers have ended, and a sidecar that a webhook injected runs on | That of those containers. If the sidecar still runs 30 seconds later, the Job is deleted. |
//! | A second container of the template runs on | The Job stays `Running`, with the reason `SidecarRunning`. Make that container a native sidecar. |
//!
//! A finished key stays finished when its owner is edited by `kubectl replace`, or is restored from
//! a backup with its annotations under the same namespace and name. To run it again, change the
//! key.
//!
//! # States
//!
//! | State | Reason | Means |
//! |---|---|---|
//! | `Undecided` | The owner's own, or `Undecided` | The owner has not decided about the Job of this name, so it is left as it is |
//! | | `Invalid` | The desired Job is malformed, or desired twice |
//! | `Gated` | `Gated` | The owner's gate is closed, and its message says why |
//! | `Queued` | `Queued` | It waits for its turn |
//! | | `EarlierRun`, or the reason why the earlier Job is stuck | An earlier Job of the same name has yet to end |
//! | | `Error` | The API server refuses to create the Job |
//! | `Running` | `Running` | |
//! | | `FailedCreate` | Its pods are refused, as by a quota |
//! | | The scheduler's or kubelet's, such as `Unschedulable`, or else `Pending` | Its pod cannot start |
//! | | `SidecarRunning` | Its first container has ended, and another runs on |
//! | | `Suspended`, `CrashLoopBackOff`, `Terminating` | It is suspended, a container keeps crashing, or a pod is past its grace period |
//! | `Stopping` | `Pruned`, `Replaced` | It is no longer desired, or makes way for a new one |
//! | `Retrying`, `Failed` | The Job's own, such as `BackoffLimitExceeded`, or else `Failed` | It failed |
//! | | `StartTimeout` | Its pods could not start within `start_timeout` |
//! | | `PodStopped` | Its pod exited with 0, but only after it was evicted or deleted |
//! | | The container's, such as `Error` | Its work failed beside an injected sidecar |
//! | `Retrying`, `Unknown` | `Deleted`, `Vanished` | Someone else removed it before it ended |
//! | | `PodVanished` | It is `Complete`, but its pod went before its end was seen |
//! | `Succeeded` | `Succeeded` | |
//!
//! `JobsProgressing` is True while any Job is unfinished. If a Job is stuck, the condition has that
//! Job's reason. `JobsDegraded` is True with the reason `Error`, or with the reason of a Job that
//! failed or was lost. Otherwise each condition is False with `AsExpected`, or Unknown with `Error`
//! if the sync as a whole failed.
//!
//! Errors are collected for each Job, and retried with a backoff that starts at 0.5 s and doubles
//! up to a minute.
//!
//! # Events
//!
//! | On | Reason | When |
//! |---|---|---|
//! | A Job owner | `JobFailed`, `JobUnknown` | An attempt ended badly |
//! | | `InvalidSpec`, `SyncFailed`, `StatusFailed` | The owner cannot be parsed, synced or given its status |
//! | Its Jobs | `JobCreated`, `JobUpdated`, `JobDeleted` | The write was made |
//! | | `CreateJobFailed`, `UpdateJobFailed`, `DeleteJobFailed`, `ReleaseJobFailed` | The write failed. To release a Job is to remove its finalizer. |
//!
//! # Limits
//!
//! - The record is an annotation of the owner, of at most 128 KiB: about 600 Jobs with short names
//!   and keys. Further Jobs get an error.
//! - In a Job that needs several pods, only Kubernetes judges each pod. It takes an evicted pod
//!   that exits with 0 for a success if the pod ends before the Job controller has seen the
//!   eviction, or if the Job has a `podFailurePolicy`.
//! - A record that is corrupt, or copied from an object of another name or namespace, stops all
//!   syncs of the owner until the annotation is removed.
//! - A restore of etcd rolls the record back too, so a key that ran after the snapshot runs again.
//!   You do not need to restart the operator after a restore.
//! - A Job that is pruned or replaced while it runs has no result, and its key can run again.
//! - Every Job has a finalizer, so the library assumes that a Job it meant to create and cannot
//!   find was never created. If the operator dies just after a create, and someone strips the
//!   finalizer and deletes the Job before the operator is back, the Job is created again.
//! - When someone deletes a Job, the finalizer holds it for ten minutes at most. If its owner is
//!   not synced in that time, its outcome is unknown.

mod context;
mod controller;
mod desired;
mod engine;
mod manifest;
mod memory;
mod observed;
mod orphan_finalizers;
mod owner;
mod pass;
mod record;
mod refusal;
mod report;
mod standalone;
mod status;
mod steps;

pub use context::JobContext;
pub use controller::JobController;
pub use desired::DesiredJob;
pub use kube_tasks_core::jobs::{JobPolicy, JobState, OnChange};
pub use owner::{JobOwner, OwnerStatus};
pub(crate) use refusal::{awaits_first_pod, refusal};
pub use report::{JobReport, JobView};
pub use standalone::JobSync;
