//! Unit tests of commands, with no cluster.
//!
//! [`Objects`] stands for the cluster. From it comes the [`Context`] to call a
//! command's methods with. [`run`] then takes the command's work through one pod, [`rank`] asks its
//! choosers, and [`SampleProgress`] feeds a status. Limits across pods, evictions and crashes need
//! the testkit. A command or a gate that is a function is simply called, with a clone of the context.
//! For a command of a run, the task is a [`Run::new`](crate::runs::Run::new).
//!
//! ```
//! use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
//! use kube_tasks::testing::{self, Objects};
//! use kube_tasks::status::PodState;
//! use kube_tasks::{Attempt, Error, Work};
//! # use kube_tasks::{TargetRef, Task, TaskJob, TaskStatus};
//! # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! # #[kube(group = "example.com", version = "v1", kind = "Chore", namespaced)]
//! # struct ChoreSpec {}
//! # impl Task for Chore {
//! #     type Target = StatefulSet;
//! #     type Status = TaskStatus;
//! #     fn target(&self) -> TargetRef { TargetRef::named("db") }
//! #     fn jobs(&self) -> Vec<TaskJob> { Vec::new() }
//! # }
//! use serde_json::{from_value, json};
//!
//! # #[tokio::main] async fn main() -> kube_tasks::Result<()> {
//! let labels = json!({"app": "db"});
//! let spec = json!({"selector": {"matchLabels": labels}, "template": {}});
//! let set: StatefulSet = from_value(json!({"metadata": {"name": "db"}, "spec": spec}))?;
//! let pod: Pod = from_value(json!({"metadata": {"name": "db-0", "labels": labels}}))?;
//! let cx = Objects::new().with(&pod).context(Chore::new("t", ChoreSpec {}), set)?;
//!
//! let upgrade = |_: Pod, _: Attempt| async { Err::<(), _>(Error::terminal("disk is full")) };
//! let undrain = |_: Pod, _: Attempt| async { Ok(()) };
//! let work = Work::per_pod(upgrade).named("upgrade").finally(Work::per_pod(undrain).named("undrain"));
//!
//! let run = testing::run(&work, &cx, "db-0").await?;
//! assert_eq!((run.state, run.steps), (PodState::Failed, vec!["upgrade".into(), "undrain".into()]));
//! # Ok(()) }
//! ```
//!
//! The client of a context can only get and list the objects that you gave it. Lists honour label
//! selectors.

mod objects;
mod pod_run;
mod progress;

use crate::task::chooser::Setting;
use kube_tasks_core::order;
pub use objects::Objects;
pub use pod_run::{PodRun, run};
pub use progress::SampleProgress;

use crate::{Candidates, Context, Controller, Result, Task, Work};

/// Asks the choosers of `work` about the pods of the context, of which those named are in flight
/// and all others pending. A pod that is put last is among the [deferred](Candidates::deferred).
pub async fn rank<T: Task>(work: &Work, cx: &Context<T>, in_flight: &[&str]) -> Result<Candidates> {
    let mut names: Vec<&str> = cx.snapshot.members().map(|pod| pod.name()).collect();
    names.retain(|name| !in_flight.contains(name));
    names.sort_by(|a, b| order::natural(a, b));
    let pod = |name: &&str| cx.snapshot.pod(name);
    let in_flight = in_flight.iter().map(pod).collect();
    let shard = cx.snapshot.members().map(|it| pod(&it.name())).collect();
    let setting = Setting { client: cx.client.clone(), shard, next: None };
    work.rank(Candidates::new(names.iter().map(pod).enumerate(), in_flight, setting)).await
}

/// Awaits `calls` with the errors in it [classified](Controller::classify) as by `controller`.
///
/// ```
/// # use kube_tasks::{Context, Controller, Result, Task, Work, testing};
/// # async fn example<T: Task>(controller: Controller<T>, work: Work, cx: Context<T>) -> Result<()> {
/// let run = testing::classifying(&controller, testing::run(&work, &cx, "db-0")).await?;
/// # Ok(()) }
/// ```
pub async fn classifying<T: Task, F: Future>(controller: &Controller<T>, calls: F) -> F::Output {
    controller.classifiers.scope(calls).await
}
