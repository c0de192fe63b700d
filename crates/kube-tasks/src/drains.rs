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
//!
//! # The budgets
//!
//! | PodDisruptionBudget | Has | Allows |
//! |---|---|---|
//! | `db-drain-held` | The *held* pods, which need a hand-over or are not known yet | No eviction. Its `minAvailable` is 999999. |
//! | `db-drain-free`, or `db-drain-free-<shard>` | The other pods, which are *free* | What `maxUnavailable` has left. Held pods that are down count, and so do pods that tasks have out. |
//!
//! A shard's free budget is closed too while a role may be moving:
//!
//! - One of the owner's runs has a pod of the shard out. The run closes the budget before its first
//!   step, and that outlasts a crash.
//! - No Ready pod needs a hand-over, and a pod is down or cannot be asked. If all are up, it stays
//!   closed for a minute after the last primary.
//!
//! It opens again only after its pods have been asked anew. The owner's runs pass both budgets. Any
//! other disruptive task, such as a PodTask, does not begin a held pod unless it passes budgets. So
//! a task that hands over by itself has to pass them. A free pod that stops answering while such a
//! task has it out stays free.
//!
//! The budgets select by labels, so they also have a Job's pod that shares the target's. Give such
//! a pod labels of its own. If another budget has one of the names, as for an owner of another
//! kind, the name gets the owner's kind too: `db-valkey-drain-held`.
//!
//! Kubernetes evicts no pod that has two budgets. If another budget has one of the pods, the
//! operator removes its own, and says so with the reason `OtherBudget`. It still hands over, but a
//! drain no longer waits for that.
//!
//! An alert on budgets that lack healthy pods fires for a closed one. Leave out those with the
//! label `kube-tasks.io/drains-of`.
//!
//! # The run
//!
//! A node is draining if it is cordoned, or has the taint `karpenter.sh/disrupted`,
//! `karpenter.sh/disruption` or `ToBeDeletedByClusterAutoscaler`. `Controller::drain_signs`
//! replaces that list. Once a held pod has been on such a node for 15 seconds (`Hold::delay`), the
//! run `node-drain` takes it:
//!
//! | Step | Does |
//! |---|---|
//! | Yours | Hand over. The pod starts over if it gets the role back before it is gone: if it says yes again, or if its label has gone and returned. |
//! | `release` | Takes the pod out of the budgets for up to 12 seconds, so that the drain evicts it. kubectl evicts by name, and would otherwise evict the successor too. |
//! | `move` | Deletes the pod if it is still there, and waits for its successor |
//!
//! - It has every promise of a task, and takes the same lock. A freeze holds it, but no window or
//!   pool does.
//! - It goes ahead of the tasks of any operator, as soon as the pods that they have begun are done.
//!   If it then waits ten seconds for a pod or a gate, they go on in the meantime. Of the tasks
//!   that have not started, only a repair passes it.
//! - A pod that is tied to its node, as by a local volume, gets your steps and is then free, for
//!   the drain to evict. If it keeps its label even so, a second run deletes it. If it is not
//!   Ready, the first does. A pod that has come back to the node in spite of the drain is not
//!   removed again.
//! - It also moves a free pod off a draining node, if the shard has no heir elsewhere, if a roll
//!   keeps its budget closed, or if the pod is not Ready and the shard is closed for lack of a
//!   primary.
//! - It runs again after a failure if your steps are repeatable, after five seconds at first and
//!   five minutes at most. Otherwise, and after a cancel, uncordon the node and drain it anew.
//!
//! Look for an heir in a gate or in your first step. A run that waits in a later step has its pod
//! half way, so nothing passes it, not even the move of that heir. The drain is then held until you
//! uncordon the heir's node.
//!
//! # Rights
//!
//! `manifests` grants all of these. Nodes and volumes are cluster-scoped, so it prints a
//! ClusterRole for them even with `--namespace`.
//!
//! | On | Verbs |
//! |---|---|
//! | `poddisruptionbudgets` | list, watch, create, update, patch, delete |
//! | `nodes` | list, watch. The process has one watch, and keeps only names and taints. |
//! | `persistentvolumeclaims`, `persistentvolumes` | get |
//! | The owner's kind | list, watch |
//! | `pods`, `pods/eviction` | Those of a `Restart` |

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
