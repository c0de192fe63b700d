//! Crash-safe maintenance across a cluster's pods, for Kubernetes operators.
//!
//! You write what happens to one pod. The engine queues the work, takes down no pod too many, and
//! records each attempt before it makes it. After a crash it polls the work again, repeats it if it is
//! idempotent, or waits for a person.
//!
//! # A roll with a hand-over
//!
//! This operator replaces the outdated pods of a StatefulSet whose update strategy is `OnDelete`. The
//! primary goes last and hands its role over first. It needs the feature `operator`.
//!
//! ```no_run
//! use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
//! use kube::{CustomResourceExt, ResourceExt};
//! use kube_tasks::{operator::Operator, pods::is_ready, *};
//!
//! /// What people create to ask for work. `TaskSpec` has the jobs and their policy.
//! #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Chore", namespaced, status = "TaskStatus")]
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
//! fn main() -> std::process::ExitCode {
//!     let roll = Work::per_pod(hand_over).named("hand over").repeatable()
//!         .then(Roll::new().work().named("replace").guard(still_a_replica))
//!         .finally(Work::per_pod(allow_election).named("allow election"))
//!         .choose_with(primary_last);
//!     let chores = Controller::<Chore>::new().command("roll", roll.with_gate(caught_up));
//!     Operator::new("chore-operator").crd(Chore::crd()).controller(chores).main()
//! }
//!
//! /// A step. A roll also takes pods that are broken, and those lead nobody.
//! async fn hand_over(pod: Pod, _: Attempt) -> Result<()> {
//!     if is_ready(&pod) { db::forbid_election_and_step_down(&pod).await } else { Ok(()) }
//! }
//!
//! /// Cleanup runs however the pod's work ends, and is retried until it works.
//! async fn allow_election(pod: Pod, _: Attempt) -> Result<()> {
//!     db::allow_election(&pod).await
//! }
//!
//! /// The gate holds the whole job, before each pod and after the last.
//! async fn caught_up(cx: Context<Chore>, _args: (), next: Option<Pod>) -> Result<Gate> {
//!     let next = next.map(|pod| pod.name_any());
//!     for pod in cx.pods().filter(|pod| pod.metadata.name != next) {
//!         if db::lags(&pod).await? {
//!             return Ok(Gate::wait(format!("{} is catching up", pod.name_any())));
//!         }
//!     }
//!     Ok(Gate::open())
//! }
//!
//! /// The chooser says which pod goes next.
//! async fn primary_last(pods: Candidates) -> Result<Candidates> {
//!     let mut primary = None;
//!     for pod in pods.ranked().filter(is_ready) {
//!         if db::is_primary(&pod).await? {
//!             primary = pod.metadata.name;
//!         }
//!     }
//!     Ok(pods.put_last(|pod| pod.metadata.name == primary, "it is the primary"))
//! }
//!
//! /// A guard holds one step on one pod, directly before each try.
//! async fn still_a_replica(pod: Pod, _: Attempt) -> Result<Guard> {
//!     let leads = is_ready(&pod) && db::is_primary(&pod).await?;
//!     Ok(if leads { Guard::start_over("it is the primary") } else { Guard::go() })
//! }
//! # mod db {
//! #     use {k8s_openapi::api::core::v1::Pod, kube_tasks::Result};
//! #     pub async fn forbid_election_and_step_down(_: &Pod) -> Result<()> { Ok(()) }
//! #     pub async fn allow_election(_: &Pod) -> Result<()> { Ok(()) }
//! #     pub async fn lags(_: &Pod) -> Result<bool> { Ok(false) }
//! #     pub async fn is_primary(_: &Pod) -> Result<bool> { Ok(false) }
//! # }
//! ```
//!
//! `db` is your client for the database. A Chore with `{database: db, jobs: [{command: roll}]}` then
//! runs it. The gate, the chooser and a guard are the only three things by which your code holds a pod.
//!
//! # Where to go next
//!
//! | To | See |
//! |---|---|
//! | Roll whenever your own resource changes, with no second CRD | [`runs`] |
//! | Hand over before a node drain evicts a primary | [`drains`] |
//! | Compose steps, and set their limits | [`Work`] |
//! | Take arguments | [`IntoCommand`] |
//! | Give a client or a password to your functions | [`with_state`] |
//! | Reach a pod | [`pods::pod_address`], or `http::PodHttp` |
//! | Use a ready-made step | [`executors`] |
//! | Say whether a failure may be retried | [`Error`] |
//! | Know exactly what the engine promises | [`Controller`] |
//! | Test without a cluster | [`testing`] |
//! | Pause, skip or cancel | [`annotations`] |
//! | Own batch Jobs, or report how they ended | [`jobs`], [`completion`] |
//! | Run something on every replica of an agent | [`agent`] |
//!
//! # Dependencies
//!
//! Your binary picks the Kubernetes version and the TLS provider:
//!
//! ```toml
//! k8s-openapi = { version = "0.29", features = ["earliest", "schemars"] }
//! kube = { version = "5.3", default-features = false, features = ["derive", "ring", "runtime", "rustls-tls"] }
//! schemars = "1"
//! serde = { version = "1", features = ["derive"] }
//! serde_json = "1"
//! ```
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `exec` | `executors::Exec`, which runs a command in a container |
//! | `http` | `http::PodHttp` and `http::UrlHttp`, HTTP clients for pods and for URLs, and `executors::Probe` |
//! | `metrics` | `runtime::Metrics`, on your Prometheus registry |
//! | `operator` | `operator::Operator`, the flags, logs, signals and manifests of a binary |
//! | `schedule` | `schedule::ScheduleController`, which creates tasks on a cron line |
//! | `backoff` | a [`RetryPolicy`] from the `backoff` crate's `ExponentialBackoff`. That crate is unmaintained (RUSTSEC-2025-0012). |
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
pub mod drains;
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
mod state;
mod task;
#[cfg(test)]
mod tests;

pub use async_trait::async_trait;
#[doc(inline)]
pub use error::{Error, Result};
#[doc(inline)]
pub use executors::{Restart, Roll, ScaleIn};
use kube_tasks_core::text;
pub use kube_tasks_core::{
    Phase, Policy, Progress, Recalled, RetryPolicy, Status, TaskJob, TaskSpec, TaskStatus,
    ValueKey, annotations, conditions,
};
pub use runtime::environment::Environment;
pub use state::with_state;
pub use task::chooser::Candidates;
pub use task::command::{Command, Gate, IntoCommand};
pub use task::context::Context;
pub use task::controller::Controller;
pub use task::executor::{Attempt, Outcome, PodExecutor};
pub use task::guard::Guard;
pub use task::resource::{TargetRef, Task};
pub use task::target::Target;
pub use task::work::Work;
