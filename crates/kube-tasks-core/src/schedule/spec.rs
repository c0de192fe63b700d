use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// When tasks are created and how many are kept, ready to be flattened into the spec of a new CRD.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use kube_tasks::schedule::{Overlap, ScheduleSpec};
///
/// let mut nightly = ScheduleSpec::new("0 2 * * *").overlap(Overlap::Replace);
/// nightly.time_zone = Some("Europe/Berlin".into());
/// ```
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "When tasks are created, and how many are kept.")]
#[non_exhaustive]
pub struct ScheduleSpec {
    /// A cron line such as "0 2 * * *" or "@daily". A sixth field, in front, gives the seconds.
    /// Unlike a CronJob's, it may have 7 for Sunday, L, W, # and CRON_TZ= or TZ= in front. "@every
    /// 90m" counts from when the schedule was created, resumed or given a new line.
    pub schedule: String,
    /// An IANA time zone, such as Europe/Berlin. Defaults to UTC.
    pub time_zone: Option<String>,
    /// What a tick does while an earlier task has not ended. Forbid, the default, waits for it;
    /// Allow goes ahead; Replace cancels it and goes ahead.
    pub overlap_policy: Option<Overlap>,
    /// How late a tick may be, such as 30m, before it is skipped. Defaults to 0, which is any time.
    /// It does not cover the task's own time in the queue.
    pub starting_deadline: Option<String>,
    /// How many tasks that succeeded are kept. Defaults to 3.
    pub successful_history_limit: Option<u32>,
    /// How many tasks that failed or were cancelled are kept. Defaults to 3.
    pub failed_history_limit: Option<u32>,
    /// Creates no tasks. The ticks that pass meanwhile are not made up for.
    pub suspend: Option<bool>,
}

/// What a tick does while an earlier task of its schedule has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Overlap {
    /// Waits for it, until the deadline or the next tick.
    #[default]
    Forbid,
    /// Creates its task all the same.
    Allow,
    /// Cancels it, and creates its task.
    Replace,
}

impl ScheduleSpec {
    /// This cron line in UTC, with the defaults.
    pub fn new(schedule: impl Into<String>) -> Self {
        Self { schedule: schedule.into(), ..Self::default() }
    }

    /// Sets the overlap policy.
    #[must_use]
    pub fn overlap(self, policy: Overlap) -> Self {
        Self { overlap_policy: Some(policy), ..self }
    }

    /// Lifts the history limits, which leaves finished tasks to their TTL.
    #[must_use]
    pub fn keep_all(self) -> Self {
        let all = Some(u32::MAX);
        Self { successful_history_limit: all, failed_history_limit: all, ..self }
    }
}
