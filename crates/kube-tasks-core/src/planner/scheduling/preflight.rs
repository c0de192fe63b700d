//! The last checks before a step: the command's gate and chooser, the step's guard, and a live
//! reading of the pods.

use std::sync::Arc;

use jiff::Timestamp;

use super::binding;
use super::budget::Budget;
use crate::ledger::{Ending, Impact, Slot, Stage};
use crate::planner::attempt::{self, Signal};
use crate::planner::call::{FRESH, LivePods, Question, Verdict};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::questions::{self, ask, batch, is_late};
use crate::planner::waiting::{Held, Proceed};
use crate::planner::{holding, passing, service};
use crate::pods::Pods;
use crate::time::after;
use crate::{Reason, format};

/// What one pass over the next pods has found out.
#[derive(Default)]
pub(super) struct Checks {
    /// Since when the next pod had been held back before this pass.
    blocked: Option<Timestamp>,
    /// The time of the oldest answer that the pass relies on.
    pub oldest: Timestamp,
    /// The shared lane is taken.
    asking: bool,
    /// It serves every start of the pass.
    reading: Option<Arc<LivePods>>,
    /// The gate has answered for every start of the pass.
    gate_is_open: bool,
    /// The next pod waits only for an answer or a write.
    pub is_expectant: bool,
    /// The pass has come as far as the watch on the canaries.
    pub has_soaked: bool,
}

impl Checks {
    pub fn new(blocked: Option<Timestamp>, now: Timestamp) -> Self {
        Self { blocked, oldest: now, ..Self::default() }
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
    pub fn clear(&mut self, job: &mut JobPlanner, position: usize) -> Proceed {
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
            gate: first && job.is_gated(),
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
            // Half way through that pod, the task could neither go on nor let its hand-over pass.
            if let Some(budget) = reading.held.get(job.pod(position)).filter(|_| first) {
                self.reading = None;
                let why = format!(
                    "{} has to wait: PodDisruptionBudget {budget} holds it until it is handed over",
                    job.subject(position)
                );
                return self.back_off(job, position, Reason::Refused, why);
            }
            let violation = Budget::new(job, position).with_live(self.live()).violation();
            if let Some((reason, why)) = violation {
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

    fn await_room(&self, job: &mut JobPlanner, position: usize) -> Proceed {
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
        job: &mut JobPlanner,
        position: usize,
        question: Question,
    ) -> Proceed {
        let lane = job.lane(position);
        let is_shared = matches!(lane, Lane::Shared(_));
        if is_shared && std::mem::replace(&mut self.asking, true) {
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
        if let Some(ranking) = &answer.ranking {
            questions::remember_ranking(job, ranking.clone());
        }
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
            Verdict::Error(why) if question.guard && is_mute_to_a_query(job, position) => {
                let why = format!("it is not Ready, and cannot be asked: {why}");
                return give_up(job, position, why);
            }
            Verdict::Error(why) => (Reason::GateError, format!("cannot clear {subject}: {why}")),
            Verdict::Skip(why) if let Some(failure) = unmended(job, position) => {
                return give_up(job, position, format!("{failure}; not tried again, as {why}"));
            }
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
            Verdict::Guarded(why) | Verdict::StartOver(why) => {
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
                self.asking &= !is_shared;
                return Ok(());
            }
        };
        self.back_off(job, position, reason, message)
    }

    /// Waits, and asks again after a growing delay.
    pub fn back_off(
        &mut self,
        job: &mut JobPlanner,
        position: usize,
        reason: Reason,
        message: String,
    ) -> Proceed {
        let lane = job.lane(position);
        questions::back_off(job, lane, position, reason, message.clone());
        self.asking |= matches!(lane, Lane::Shared(_));
        self.hold_back(job, position, reason, &message)
    }

    /// Lets the clock of a pod that was held back run on while nothing new is known.
    pub fn keep_clock(&mut self, job: &mut JobPlanner, position: usize) -> Proceed {
        if due_since(job, position).is_none() {
            job.run.blocked = self.blocked.or(job.run.blocked);
        }
        self.is_expectant |= !job.has_begun(position);
        Err(Held)
    }

    /// Waits, and stops the task if that has gone on for too long with nothing in flight.
    pub fn hold_back(
        &self,
        job: &mut JobPlanner,
        position: usize,
        reason: Reason,
        message: &str,
    ) -> Proceed {
        if job.run.slots.values().any(Slot::is_busy) {
            return job.task.wait(reason, message, None);
        }
        let (policy, begun) = (job.task.policy, job.has_begun(position));
        let since = due_since(job, position)
            .unwrap_or_else(|| *job.run.blocked.insert(self.blocked.unwrap_or(job.task.now)));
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

/// Since when a later step has been due. One that a brake has stopped was not due all that time.
fn due_since(job: &JobPlanner, position: usize) -> Option<Timestamp> {
    let slot = job.run.slots.get(&position).filter(|slot| slot.has_begun() && !slot.suspended)?;
    if let Stage::Resting { until } = slot.stage { Some(until) } else { None }
}

/// Acts on a guard's word that the step is not to be tried.
fn divert(job: &mut JobPlanner, position: usize, signal: Signal) -> Proceed {
    let lane = job.lane(position);
    job.task.memory.preflight.backoffs.remove(&lane);
    attempt::signal(job, position, signal);
    // The write of this change brings the next round.
    job.task.waits.keep_last();
    Err(Held)
}

fn give_up(job: &mut JobPlanner, position: usize, why: String) -> Proceed {
    if job.run.slots.contains_key(&position) {
        return divert(job, position, Signal::Ended(Ending::Failed, why));
    }
    job.finish(position, Ending::Failed, Some(why));
    Err(Held)
}

/// Read-only work does not wait for a pod to be Ready, so neither does its condition.
fn is_mute_to_a_query(job: &JobPlanner, position: usize) -> bool {
    job.plan.read_only
        && job.plan.conditional
        && !job.has_begun(position)
        && job.pods.is_some_and(|pods| !pods.is_ready(job.pod(position)))
}

/// The error of a try that may be why the pod no longer meets the job's condition. A job on one pod
/// makes up for it on another.
fn unmended(job: &JobPlanner, position: usize) -> Option<String> {
    let slot = job.run.slots.get(&position).filter(|it| it.step == 0 && it.attempts > 0)?;
    let applies = job.plan.conditional && !job.plan.one_pod && job.plan.is_repeatable(0);
    slot.note.clone().filter(|_| applies && !slot.doubt && !slot.suspended)
}

/// A disruptive job needs room for its first step, and again for each that disrupts.
fn needs_room(job: &JobPlanner, position: usize) -> bool {
    job.plan.is_disruptive() && (job.step(position) == 0 || job.impact(position) > Impact::Harmless)
}
