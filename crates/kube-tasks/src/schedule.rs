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
//!
//! The controller idles while the CRD is absent, and looks for it every 30 seconds.
//!
//! # Ticks
//!
//! A task is named `<schedule>-<the tick's Unix time>`, shortened with a hash beyond 63 characters.
//! That of a trigger is named `<schedule>-manual-<a digest of the value>`. The last 100 values of
//! the trigger are remembered, by a copy of the schedule too. A value that is overwritten before
//! the operator has seen it creates nothing.
//!
//! One report of skipped ticks counts up to 20,000. If the status has `observedGeneration`, an edit
//! by `kubectl replace` counts as an edit of the cron line, so missed ticks are not made up. An
//! expression that matches every hour keeps its regular interval when the clocks change.
//!
//! An operator crash neither loses a tick nor creates its task twice. A new task keeps a finalizer
//! until the schedule's record includes its tick, and that record is never read from a cache, so
//! you can delete the task at any time.
//!
//! There is one exception, and it needs a create request that is stuck on its way for a long time.
//! The operator stops waiting for that request and sends a new one, which creates the task. If that
//! task is recorded and deleted before the stuck request arrives, its name is free again. The stuck
//! request then creates the task a second time, and it runs again.
//!
//! # What a tick costs
//!
//! A tick lists nothing. The operator knows each schedule's tasks from one watch, and relies on
//! that watch only once it has shown the operator's own last write to those tasks. It waits up to
//! five seconds for that, but never past the next tick.
//!
//! The operator lists a schedule's tasks live in these cases, so that a watch that lags or is dead
//! changes no decision:
//!
//! - The watch has not caught up in that time, or is failing.
//! - The last request for the schedule failed.
//! - The record has a tick whose task the watch has never shown.
//! - A tick is about to wait or be skipped, or a task is about to be cancelled.
//!
//! # Status
//!
//! | Reason | Ready | Means |
//! |---|---|---|
//! | `Scheduled` | True | It waits for the next tick |
//! | `Overlapping` | True | A tick waits for the task that the message names |
//! | `Suspended` | True | It creates no tasks, as it was asked to |
//! | `InvalidSpec` | False | The message names the field, which may be in the template's policy |
//! | `ReadFailed` | False | Its tasks cannot be listed |
//! | `WriteFailed` | False | The message says what was refused. It is tried again. |
//!
//! The events are `TaskCreated`, `TicksSkipped`, and the three reasons for which `Ready` is False.
//! `lastResult` and `lastSuccessTime` outlive their task if the operator saw it end. The metric of
//! a success that is due follows these rules:
//!
//! | The schedule | Its success was due |
//! |---|---|
//! | Has a last result that is `Failed` | At that task's tick |
//! | Is invalid | When it became so |
//! | Is suspended | Never |
//! | Is any other, as when its task queues or hangs | At the second tick after its last success, or after it was created, resumed or given a new expression |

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
