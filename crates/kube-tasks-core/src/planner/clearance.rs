//! The last checks before a step: the command's gate, and a live count of the pods.

use std::sync::Arc;

use jiff::Timestamp;

use super::budget::{Own, disrupted};
use super::memory::{Backoff, Basis, Question};
use super::runner::Runner;
use super::{Census, Clearance, FRESH, Impact, Pods, Reply, Request, Verdict};
use crate::ledger::{Ending, Stage};
use crate::time::after;
use crate::{Reason, format};

/// How often in a row an answer may come too late before status says so.
const LATE_ANSWERS: u32 = 3;

/// What one pass over the next pods has found out.
pub(super) struct Permit {
    /// Since when the next pod had been held back before this pass.
    pub blocked: Option<Timestamp>,
    /// The time of the oldest answer that the pass relies on.
    pub checked: Timestamp,
    /// The one question that a task may have open is taken.
    pub asking: bool,
    /// A live view of the pods, which serves every start of the pass.
    census: Option<Arc<Census>>,
}

impl Permit {
    pub fn new(blocked: Option<Timestamp>, now: Timestamp) -> Self {
        Self { blocked, checked: now, asking: false, census: None }
    }

    pub fn live(&self) -> Option<(&Pods, Timestamp)> {
        self.census.as_ref().map(|census| (&census.pods, self.checked))
    }
}

/// What to find out about a pod.
#[derive(Clone, Copy)]
pub(super) struct Ask {
    pub gate: bool,
    pub census: bool,
}

