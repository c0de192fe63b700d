//! The current job of a run: its pods, and the record of how they end.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::call::LivePods;
use super::decision::Notice;
use super::memory::{Lane, Queue};
use super::snapshot::TargetState;
use super::task::TaskPlanner;
use crate::history::Place;
use crate::ledger::{
    Ending, Impact, JobPlan, Lifetime, Note, Part, Roster, Run, Scope, Slot, Soak, Stop,
};
use crate::pods::{PodView, Pods};
use crate::time::{after, between};
use crate::{Reason, format, limits};

pub(super) const SUPERSEDED: &str = "another run is wanted";

/// A *position* is an index into the job's roster of pods. A hook has position 0.
pub(super) struct JobPlanner<'t, 'r, 'a> {
    pub task: &'t mut TaskPlanner<'r, 'a>,
    pub run: &'t mut Run,
    pub plan: &'t JobPlan,
    pub roster: &'t Roster,
    /// `None` if the target is gone or cannot be read.
    pub pods: Option<&'a Pods>,
    /// How the after hook has ended in this round, if it has.
    pub after_hook: Option<Ending>,
    /// A pod could start, if the before hook had run since the task was passed.
    pub lacks_hook: bool,
    /// The index of the shard that is being looked at. Pending pods and questions are then only its own.
    pub shard: Option<usize>,
    /// How many places other shards have taken beside their slots.
    pub elsewhere: usize,
}

impl<'t, 'r, 'a> JobPlanner<'t, 'r, 'a> {
    pub fn new(
        task: &'t mut TaskPlanner<'r, 'a>,
        run: &'t mut Run,
        (plan, roster): (&'t JobPlan, &'t Roster),
    ) -> Self {
        let target = task.target().filter(|target| target.uid == run.plan.target.uid);
        // A selector never goes, but all that it stood for can, as with its namespace.
        let is_ending = task.state.deleted.is_some()
            || run.stop.as_ref().is_some_and(|stop| stop.reason == Reason::TargetGone);
        let is_void = |pods: &Pods| pods.workloads.is_empty() && pods.by_name.is_empty();
        let target = target
            .filter(|it| !(run.plan.target.key.is_selector() && is_ending && is_void(&it.pods)));
        Self {
            pods: target.map(|target| &*target.pods),
            task,
            run,
            plan,
            roster,
            after_hook: None,
            lacks_hook: false,
            shard: None,
            elsewhere: 0,
        }
    }

