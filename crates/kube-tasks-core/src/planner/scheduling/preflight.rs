//! The last checks before a step: the command's gate and chooser, the step's guard, and a live
//! reading of the pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::budget::{self, Budget};
use super::{binding, order};
use crate::ledger::{Ending, Impact, Slot, Stage};
use crate::planner::attempt::{self, Signal};
use crate::planner::call::{
    FRESH, LivePods, Preflight, PreflightCall, Question, Reply, Request, Verdict,
};
use crate::planner::job::JobPlanner;
use crate::planner::memory::{Backoff, Basis, Lane, OpenQuestion};
use crate::planner::waiting::{Held, Proceed};
use crate::planner::{holding, passing, service};
use crate::pods::Pods;
use crate::time::after;
use crate::{Reason, format, view};

/// How often in a row an answer may come too late before status says so.
const LATE_ANSWERS: u32 = 3;

/// What one pass over the next pods has found out.
pub(super) struct Checks {
    /// Since when the next pod had been held back before this pass.
    blocked: Option<Timestamp>,
    oldest: Timestamp,
    /// The shared lane is taken.
    asking: bool,
    /// It serves every start of the pass.
    reading: Option<Arc<LivePods>>,
    /// The gate has answered for every start of the pass.
    gate_is_open: bool,
}

impl Checks {
    pub fn new(blocked: Option<Timestamp>, now: Timestamp) -> Self {
        Self { blocked, oldest: now, asking: false, reading: None, gate_is_open: false }
    }

    /// The time of the oldest answer that the pass relies on.
    pub fn oldest(&self) -> Timestamp {
        self.oldest
    }

    pub fn live(&self) -> Option<(&Pods, Timestamp)> {
        self.reading.as_ref().map(|reading| (&*reading.pods, self.oldest))
    }

    pub fn reset_clock(&mut self) {
        self.blocked = None;
    }

    /// Clears the next step at `position` for its start.
    ///
    /// Disruptive work first reserves the pod in the claim, so that other tasks count it, and then
    /// reads the pods live, so that it counts theirs whatever the cache says.
    pub fn clear(&mut self, job: &mut JobPlanner<'_, '_, '_>, position: usize) -> Proceed {
        let (first, lane) = (!job.has_begun(position), job.lane(position));
        let (needs_room, mut reserved) = (needs_room(job, position), Ok(()));
        if needs_room {
            self.await_room(job, position)?;
        }
        // It takes the target back before it starts, and then clears the pod anew.
        if needs_room && !passing::yields(job) {
            reserved = holding::reserve(job, &batch(job, position));
            // A task that is alone need not wait for the write before it asks.
            if job.task.shares_pods() || job.task.snapshot.claim.error.is_some() {
                reserved = Ok(reserved.or_else(|Held| self.keep_clock(job, position))?);
            }
        }
        let question = Question {
            gate: first && is_gated(job),
            rank: job.plan.live_order
                && job.run.slots.get(&position).is_none_or(Slot::is_untouched),
            guard: job.is_guarded(position),
            pods: needs_room,
            outdated: false,
        };
        let asks_command = (question.gate && !self.gate_is_open) || question.rank || question.guard;
        let covers = |reading: &LivePods| reading.batch.contains(job.pod(position));
        if asks_command || (question.pods && !self.reading.as_deref().is_some_and(covers)) {
            self.consult(job, position, question)?;
        }
        if let Some(reading) = self.reading.clone().filter(|_| needs_room) {
            binding::require_return(job, position, &reading)?;
            if let Some((reason, why)) =
                Budget::new(job, position).with_live(self.live()).violation()
            {
                // A later pod that was held by it would not know when to ask again.
                self.reading = None;
                // The first reading brings the zones, by which the cache may now refuse the pod too.
                if Budget::new(job, position).violation().is_some() {
                    for at in batch(job, position) {
                        job.task.reserved.remove(job.pod(at));
                    }
                }
                return self.back_off(job, position, reason, why);
            }
        }
        reserved.or_else(|Held| self.keep_clock(job, position))?;
        let backoffs = &mut job.task.memory.preflight.backoffs;
        backoffs.retain(|other, (about, _)| *other != lane || !(first || *about == position));
        self.blocked.take_if(|_| first);
        Ok(())
    }

