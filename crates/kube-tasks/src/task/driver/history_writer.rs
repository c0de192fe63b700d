//! Records the uses of brakes, and stores the history. That rides on a write of the ledger if it can.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks_core::history::AttemptEnd;
use kube_tasks_core::planner::TaskDecision;
use kube_tasks_core::time::after;
use kube_tasks_core::{limits, signature, timeline};
use serde_json::json;

use super::task_handle::TaskHandle;
use crate::annotations::{APPROVE, CANCEL, LEDGER, PAUSED, POLICY, RESOLVE, SKIP};
use crate::runtime::clock::now;
use crate::runtime::timeout;
use crate::status::AttemptOutcome;
use crate::{Task, names, text};
use kube_tasks_core::signature::APPROVED_BY;
use kube_tasks_core::well_known::{HISTORY, SUPERSEDED};

const BRAKES: [&str; 7] = [PAUSED, CANCEL, SKIP, RESOLVE, APPROVE, POLICY, SUPERSEDED];
/// Attempts that went well ride on the ledger at most this often.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long an entry waits for such a ride before it gets a write of its own.
const PATIENCE: Duration = Duration::from_secs(2);
/// What Kubernetes allows all annotations of an object, less the largest ledger and history.
const ROOM_FOR_OTHERS: usize =
    limits::ANNOTATION_BYTES - limits::LEDGER_BYTES - limits::HISTORY_BYTES - 4096;

#[derive(Default)]
pub(super) struct HistoryWriter {
    last_ride: Timestamp,
    /// Since when the history has been ahead of the stored one.
    unsaved: Option<Timestamp>,
    /// The count of entries at which a write of its own was last tried. It is not worth a second.
    tried: u64,
}

impl HistoryWriter {
    /// Adds an entry for each brake that differs from what the history last saw.
    pub async fn note_brakes<T: Task>(&self, task: &mut TaskHandle<T>) {
        let (uid, set) = (task.state.id.uid.clone(), task.object().annotations());
        let seen =
            |key| task.state.history.brakes.get(key).filter(|_| task.state.history.is_of(&uid));
        let changed =
            BRAKES.into_iter().filter(|&key| set.get(key).map(names::digest).as_ref() != seen(key));
        let changed: Vec<_> = changed.map(|key| (key, set.get(key).cloned())).collect();
        let approver = signature::signer(set, APPROVE, APPROVED_BY).map(str::to_owned);
        if changed.is_empty() || task.has_ended() {
            return;
        }
        // The watch leaves the field managers out.
        let mut live = None;
        if changed.iter().any(|(_, value)| value.is_some()) {
            live =
                timeout::api(task.task_object().api.get_metadata(&task.state.id.name)).await.ok();
        }
        for (key, value) in changed {
            let current =
                live.as_ref().filter(|live| live.annotations().get(key) == value.as_ref());
            let manager = current.and_then(|live| manager_of(&live.metadata, key));
            // The operator removes that one itself.
            if value.is_none() && key == RESOLVE {
                task.state.history.brakes.remove(key);
                continue;
            }
            let user = approver.as_deref().filter(|_| key == APPROVE && value.is_some());
            tracing::info!(annotation = key, value, manager, user, "a brake has changed");
            let value = value.as_deref().map(|value| (value, names::digest(value)));
            task.state.history.add_brake(&uid, now(), key, value, [manager, user]);
        }
    }

    /// The history as it is once `decision` counts, if that should go with its ledger.
    pub fn rider<T: Task>(
        &mut self,
        task: &TaskHandle<T>,
        decision: &TaskDecision,
    ) -> Option<String> {
        let ledger = decision.ledger.as_ref()?;
        let has_news = !decision.attempts.is_empty() || !is_saved(task);
        let went_badly = |end: &AttemptEnd| {
            matches!(end.outcome, AttemptOutcome::Failed | AttemptOutcome::Unknown)
        };
        let urgent = ledger.end.is_some()
            || ledger.waiting.is_some()
            || decision.attempts.iter().any(went_badly);
        if !has_news || !(urgent || after(self.last_ride, INTERVAL) <= now()) || !has_room(task) {
            return None;
        }
        let mut history = task.state.history.clone();
        history.add_attempts(&task.state.id.uid, &decision.attempts);
        self.last_ride = now();
        Some(history.encode())
    }

    pub fn wake(&self) -> Option<Timestamp> {
        self.unsaved.map(|since| after(since, PATIENCE))
    }

    /// Stores what has found no ride. Returns whether a write was tried.
    pub async fn write<T: Task>(&mut self, task: &mut TaskHandle<T>) -> bool {
        let recorded = task.state.history.recorded();
        if is_saved(task) || self.tried == recorded || task.has_ended() || !has_room(task) {
            self.unsaved = None;
            return false;
        }
        let is_last = task.state.ledger().is_some_and(|ledger| ledger.end.is_some())
            || task.engine.environment.is_shutting_down();
        if after(*self.unsaved.get_or_insert_with(now), PATIENCE) > now() && !is_last {
            return false;
        }
        let (version, text) = (task.object().resource_version(), task.state.history.encode());
        self.tried = recorded;
        if let Err(error) = task.patch(json!({"metadata": {"annotations": {HISTORY: text}}})).await
        {
            // After a conflict it is tried again.
            if task.read_live().await.is_ok() && task.object().resource_version() != version {
                self.tried = 0;
            } else {
                tracing::warn!(error = error.to_string(), "cannot save the task's history");
            }
        }
        true
    }

    /// Until a write can be tried, nothing is due.
    pub fn rest(&mut self) {
        self.unsaved = None;
    }
}

/// Logs the attempts that a stored decision has ended.
pub(super) fn log_attempts<T: Task>(task: &TaskHandle<T>, decision: &TaskDecision) {
    for (end, run) in decision.attempts.iter().zip(task.state.run().into_iter().cycle()) {
        let (job, pod, step) =
            timeline::names(&run.plan, end.job, end.place, end.step).unwrap_or_default();
        let error = Some(text::unquoted(&end.message)).filter(|message| !message.is_empty());
        let AttemptEnd { number: attempt, outcome, took: duration, .. } = end;
        tracing::info!(job, pod, step, attempt, ?outcome, ?duration, error, "an attempt has ended");
    }
}

fn is_saved<T: Task>(task: &TaskHandle<T>) -> bool {
    task.state.history.recorded() <= task.saved_entries()
}

/// The history must never be what keeps the ledger from being stored.
fn has_room<T: Task>(task: &TaskHandle<T>) -> bool {
    bytes_of_others(task) <= ROOM_FOR_OTHERS
}

/// The size of the annotations beside the ledger and the history.
pub(super) fn bytes_of_others<T: Task>(task: &TaskHandle<T>) -> usize {
    let all = task.object().annotations().iter();
    let others = all.filter(|(key, _)| ![LEDGER, HISTORY].contains(&key.as_str()));
    others.map(|(key, value)| key.len() + value.len()).sum()
}

fn manager_of<'a>(object: &'a ObjectMeta, annotation: &str) -> Option<&'a str> {
    let field = format!("f:{annotation}");
    let owners = object.managed_fields.iter().flatten().filter(|entry| {
        let fields = entry.fields_v1.as_ref();
        fields.is_some_and(|fields| !fields.0["f:metadata"]["f:annotations"][&field].is_null())
    });
    owners.max_by_key(|entry| &entry.time)?.manager.as_deref()
}
