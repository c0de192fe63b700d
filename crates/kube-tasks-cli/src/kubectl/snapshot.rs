//! A task of any kind, as far as its ledger and its conditions tell.

use std::ops::Deref;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, TypeMeta};
use kube_tasks::status::{Counts, Reason, StoredProgress};
use kube_tasks::{Phase, Progress, annotations};
use kube_tasks_core::ledger::Ledger;
use kube_tasks_core::spec::Brakes;
use kube_tasks_core::timeline::{self, HistoryEntry};
use kube_tasks_core::view::{self, StoredParts};
use kube_tasks_core::{format, runs, selector, signature, time, well_known};
use serde::Deserialize;

use crate::kubectl::output::terminal;

/// In the place of a name that no annotation gives.
pub const UNSIGNED: &str = "(unsigned)";

#[derive(Clone)]
pub struct TaskSnapshot {
    pub kind: ApiResource,
    pub object: DynamicObject,
    pub brakes: Brakes,
    pub stored: StoredProgress,
}

impl Deref for TaskSnapshot {
    type Target = StoredParts;

    fn deref(&self) -> &StoredParts {
        view::parts(&self.stored)
    }
}

pub fn is_marked(metadata: &ObjectMeta) -> bool {
    metadata.annotations.as_ref().is_some_and(|all| all.contains_key(annotations::LEDGER))
        || metadata.finalizers.iter().flatten().any(|finalizer| finalizer == well_known::FINALIZER)
}

pub fn age(object: &DynamicObject) -> Duration {
    let created = object.creation_timestamp();
    created.map(|created| time::between(created.0, Timestamp::now())).unwrap_or_default()
}

/// `statefulset/db` or `selector/app=db`, from a spec like a PodTask's.
pub fn target_of(spec: &serde_json::Value) -> Option<String> {
    let target = &spec["target"];
    Some(match target["kind"].as_str().zip(target["name"].as_str()) {
        Some((kind, name)) => format!("{}/{name}", kind.to_lowercase()),
        None => format!(
            "selector/{}",
            selector::text(&Deserialize::deserialize(&target["selector"]).ok()?).ok()?
        ),
    })
}

/// Pods on which nothing more will happen.
pub fn done(counts: Counts) -> u32 {
    counts.succeeded + counts.failed + counts.skipped
}

impl TaskSnapshot {
    pub fn new(kind: &ApiResource, mut object: DynamicObject) -> Self {
        if object.labels().contains_key(runs::LABEL) {
            object.data = runs::as_task(object.annotations());
            // The items of a list of a built-in kind do not say what they are.
            object.types = Some(TypeMeta::resource::<Lease>());
        }
        let (brakes, stored) = (Brakes::new(object.annotations()), StoredProgress::read(&object));
        Self { kind: kind.clone(), object, brakes, stored }
    }

    /// The ledger says so, which status may not yet.
    pub fn awaits_approval(&self) -> bool {
        let at_canary = self.run.as_ref().is_some_and(|run| run.soaking.is_some() && !run.soaked);
        self.waiting.is_some_and(|it| match it.reason {
            // A brake hides the stop behind it.
            Reason::Paused | Reason::Frozen | Reason::OutsideWindow => at_canary,
            reason => reason == Reason::AwaitingApproval,
        })
    }

    pub fn reference(&self) -> String {
        terminal::reference(&self.object)
    }

    pub fn creator(&self) -> Option<String> {
        self.object.annotations().get(kube_tasks_core::signature::CREATED_BY).cloned()
    }

    pub fn triggerer(&self) -> Option<String> {
        self.object.annotations().get(kube_tasks_core::signature::TRIGGERED_BY).cloned()
    }

    /// In their order.
    pub fn approvers(&self) -> Option<String> {
        let mut users = Vec::new();
        for entry in timeline::entries(&self.progress()).0 {
            if let HistoryEntry::Brake(it) = entry
                && it.annotation == annotations::APPROVE
            {
                users.extend(it.value.and(it.user.or(Some(UNSIGNED))));
            }
        }
        let all = self.object.annotations();
        let signed =
            signature::signer(all, annotations::APPROVE, kube_tasks_core::signature::APPROVED_BY);
        let last = all.get(annotations::APPROVE).map(|_| signed.unwrap_or(UNSIGNED));
        // The history has the names as they were when each approval was given.
        users.extend(last.filter(|_| users.is_empty()));
        users.dedup();
        (!users.is_empty()).then(|| format::list(users))
    }

