//! A task of any kind, as far as its ledger and its conditions tell.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, TypeMeta};
use kube_tasks::{Counts, Phase, Progress, Reason, Wait, annotations, conditions};
use kube_tasks_core::ledger::{End, Ledger, Run};
use kube_tasks_core::spec::Brakes;
use kube_tasks_core::{runs, time, view, well_known};
use serde::Deserialize;
use serde_json::json;

use crate::kubectl::output::terminal;

#[derive(Clone)]
pub struct TaskSnapshot {
    pub kind: ApiResource,
    pub object: DynamicObject,
    pub brakes: Brakes,
    pub run: Option<Run>,
    pub wait: Option<Wait>,
    pub end: Option<End>,
    /// The ledger says so, which status may not yet.
    pub awaits_approval: bool,
    /// Status shows the end too, so the pods' output has been saved.
    pub settled: bool,
    /// Why the ledger is of no use.
    pub flaw: Option<String>,
}

pub fn is_marked(metadata: &ObjectMeta) -> bool {
    metadata.annotations.as_ref().is_some_and(|all| all.contains_key(annotations::LEDGER))
        || metadata.finalizers.iter().flatten().any(|finalizer| finalizer == well_known::FINALIZER)
}

pub fn age(object: &DynamicObject) -> Duration {
    let created = object.creation_timestamp();
    created.map(|created| time::between(created.0, Timestamp::now())).unwrap_or_default()
}

/// Pods on which nothing more will happen.
pub fn done(counts: Counts) -> u32 {
    counts.succeeded + counts.failed + counts.skipped
}

fn distrusts_ledger(wait: &Wait) -> bool {
    use Reason::*;
    matches!(
        wait.reason,
        ForeignController
            | ForeignLedger
            | LedgerLost
            | LedgerRolledBack
            | LedgerCorrupt
            | LedgerTooNew
    )
}

impl TaskSnapshot {
    pub fn new(kind: &ApiResource, mut object: DynamicObject) -> Self {
        if object.labels().contains_key(runs::LABEL) {
            object.data = runs::as_task(object.annotations());
            // The items of a list of a built-in kind do not say what they are.
            object.types = Some(TypeMeta::resource::<Lease>());
        }
        let status = &object.data["status"];
        let listed = status["conditions"].as_array().into_iter().flatten();
        let listed: Vec<_> = listed.filter_map(|it| Condition::deserialize(it).ok()).collect();
        let holding = |type_| conditions::find(&listed, type_).filter(|it| it.status == "True");
        let reason = |condition: &Condition| Reason::deserialize(json!(condition.reason)).ok();

        // Some controllers call every end complete, and only count the failures.
        let failures = status["failed"].as_u64().is_some_and(|failed| failed > 0);
        let complete = if failures { Reason::WorkFailed } else { Reason::Succeeded };
        let shown_end =
            [(conditions::FAILED, Reason::WorkFailed), (conditions::COMPLETE, complete)]
                .into_iter()
                .find_map(|(type_, usual)| {
                    let it = holding(type_)?;
                    let (at, message) = (it.last_transition_time.0, it.message.clone());
                    Some(End { at, reason: reason(it).unwrap_or(usual), message })
                });
        let shown_wait = holding("Waiting").and_then(|it| {
            let until = Timestamp::deserialize(&status["waiting"]["until"]).ok();
            Some(view::wait(reason(it)?, it.message.clone(), it.last_transition_time.0, until))
        });

        let (ledger, flaw) = match read_ledger(&object, shown_end.as_ref()) {
            Ok(ledger) => (ledger, None),
            Err(flaw) => (None, Some(flaw)),
        };
        let ledger = ledger.filter(|_| !shown_wait.as_ref().is_some_and(distrusts_ledger));
        let stored_wait = ledger.as_ref().and_then(|ledger| ledger.waiting);
        let run = ledger.as_ref().and_then(|ledger| ledger.run.as_ref());
        let at_canary = run.is_some_and(|run| run.soaking.is_some() && !run.soaked);
        let awaits_approval = stored_wait.is_some_and(|it| match it.reason {
            // A brake hides the stop behind it.
            Reason::Paused | Reason::Frozen | Reason::OutsideWindow => at_canary,
            reason => reason == Reason::AwaitingApproval,
        });
        let stored_wait =
            stored_wait.map(|it| view::wait(it.reason, String::new(), it.since, None));
        let (run, stored_end) = ledger.map_or((None, None), |ledger| (ledger.run, ledger.end));
        // Status lags behind the ledger, which has every wait that the engine could store.
        let shown_wait = shown_wait.filter(|shown| {
            run.is_none()
                || shown.reason == Reason::ApiError
                || stored_wait.as_ref().is_some_and(|stored| stored.reason == shown.reason)
        });
        let (settled, end) = (shown_end.is_some(), stored_end.or(shown_end));
        // A status without conditions leaves only the ledger's word for it.
        let wait =
            shown_wait.or(stored_wait.filter(|_| listed.is_empty())).filter(|_| end.is_none());
        let brakes = Brakes::new(object.annotations());
        Self { kind: kind.clone(), object, brakes, run, wait, end, awaits_approval, settled, flaw }
    }

    pub fn reference(&self) -> String {
        terminal::reference(&self.object)
    }

