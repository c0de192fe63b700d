//! Tells the metrics what has become of a task.

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::planner::TaskDecision;
use kube_tasks_core::time::between;
use kube_tasks_core::view;
use serde_json::Value;

use super::entry::Entry;
use super::{Engine, now, parsed_spec};
use crate::runtime::metrics::Metric;
use crate::runtime::object::parse_spec;
use crate::runtime::panics;
use crate::{Phase, Reason, Task};

/// A dry run that fails has done its job, and should alert nobody.
fn is_dry_run<T: Task>(object: &DynamicObject) -> bool {
    let policy = panics::catch(|| parsed_spec::policy(&parse_spec::<T>(object).ok()?, object).ok());
    policy.ok().flatten().is_some_and(|policy| policy.dry_run == Some(true))
}

impl<T: Task> Entry<T> {
    /// `step` has just been stored. `before` is what [`milestones`](Self::milestones) said until then.
    pub fn measure(&self, step: &TaskDecision, before: (bool, bool)) {
        let (metrics, kind) = (&self.engine.environment.metrics, &*self.engine.resource.kind);
        let (progress, run) = (view::progress(&self.state, step, None, now()), self.state.run());
        let ended = progress.conclusion().map(|end| end.at);
        let phase = match progress.phase() {
            Phase::Failed if run.is_none() && is_dry_run::<T>(&self.object) => Phase::Planned,
            phase => phase,
        };
        let since = ended.or(run.map(|run| run.last_end.unwrap_or(run.started)));
        metrics.record(Metric::Standing { kind, uid: &self.state.id.uid, phase, since });
        step.attempts.iter().for_each(|end| metrics.record(Metric::Attempt { kind, end }));
        let (had_started, had_ended) = before;
        if let Some(run) = run.filter(|_| !had_started) {
            let not_before = self.state.rules.as_ref().ok().and_then(|rules| rules.not_before);
            let due = not_before.map_or(self.state.created, |at| at.max(self.state.created));
            metrics.record(Metric::Admitted { kind, waited: between(due, run.started) });
        }
        if let Some(at) = ended.filter(|_| !had_ended && self.milestones().1) {
            let took = between(run.map_or(at, |run| run.started), at);
            metrics.record(Metric::Ended { kind, phase, took });
        }
    }

    /// Whether the stored ledger has a plan, and whether it has an end.
    pub fn milestones(&self) -> (bool, bool) {
        (self.state.run().is_some(), self.state.ledger().is_some_and(|ledger| ledger.end.is_some()))
    }
}

impl<T: Task> Drop for Entry<T> {
    fn drop(&mut self) {
        self.engine.environment.metrics.record(Metric::Released { uid: &self.state.id.uid });
    }
}

impl<T: Task> Engine<T> {
    pub fn measure_finished(&self, task: &DynamicObject, at: jiff::Timestamp, succeeded: bool) {
        let conditions = task.data.pointer("/status/conditions").and_then(Value::as_array);
        let ended_by = |reason: Reason| {
            let reason = reason.to_string();
            conditions.into_iter().flatten().any(|condition| condition["reason"] == reason)
        };
        let phase = match succeeded {
            true if ended_by(Reason::DryRun) => Phase::Planned,
            true => Phase::Succeeded,
            false if ended_by(Reason::Cancelled) => Phase::Cancelled,
            false if is_dry_run::<T>(task) => Phase::Planned,
            false => Phase::Failed,
        };
        let (kind, uid) = (&self.resource.kind, &task.uid().unwrap_or_default());
        self.environment.metrics.record(Metric::Finished { kind, uid, phase, at });
    }
}
