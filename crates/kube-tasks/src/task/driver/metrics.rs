//! Tells the metrics what has become of a task.

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::history::Place;
use kube_tasks_core::planner::{TaskDecision, TaskState};
use kube_tasks_core::time::between;
use kube_tasks_core::{view, well_known};
use serde_json::Value;

use super::engine::Engine;
use super::parsed_spec::is_dry_run;
use super::task_handle::TaskHandle;
use crate::runtime::clock::now;
use crate::runtime::metrics::Metric;
use crate::status::Reason;
use crate::{Phase, Task};

/// How far a task's stored ledger has come.
#[derive(Clone, Copy)]
pub(super) struct Milestones {
    admitted: bool,
    ended: bool,
}

impl Milestones {
    pub fn of(task: &TaskState) -> Self {
        let ended = task.ledger().is_some_and(|ledger| ledger.end.is_some());
        Self { admitted: task.run().is_some(), ended }
    }
}

/// `decision` has just been stored. `before` is how far the task had come until then.
pub(super) fn record_decision<T: Task>(
    task: &TaskHandle<T>,
    decision: &TaskDecision,
    before: Milestones,
) {
    let (metrics, kind) = (&task.engine.environment.metrics, &*task.engine.resource.kind);
    let (progress, run) = (view::progress(&task.state, decision, None, now()), task.state.run());
    let ended = progress.conclusion().map(|end| end.at);
    // A dry run that fails has done its job, and should alert nobody.
    let phase = match progress.phase() {
        Phase::Failed if run.is_none() && is_dry_run::<T>(task.object()) => Phase::Planned,
        phase => phase,
    };
    let since = ended.or(run.map(|run| run.last_end.unwrap_or(run.started)));
    let wait = progress.wait().map(|wait| wait.reason);
    metrics.record(Metric::Standing { kind, uid: &task.state.id.uid, phase, since, wait });
    let on_pods = decision.attempts.iter().filter(|end| matches!(end.place, Place::Position(_)));
    on_pods.for_each(|end| metrics.record(Metric::Attempt { kind, end }));
    if let Some(run) = run.filter(|_| !before.admitted) {
        let not_before = task.state.policy.as_ref().ok().and_then(|rules| rules.not_before);
        let due = not_before.map_or(task.state.created, |at| at.max(task.state.created));
        metrics.record(Metric::Admitted { kind, waited: between(due, run.started) });
    }
    if let Some(at) = ended.filter(|_| !before.ended && Milestones::of(&task.state).ended) {
        let took = between(run.map_or(at, |run| run.started), at);
        metrics.record(Metric::Ended { kind, phase, took });
        record_failure(&task.engine, task.object(), phase, at);
    }
}

pub(super) fn record_finished<T: Task>(
    engine: &Engine<T>,
    task: &DynamicObject,
    at: Timestamp,
    succeeded: bool,
) {
    let conditions = task.data.pointer("/status/conditions").and_then(Value::as_array);
    let ended_by = |reason: Reason| {
        let reason = reason.to_string();
        conditions.into_iter().flatten().any(|condition| condition["reason"] == reason)
    };
    let phase = if succeeded {
        if ended_by(Reason::DryRun) { Phase::Planned } else { Phase::Succeeded }
    } else if ended_by(Reason::Cancelled) || ended_by(Reason::Superseded) {
        Phase::Cancelled
    } else if is_dry_run::<T>(task) {
        Phase::Planned
    } else {
        Phase::Failed
    };
    let (kind, uid) = (&engine.resource.kind, &task.uid().unwrap_or_default());
    engine.environment.metrics.record(Metric::Finished { kind, uid, phase, at });
    record_failure(engine, task, phase, at);
}

fn record_failure<T: Task>(engine: &Engine<T>, task: &DynamicObject, phase: Phase, at: Timestamp) {
    if phase == Phase::Failed {
        // A label's value needs no escaping.
        let schedule = task.labels().get(well_known::SCHEDULE).map_or("", String::as_str);
        let namespace = task.metadata.namespace.as_deref().unwrap_or_default();
        let origin = [&*engine.resource.kind, namespace, schedule];
        engine.environment.metrics.record(Metric::Failure { origin, at });
    }
}
