//! What must hold at every write and every start, in every test.
//!
//! The truth comes from the cluster and the effects, never from what an operator has seen.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::cluster::set_of;
use super::effects::Effect;
use super::world::{World, secs};
use crate::ledger::{Ending, Impact, JobPlan, Ledger, Part, Role, Run, Scope, Slot, Stage};
use crate::planner::{Report, Stored};
use crate::spec::Resolution;
use crate::{Reason, Recalled};

/// What others did more recently than this may have been missed by the last live read.
pub const UNSEEN: Duration = secs(5);

impl World {
    /// Judges a ledger against the one that it replaces, and against what really happened.
    pub fn check_ledger(&mut self, task: usize, new: &Ledger) {
        let state = &self.tasks[task].state;
        let old = state.ledger();
        assert!(old.is_some() || matches!(state.stored, Stored::Nothing), "evidence overwritten");
        assert!(old.is_none_or(|old| old.end.is_none()), "a finished task reopened");
        assert_eq!(new.sequence, old.map_or(0, |old| old.sequence) + 1);
        let end = new.end.as_ref().map(|end| end.reason);
        if state.run().is_none() {
            self.check_prerequisites(task, new.run.is_some(), end);
        }
        let Some(run) = &new.run else { return assert!(state.run().is_none(), "the run is lost") };
        let Some(old) = state.run().cloned() else { return self.check_admission(task, run) };

        check_plan(&old, run);
        assert!(run.finished.starts_with(&old.finished), "a finished job changed");
        if run.job() == old.job() {
            self.heed_resolutions(task, &old, run);
            self.check_endings(task, &old, run);
            if old.part != Part::After && run.part == Part::After {
                self.note_outdated(task, run);
            }
        } else {
            assert_eq!(run.finished[old.job()..], [old.states.tally()]);
            assert_eq!(old.states.tally().bad(), 0, "a job followed a failure");
        }
        if let Some(end) = new.end.as_ref().filter(|end| end.reason == Reason::Succeeded) {
            let tallies = run.finished.iter().copied().chain([run.states.tally()]);
            let done: u32 = tallies.map(|tally| tally.succeeded + tally.skipped).sum();
            assert_eq!(done as usize, run.plan.pods());
            self.check_success(task, run, &end.message);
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
                (effect.written_off, effect.overtaken) = (true, true);
                self.cluster.blamed.remove(&effect.place);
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
            for step in 0..job.work_steps() {
                assert!(self.has_done(task, index, at, step), "success was invented at {at}");
            }
        }
    }

    /// Whether the step has succeeded, by its receiver or by a person's word.
    pub fn has_done(&self, task: usize, job: usize, position: usize, step: usize) -> bool {
        let mut own = self.effects.iter().rev().filter(|e| e.is_at(task, job, position));
        own.any(|e| e.step == step && e.ends <= self.now && e.result == Report::Succeeded)
            || self.words.contains(&Word { task, job, position, step, word: Resolution::Succeeded })
    }