    fn await_room(&self, job: &mut JobPlanner<'_, '_, '_>, position: usize) -> Proceed {
        let (now, cached) = (job.task.now, Budget::new(job, position));
        let budget = cached.with_live(self.live());
        let Some((reason, why)) = budget.violation() else { return Ok(()) };
        // No watch will tell when what only the live reading has seen is over.
        let unwatched = self.reading.is_some() && cached.violation().is_none();
        // Waiting for our own pods in flight is just the pace of the task.
        let change = budget.next_change();
        let is_pace = budget.without_own_work().violation().is_none();
        job.task.wake_at(change);
        job.task.wake_at(unwatched.then(|| after(now, FRESH)));
        if is_pace { Err(Held) } else { self.hold_back(job, position, reason, &why) }
    }

    /// Waits for a fresh "open" for the pod at `position`, and keeps its live reading.
    pub fn consult(
        &mut self,
        job: &mut JobPlanner<'_, '_, '_>,
        position: usize,
        question: Question,
    ) -> Proceed {
        let lane = job.lane(position);
        if lane == Lane::Shared && std::mem::replace(&mut self.asking, true) {
            return self.keep_clock(job, position);
        }
        let backoff = job.task.memory.preflight.backoff_at(lane, position).cloned();
        let retry_at = backoff.as_ref().map(|backoff| backoff.retry_at);
        job.task.wake_at(retry_at);
        let due = retry_at <= Some(job.task.now);
        let Some(answer) = due.then(|| ask(job, lane, Some(position), question)).flatten() else {
            // The last answer stands until there is a new one.
            return match backoff {
                Some(backoff) => self.hold_back(job, position, backoff.reason, &backoff.message),
                None => self.keep_clock(job, position),
            };
        };
        // A gate may let a repeat through that it would refuse to a fresh pod.
        let is_shut = matches!(answer.verdict, Verdict::Closed(_) | Verdict::Error(_));
        if question.gate && !is_shut && !job.is_in_doubt(position) {
            service::gate_has_opened(job);
        }
        let subject = job.subject(position);
        let deferred = answer.ranking.as_ref().and_then(|it| it.deferred.get(&position));
        answer.ranking.iter().for_each(|ranking| order::remember(job, ranking.clone()));
        let (reason, message) = match &answer.verdict {
            // It has had no effect, so it goes back among the pending pods with nothing to undo.
            _ if deferred.is_some() && job.free_slot(position).is_some() => {
                job.task.waits.keep_last();
                return Err(Held);
            }
            _ if let Some(why) = deferred => {
                (Reason::PodsDeferred, format!("{subject} is deferred: {why}"))
            }
            Verdict::Closed(why) => (Reason::GateClosed, format!("{subject} has to wait: {why}")),
            Verdict::Guarded(why) => (Reason::GuardClosed, format!("{subject} has to wait: {why}")),
            Verdict::Error(why) => (Reason::GateError, format!("cannot clear {subject}: {why}")),
            Verdict::Skip(why) if job.run.slots.contains_key(&position) => {
                return divert(job, position, Signal::Skip(why.clone()));
            }
            Verdict::Skip(why) => {
                job.finish(position, Ending::Skipped, Some(why.clone()));
                return Err(Held);
            }
            Verdict::StartOver(why) if job.step(position) > 0 => {
                return divert(job, position, Signal::StartOver(0, why.clone()));
            }
            // It is at its first step already.
            Verdict::StartOver(why) => {
                (Reason::GuardClosed, format!("{subject} has to wait: {why}"))
            }
            _ if is_late(&answer, job.task.now) => (
                Reason::ApiError,
                format!("the API server is too slow: the checks for {subject} expire unused"),
            ),
            Verdict::Open | Verdict::OpenToAll | Verdict::Ungated => {
                self.gate_is_open |=
                    answer.verdict == Verdict::OpenToAll && !job.is_in_doubt(position);
                self.oldest = self.oldest.min(answer.given);
                self.reading = answer.reading.or(self.reading.take());
                self.asking &= lane != Lane::Shared;
                return Ok(());
            }
        };
        self.back_off(job, position, reason, message)
    }

    /// Waits, and asks again after a growing delay.
    pub fn back_off(
        &mut self,
        job: &mut JobPlanner<'_, '_, '_>,
        position: usize,
        reason: Reason,
        message: String,
    ) -> Proceed {
        let lane = job.lane(position);
        let last = job.task.memory.preflight.backoff_at(lane, position);
        let backoff = Backoff::after(last, reason, message.clone(), job.task.now);
        job.task.wake_at(backoff.retry_at);
        job.task.memory.preflight.backoffs.insert(lane, (position, backoff));
        self.asking |= lane == Lane::Shared;
        self.hold_back(job, position, reason, &message)
    }