    pub fn progress(&self) -> Progress<'_> {
        self.stored.at(Timestamp::now())
    }

    pub fn phase(&self) -> Phase {
        match self.progress().phase() {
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

    /// The pods that have failed or are in doubt, and if asked for, those that it never reached.
    pub fn leftovers(&self, unreached: bool) -> Vec<&str> {
        let Some(run) = &self.run else { return Vec::new() };
        run.plan.jobs().flat_map(|(job, _)| run.leftovers(&job.name, unreached)).flatten().collect()
    }

    /// `3/9`
    pub fn fraction(&self) -> Option<String> {
        self.counts().map(|counts| format!("{}/{}", done(counts), counts.total))
    }

    /// `statefulset/db`
    pub fn target(&self) -> Option<String> {
        let planned = self.run.as_ref().map(|run| &run.plan.target.key);
        let planned = planned.map(|key| format!("{}/{}", key.kind.to_lowercase(), key.name));
        planned.or_else(|| target_of(&self.object.data["spec"]))
    }

    /// The pool that it names. Where a kind keeps its policy elsewhere, only its ledger tells.
    pub fn pool(&self) -> Option<String> {
        let (all, spec) = (self.object.annotations(), &self.object.data["spec"]);
        let overrides = all.get(annotations::POLICY).and_then(|it| serde_json::from_str(it).ok());
        let policies = [&overrides.unwrap_or_default(), spec, &spec["policy"]];
        // A dry run is no member, and an edit cannot make one of a task that has started.
        if self.run.is_none() && policies.iter().find_map(|it| it["dryRun"].as_bool()) == Some(true)
        {
            return None;
        }
        let named = policies.iter().find_map(|policy| policy["pool"]["name"].as_str());
        let asked =
            || Some(Ledger::decode(all.get(annotations::LEDGER)?.as_bytes()).ok()?.pool?.pool);
        named.map(|name| name.trim().to_owned()).or_else(asked)
    }

    pub fn waits_for(&self, reason: Reason) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.reason == reason)
    }

    /// `podtask/flush in shop`
    pub fn full_reference(&self) -> String {
        format!("{} in {}", self.reference(), self.object.namespace().unwrap_or_default())
    }

    /// Whether any operator has reacted to it.
    pub fn is_picked_up(&self) -> bool {
        let status = &self.object.data["status"];
        is_marked(&self.object.metadata)
            || !(status.is_null() || status["observedGeneration"] == well_known::UNOBSERVED)
    }

    pub fn elapsed(&self, now: Timestamp) -> Option<Duration> {
        Some(time::between(self.run.as_ref()?.started, self.end.as_ref().map_or(now, |end| end.at)))
    }
}

#[cfg(test)]
pub mod sample {
    use serde_json::{Value, json};

    use super::*;

    /// `task`, as it is while it waits so.
    pub fn waiting(
        task: &TaskSnapshot,
        reason: Reason,
        since: Timestamp,
        until: Option<Timestamp>,
    ) -> TaskSnapshot {
        let mut object = task.object.clone();
        let text = object.annotations_mut().get_mut(annotations::LEDGER).unwrap();
        let mut ledger: Value = serde_json::from_str(text).unwrap();
        ledger["waiting"] = json!({"reason": reason, "since": since});
        *text = ledger.to_string();
        let condition = json!({"type": "Waiting", "status": "True", "reason": reason, "message": "db-1 is ill", "lastTransitionTime": since});
        object.data = json!({"status": {"conditions": [condition], "waiting": {"until": until}}});
        TaskSnapshot::new(&task.kind, object)
    }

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
        assert_eq!(view.stored.flaw(), None);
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
    use serde_json::json;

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