impl Runner<'_, '_, '_> {
    /// Whether the next step at `position` may start now.
    ///
    /// Disruptive work first reserves the pod in the claim, so that other tasks count it, and then
    /// reads the pods live, so that it counts theirs whatever the cache says.
    pub fn clear(&mut self, position: usize, permit: &mut Permit) -> bool {
        let first = self.step(position) == 0;
        // Which steps disrupt is known only once there has been a census.
        if self.needs_room(position) && (first || self.last_census().is_some()) {
            if let Some(budget_violation) =
                self.budget_violation(position, permit.live(), Own::Counted)
            {
                self.await_room(position, budget_violation, permit);
                return false;
            }
            if !self.reserve(position) {
                self.keep_clock(position, permit);
                return false;
            }
        }
        let ask = Ask { gate: first && self.is_gated(), census: self.needs_room(position) };
        if ask.gate || (ask.census && permit.census.is_none()) {
            if !self.consult(position, ask, permit) {
                return false;
            }
            if self.needs_room(position)
                && let Some(budget_violation) =
                    self.budget_violation(position, permit.live(), Own::Counted)
            {
                self.set_back(position, Reason::PodsUnavailable, budget_violation, permit);
                return false;
            }
            if self.needs_room(position) && !self.reserve(position) {
                return false;
            }
        }
        self.planner.memory.gate.backoff.take_if(|(about, _)| first || *about == position);
        permit.blocked.take_if(|_| first);
        true
    }

    /// A disruptive job needs room for its first step, and again for each that disrupts.
    fn needs_room(&self, position: usize) -> bool {
        self.job.disruptive
            && (self.step(position) == 0 || self.impact(position) != Some(Impact::Harmless))
    }

    fn await_room(&mut self, position: usize, budget_violation: String, permit: &Permit) {
        let now = self.planner.now;
        if let Some(at) = self.pods.and_then(|pods| pods.next_available(now)) {
            self.planner.reached(at);
        }
        // No watch will tell when what only the census has seen is over.
        if permit.census.is_some() && self.budget_violation(position, None, Own::Counted).is_none()
        {
            self.planner.reached(after(now, FRESH));
        }
        // Waiting for our own pods in flight is just the pace of the task.
        if self.budget_violation(position, permit.live(), Own::Ignored).is_some() {
            self.hold_back(position, Reason::PodsUnavailable, budget_violation, permit);
        }
    }

    pub fn is_gated(&self) -> bool {
        self.planner.memory.gate.ungated != Some(self.run.job())
    }

    pub fn last_census(&self) -> Option<&Census> {
        let (job, census) = self.planner.memory.gate.census.as_ref()?;
        (*job == self.run.job()).then_some(census)
    }

    /// What the step at `position` does to its pod, if that is known.
    pub fn impact(&self, position: usize) -> Option<Impact> {
        self.last_census()?.impacts.get(self.step(position)).copied()
    }

    pub fn backoff(&self, position: usize) -> Option<&Backoff> {
        let (about, backoff) = self.planner.memory.gate.backoff.as_ref()?;
        (*about == position).then_some(backoff)
    }

    /// Whether there is a fresh "open" for the pod at `position`. Its census goes into `permit`.
    pub fn consult(&mut self, position: usize, ask: Ask, permit: &mut Permit) -> bool {
        if std::mem::replace(&mut permit.asking, true) {
            self.keep_clock(position, permit);
            return false;
        }
        let backoff = self.backoff(position).cloned();
        let due = backoff.as_ref().is_none_or(|backoff| self.planner.reached(backoff.retry_at));
        let Some(clearance) = due.then(|| self.ask(position, ask)).flatten() else {
            // The last answer stands until there is a new one.
            match backoff {
                Some(backoff) => self.hold_back(position, backoff.reason, backoff.message, permit),
                None => self.keep_clock(position, permit),
            }
            return false;
        };
        let subject = self.subject(position);
        let (reason, message) = match &clearance.verdict {
            Verdict::Closed(why) => (Reason::GateClosed, format!("{subject} has to wait: {why}")),
            Verdict::Error(why) => (Reason::GateError, format!("cannot clear {subject}: {why}")),
            Verdict::Open | Verdict::Ungated if self.is_late(&clearance) => (
                Reason::ApiError,
                format!("the API server is too slow: the checks for {subject} expire unused"),
            ),
            Verdict::Open | Verdict::Ungated => {
                permit.checked = permit.checked.min(clearance.given);
                (permit.census, permit.asking) = (clearance.census, false);
                return true;
            }
        };
        self.set_back(position, reason, message, permit);
        false
    }

    fn is_late(&self, clearance: &Clearance) -> bool {
        after(clearance.given, FRESH) <= self.planner.now
    }

    /// The answer to the open question, which is put now if it has not been.
    pub fn ask(&mut self, position: usize, Ask { gate, census }: Ask) -> Option<Clearance> {
        let (now, job) = (self.planner.now, self.run.job());
        let claim = &self.planner.snapshot.claim.version;
        let disruptions =
            census.then(|| (self.run.states.tally(), disrupted(self.run).collect(), claim.clone()));
        let basis = Basis { job, position, gate, disruptions };
        let mut question = self.planner.memory.gate.question.take();
        if let Some(outdated) = question.take_if(|question| question.basis != basis) {
            // Planned again, this round would again drop its question before the answer is in.
            self.planner.replayable &= !self.planner.has_made(outdated.call);
        }
        let mut late = 0;
        if let Some(open) = &question
            && let Some((Reply::Cleared(clearance), _)) = self.planner.memory.take_reply(open.call)
        {
            late = open.late + 1;
            if !self.is_late(&clearance) || late == LATE_ANSWERS {
                let memory = &mut self.planner.memory.gate;
                if gate && clearance.verdict == Verdict::Ungated {
                    memory.ungated = Some(job);
                }
                if let Some(census) = &clearance.census {
                    memory.census = Some((job, census.clone()));
                }
                self.planner.replayable = false;
                return Some(clearance);
            }
            question = None;
        }
        let question = question.unwrap_or_else(|| {
            let plan = self.run.plan.clone();
            let call = self.planner.call(Request::Clear { plan, job, position, gate, census });
            Question { call, asked: now, basis, late }
        });
        self.planner.memory.gate.question = Some(question);
        (self.planner.question_wanted, self.planner.undecided) = (true, true);
        None
    }

    /// Waits, and asks again after a growing delay.
    pub fn set_back(
        &mut self,
        position: usize,
        reason: Reason,
        message: String,
        permit: &mut Permit,
    ) {
        let backoff =
            Backoff::after(self.backoff(position), reason, message.clone(), self.planner.now);
        self.planner.reached(backoff.retry_at);
        self.planner.memory.gate.backoff = Some((position, backoff));
        permit.asking = true;
        self.hold_back(position, reason, message, permit);
    }

    /// Lets the clock of a pod that was held back run on while nothing new is known.
    fn keep_clock(&mut self, position: usize, permit: &Permit) {
        if self.step(position) == 0 {
            self.run.blocked = permit.blocked;
        }
    }

    /// Waits, and stops the task if that has gone on for too long with nothing in flight.
    pub fn hold_back(&mut self, position: usize, reason: Reason, message: String, permit: &Permit) {
        if self.run.slots.values().any(|slot| !slot.rests()) {
            return self.planner.wait(reason, message, None);
        }
        let begun = self.run.slots.get(&position).filter(|slot| slot.step > 0);
        let since = match begun.map(|slot| &slot.stage) {
            Some(&Stage::Resting { until }) => until,
            _ => *self.run.blocked.insert(permit.blocked.unwrap_or(self.planner.now)),
        };
        // A run that has stopped holds its target, which the repair of the cause may need.
        let last = (self.run.stop.is_some() && self.step(position) > 0)
            .then_some(self.planner.rules.pod_timeout);
        let timeout = self.planner.rules.gate_timeout.into_iter().chain(last).min();
        match timeout {
            Some(timeout) if self.planner.reached(after(since, timeout)) => {
                let why = format!("gave up after {} ({message})", format::duration(timeout));
                self.stop(Reason::GateTimeout, &why);
                // A stop does not release a sequence that has begun.
                if self.step(position) > 0 {
                    self.finish(position, Ending::Failed, Some(why));
                }
            }
            timeout => self.planner.wait(reason, message, timeout.map(|time| after(since, time))),
        }
    }
}
