//! Judges each stored version of a task against the one before it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube_tasks_core::ledger::{Ending, JobPlan, Ledger, Part, Plan, Roster, Run, Slot, Stage};
use kube_tasks_core::pool::Terms;
use kube_tasks_core::spec::Rules;
use kube_tasks_core::{Reason, annotations, limits, runs};
use serde_json::Value;

use super::effects::{Place, Receipt};
use super::silence::Silence;
use super::{Promise, State};

const STATUS_BYTES: usize = 256 * 1024;

/// What is known of one task.
#[derive(Default)]
pub(super) struct History {
    pub name: String,
    /// As the API server writes it, which sorts by time.
    pub created: String,
    version: u64,
    pub ledger: Option<Ledger>,
    /// The policy, and the generation that it is of.
    spec: Option<(Rules, Value)>,
    /// That policy, if it is sure to be in force.
    pub rules: Option<Rules>,
    pub pool: Option<Terms>,
    /// The task has been let go, and holds nothing.
    pub gone: bool,
    /// The numbers of the attempts that were recorded, by place and round.
    pub intents: BTreeMap<(Place, u32), BTreeSet<u32>>,
    pub receipts: Vec<Receipt>,
    /// The jobs and positions that a person has settled.
    pub settled: BTreeSet<(usize, usize)>,
    /// When the last intent at each position was stored.
    pub intended: BTreeMap<usize, Timestamp>,
    pub silence: Silence,
}

impl History {
    /// Its run, while that lasts.
    pub fn active(&self) -> Option<&Run> {
        self.ledger.as_ref().filter(|ledger| ledger.end.is_none() && !self.gone)?.run.as_ref()
    }

    fn note_policy(&mut self, task: &Value) {
        let metadata = &task["metadata"];
        if task["status"]["ledgerSequence"].is_number() {
            let policy = serde_json::from_value(task["spec"].clone()).ok();
            let rules = policy.and_then(|policy| Rules::new(&policy).ok());
            // Work that began under a looser policy may still be in flight.
            let first = rules.map(|rules| (rules, metadata["generation"].clone()));
            self.spec = self.spec.take().or(first);
        }
        if metadata["annotations"][annotations::POLICY].is_string() {
            self.spec = Some((Rules::default(), Value::Null));
        }
        let current = self.spec.as_ref().filter(|(_, of)| *of == metadata["generation"]);
        self.rules = current.map(|(rules, _)| rules.clone());
    }
}

/// Gives the Lease of a run the spec and the status of a task.
pub(super) fn as_task(object: &Value) -> Cow<'_, Value> {
    if object["metadata"]["labels"][runs::LABEL].is_null() {
        return Cow::Borrowed(object);
    }
    let mut metadata = object["metadata"].clone();
    let mut task =
        runs::as_task(&serde_json::from_value(metadata["annotations"].clone()).unwrap_or_default());
    // A Lease has no generation to tell of an edit.
    metadata["generation"] = task["spec"].clone();
    task["metadata"] = metadata;
    Cow::Owned(task)
}

impl State {
    pub(super) fn check_task(&mut self, task: &Value) {
        let metadata = &task["metadata"];
        let text = |key: &str| metadata[key].as_str().unwrap_or_default();
        let Some(stored) = metadata["annotations"][annotations::LEDGER].as_str() else { return };
        let mut history = self.tasks.remove(text("uid")).unwrap_or_default();
        let version = text("resourceVersion").parse().unwrap_or(u64::MAX);
        // The write that lets a task go is answered with the version before it.
        history.gone |=
            metadata["deletionTimestamp"].is_string() && metadata["finalizers"].is_null();
        // Replies to two processes can overtake each other.
        if version > history.version {
            history.version = version;
            history.name = format!("{}/{}", text("namespace"), text("name"));
            text("creationTimestamp").clone_into(&mut history.created);
            history.note_policy(task);
            history.note_pool(task);
            self.check_status(&history.name, &task["status"]);
            let fits = stored.len() <= limits::LEDGER_BYTES;
            self.require(Promise::Bounded, fits, || {
                format!("{}: its ledger is too large", history.name)
            });
            if let Ok(ledger) = Ledger::decode(stored.as_bytes())
                && history.ledger.as_ref() != Some(&ledger)
            {
                let steering = metadata["annotations"][annotations::RESOLVE].is_string();
                self.check_ledger(&mut history, &ledger, text("uid"), steering);
                self.check_pool(&history, &ledger);
                history.ledger = Some(ledger);
            }
            history.note_status(task);
        }
        self.tasks.insert(text("uid").to_owned(), history);
    }