    pub fn progress(&self) -> Progress<'_> {
        view::stored_progress(
            self.run.as_ref(),
            self.wait.as_ref(),
            self.end.as_ref(),
            Timestamp::now(),
        )
    }

    pub fn phase(&self) -> Phase {
        match self.progress().phase() {
            _ if self.wait.as_ref().is_some_and(distrusts_ledger) => Phase::Blocked,
            // Its ledger is in another store.
            Phase::Pending if self.object.data["status"]["phase"] == "Running" => Phase::Running,
            phase => phase,
        }
    }

    pub fn counts(&self) -> Option<Counts> {
        let shown = || Counts::deserialize(&self.object.data["status"]["counts"]).ok();
        self.progress().counts().or_else(shown)
    }

    /// Why the command has put `pod` off. Only status has that.
    pub fn deferral(&self, pod: &str) -> Option<&str> {
        let mut pods = self.object.data["status"]["pods"].as_array()?.iter();
        pods.find(|it| it["name"] == pod && it["deferred"] == true)?["message"].as_str()
    }

    /// `3/9`
    pub fn fraction(&self) -> Option<String> {
        self.counts().map(|counts| format!("{}/{}", done(counts), counts.total))
    }

    /// `statefulset/db`
    pub fn target(&self) -> Option<String> {
        let planned = self.run.as_ref().map(|run| &run.plan.target.key);
        let asked = &self.object.data["spec"]["target"];
        let (kind, name) = (planned.map(|key| (key.kind.as_str(), key.name.as_str())))
            .or_else(|| asked["kind"].as_str().zip(asked["name"].as_str()))?;
        Some(format!("{}/{name}", kind.to_lowercase()))
    }

    /// Whether any operator has reacted to it.
    pub fn is_picked_up(&self) -> bool {
        is_marked(&self.object.metadata) || !self.object.data["status"].is_null()
    }

    pub fn elapsed(&self, now: Timestamp) -> Option<Duration> {
        Some(time::between(self.run.as_ref()?.started, self.end.as_ref().map_or(now, |end| end.at)))
    }
}

fn read_ledger(object: &DynamicObject, shown_end: Option<&End>) -> Result<Option<Ledger>, String> {
    let Some(text) = object.annotations().get(annotations::LEDGER) else { return Ok(None) };
    match Ledger::decode(text.as_bytes()) {
        Ok(ledger) if Some(&ledger.task) == object.metadata.uid.as_ref() => Ok(Some(ledger)),
        // The operator has found it to be restored from a backup, and shows its end.
        Ok(ledger)
            if shown_end
                .is_some_and(|shown| ledger.end.iter().any(|end| end.message == shown.message)) =>
        {
            Ok(Some(ledger))
        }
        Ok(_) => Err("the ledger is that of another task".to_owned()),
        Err(error) => Err(error.to_string().replace("this operator", "this kubectl-task")),
    }
}

#[cfg(test)]
pub mod sample {
    use serde_json::Value;

    use super::*;

    /// A task on `db-0` to `db-3` in two zones. `run` is merged into the ledger's.
    pub fn task(states: &str, more: Value) -> TaskSnapshot {
        let target = json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "plural": "statefulsets",
            "namespace": "n", "name": "db", "uid": "t",
        });
        let plan = json!({
            "target": target, "exclusive": true, "slots": 9,
            "rosters": [[["a", ["db-{0..1}"]], ["b", ["db-{2..3}"]]]],
            "jobs": [{"name": "flush", "command": "exec", "roster": 0, "repeatable": [false]}],
        });
        let mut run = json!({"plan": plan, "started": at(0), "part": "Work", "states": states});
        run.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let ledger =
            json!({"format": 1, "task": "u", "sequence": 1, "writer": "", "ticket": 1, "run": run});
        let metadata = json!({"name": "t", "uid": "u", "annotations": {annotations::LEDGER: ledger.to_string()}});
        let object = json!({"apiVersion": "example.com/v1", "kind": "Chore", "metadata": metadata});
        let view = TaskSnapshot::new(
            &ApiResource::erase::<crate::podtask::crd::PodTask>(&()),
            Deserialize::deserialize(object).unwrap(),
        );
        assert_eq!(view.flaw, None);
        view
    }

    pub fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// The pod at `position` has been in `stage` since second 10.
    pub fn slot(position: &str, stage: &str) -> Value {
        let stage = json!({stage: {"since": at(10), "deadline": at(99), "until": at(99)}});
        json!({"slots": {position: {"since": at(10), "stage": stage, "attempts": 1}}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_that_counts_failures_is_no_success() {
        let TaskSnapshot { kind, mut object, .. } = sample::task("4s", json!({}));
        let complete = json!({
            "type": "Complete", "status": "True", "reason": "Complete", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        object.metadata.annotations = None;
        for (failed, phase) in [(0, Phase::Succeeded), (2, Phase::Failed)] {
            object.data["status"] = json!({"failed": failed, "conditions": [complete]});
            assert_eq!(TaskSnapshot::new(&kind, object.clone()).phase(), phase);
        }
    }

    #[test]
    fn a_copied_ledger_is_not_shown_as_progress() {
        let task = sample::task("2s2p", json!({}));
        assert_eq!((task.phase(), task.fraction()), (Phase::Running, Some("2/4".into())));
        let mut copy = task.object;
        copy.metadata.uid = Some("other".into());
        let copy = TaskSnapshot::new(&task.kind, copy);
        assert_eq!((copy.phase(), copy.fraction()), (Phase::Pending, None));
    }
}