    /// Judges an effect that is about to reach its receiver.
    pub fn check_start(&mut self, new: &Effect) {
        let state = &self.tasks[new.task].state;
        let run = state.run().expect("an effect without a run");
        let slot = run.slots.get(&new.position).expect("an effect without an intent");
        assert!(matches!(slot.stage, Stage::Starting { .. }), "an effect without an intent");
        assert_eq!((run.job(), run.part, slot.step), (new.job, new.part, new.step));
        assert!(state.has_finalizer && matches!(state.recalled, Recalled::Started { .. }));
        let uids = run.plan.workloads.iter().map(|it| &it.id.uid).chain([&run.plan.target.uid]);
        let holds =
            |uid| self.leases.get(uid).is_some_and(|it| it.1.holder(&state.id.uid).is_some());
        assert!(
            uids.into_iter().all(holds) || self.only_reads(new.task),
            "an effect without the claim"
        );
        if new.part != Part::Work {
            return;
        }
        self.check_repeat(new, run);
        self.check_exclusion(new, run);
        let earlier = || self.effects.iter().filter(|e| e.is_at(new.task, new.job, new.position));
        if new.cleanup.is_some() {
            let given_up = new.work_end.as_ref().unwrap().ending != Some(Ending::Succeeded);
            let running = |e: &Effect| e.cleanup.is_none() && e.ends > self.now && !e.written_off;
            assert!(given_up || !earlier().any(running), "cleanup began during the work");
            let undoes = run.plan.job(new.job).unwrap().0.steps[new.step].undoes;
            let is_owed = (0..undoes).all(|it| self.has_done(new.task, new.job, new.position, it));
            assert!(is_owed, "a cleanup ran for a step that {} never reached", new.subject);
            return self.write_off(new);
        }
        assert!(earlier().all(|effect| effect.cleanup.is_none()), "work began after its cleanup");
        let fresh = new.step == 0 && new.rewinds == 0;
        assert!(state.deleted.is_none() && state.brakes.cancel.is_none(), "a start after a cancel");
        if fresh {
            self.check_brakes(new, run);
            // A repeat takes no more room than the attempt that it stands for.
            if !slot.doubt && !slot.prepared && slot.disruption.is_none() {
                self.check_pace(new, run);
            }
        }
        if new.disruptive && !new.needless && (fresh || new.impact > Impact::Harmless) {
            self.check_availability(new, run);
        }
        self.write_off(new);
    }

    fn write_off(&mut self, new: &Effect) {
        for effect in self.effects.iter_mut().filter(|e| e.is_at(new.task, new.job, new.position)) {
            effect.written_off = true;
        }
    }

    /// The first effect on each pod of `task` whose `finally` steps have not all worked since.
    pub fn prepared(&self, task: usize) -> Vec<&Effect> {
        let has_cleanup = |run: &&Run| run.plan.jobs().any(|(job, _)| job.has_cleanup());
        let Some(run) = self.tasks[task].state.run().filter(has_cleanup) else { return Vec::new() };
        let is_paid = |work: &Effect| {
            let steps = run.plan.job(work.job).unwrap().0.steps.iter().enumerate();
            let own = self.work().filter(|e| e.is_at(task, work.job, work.position));
            let reached = own.filter(|e| e.cleanup.is_none()).map(|e| e.step).max().unwrap_or(0);
            steps.filter(|(_, it)| it.role == Role::Finally && it.undoes <= reached).all(
                |(step, _)| {
                    self.work().any(|e| {
                        let worked = matches!(e.result, Report::Succeeded | Report::Skipped(_));
                        e.is_at(task, work.job, work.position)
                            && e.step == step
                            && worked
                            && e.ends <= self.now
                    })
                },
            )
        };
        let mut seen = BTreeSet::new();
        let first = self.work().filter(|e| e.task == task && seen.insert((e.job, e.position)));
        first
            .filter(|effect| {
                !is_paid(effect) && !self.forgiven.contains(&(task, effect.job, effect.position))
            })
            .collect()
    }

    /// Judges a task that is over: what it has prepared is undone, or it names the pod.
    pub fn check_cleanup(&self, number: usize) {
        let task = &self.tasks[number];
        for Effect { subject, position, .. } in self.prepared(number) {
            let shown = task
                .status
                .pods
                .iter()
                .any(|pod| pod.cleanup_owed == Some(true) && pod.name.starts_with(subject));
            let warned =
                self.warnings(number, "CleanupOwed").iter().any(|it| it.starts_with(subject));
            // A crash may lose the event of a task that is deleted, and an outage its last write.
            let stored = task.state.run().is_some_and(|run| run.owed.contains(position));
            let told = if task.removed { warned || stored } else { shown };
            assert!(told, "t{number} left {subject} prepared, in silence: {:#?}", task.status);
        }
    }