    fn check_status(&mut self, name: &str, status: &Value) {
        let small = status.to_string().len() <= STATUS_BYTES;
        self.require(Promise::Bounded, small, || format!("{name}: its status is too large"));
        let explained = status["phase"] != "Blocked" || status["waiting"].is_object();
        self.require(Promise::NoSilentWaiting, explained, || {
            format!("{name} is blocked in silence")
        });
    }

    fn check_ledger(&mut self, history: &mut History, new: &Ledger, uid: &str, resolving: bool) {
        let (name, old) = (history.name.clone(), history.ledger.clone());
        let mut require =
            |promise, holds, what: &str| self.require(promise, holds, || format!("{name}: {what}"));
        require(Promise::IdentityIsTheUid, new.task == uid, "it has another task's ledger");
        let follows = old.as_ref().is_none_or(|old| new.sequence > old.sequence);
        require(Promise::IdentityIsTheUid, follows, "a ledger replaced one that it had not seen");
        let was_open = old.as_ref().is_none_or(|old| old.end.is_none());
        require(Promise::FinishedStaysFinished, was_open, "it changed after its end");
        let invalid = new.end.as_ref().is_some_and(|end| end.reason == Reason::InvalidSpec);
        require(
            Promise::BadInputFailsAtOnce,
            !invalid || new.run.is_none(),
            "it started on bad input",
        );

        let old = old.and_then(|old| old.run);
        let Some(run) = &new.run else {
            return require(Promise::PlanIsFixed, old.is_none(), "its plan is gone");
        };
        let in_doubt = run.slots.values().any(|slot| matches!(slot.stage, Stage::Unknown { .. }));
        let explained = !in_doubt || new.waiting.is_some() || new.end.is_some();
        require(
            Promise::NoSilentWaiting,
            explained,
            "an outcome is unknown, and it does not say so",
        );
        if let Some(old) = &old {
            require(Promise::PlanIsFixed, keeps_plan(&old.plan, &run.plan), "its plan changed");
            require(
                Promise::FinishedStaysFinished,
                keeps_endings(old, run),
                "a finished pod changed",
            );
            let doubts =
                old.slots.iter().filter(|(_, slot)| matches!(slot.stage, Stage::Unknown { .. }));
            history.settled.extend(doubts.filter(|_| resolving).map(|(&at, _)| (old.job(), at)));
            self.check_successes(history, old, run);
            self.check_cleanup(history, old, new);
        }
        for (&position, slot) in run.slots.iter().filter(|_| run.part == Part::Work) {
            if matches!(slot.stage, Stage::Starting { .. }) {
                let place = Place { job: run.job(), position, step: slot.step };
                history.intents.entry((place, slot.round)).or_default().insert(slot.attempts);
                let before = old.as_ref().and_then(|old| old.slots.get(&position));
                if before.is_none_or(|before| before.stage != slot.stage) {
                    history.intended.insert(position, Timestamp::now());
                }
            }
        }
        if new.end.is_none() {
            self.check_limits(history, run);
            if old.is_none() {
                self.note_pairs(history, run);
            }
        }
    }

