//! What must hold at every write and every start, in every test.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::cluster::set_of;
use super::handlers::Effect;
use super::world::{World, secs};
use crate::ledger::{Ending, Ledger, Part, Run, Scope, Stage};
use crate::planner::{Report, Stored, TargetState};
use crate::spec::Resolution;
use crate::{Reason, Recalled};

/// A pod that went down more recently than this may have been missed by a live count.
const CENSUS_AGE: Duration = secs(6);

impl World {
    /// Judges a ledger against the one that it replaces, and against what really happened.
    pub fn check_ledger(&mut self, task: usize, new: &Ledger) {
        let state = &self.tasks[task].state;
        let old = state.ledger();
        assert!(old.is_some() || matches!(state.stored, Stored::Nothing), "evidence overwritten");
        assert!(old.is_none_or(|old| old.end.is_none()), "a finished task reopened");
        assert_eq!(new.sequence, old.map_or(0, |old| old.sequence) + 1);
        let Some(run) = &new.run else { return assert!(state.run().is_none(), "the run is lost") };
        let Some(old) = state.run().cloned() else { return self.check_admission(task, run) };

        assert!(Arc::ptr_eq(&old.plan, &run.plan) || old.plan == run.plan, "the plan changed");
        assert!(run.finished.starts_with(&old.finished), "a finished job changed");
        if run.job() == old.job() {
            self.heed_resolutions(task, &old, run);
            self.check_endings(task, &old, run);
        } else {
            assert_eq!(run.finished[old.job()..], [old.states.tally()]);
            assert_eq!(old.states.tally().bad(), 0, "a job followed a failure");
        }
        if new.end.as_ref().is_some_and(|end| end.reason == Reason::Succeeded) {
            let total = run.total();
            assert_eq!((total.succeeded + total.skipped) as usize, run.plan.pods());
        }
    }

    fn check_admission(&self, task: usize, run: &Run) {
        for other in self.tasks.iter().filter(|other| !other.removed) {
            let ledger = other.state.ledger().filter(|ledger| ledger.end.is_none());
            let Some(rival) = ledger.and_then(|ledger| ledger.run.as_ref()) else { continue };
            let shared = !rival.plan.exclusive && !run.plan.exclusive;
            assert!(shared || !other.is_active(), "t{task} was admitted beside a rival");
        }
    }

    /// A person's word replaces what the receiver knows.
    fn heed_resolutions(&mut self, task: usize, old: &Run, new: &Run) {
        let resolutions = &self.tasks[task].state.brakes.resolve;
        let Some((job, roster)) = old.plan.job(old.job()) else { return };
        for (&position, slot) in old.slots.iter().filter(|_| new.resolved && !old.resolved) {
            let Stage::Unknown { .. } = slot.stage else { continue };
            let member = &roster.members()[position];
            let subject = if job.scope == Scope::Set { &*member.group } else { &member.name };
            let Some(&word) = resolutions.get(subject) else { continue };
            self.words.push(Word { task, job: old.job(), position, step: slot.step, word });
            for effect in self.effects.iter_mut().filter(|e| e.is_at(task, old.job(), position)) {
                effect.written_off = true;
            }
        }
    }

    fn check_endings(&mut self, task: usize, old: &Run, new: &Run) {
        let (index, (job, roster)) = (new.job(), new.plan.job(new.job()).unwrap());
        let endings = old.states.as_slice().iter().zip(new.states.as_slice()).enumerate();
        for (position, (old, new)) in endings.filter(|(_, (old, new))| old != new) {
            assert_eq!(*old, None, "a finished pod became {new:?}");
            if *new != Some(Ending::Succeeded) {
                let effects = self.effects.iter_mut().filter(|e| e.is_at(task, index, position));
                effects.for_each(|effect| effect.written_off = true);
                continue;
            }
            let at =
                if job.scope == Scope::Set { roster.group_at(position).start } else { position };
            for step in 0..job.repeatable.len() {
                let seen = self.effects.iter().rev().any(|e| {
                    e.is_at(task, index, at)
                        && e.step == step
                        && e.ends <= self.now
                        && e.result == Report::Succeeded
                });
                let word =
                    Word { task, job: index, position: at, step, word: Resolution::Succeeded };
                assert!(seen || self.words.contains(&word), "success was invented at {at}");
            }
        }
    }

    /// Judges an effect that is about to reach its receiver.
    pub fn check_start(&mut self, new: &Effect) {
        let state = &self.tasks[new.task].state;
        let run = state.run().expect("an effect without a run");
        let slot = run.slots.get(&new.position).expect("an effect without an intent");
        assert!(matches!(slot.stage, Stage::Starting { .. }), "an effect without an intent");
        assert_eq!((run.job(), run.part, slot.step), (new.job, new.part, new.step));
        assert!(state.guarded && matches!(state.recalled, Recalled::Started { .. }));
        assert!(self.claim.holder(&state.id.uid).is_some(), "an effect without the claim");
        if new.part != Part::Work {
            return;
        }
        self.check_repeat(new, run);
        assert!(state.deleted.is_none() && state.brakes.cancel.is_none(), "a start after a cancel");
        if new.step == 0 {
            self.check_brakes(new, run);
            // A repeat takes no more room than the attempt that it stands for.
            if !slot.doubt {
                self.check_pace(new, run);
                self.check_availability(new, run);
            }
        }
        for effect in self.effects.iter_mut().filter(|e| e.is_at(new.task, new.job, new.position)) {
            effect.written_off = true;
        }
    }