    /// Has `look` see only that shard, or with `None` all.
    pub fn in_shard<T>(&mut self, shard: Option<usize>, look: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.shard, shard);
        let result = look(self);
        self.shard = outer;
        result
    }

    /// The positions that are being looked at.
    pub fn within(&self) -> Range<usize> {
        let shard = self.shard.and_then(|index| self.roster.shards().get(index));
        shard.cloned().unwrap_or(0..self.roster.members().len())
    }

    /// What tells this shard's lanes from the others'.
    pub fn turn(&self) -> usize {
        self.shard.unwrap_or(0)
    }

    pub fn shard_of(&self, position: usize) -> &'t str {
        self.roster.members().get(position).map_or("", |member| &member.shard)
    }

    /// Like [`slots`](Self::slots), of the shard that is being looked at.
    pub fn own_slots(&self, filter: impl Fn(&Slot) -> bool) -> Vec<usize> {
        let slots = self.run.slots.range(self.within());
        slots.filter(|(_, slot)| filter(slot)).map(|(&at, _)| at).collect()
    }

    pub fn target_is_gone(&self) -> bool {
        let target = self.task.snapshot.target;
        matches!(target, TargetState::Missing | TargetState::Present(_)) && self.pods.is_none()
    }

    /// Whether `position` is the after hook, or a pod in its cleanup. Both are owed.
    pub fn cleans_up(&self, position: usize) -> bool {
        self.run.part == Part::After || self.run.slots.get(&position).is_some_and(Slot::cleans_up)
    }

    /// Since when the work at `position` is asked to stop. Cleanup is only if its target is gone.
    pub fn interrupted(&self, position: usize) -> Option<Timestamp> {
        let stop = self.run.stop.as_ref()?;
        stop.interrupted.filter(|_| !self.cleans_up(position) || self.target_is_gone())
    }

    /// Only the default timeout grows by the time that the pod may take to shut down.
    pub fn attempt_timeout(&self, position: usize) -> Duration {
        let step = self.plan.steps.get(self.step(position)).filter(|_| self.run.part == Part::Work);
        let own = step.and_then(|step| step.attempt_timeout_ms);
        let allowance = self.run.slots.get(&position).map_or(0, |slot| slot.allowance);
        let default = self.plan.attempt_timeout() + Duration::from_secs(allowance.into());
        let planned = own.or(self.plan.attempt_timeout_ms).map_or(default, Duration::from_millis);
        self.task.policy.attempt_timeout.unwrap_or(planned)
    }

    /// Until when the after hook or a pod's cleanup is tried. A process that finds this time gone
    /// gets a little more.
    pub fn cleanup_deadline(&self, position: usize) -> Option<Timestamp> {
        let (slot, policy) = (self.run.slots.get(&position)?, self.task.policy);
        let (since, timeout) = match &slot.work_end {
            Some(end) => (end.at, policy.cleanup_timeout),
            None if self.run.part == Part::After => (slot.since, policy.hook_timeout),
            None => return None,
        };
        let own = after(self.task.memory.first_round?, policy.call_timeout.min(timeout));
        Some(after(since, timeout).max(own))
    }

    /// The delay before the next attempt at `position`, if it may have one. An after hook goes on
    /// until its deadline even with no retries left, and for a pod's cleanup only that counts.
    pub fn retry_delay(&self, position: usize) -> Option<Duration> {
        let slot = self.run.slots.get(&position)?;
        let until_deadline = |since| {
            let left = between(self.task.now, self.cleanup_deadline(position)?);
            let delay = between(since, self.task.now) / 2;
            let delay = delay.clamp(Duration::from_secs(1), Duration::from_secs(10));
            (!left.is_zero()).then_some(delay.min(left))
        };
        let own = self.plan.steps.get(slot.step).filter(|_| self.run.part == Part::Work);
        let retry = own.and_then(|step| step.retry.as_ref()).unwrap_or(&self.plan.retry);
        match &slot.work_end {
            Some(end) => until_deadline(end.at).filter(|_| !self.target_is_gone()),
            None => retry.delay(slot.retries).or_else(|| until_deadline(slot.since)),
        }
    }

    /// How many attempts may be in flight when `succeeded` pods are done.
    pub fn limit(&self, succeeded: usize) -> usize {
        let policy = self.task.policy;
        let canaries = policy.canary_pods.checked_sub(succeeded).filter(|&left| left > 0);
        let serial = (self.plan.scope != Scope::Pod || self.plan.one_pod)
            .then_some(self.roster.shards().len());
        let limits = [self.plan.max_in_flight, canaries, serial].into_iter().flatten();
        let wanted = policy.max_in_flight.of(self.roster.members().len());
        limits.fold(wanted.min(self.run.plan.slots), usize::min)
    }

    /// The task's own `maxUnavailable`, in pods.
    pub fn max_unavailable(&self) -> usize {
        let size = if self.shard.is_some() && self.plan.shard_label.is_some() {
            self.within().len()
        } else {
            self.pods.map_or(0, Pods::size)
        };
        self.task.policy.max_unavailable.of(size)
    }

    /// How many more pods may start beside those that have `taken` room.
    pub fn room(&self, taken: usize) -> usize {
        self.limit(self.run.states.tally().succeeded as usize)
            .saturating_sub(taken + self.elsewhere)
    }

    /// Whether the zone policy lets the pods at these positions be in flight together.
    pub fn may_overlap(&self, one: usize, other: usize) -> bool {
        !self.task.policy.one_zone || self.group(one) == self.group(other)
    }

    /// How long the task or its work says that a pod has to settle, in place of the pod's probe.
    pub fn stated_settle(&self) -> Option<Duration> {
        self.task.policy.settle.or(self.plan.settle_ms.map(Duration::from_millis))
    }

    pub fn watched_since(&self) -> Timestamp {
        self.task.memory.first_round.unwrap_or(self.task.now)
    }

    pub fn is_gated(&self) -> bool {
        self.task.memory.preflight.ungated != Some(self.run.job())
    }

    /// The positions of the slots that pass `filter`.
    pub fn slots(&self, filter: impl Fn(&Slot) -> bool) -> Vec<usize> {
        self.run.slots.iter().filter(|(_, slot)| filter(slot)).map(|(&at, _)| at).collect()
    }

    /// The first position at or after `from` that has neither begun nor ended.
    pub fn next_pending(&self, mut from: usize) -> Option<usize> {
        let within = self.within();
        from = from.max(within.start);
        loop {
            if self.run.states.as_slice().get(..within.end)?.get(from)?.is_some() {
                from += 1;
            } else if self.run.slots.contains_key(&from) {
                from = self.span(from).end;
            } else {
                return Some(from);
            }
        }
    }

    pub fn pending(&self, from: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.next_pending(from), |&at| self.next_pending(self.span(at).end))
    }

    /// Whether the job is a repair, and the pod at `position` is in need of one.
    pub fn is_broken(&self, position: usize) -> bool {
        let name = self.pod(position);
        let claims = &self.task.snapshot.claim.claims;
        let is_left =
            || claims.left().any(|(_, left)| left.pod == name) || self.may_cure(name).is_some();
        let broken = |pod: &PodView| {
            pod.uid.is_some() && !pod.is_leaving() && (!pod.is_ready() || is_left())
        };
        let pod = || self.pods?.by_name.get(name);
        self.plan.repair && self.plan.scope == Scope::Pod && pod().is_some_and(broken)
    }

    /// The UID of a task that has let this repair pass, and has the pod out behind its closed gate.
    pub fn may_cure(&self, pod: &str) -> Option<&'a str> {
        let mut holders = self.task.snapshot.claim.claims.holders().filter(|_| self.plan.repair);
        let own = &self.task.state.id.uid;
        let holder =
            holders.find(|it| it.yields && it.task.uid != *own && it.pods.contains(pod))?;
        Some(&holder.task.uid)
    }

    /// The pending pods that a repair takes first.
    pub fn broken_pods(&self) -> Vec<usize> {
        let pending = self.pending(0).take_while(|_| self.plan.repair);
        let mut broken: Vec<usize> = pending.filter(|&at| self.is_broken(at)).collect();
        broken.sort_by_cached_key(|&at| self.may_wait_for_another(at));
        broken
    }

    /// Whether a broken pod may have to wait for another: it is Ready and so needs room, or its
    /// ordered set would not bring it back yet.
    pub fn may_wait_for_another(&self, position: usize) -> bool {
        let pods = self.pods.filter(|_| self.plan.is_disruptive());
        let name = self.pod(position);
        pods.is_some_and(|pods| pods.is_ready(name) || pods.awaited(name, self.task.now).is_some())
    }

    /// Whether a person has asked to leave the work at `position` out.
    pub fn is_skipped(&self, position: usize) -> bool {
        let skip = &self.task.state.brakes.skip;
        !skip.is_empty()
            && (skip.contains(self.subject(position))
                || self.span(position).any(|member| skip.contains(self.pod(member))))
    }

    /// Whether an earlier attempt at `position` may still be running.
    pub fn is_in_doubt(&self, position: usize) -> bool {
        self.run.slots.get(&position).is_some_and(|slot| slot.doubt)
    }

    /// The step that the work at `position` is at.
    pub fn step(&self, position: usize) -> usize {
        self.run.slots.get(&position).map_or(0, |slot| slot.step)
    }

    pub fn has_begun(&self, position: usize) -> bool {
        self.run.slots.get(&position).is_some_and(Slot::has_begun)
    }

    pub fn is_prepared(&self, position: usize) -> bool {
        self.run.slots.get(&position).is_some_and(Slot::is_prepared)
    }

    pub fn is_guarded(&self, position: usize) -> bool {
        self.plan.steps.get(self.step(position)).is_some_and(|step| step.guarded)
    }

    /// Where the questions about `position` are asked.
    pub fn lane(&self, position: usize) -> Lane {
        let own = self.has_begun(position) && self.is_guarded(position);
        if own { Lane::Guard(position) } else { Lane::Shared(self.turn()) }
    }

    /// What a ranking is good for.
    pub fn queue(&self) -> Queue {
        (self.run.job(), self.run.states.tally_of(self.within()), self.own_slots(|_| true))
    }

    /// This job's last live reading, for the zones, which no cache has.
    pub fn last_reading(&self) -> Option<&LivePods> {
        let (job, reading) = self.task.memory.preflight.reading.as_ref()?;
        (*job == self.run.job()).then_some(reading)
    }

    /// What the step at `position` does to its pod.
    pub fn impact(&self, position: usize) -> Impact {
        if self.run.part == Part::Work {
            self.plan.impact(self.step(position))
        } else {
            Impact::Harmless
        }
    }

    /// The members of the roster that the attempt at `position` covers.
    pub fn span(&self, position: usize) -> Range<usize> {
        self.plan.span(self.roster, position)
    }

    pub fn pod(&self, position: usize) -> &'t str {
        self.roster.members().get(position).map_or("", |member| &member.name)
    }

    pub fn group(&self, position: usize) -> &'t str {
        self.roster.members().get(position).map_or("", |member| &member.group)
    }

    /// The last error is often only the echo of the first.
    fn with_first_error(&self, position: usize, step: usize, last: String) -> String {
        let place = Place::of(self.run.part, position);
        let first = self.task.state.history.first_error((self.run.job(), place, step));
        let Some(first) = first.filter(|first| !last.contains(first.trim_end_matches('.'))) else {
            return last;
        };
        let first =
            format!("; the first error was: {}", format::fit(first, limits::NOTE_BYTES / 2 - 24));
        format::fit(&last, limits::NOTE_BYTES - first.len()) + &first
    }

    /// What messages and the resolve annotation call the work at `position`.
    pub fn subject(&self, position: usize) -> &'t str {
        match (self.run.part, self.plan.scope) {
            (Part::Before, _) => "the before hook",
            (Part::After, _) => "the after hook",
            (Part::Work, Scope::Set) => self.group(position),
            (Part::Work, Scope::Pod | Scope::Target) => self.pod(position),
        }
    }

    /// Starts no further pod. The first reason stands.
    pub fn stop(&mut self, reason: Reason, message: &str) -> &mut Stop {
        let message = format::fit(message, limits::MESSAGE_BYTES);
        self.run.stop.get_or_insert(Stop { reason, message, interrupted: None })
    }

    /// A run that is superseded starts no pod, and stops once it has finished those that it has
    /// touched. Until then they are retried as usual, and their failure is the run's.
    pub fn give_way(&mut self) {
        let can_be_left = |slot: &Slot| slot.can_be_left(self.plan);
        if self.task.state.brakes.superseded && self.run.slots.values().all(can_be_left) {
            self.stop(Reason::Superseded, SUPERSEDED);
        }
    }

    /// How many pods may end badly before the job stops.
    pub fn failure_budget(&self) -> Option<usize> {
        let policy = self.task.policy;
        let strict = self.plan.stop_on_failure || (policy.canary_pods > 0 && !self.run.soaked);
        // One shard's failed backup must not cost the others theirs.
        let is_per_shard =
            self.plan.one_pod && !self.plan.is_disruptive() && self.plan.shard_label.is_some();
        let goes_on = is_per_shard || (self.plan.read_only && policy.stops_by_default);
        if strict { Some(1) } else { policy.stop_after_failures.filter(|_| !goes_on) }
    }

    pub fn enforce_failure_budget(&mut self) {
        let ends = self.run.slots.values().filter_map(|slot| slot.work_end.as_ref()?.ending);
        let bad = self.run.states.tally().bad() + ends.filter(|ending| ending.is_bad()).count();
        if self.failure_budget().is_some_and(|budget| bad >= budget) {
            self.stop(Reason::WorkFailed, &format!("job {} failed", self.plan.name));
        }
    }

    /// Names the pod whose cleanup is given up. It may still be out of service, so no other starts.
    pub fn leave_unpaid(&mut self, position: usize, why: &str) {
        let (subject, step) = (self.subject(position), self.step(position));
        let step = self.plan.step_name(step).unwrap_or_default();
        let message = format!("{subject} still owes its cleanup, from {step} on: {why}");
        self.task.decision.notices.push(Notice::warning("CleanupOwed", message).about(subject));
        self.stop(Reason::CleanupFailed, &format!("job {} left a cleanup undone", self.plan.name));
        self.run.owed.insert(position);
    }

    /// Drops the slot at `position` with all that is kept for it.
    pub fn free_slot(&mut self, position: usize) -> Option<Slot> {
        self.run.awaited.remove(&position);
        self.task.memory.contacts.remove(&position);
        self.task.memory.preflight.backoffs.remove(&Lane::Guard(position));
        self.task.memory.preflight.baselines.remove(&position);
        self.release_values(position, &[Lifetime::Pod]);
        self.run.slots.remove(&position)
    }

    fn release_values(&mut self, position: usize, over: &[Lifetime]) {
        let subject = self.subject(position);
        if self.run.values.pods.contains_key(subject) {
            Arc::make_mut(&mut self.run.values).release(self.plan, subject, over);
        }
    }

    /// In a job on one pod: ends all others of its shard, unless the one at `position` has passed its turn on.
    fn settle_choice(
        &mut self,
        position: usize,
        ending: Ending,
        note: Option<String>,
    ) -> (Ending, Option<String>) {
        let shard = Some(self.roster.shard_at(position));
        let (mut others, slots) =
            self.in_shard(shard, |job| (Vec::from_iter(job.pending(0)), job.own_slots(|_| true)));
        others.retain(|&other| other != position);
        if ending != Ending::Skipped {
            others.into_iter().for_each(|at| self.run.states.set(at..at + 1, Ending::Skipped));
            return (ending, note.or(Some("chosen for this job".to_owned())));
        }
        self.release_values(position, &[Lifetime::Kept]);
        if others.is_empty() && slots.is_empty() {
            let of = match self.shard_of(position) {
                "" => String::new(),
                shard => format!(" of shard {shard}"),
            };
            return (Ending::Failed, note.map(|why| format!("every pod{of} was skipped: {why}")));
        }
        (ending, note)
    }

    fn is_gone(&self, position: usize) -> bool {
        let is_gone = |pods: &Pods| pods.gone_for_good(self.pod(position)).is_some();
        self.plan.scope != Scope::Target && self.pods.is_some_and(is_gone)
    }

    /// Notes that the pods at `position` should have had the work, and go without it.
    pub fn miss(&mut self, position: usize) {
        self.span(position).filter(|_| !self.plan.one_pod).for_each(|at| self.run.miss(at));
    }

    /// The same for a pod that the cluster has taken away. Work with a goal has no more use for it.
    pub fn lose(&mut self, position: usize) {
        self.run.lost_pods = true;
        if self.plan.goal.is_none() {
            self.miss(position);
        }
    }

    /// Records how the pod or the hook at `position` has ended, and frees its slot for good.
    pub fn finish(&mut self, position: usize, mut ending: Ending, mut note: Option<String>) {
        let slot = self.free_slot(position);
        // Work that went well has only its cleanup to blame.
        let reached = slot.as_ref().map(|slot| match &slot.work_end {
            Some(end) if end.ending == Some(ending) => (end.step, end.attempts),
            _ => (slot.step, slot.attempts),
        });
        let (step, attempts) = reached.unzip();
        if let Some(step) = step.filter(|_| ending.is_bad() && attempts > Some(1)) {
            note = note.map(|last| self.with_first_error(position, step, last));
        }
        if self.run.part != Part::Work {
            return self.finish_hook(ending, &note.unwrap_or_default());
        }
        if self.plan.one_pod {
            (ending, note) = self.settle_choice(position, ending, note);
        }
        self.run.states.set(self.span(position), ending);
        if ending == Ending::Skipped && self.is_skipped(position) {
            self.miss(position);
        } else if ending == Ending::Skipped && self.is_gone(position) {
            self.lose(position);
        }
        if let Some(slot) = slot.as_ref().filter(|_| ending == Ending::Succeeded) {
            self.enlist_canary(position, slot);
        }
        self.run.last_end = slot.as_ref().map(|_| self.task.now).or(self.run.last_end);
        let Some(text) = note.map(|note| format::fit(&note, limits::NOTE_BYTES)) else { return };
        let notes = &mut self.run.notes;
        if notes.len() >= limits::NOTES {
            match notes.iter().position(|note| ending.is_bad() && !note.ending.is_bad()) {
                Some(lesser) => drop(notes.remove(lesser)),
                None => return,
            }
        }
        let step =
            step.filter(|&it| ending != Ending::Succeeded && self.plan.step_name(it).is_some());
        let (job, attempts) = (self.run.job(), attempts.unwrap_or(0));
        let note = Note { job, pod: position, ending, attempts, text, step };
        let subject = self.subject(position);
        let event = if ending.is_bad() { Notice::warning } else { Notice::normal };
        let event = event(format!("Pod{ending:?}"), note.describe(self.plan, subject));
        self.task.decision.notices.push(event.about(subject));
        self.run.notes.push(note);
    }

    /// Notes which pod has had the work that has just succeeded at `position`, if it is a canary.
    fn enlist_canary(&mut self, position: usize, slot: &Slot) {
        let Some(pods) = self.pods else { return };
        let successor = slot.lineage.as_ref().and_then(|lineage| lineage.successor.as_deref());
        let name = successor.unwrap_or(self.pod(position));
        let is_canary = self.task.policy.canary_pods > 0
            && !self.run.soaked
            && self.plan.scope == Scope::Pod
            && self.run.soak.canaries.len() < limits::CANARIES
            && pods.shrunk_set(name).is_none();
        let current = pods.uid(name).filter(|_| slot.disruption.is_some());
        if let Some(uid) = current.or(slot.pod_uid.as_deref()).filter(|_| is_canary) {
            self.run.soak.canaries.insert(position, Soak::uid_end(uid).to_owned());
        }
    }

    fn finish_hook(&mut self, ending: Ending, why: &str) {
        let hook = self.subject(0);
        match self.run.part {
            Part::Before if ending.is_bad() => self.run.part = Part::After,
            Part::Before => {
                self.run.part = Part::Work;
                self.run.passed = false;
            }
            _ => self.after_hook = Some(ending),
        }
        if !ending.is_bad() {
            return;
        }
        let message = format!("{hook} of job {} failed: {why}", self.plan.name);
        let Some(stop) = &mut self.run.stop else {
            self.stop(Reason::HookFailed, &message);
            return;
        };
        stop.message = format::fit(&format!("{}; {message}", stop.message), limits::MESSAGE_BYTES);
        // The task will end for another reason, under which this would be overlooked.
        if self.after_hook.is_some() {
            self.task.decision.notices.push(Notice::warning(Reason::HookFailed, message));
        }
    }
}
