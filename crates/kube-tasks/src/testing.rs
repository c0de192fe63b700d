//! Unit tests of commands, with no cluster.
//!
//! [`Objects`] stands for the cluster. From it comes the [`Context`](crate::Context) to call a
//! command's methods with. [`run`] then takes the command's work through one pod, [`rank`] asks its
//! choosers, and [`SampleProgress`] feeds a status. Retries, limits and crashes need the engine, and
//! so the testkit.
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
//! let upgrade = |_: Pod, _: Attempt| async { Err(Error::terminal("disk is full")) };
//! let undrain = |_: Pod, _: Attempt| async { Ok(()) };
//! let work = Work::per_pod(upgrade).named("upgrade").finally(Work::per_pod(undrain).named("undrain"));
//!
//! let run = testing::run(&work, &cx, "db-0").await?;
//! assert_eq!((run.state, run.steps), (PodState::Failed, vec!["upgrade".into(), "undrain".into()]));
//! # Ok(()) }
//! ```

mod objects;
mod pod_run;
mod progress;

pub use objects::Objects;
pub use pod_run::{PodRun, rank, run};
pub use progress::SampleProgress;
