//! Tells someone how each Job ended, at least once.
//!
//! ```no_run
//! # async fn example(reporter: impl kube_tasks::completion::Reporter) -> kube_tasks::Result<()> {
//! use std::time::Duration;
//!
//! use kube_tasks::completion::Courier;
//!
//! let courier = Courier::new(reporter).attempts(20).delete_after(Duration::from_secs(600));
//! courier.run(kube::Client::try_default().await?).await?;
//! # Ok(())
//! # }
//! ```
//!
//! A [`Reporter`] says which Jobs, and makes one attempt. A [`Courier`] does the rest: it records
//! the result on the Job, keeps the Job until that is delivered, and paces the attempts. Run it as
//! a controller, or call [`Courier::sync`] from your own.
//!
//! # The callback
//!
//! ```text
//! POST /orders/17
//! Idempotency-Key: <the Job's UID>
//!
//! {"namespace":"shop","name":"order-17","failed":true,"reason":"OOMKilled","exitCode":137,"pod":"order-17-x8k2p","finishedAt":"2027-01-15T08:00:00Z"}
//! ```
//!
//! The receiver must be idempotent. It gets the callback again, with the same key and completion,
//! if its answer is lost or if the operator dies before it has recorded that answer. A stale cache
//! or a failed write does not cause a repeat.
//!
//! If the URL is unusable, the courier gives up at once.
//!
//! | `reason` | When |
//! |---|---|
//! | `Completed` | It succeeded |
//! | The container's, such as `Error` or `OOMKilled` | A container exited with another code than 0 |
//! | The pod's, such as `Evicted`, or else `PodFailed` | The pod failed with no such container |
//! | The Job's, such as `DeadlineExceeded`, or else `Failed` | The Job failed for a reason of its own |
//! | `PodStopped` | The pod exited with 0, but only after it was evicted or deleted |
//! | `PodVanished` | The Job has ended, and its pod either disappeared before its end was seen or is stuck on a dead node |
//! | `JobDeleted` | The Job was deleted before it ended |
//!
//! # When a Job has ended
//!
//! A sidecar can keep a pod running after its work is done. So a reporter can *follow* the
//! container that does the work. If you name no container and a webhook has injected one into the
//! pod, the containers of the Job's template are followed together.
//!
//! | Case | The Job has ended |
//! |---|---|
//! | No container is followed, or the Job needs several pods to succeed | When it gets the condition `Complete` or `Failed` |
//! | The followed container exits with 0 | At once, even if sidecars still run |
//! | It exits with 0 after the pod was told to stop, or in that same second | When the Job gets one of those conditions. Unless another pod has done the work, that is a failure with the reason `PodStopped`, since a program that is stopped may exit with 0 before its work is done. |
//! | It fails, and the pod ends, is being deleted or restarts it, by its own `restartPolicy` or the pod's | When the Job gets one of those conditions, since Kubernetes may retry |
//! | It fails and a sidecar keeps the pod running, on the last try that `backoffLimit` allows | At once, unless the Job has a `podFailurePolicy` or the container a `restartPolicy` of its own. Then the next row applies. |
//! | It fails and a sidecar keeps the pod running, on an earlier try | If the pod still runs when its grace period and 30 s more have passed since the failure. Kubernetes never retries a pod that keeps running. |
//! | The Job has the condition `FailureTarget`, but a pod does not stop, as on a dead node | When the pod's grace period and 30 s more have passed |
//! | The Job is deleted before any of these | At once, as a failure with the reason `JobDeleted` |
//!
//! A failure is attributed to the followed container first, then to those of the template, and
//! never to a native sidecar of the template. A pod that cannot be scheduled or pull its image may
//! yet run, so it is not reported. Give such Jobs an `activeDeadlineSeconds`.
//!
//! The time of the next attempt is stored on the Job, so neither a restart nor an event brings it
//! forward. An attempt that a crash cuts short is not counted, and is repeated after the timeout or
//! the backoff, whichever is longer.
//!
//! # TTL and deletion
//!
//! When the courier first sees a Job, it moves `ttlSecondsAfterFinished` into its record, and puts
//! it back on delivery. So until then the TTL cannot delete the Job, or the pod that holds the exit
//! code. A TTL that is set later, as a `JobOwner` does, is left alone. When it expires, the courier
//! treats that like any other deletion.
//!
//! The courier also adds the finalizer `kube-tasks.io/report-completion`. When a Job is deleted,
//! the finalizer holds it as follows:
//!
//! - Normally the Job is held until its completion is delivered, its attempts run out, or
//!   `hold_deletion` has passed and one last attempt has failed. That time counts from when an
//!   operator first sees the deletion, so downtime does not use it up.
//! - A Job that had not ended is held for 30 s at most, because its pods keep running while it is
//!   held.
//! - A Job whose record is unreadable, or that the reporter no longer wants, is released after
//!   `hold_deletion` without a report, and does not get its TTL back. It gets the warning event
//!   `DeliveryGivenUp`. An unreadable record causes `DeliveryBlocked` before that.
//!
//! # Limits
//!
//! - A Job that comes and goes while the operator is down is never seen. Create Jobs with the
//!   finalizer (`completion::FINALIZER`) to prevent that.
//! - Pods get no finalizer. If the only pod of a Job that the courier knows is deleted while the
//!   operator is down, nothing shows whether it had finished or was evicted. It is then reported as
//!   a failure with the reason `PodVanished`, even if the Job is `Complete`.
//! - Only a running operator removes the finalizer. After uninstalling, use
//!   `kubectl patch job NAME --type=merge -p '{"metadata":{"finalizers":null}}'`, which removes any
//!   others too.
//! - If a courier's URL comes from the Job, whoever may create a Job chooses where the operator
//!   sends a POST, using the operator's client certificate. If the receiver refuses it, that person
//!   can read the start of the response in the Job's events.
//! - Only one courier can report a given Job. The controller caches all Jobs and their pods in its
//!   namespaces. With `manualSelector`, pods are not watched, so a followed container is noticed
//!   only when the Job changes.
//!
//! The events `CompletionDelivered`, `DeliveryFailed` and `DeliveryGivenUp` follow each attempt.
//! `DeliveryBlocked` says that the record cannot be read, or that the reporter has panicked.

mod announce;
mod controller;
mod courier;
#[cfg(feature = "http")]
mod http;
mod mirror;
mod pass;
mod record;
mod reporter;

pub use courier::Courier;
pub use kube_tasks_core::completion::{Completion, DELIVERY, FINALIZER, REDELIVER};
pub use reporter::{CompletionReport, Reporter};

#[cfg(feature = "http")]
pub use self::http::HttpReporter;
