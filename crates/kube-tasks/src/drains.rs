//! Hands a primary over before a node drain evicts it, with no webhook.
//!
//! You say which pods need a hand-over, and which steps make one. A closed PodDisruptionBudget then
//! *holds* those pods. When the node of one is drained, a [run](crate::runs) does the steps and moves the
//! pod. The other pods are *free*: they are evicted as usual, within `maxUnavailable`.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::Pod;
//! use kube::{Client, CustomResourceExt, runtime::controller::Action};
//! use kube_tasks::drains::Hold;
//! use kube_tasks::runs::{Reconciler, Reports, Run, TaskSync};
//! use kube_tasks::{Attempt, Controller, Outcome, Result, Work, operator::Operator, pods::is_ready};
//!
//! #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
//! struct DatabaseSpec { image: String }
//!
//! async fn reconcile(db: Arc<Database>, runs: TaskSync<Database>, _: Client) -> Result<Action> {
//!     // The target is the StatefulSet of the owner's name.
//!     let report = runs.hold(&db, Hold::asking(is_primary));
//!     // `Reports` also puts the conditions into your status.
//!     Ok(Reports::from(&report).action())
//! }
//!
//! async fn hand_over(pod: Pod, attempt: Attempt) -> Result<Outcome> {
//!     if !is_ready(&pod) || !is_primary(pod.clone()).await? {
//!         return Ok(Outcome::Succeeded);
//!     }
//!     let pods = attempt.shard_pods().await?;
//!     let Some(heir) = pods.iter().find(|it| is_ready(it) && !attempt.is_draining(it)) else {
//!         return Ok(Outcome::NotStarted("no replica is Ready on a node that stays".into()));
//!     };
//!     switch_over(&pod, heir).await?;
//!     Ok(Outcome::Succeeded)
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let commands = Controller::<Run>::new().on_drain(Work::per_pod(hand_over).repeatable());
//!     let (runs, engine) = TaskSync::new(commands);
//!     Operator::new("database-operator")
//!         .crd(Database::crd())
//!         .controller(engine)
//!         .controller(Reconciler::new(runs, reconcile))
//!         .main()
//! }
//! # async fn is_primary(_: Pod) -> Result<bool> { Ok(false) }
//! # async fn switch_over(_: &Pod, _: &Pod) -> Result<()> { Ok(()) }
//! ```
//!
//! The owner's other runs pass these budgets, and keep a shard's closed while they have a pod of it out. Any
//! other disruptive task waits before a held pod, unless it [ignores budgets](crate::Work::ignore_disruption_budgets).
//!
//! **A held pod keeps its node from being consolidated,** since autoscalers look at budgets before they
//! choose a node. While the operator is down, this lifts the budgets of the owner `db`:
//!
//! ```sh
//! kubectl delete poddisruptionbudgets -l kube-tasks.io/drains-of=db
//! ```

pub(crate) mod command;
mod hold;
pub(crate) mod owners;
pub(crate) mod relocate;
mod report;

pub use hold::Hold;
pub(crate) use hold::Roles;
pub use report::DrainReport;

/// The keys of the taints that show a drain by default: a cordon's, Karpenter's two, and the cluster
/// autoscaler's. [`Controller::drain_signs`](crate::Controller::drain_signs) takes others.
pub const SIGNS: [&str; 4] = [
    crate::runtime::nodes::CORDON,
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "ToBeDeletedByClusterAutoscaler",
];
