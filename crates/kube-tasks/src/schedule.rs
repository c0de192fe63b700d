//! Creates tasks from a template on a cron line.
//!
//! ```
//! # use kube_tasks::{TaskJob, TargetRef, Task, TaskStatus};
//! # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! # #[kube(group = "example.com", version = "v1", kind = "Chore", namespaced)]
//! # struct ChoreSpec {}
//! # impl Task for Chore {
//! #     type Target = k8s_openapi::api::apps::v1::StatefulSet;
//! #     type Status = TaskStatus;
//! #     fn target(&self) -> TargetRef { TargetRef::named("db") }
//! #     fn jobs(&self) -> Vec<TaskJob> { Vec::new() }
//! # }
//! use kube_tasks::schedule::{Schedule, ScheduleSpec, ScheduleStatus};
//!
//! #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Routine", namespaced, status = "ScheduleStatus")]
//! struct RoutineSpec {
//!     template: ChoreSpec,
//!     #[serde(flatten)]
//!     timing: ScheduleSpec,
//! }
//!
//! impl Schedule for Routine {
//!     type Task = Chore;
//!
//!     fn timing(&self) -> ScheduleSpec {
//!         self.spec.timing.clone()
//!     }
//!     fn task(&self) -> Chore {
//!         Chore::new("", self.spec.template.clone())
//!     }
//! }
//! ```
//!
//! Implement [`Schedule`] on your resource, and run a [`ScheduleController`] beside the tasks' own
//! [`Controller`](crate::Controller).

mod children;
mod controller;
mod index;
mod pass;
mod status;
mod trust;

pub use controller::ScheduleController;
use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
pub use kube_tasks_core::schedule::{Overlap, ScheduleResult, ScheduleSpec, ScheduleStatus};
use serde::de::DeserializeOwned;

use crate::Task;

/// The name of the task that `schedule` creates for this value of the annotation
/// [`TRIGGER`](crate::annotations::TRIGGER).
#[doc(hidden)]
pub fn triggered_task(schedule: &str, trigger: &str) -> String {
    let digest: String = crate::names::digest(trigger).chars().take(10).collect();
    crate::names::object(&format!("{schedule}-manual-{digest}"))
}

/// A custom resource that asks for a task at each tick of a cron line.
///
/// A new CRD flattens [`ScheduleSpec`] into its spec and takes [`ScheduleStatus`] as its status. An
/// existing CRD translates. Either way it needs the status subresource.
pub trait Schedule:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// What it creates.
    type Task: Task;

    /// For a CRD with a status of its own: which fields of [`ScheduleStatus`] it has, and what it
    /// calls them, as in `("nextScheduleTime", "next")`. Empty means all, under their own names.
    const STATUS_FIELDS: &'static [(&'static str, &'static str)] = &[];

    /// Makes the template's target the owner of the schedule and of its tasks. Otherwise the
    /// schedule has no owner, and its tasks are deleted with it.
    const OWNED_BY_TARGET: bool = false;

    /// When tasks are created, and how many are kept.
    fn timing(&self) -> ScheduleSpec;

    /// The task of any tick. Its labels and annotations are kept; its name, its namespace and the
    /// rest of its metadata are replaced.
    fn task(&self) -> Self::Task;
}
