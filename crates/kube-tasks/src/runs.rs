//! Tasks that your own reconciler asks for, with no second CRD.
//!
//! A *run* is a task that belongs to an *owner*, which is your own resource. The reconciler tells
//! [`TaskSync`] which run it wants, under a *key*. Each key runs once. A new key stops the old run
//! when its pods in flight are done, and then starts. The run is kept in a Lease that the owner
//! owns, so its progress never touches the owner. A Lease starts nothing that this process has not
//! been asked for, so call [`TaskSync::sync`] in every reconcile until the run has ended.
//!
//! ```no_run
//! use std::{convert::Infallible, sync::Arc};
//!
//! use futures::StreamExt;
//! use k8s_openapi::api::apps::v1::StatefulSet;
//! use kube::{Api, ResourceExt, runtime::{self, controller::Action}};
//! use kube_tasks::runs::{DesiredRun, Run, TaskSync};
//! use kube_tasks::{Controller, Roll, TaskJob};
//! # use {kube::CustomResource, schemars::JsonSchema, serde::{Deserialize, Serialize}};
//! # #[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
//! # #[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
//! # struct DatabaseSpec {}
//! # async fn apply_stateful_set(_: &Database) -> StatefulSet { StatefulSet::default() }
//!
//! async fn reconcile(db: Arc<Database>, runs: Arc<TaskSync<Database>>) -> Result<Action, Infallible> {
//!     let set = apply_stateful_set(&db).await;
//!     let roll = DesiredRun::new("roll", Roll::key(&set)).job(TaskJob::new("roll"));
//!     let report = runs.sync(&db, roll).await;
//!     // Put `report.conditions()` into the status here.
//!     Ok(report.action())
//! }
//!
//! # async fn example(client: kube::Client) -> Result<(), kube_tasks::runtime::ControllerError> {
//! let (runs, engine) = TaskSync::new(Controller::<Run>::new().command("roll", Roll::new().work()));
//! let databases = runtime::Controller::new(Api::all(client.clone()), Default::default());
//! let reconciler = runs.wake(databases).run(reconcile, |_, _, _| Action::await_change(), Arc::new(runs));
//! tokio::select! {
//!     stopped = engine.run(client) => stopped,
//!     () = reconciler.for_each(async |_| {}) => Ok(()),
//! }
//! # }
//! ```

mod desired;
mod index;
mod report;
mod run;
mod succession;
mod sync;
pub(crate) mod wishes;

pub use desired::DesiredRun;
pub use report::RunReport;
pub use run::Run;
pub use sync::{RunController, TaskSync};