    fn check_repeat(&self, new: &Effect, run: &Run) {
        let Effect { task, job, position, step, .. } = *new;
        // There is one target, however its ledger lists it.
        let is_once = run.plan.job(job).unwrap().0.scope == Scope::Target;
        let same = |e: &&Effect| e.is_at(task, job, if is_once { e.position } else { position });
        let last = self.effects.iter().filter(same).rfind(|e| e.step == step);
        let Some(last) = last else { return };
        let failed = last.ends <= self.now && matches!(last.result, Report::Failed { .. });
        let retry = Word { task, job, position, step, word: Resolution::Retry };
        let allowed =
            (last.written_off && self.words.contains(&retry)) || last.rewinds < new.rewinds;
        if let Some(at) = last.timed_out.filter(|&at| at <= self.now && last.ends > self.now) {
            let grace = self.tasks[task].shortest_grace;
            let crashed = self.operators[self.tasks[task].operator].down_until > last.started;
            assert!(allowed || crashed || at + grace <= self.now, "a second copy within the grace");
        }
        if last.key == new.key {
            assert!(
                run.plan.job(job).unwrap().0.is_repeatable(step) || new.needless,
                "{} ran twice",
                new.subject
            );
        } else {
            assert!(failed || allowed, "{} ran again under a new key", new.subject);
        }
    }

    fn check_brakes(&self, new: &Effect, run: &Run) {
        let task = &self.tasks[new.task];
        let (brakes, rules) = (&task.state.brakes, task.state.policy.as_ref().unwrap());
        assert!(!brakes.paused && !brakes.skip.contains(&new.subject), "a brake was ignored");
        let frozen = self.cluster.frozen_since.is_some_and(|since| since + UNSEEN < self.now);
        assert!(!frozen || self.only_reads(new.task), "a start on a frozen target");
        assert_eq!(rules.windows.closed_until(self.now), None);
        let (job, roster) = run.plan.job(new.job).unwrap();
        let is_per_shard = job.one_pod && !job.is_disruptive() && job.shard_label.is_some();
        let is_lenient = job.read_only && task.policy["stopAfterFailures"].is_null();
        let budget = rules.stop_after_failures.filter(|_| !is_per_shard && !is_lenient);
        let unknown = run.slots.iter().any(|(&at, slot)| {
            matches!(slot.stage, Stage::Unknown { .. })
                && (budget.is_some() || roster.shard_at(at) == roster.shard_at(new.position))
        });
        assert!(!unknown, "a start beside an unknown outcome");
        // Shards take turns, so a later one may fail without an attempt in the round of this start.
        let is_later = |at| roster.shard_at(at) > roster.shard_at(new.position);
        let untried = run.notes.iter().filter(|it| it.job == new.job && it.attempts == 0);
        let beside = untried.filter(|it| it.ending.is_bad() && is_later(it.pod)).count();
        let bad = run.states.tally().bad() - beside;
        assert!(budget.is_none_or(|most| bad < most), "too many failures");
    }

    /// The work that is running beside `new`.
    pub fn beside<'a>(&'a self, new: &'a Effect) -> impl Iterator<Item = &'a Effect> {
        self.work().filter(move |e| {
            e.ends > self.now
                && !e.written_off
                && !e.is_at(new.task, new.job, new.position)
                && self.tasks[e.task].is_active()
        })
    }

    fn check_pace(&self, new: &Effect, run: &Run) {
        let rules = self.tasks[new.task].state.policy.as_ref().unwrap();
        let limit = rules.max_in_flight.of(run.states.as_slice().len());
        // A broken pod does not wait for ever for a try that was lost from sight.
        let repair = run.plan.job(new.job).unwrap().0.repair;
        let grace = self.tasks[new.task].shortest_grace;
        let is_lost = |e: &Effect| {
            repair
                && e.started + grace <= self.now
                && run.slots.get(&e.position).is_some_and(Slot::rests)
        };
        let own = || self.beside(new).filter(|e| e.task == new.task && !is_lost(e));
        assert!(own().count() < limit, "more than {limit} pods are in flight");
        let others = self.prepared(new.task).into_iter().filter(|it| it.position != new.position);
        assert!(repair || others.count() < limit, "more than {limit} pods are prepared");
        let zone = set_of(&new.subject);
        assert!(!rules.one_zone || own().all(|e| set_of(&e.subject) == zone), "two zones at once");
    }