    fn check_repeat(&self, new: &Effect, run: &Run) {
        let Effect { task, job, position, step, .. } = *new;
        let last = self.effects.iter().rfind(|e| e.is_at(task, job, position) && e.step == step);
        let Some(last) = last else { return };
        let failed = last.ends <= self.now && matches!(last.result, Report::Failed { .. });
        let retry = Word { task, job, position, step, word: Resolution::Retry };
        let allowed = last.written_off && self.words.contains(&retry);
        if last.key == new.key {
            assert!(run.plan.job(job).unwrap().0.repeatable[step], "{} ran twice", new.subject);
        } else {
            assert!(failed || allowed, "{} ran again under a new key", new.subject);
        }
    }

    fn check_brakes(&self, new: &Effect, run: &Run) {
        let task = &self.tasks[new.task];
        let (brakes, rules) = (&task.state.brakes, task.state.rules.as_ref().unwrap());
        assert!(!brakes.paused && !brakes.skip.contains(&new.subject), "a brake was ignored");
        let seen = &self.operators[task.operator].target;
        assert!(matches!(seen, TargetState::Present(target) if target.frozen.is_none()));
        assert_eq!(rules.windows.closed_until(self.now), None);
        let unknown = run.slots.values().any(|slot| matches!(slot.stage, Stage::Unknown { .. }));
        assert!(!unknown, "a start beside an unknown outcome");
        let bad = run.states.tally().bad();
        assert!(rules.stop_after_failures.is_none_or(|most| bad < most), "too many failures");
    }

    /// The work that is running beside `new`.
    fn beside<'a>(&'a self, new: &'a Effect) -> impl Iterator<Item = &'a Effect> {
        self.work().filter(move |e| {
            e.ends > self.now
                && !e.written_off
                && !e.is_at(new.task, new.job, new.position)
                && self.tasks[e.task].is_active()
        })
    }

    fn check_pace(&self, new: &Effect, run: &Run) {
        let rules = self.tasks[new.task].state.rules.as_ref().unwrap();
        let limit = rules.max_in_flight.of(run.states.as_slice().len());
        let own = || self.beside(new).filter(|effect| effect.task == new.task);
        assert!(own().count() < limit, "more than {limit} pods are in flight");
        let zone = set_of(&new.subject);
        assert!(!rules.one_zone || own().all(|e| set_of(&e.subject) == zone), "two zones at once");
        for other in self.beside(new).filter(|effect| effect.task != new.task) {
            let rival = self.tasks[other.task].state.run();
            assert!(!run.plan.exclusive && rival.is_none_or(|rival| !rival.plan.exclusive));
        }
    }

    fn check_availability(&self, new: &Effect, run: &Run) {
        let (job, _) = run.plan.job(new.job).unwrap();
        let task = &self.tasks[new.task];
        let TargetState::Present(seen) = &self.operators[task.operator].target else { return };
        if !job.disruptive || (job.repair && !seen.pods.is_up(&new.subject)) {
            return;
        }
        let disrupted = self.beside(new).filter(|effect| effect.disruptive);
        let mut down: BTreeSet<&str> = disrupted.map(|effect| effect.subject.as_str()).collect();
        assert!(!down.contains(&*new.subject), "two tasks disrupt {}", new.subject);
        let known = self.cluster.down_since.iter().filter(|(_, at)| **at + CENSUS_AGE < self.now);
        down.extend(known.map(|(pod, _)| pod.as_str()).filter(|&pod| pod != new.subject));
        let budget = task.state.rules.as_ref().unwrap().max_unavailable.of(seen.pods.by_name.len());
        assert!(down.len() < budget, "{} was disrupted while {down:?} were down", new.subject);
    }

    /// A planner that would act during a quiet time has forgotten to ask for a wake-up.
    pub fn check_nothing_is_due_before(&self, next: Timestamp) {
        if next < self.now + secs(1) {
            return;
        }
        for operator in 0..self.operators.len() {
            let Some(idle) = self.decide(operator, next - Duration::from_nanos(1)) else {
                continue;
            };
            let quiet =
                idle.steps.iter().all(|step| step.ledger.is_none() && step.calls.is_empty());
            assert!(quiet && idle.claim.is_none(), "a wake-up is missing before {next}: {idle:#?}");
        }
    }
}

/// A person's word on one unknown outcome.
#[derive(PartialEq, Eq)]
pub struct Word {
    task: usize,
    job: usize,
    position: usize,
    step: usize,
    word: Resolution,
}

impl Effect {
    fn is_at(&self, task: usize, job: usize, position: usize) -> bool {
        (self.position, self.job, self.task, self.part) == (position, job, task, Part::Work)
    }
}
