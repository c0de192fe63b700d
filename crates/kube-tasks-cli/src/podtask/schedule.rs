//! The PodTaskSchedule resource. Its doc comments are what `kubectl explain` shows.

#![allow(clippy::duplicated_attributes, reason = "printer columns may share a type")]

use kube::CustomResource;
use kube_tasks::schedule::{Schedule, ScheduleSpec, ScheduleStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::constraints;
use super::crd::{PodTask, PodTaskSpec};

/// When to create which task.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "kube-tasks.io", version = "v1", kind = "PodTaskSchedule", namespaced)]
#[kube(shortname = "pts", status = "ScheduleStatus")]
#[kube(doc = "Creates a PodTask at each tick of a cron line.")]
#[kube(printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"))]
#[kube(printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timeZone"))]
#[kube(printcolumn(name = "Target", type_ = "string", json_path = ".spec.template.target.name"))]
#[kube(printcolumn(
    name = "State",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].reason"
))]
#[kube(printcolumn(name = "Last", type_ = "date", json_path = ".status.lastScheduleTime"))]
#[kube(printcolumn(name = "Next", type_ = "string", json_path = ".status.nextScheduleTime"))]
#[kube(printcolumn(name = "Result", type_ = "string", json_path = ".status.lastResult.outcome"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = constraints::add_to_schedule)]
pub struct PodTaskScheduleSpec {
    /// The spec of each PodTask. An edit applies from the next tick on.
    pub template: PodTaskSpec,
    #[serde(flatten)]
    pub timing: ScheduleSpec,
}

impl Schedule for PodTaskSchedule {
    type Task = PodTask;

    fn timing(&self) -> ScheduleSpec {
        self.spec.timing.clone()
    }

    fn task(&self) -> PodTask {
        PodTask::new("", self.spec.template.clone())
    }
}
