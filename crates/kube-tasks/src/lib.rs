//! Crash-safe maintenance across a cluster's pods, for Kubernetes operators.
//!
//! A [`Task`] is a custom resource of yours. It names a [`Target`], a list of [jobs](TaskJob) and a
//! [`Policy`]. Each job names a [`Command`], whose [`Work`] runs a [`PodExecutor`] on each pod. The
//! [`Controller`] reconciles the tasks: it queues them, limits how many pods run at once, and
//! writes status. It records each attempt in the task's *ledger* before making it. After a crash it
//! polls the work again, repeats it if it is idempotent, or waits for a person.
//!
//! ```no_run
//! use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
//! use kube_tasks::{Attempt, Controller, Policy, Restart, Work};
//! use kube_tasks::{TargetRef, Task, TaskJob, TaskSpec, TaskStatus};
//! # use {kube::CustomResource, schemars::JsonSchema, serde::{Deserialize, Serialize}};
//!
//! #[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Chore", namespaced)]
//! #[kube(status = "TaskStatus")]
//! struct ChoreSpec { database: String, #[serde(flatten)] task: TaskSpec }
//!
//! impl Task for Chore {
//!     type Target = StatefulSet;
//!     type Status = TaskStatus;
//!     fn target(&self) -> TargetRef { TargetRef::named(&self.spec.database) }
//!     fn jobs(&self) -> Vec<TaskJob> { self.spec.task.jobs.clone() }
//!     fn policy(&self) -> Policy { self.spec.task.policy.clone() }
//! }
//!
//! async fn flush(pod: Pod, attempt: Attempt) -> kube_tasks::Result<()> { Ok(()) }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! Controller::<Chore>::new()
//!     .command("flush", Work::per_pod(flush).repeatable())
//!     .command("restart", Restart::new().work())
//!     .run(kube::Client::try_default().await?)
//!     .await?;
//! # Ok(())
//! # }
//! ```
//!
//! Steps compose: [`Work`] has sequences, guards, cleanup, values and a live choice of the next pod,
//! and [`testing`] runs all of that without a cluster.
//!
//! An operator that already has a reconciler needs no second CRD: [`runs`] lets it ask for the same
//! work, such as a [`Roll`] or a [`ScaleIn`], whenever its own resource changes.
//!
//! A handler's [`Error`] says whether to try again, and people steer a running task with
//! [`annotations`]. Beside tasks, [`jobs`] owns batch Jobs, [`completion`] reports how they ended,
//! and [`agent`] runs work on every replica. An [`Environment`] and an [`Election`] serve them all.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `exec` | `Exec`, which runs a command in a container |
//! | `http` | `http::PodHttp` and `http::UrlHttp`, HTTP clients for pods and for URLs, and `Probe` |
//! | `metrics` | `Metrics`, on your Prometheus registry |
//! | `operator` | `operator::Operator`, the flags, logs, signals and manifests of a binary |
//! | `schedule` | `schedule::ScheduleController`, which creates tasks on a cron line |
//! | `backoff` | a [`RetryPolicy`] from the `backoff` crate's `ExponentialBackoff` |
//!
//! # Versions
//!
//! The application depends on `kube` 5 and `k8s-openapi` 0.29 itself, and chooses the Kubernetes
//! version and TLS through their features. It runs on tokio 1. The other types in signatures are
//! those of `serde` 1, `serde_json` 1, `schemars` 1, `http` 1, `futures` 0.3, `clap` 4 and `jiff`
//! 0.2, which is `k8s_openapi::jiff`. `backon` and `prometheus_client` are re-exported.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod agent;
pub mod choosers;
pub mod completion;
pub mod error;
pub mod executors;
#[cfg(feature = "http")]
pub mod http;
pub mod jobs;
pub mod names;
#[cfg(feature = "operator")]
pub mod operator;
pub mod pods;
pub mod rbac;
pub mod runs;
pub mod runtime;
#[cfg(feature = "schedule")]
pub mod schedule;
pub mod spec;
pub mod status;
pub mod store;
pub mod testing;

mod address;
mod blanking;
mod task;
#[cfg(test)]
mod tests;

pub use async_trait::async_trait;
#[doc(inline)]
pub use error::{Error, Result};
#[doc(inline)]
pub use executors::{Restart, Roll, ScaleIn};
pub use kube_tasks_core::{
    Phase, Policy, Progress, Recalled, RetryPolicy, Status, TaskJob, TaskSpec, TaskStatus,
    ValueKey, annotations, conditions,
};
pub use runtime::environment::Environment;
pub use task::chooser::Candidates;
pub use task::command::{Command, Gate};
pub use task::context::Context;
pub use task::controller::Controller;
pub use task::executor::{Attempt, Outcome, PodExecutor};
pub use task::guard::Guard;
pub use task::resource::{TargetRef, Task};
pub use task::target::Target;
pub use task::work::Work;

use kube_tasks_core::text;