    /// Lets the clock of a pod that was held back run on while nothing new is known.
    pub fn keep_clock(&self, job: &mut JobPlanner<'_, '_, '_>, position: usize) -> Proceed {
        if !job.has_begun(position) {
            job.run.blocked = self.blocked;
        }
        Err(Held)
    }

    /// Waits, and stops the task if that has gone on for too long with nothing in flight.
    pub fn hold_back(
        &self,
        job: &mut JobPlanner<'_, '_, '_>,
        position: usize,
        reason: Reason,
        message: &str,
    ) -> Proceed {
        if job.run.slots.values().any(Slot::is_busy) {
            return job.task.wait(reason, message, None);
        }
        let (policy, begun) = (job.task.policy, job.has_begun(position));
        let since = match job.run.slots.get(&position).map(|slot| &slot.stage) {
            Some(&Stage::Resting { until }) if begun => until,
            _ => *job.run.blocked.insert(self.blocked.unwrap_or(job.task.now)),
        };
        // A run that has stopped holds its target, which the repair of the cause may need.
        let is_ending = job.task.state.brakes.superseded || (job.run.stop.is_some() && begun);
        let last = is_ending.then_some(policy.pod_timeout);
        let timeout = policy.gate_timeout.into_iter().chain(last).min();
        let Some(timeout) = timeout.filter(|&timeout| after(since, timeout) <= job.task.now) else {
            return job.task.wait(reason, message, timeout.map(|timeout| after(since, timeout)));
        };
        let why = format!("gave up after {} ({message})", format::duration(timeout));
        job.stop(Reason::GateTimeout, &why);
        // A stop does not release a sequence that has begun.
        if begun {
            attempt::end(job, position, Ending::Failed, why);
        }
        Err(Held)
    }
}

/// Acts on a guard's word that the step is not to be tried.
fn divert(job: &mut JobPlanner<'_, '_, '_>, position: usize, signal: Signal) -> Proceed {
    let lane = job.lane(position);
    job.task.memory.preflight.backoffs.remove(&lane);
    attempt::signal(job, position, signal);
    // The write of this change brings the next round.
    job.task.waits.keep_last();
    Err(Held)
}

/// A disruptive job needs room for its first step, and again for each that disrupts.
fn needs_room(job: &JobPlanner<'_, '_, '_>, position: usize) -> bool {
    job.plan.is_disruptive() && (job.step(position) == 0 || job.impact(position) > Impact::Harmless)
}

pub(in crate::planner) fn is_gated(job: &JobPlanner<'_, '_, '_>) -> bool {
    job.task.memory.preflight.ungated != Some(job.run.job())
}

fn is_late(answer: &Preflight, now: Timestamp) -> bool {
    after(answer.given, FRESH) <= now
}

/// The pod at `position`, and those that could start on the same reading.
fn batch(job: &JobPlanner<'_, '_, '_>, position: usize) -> Vec<usize> {
    let stays = |&at: &usize| {
        job.pods.is_some_and(|it| {
            it.uid(job.pod(at)).is_some() && it.gone_for_good(job.pod(at)).is_none()
        })
    };
    let limit =
        job.limit(job.run.states.tally().succeeded as usize).min(budget::max_unavailable(job));
    let alone = job.plan.live_order
        || job.is_guarded(position)
        || job.run.slots.contains_key(&position)
        || !job.run.plan.exclusive;
    let room = if alone { 0 } else { limit.saturating_sub(job.run.slots.len() + 1) };
    let same_zone = |&at: &usize| !job.task.policy.one_zone || job.group(at) == job.group(position);
    let others = job.pending(position + 1).take(room).take_while(same_zone).filter(stays);
    [position].into_iter().chain(others).collect()
}

