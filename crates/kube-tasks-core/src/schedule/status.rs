use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Decision, ScheduleState};
use crate::conditions::{self, Draft};
use crate::status::STALLED;

const READY: &str = "Ready";
const LISTED_TASKS: usize = 20;

/// A ready-made status of a schedule, to use as it is or to flatten into that of a new CRD.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = crate::well_known::unobserved_status()))]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// The last tick for which a task was created.
    pub last_schedule_time: Option<Time>,
    /// The next tick, unless the schedule is suspended or invalid.
    pub next_schedule_time: Option<Time>,
    /// Up to 20 of its tasks that have not ended, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<String>,
    /// How the latest tick whose task has ended went. It outlives that task. A triggered task does not count.
    pub last_result: Option<ScheduleResult>,
    /// When the task of a tick last succeeded.
    pub last_success_time: Option<Time>,
    /// How many ticks have got no task, apart from those of a suspension.
    pub skipped_ticks: Option<i64>,
    /// Which ticks were last skipped, and why.
    pub last_skip: Option<String>,
    /// The task that was last created for the annotation kube-tasks.io/trigger.
    pub last_triggered_task: Option<String>,
    /// Ready, which is False while the schedule is invalid or in trouble, and Stalled while it is invalid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the schedule that this status is about.
    pub observed_generation: Option<i64>,
}

/// How the task of one tick ended.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScheduleResult {
    /// The task's name.
    pub task: String,
    /// Its tick.
    pub schedule_time: Time,
    /// Succeeded or Failed. A task that was cancelled counts as failed.
    pub outcome: String,
    /// The last line of output of a step that keeps that as its result, such as a backup's name.
    pub output: Option<String>,
}

/// Says that nothing could be decided, and leaves the rest of `status` as it is.
pub fn show_unreadable(status: &mut ScheduleStatus, failure: &str, now: Timestamp) {
    let draft = Draft::new(READY, false, "ReadFailed").message(failure);
    let draft = draft.observed_generation(status.observed_generation);
    conditions::set(&mut status.conditions, draft, now);
}

impl Decision {
    /// Brings `status` up to date. `failure` is why the decision could not be carried out.
    pub fn show(&self, status: &mut ScheduleStatus, failure: Option<&str>, now: Timestamp) {
        status.last_schedule_time = self.record.last_tick.map(Time);
        status.next_schedule_time = self.next_tick.map(Time);
        status.active = self.active.iter().take(LISTED_TASKS).cloned().collect();
        status.skipped_ticks = Some(self.record.skipped).filter(|&ticks| ticks > 0);
        status.last_result.clone_from(&self.record.last_result);
        status.last_success_time = self.record.last_success.map(Time);
        status.last_skip.clone_from(&self.record.last_skip);
        status.last_triggered_task.clone_from(&self.record.triggers.last_task);
        let is_invalid = self.state == ScheduleState::InvalidSpec;
        let draft = match failure {
            Some(failure) => Draft::new(READY, false, "WriteFailed").message(failure),
            None => Draft::new(READY, !is_invalid, self.state.reason()).message(&self.message),
        };
        let draft = draft.observed_generation(status.observed_generation);
        conditions::set(&mut status.conditions, draft, now);
        if is_invalid {
            let draft = Draft::new(STALLED, true, self.state.reason()).message(&self.message);
            let draft = draft.observed_generation(status.observed_generation);
            conditions::set(&mut status.conditions, draft, now);
        } else {
            conditions::remove(&mut status.conditions, STALLED);
        }
    }
}
