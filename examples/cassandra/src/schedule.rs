//! A ScheduledTask in the library's terms.

use kube_tasks::schedule::{Overlap, Schedule, ScheduleSpec};

use crate::crd::{CassandraTask, ScheduledTask};

impl Schedule for ScheduledTask {
    type Task = CassandraTask;
    const OWNED_BY_TARGET: bool = true;
    const STATUS_FIELDS: &[(&str, &str)] =
        &[("nextScheduleTime", "nextSchedule"), ("lastScheduleTime", "lastExecution")];

    fn timing(&self) -> ScheduleSpec {
        let allowed = self.spec.task_details.concurrency_policy.as_deref() == Some("Allow");
        let overlap = if allowed { Overlap::Allow } else { Overlap::Forbid };
        ScheduleSpec::new(&self.spec.schedule).overlap(overlap).keep_all()
    }

    fn task(&self) -> CassandraTask {
        CassandraTask::new("", self.spec.task_details.clone())
    }
}