    /// Judges a task whose finalizer has just been added or removed.
    pub fn check_hooks(&self, number: usize) {
        let task = &self.tasks[number];
        let Some(run) = task.state.run().filter(|_| !task.state.has_finalizer) else { return };
        let waived =
            task.abandoned || self.target_uid(task.operator).as_ref() != Some(&run.plan.target.uid);
        let cut_off = self.troubled_until > task.state.deleted.unwrap_or(run.started);
        if waived || cut_off || self.refused.is_some() {
            return;
        }
        for before in self.effects.iter().filter(|e| e.task == number && e.part == Part::Before) {
            assert!(task.cleaned_up.contains(&before.job), "t{number} lost its after hook");
        }
    }

    /// Judges the time until `next`, in which no operator does anything.
    pub fn check_quiet_time(&self, next: Timestamp) {
        if next < self.now + secs(1) || self.now < self.outage_until {
            return;
        }
        for (index, operator) in self.operators.iter().enumerate().filter(|(_, o)| !o.writing) {
            let Some(idle) = self.decide(index, next - Duration::from_nanos(1)) else { continue };
            // A planner that would act now has forgotten to ask for a wake-up.
            let quiet = idle.tasks.iter().all(|step| {
                step.ledger.as_ref().is_none_or(|it| self.only_ends_slowness(it))
                    && step.calls.is_empty()
            });
            assert!(
                quiet && idle.claims.is_none(),
                "a wake-up is missing before {next}: {idle:#?}"
            );
            if operator.down_until < self.now && !self.draining {
                (0..self.tasks.len()).for_each(|task| self.check_not_silent(task, index));
            }
        }
    }

    /// An intent that is used again starts without a write, so the wait for a slow API server may stay
    /// in the ledger until the next.
    fn only_ends_slowness(&self, new: &Ledger) -> bool {
        let mut stored = self.tasks.iter().filter_map(|task| task.state.ledger());
        stored.find(|old| old.task == new.task).is_some_and(|old| {
            let starts =
                |run: &Run| run.slots.values().any(|it| matches!(it.stage, Stage::Starting { .. }));
            old.waiting.is_some_and(|wait| wait.reason == Reason::ApiError)
                && old.run.as_ref().is_some_and(starts)
                && (&old.run, &old.end) == (&new.run, &new.end)
        })
    }

    /// A task that has not ended, with no call out and no work to poll, shows a wait.
    fn check_not_silent(&self, number: usize, operator: usize) {
        let task = &self.tasks[number];
        let status = task.throttled.as_ref().unwrap_or(&task.status);
        let slots = task.state.run().into_iter().flat_map(|run| run.slots.values());
        let busy = self.calls.iter().any(|call| call.task == number)
            || slots
                .map(|slot| &slot.stage)
                .any(|stage| matches!(stage, Stage::Starting { .. } | Stage::Running { .. }));
        let over = task.removed || status.completion_time.is_some();
        let excused = task.operator != operator || over || busy;
        assert!(excused || status.waiting.is_some(), "t{number} is silent: {status:#?}");
    }
}

/// A plan only ever gains a pass of a roll, directly after the current job.
fn check_plan(old: &Run, new: &Run) {
    if old.plan == new.plan {
        return;
    }
    let jobs = |run: &Run| {
        let jobs =
            run.plan.jobs().map(|(job, pods)| (JobPlan { roster: 0, ..job.clone() }, pods.clone()));
        jobs.collect::<Vec<_>>()
    };
    let mut kept = jobs(new);
    let (pass, _) = kept.remove(old.job() + 1);
    assert!(pass.goal.is_some() && kept == jobs(old), "the plan changed");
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
