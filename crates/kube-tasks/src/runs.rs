//! Tasks that your own reconciler asks for, with no second CRD.
//!
//! A *run* is a task that belongs to an *owner*, which is your own resource. The reconciler tells
//! [`TaskSync`] which run it wants, under a *key*. Each key runs once. A new key stops the old run
//! when its pods in flight are done, and then starts. The run is kept in a Lease that the owner
//! owns, so its progress never touches the owner. A Lease starts nothing that this process has not
//! been asked for, so call [`TaskSync::sync`] in every reconcile until the run has ended.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::apps::v1::StatefulSet;
//! use kube::{Client, CustomResourceExt, runtime::controller::Action};
//! use kube_tasks::runs::{DesiredRun, Reconciler, Run, TaskSync};
//! use kube_tasks::{Controller, Result, Roll, operator::Operator};
//!
//! #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
//! struct DatabaseSpec { image: String }
//!
//! async fn reconcile(db: Arc<Database>, runs: TaskSync<Database>, client: Client) -> Result<Action> {
//!     // Your own code. The set has the owner's name, and the update strategy OnDelete.
//!     let set = apply_stateful_set(&db, client).await?;
//!     let report = runs.sync(&db, DesiredRun::new("roll", Roll::key(&set)).job("roll")).await;
//!     // `Reports` puts the conditions of one report or of several into your status.
//!     Ok(report.action())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let commands = Controller::<Run>::new().command("roll", Roll::new().work());
//!     let (runs, engine) = TaskSync::new(commands);
//!     Operator::new("database-operator")
//!         .crd(Database::crd())
//!         .controller(engine)
//!         .controller(Reconciler::new(runs, reconcile).owns::<StatefulSet>())
//!         .allow("apps", &["statefulsets"], &["create", "patch"])
//!         .main()
//! }
//! # async fn apply_stateful_set(_: &Database, _: Client) -> Result<StatefulSet> { Ok(Default::default()) }
//! ```
//!
//! A command of a run gets a `Context<Run>`. If you have a kube `Controller` already, keep it, and
//! pass it through [`TaskSync::wake`] in the place of a [`Reconciler`].

mod desired;
mod index;
pub(crate) mod reconciler;
mod report;
mod run;
mod succession;
mod sync;
pub(crate) mod wishes;

pub use desired::DesiredRun;
pub use reconciler::Reconciler;
pub use report::{Reports, RunReport};
pub use run::Run;
pub use sync::{RunController, TaskSync};