/// Takes the answer to `question`, which is put now if it has not been. It is about the pod at
/// `position`, or else about pods whose work is over.
pub(in crate::planner) fn ask(
    job: &mut JobPlanner<'_, '_, '_>,
    lane: Lane,
    position: Option<usize>,
    question: Question,
) -> Option<Preflight> {
    let queue = question.rank.then(|| job.queue());
    let pending = question.rank.then(|| job.pending(0).chain(position).collect::<BTreeSet<_>>());
    let pending: Vec<usize> = pending.into_iter().flatten().collect();
    // A pod that is only waiting for another task's gate may be well on its way back.
    let catches_up =
        |pod| job.may_cure(pod).is_some() && job.pods.is_some_and(|it| it.is_ready(pod));
    let broken = pending
        .iter()
        .copied()
        .filter(|&at| job.is_broken(at) && !catches_up(job.pod(at)))
        .collect();
    // An edit cannot make a dry run of a task that has started.
    let is_dry = job.task.policy.dry_run && job.task.state.run().is_none();
    let disrupts = job.plan.is_disruptive() && !is_dry;
    let batch = position.filter(|_| question.pods && disrupts).map(|at| batch(job, at));
    // An answer speaks only for the pods that had ended before it was asked for.
    let counts_pods = (question.pods && position.is_some()) || (question.gate && disrupts);
    let disruptions = counts_pods.then(|| {
        let in_flight = job.slots(|slot| position.is_some() && slot.occupies());
        let is_shared = question.pods && job.task.shares_pods();
        let version =
            if is_shared { job.task.snapshot.claim.version.clone() } else { String::new() };
        (job.run.states.tally(), in_flight, version)
    });
    let (task, run, index) = (&mut *job.task, &*job.run, job.run.job());
    let slot = position.and_then(|position| run.slots.get(&position));
    let step = slot.filter(|_| question.guard).map(|slot| (slot.step, slot.rewinds));
    let basis = Basis { job: index, position, question, step, queue, disruptions };
    let mut open = task.memory.preflight.questions.remove(&lane);
    if let Some(outdated) = open.take_if(|open| open.basis != basis) {
        // Planned again, this round would again drop its question before the answer is in.
        task.replayable &= task.decision.calls.iter().all(|call| call.id != outdated.call);
    }
    let mut late = 0;
    if let Some(asked) = &open
        && let Some((Reply::Checked(answer), _)) = task.memory.take_reply(asked.call)
    {
        late = asked.late + 1;
        if !is_late(&answer, task.now) || late == LATE_ANSWERS {
            let memory = &mut task.memory.preflight;
            if question.gate && answer.verdict == Verdict::Ungated {
                memory.ungated = Some(index);
            }
            memory.reading = answer.reading.clone().map(|it| (index, it)).or(memory.reading.take());
            task.replayable = false;
            return Some(answer);
        }
        open = None;
    }
    let open = open.unwrap_or_else(|| {
        let call = task.call(Request::Preflight(PreflightCall {
            plan: run.plan.clone(),
            job: index,
            position,
            step: slot.map_or(0, |slot| slot.step),
            question,
            counts: view::job_counts(run, index),
            resumes: slot.is_some_and(|slot| slot.doubt),
            values: run.values.clone(),
            pending,
            broken,
            batch: batch.unwrap_or_default(),
            in_flight: run.slots.keys().copied().filter(|&at| Some(at) != position).collect(),
        }));
        OpenQuestion { call, asked: task.now, basis, late }
    });
    task.memory.preflight.questions.insert(lane, open);
    task.wanted_questions.insert(lane);
    task.waits.keep_last();
    None
}

/// Like [`ask`] for pods whose work is over, but not while the lane backs off.
pub(in crate::planner) fn ask_when_due(
    job: &mut JobPlanner<'_, '_, '_>,
    lane: Lane,
    question: Question,
) -> Option<Preflight> {
    let retry_at = job.task.memory.preflight.backoff_at(lane, 0).map(|backoff| backoff.retry_at);
    job.task.wake_at(retry_at);
    if retry_at > Some(job.task.now) || job.task.snapshot.draining {
        return None;
    }
    ask(job, lane, None, question)
}

/// Has [`ask_when_due`] wait for a growing delay.
pub(in crate::planner) fn ask_later(
    job: &mut JobPlanner<'_, '_, '_>,
    lane: Lane,
    reason: Reason,
    message: String,
) {
    let last = job.task.memory.preflight.backoff_at(lane, 0);
    let backoff = Backoff::after(last, reason, message, job.task.now);
    job.task.wake_at(backoff.retry_at);
    job.task.memory.preflight.backoffs.insert(lane, (0, backoff));
}