    fn check_successes(&mut self, history: &History, old: &Run, new: &Run) {
        let (job, same_job) = (old.job(), old.job() == new.job());
        for (position, before) in old.states.as_slice().iter().enumerate() {
            let after = new.states.as_slice().get(position).copied().flatten();
            let succeeded = same_job && before.is_none() && after == Some(Ending::Succeeded);
            if succeeded && !history.settled.contains(&(job, position)) {
                let (name, pod) = (&history.name, old.pod_name(job, position).unwrap_or_default());
                let seen = history.was_done(job, position, self.expects_effects);
                let message = || format!("{name}: {pod} succeeded, and its work did not");
                self.require(Promise::NoInventedSuccess, seen, message);
            }
        }
    }

    fn check_limits(&mut self, history: &History, run: &Run) {
        let others = self.tasks.values().filter_map(|other| Some((&other.name, other.active()?)));
        // A selector has the same UID in every namespace.
        let (uid, namespace) = (&run.plan.target.uid, &run.plan.target.key.namespace);
        let mut beside = others.filter(|(_, other)| {
            (&other.plan.target.uid, &other.plan.target.key.namespace) == (uid, namespace)
        });
        let rival = beside.find(|(_, other)| excludes(run, other));
        let clash = rival.map(|(rival, _)| format!("{} runs beside {rival}", history.name));
        self.require(Promise::LimitsHold, clash.is_none(), || clash.unwrap_or_default());

        let busy =
            run.slots.iter().filter(|(_, slot)| !matches!(slot.stage, Stage::Resting { .. }));
        self.check_pace(history, run, busy.map(|(&position, _)| position).collect());
    }

    /// `busy` are positions in the current job.
    pub(super) fn check_pace(&mut self, history: &History, run: &Run, busy: BTreeSet<usize>) {
        let (Some(rules), Some((_, roster))) = (&history.rules, run.plan.job(run.job())) else {
            return;
        };
        let (name, most) = (&history.name, rules.max_in_flight.of(roster.members().len()));
        let message = || format!("{name}: {} pods are in flight, and {most} may be", busy.len());
        self.require(Promise::LimitsHold, busy.len() <= most, message);
        let members = busy.iter().filter_map(|&position| roster.members().get(position));
        let zones: BTreeSet<_> = members.map(|member| &member.group).collect();
        let message = || format!("{name}: it works in the zones {zones:?} at once");
        self.require(Promise::LimitsHold, !rules.one_zone || zones.len() <= 1, message);
    }
}

fn keeps_endings(old: &Run, new: &Run) -> bool {
    let mut pairs = old.states.as_slice().iter().zip(new.states.as_slice());
    new.finished.starts_with(&old.finished)
        && (new.job() > old.job() || pairs.all(|(old, new)| old.is_none() || old == new))
}

/// A roll may gain a pass.
fn keeps_plan(old: &Plan, new: &Plan) -> bool {
    let is_known = |name: &str| old.jobs().any(|(job, _)| job.name == name);
    let kept = new.jobs().filter(|(job, _)| job.repeats == 0 || is_known(&job.name));
    let sight =
        |(job, pods): (&JobPlan, &Roster)| (JobPlan { roster: 0, ..job.clone() }, pods.clone());
    old == new
        || ((&old.target, old.exclusive) == (&new.target, new.exclusive)
            && old.jobs().map(sight).eq(kept.map(sight)))
}

/// Whether the two cannot have the same workload. A repair may pass a task with no work under way.
pub(super) fn excludes(one: &Run, other: &Run) -> bool {
    let is_idle = |run: &Run| run.part != Part::Work || run.slots.values().all(Slot::is_untouched);
    let passes = (one.plan.repairs() || other.plan.repairs()) && (is_idle(one) || is_idle(other));
    let only_looks = one.plan.is_read_only() || other.plan.is_read_only();
    (one.plan.exclusive || other.plan.exclusive) && !passes && !only_looks
}
