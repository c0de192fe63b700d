//! The last checks before a pod: the command's gate, and a live count of the pods.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::budget::disrupted;
use super::memory::{Basis, Question, Setback};
use super::runner::Runner;
use super::{Clearance, Pods, Reply, Request, Verdict};
use crate::time::after;
use crate::{Reason, wording};

/// An answer of the gate that could not be acted on within this time is asked for again.
pub(super) const ANSWER_LIFETIME: Duration = Duration::from_secs(5);

/// What one pass over the next pods has found out.
pub(super) struct Permit {
    /// Since when the next pod had been held back before this pass.
    pub blocked: Option<Timestamp>,
    /// A live view of the pods, which serves every start of the pass.
    census: Option<Arc<Pods>>,
}

impl Permit {
    pub fn new(blocked: Option<Timestamp>) -> Self {
        Self { blocked, census: None }
    }
}

impl Runner<'_, '_, '_> {
    /// Whether the pod at `position` may start now.
    ///
    /// Disruptive work first reserves the pod in the claim, so that other tasks count it, and then
    /// reads the pods live, so that it counts theirs whatever the cache says.
    pub fn clear(&mut self, position: usize, permit: &mut Permit) -> bool {
        if self.job.disruptive {
            if let Some(shortage) = self.shortage(position, permit.census.as_deref(), true) {
                // Waiting for our own pods in flight is just the pace of the task.
                if self.shortage(position, permit.census.as_deref(), false).is_some() {
                    self.hold_back(Reason::PodsUnavailable, shortage, permit);
                } else if permit.census.is_some() && self.shortage(position, None, true).is_none() {
                    self.turn.reached(after(self.turn.now, ANSWER_LIFETIME));
                }
                return false;
            }
            if !self.reserve(position) {
                self.run.blocked = permit.blocked;
                return false;
            }
        }
        let needs_census = self.job.disruptive && permit.census.is_none();
        if self.is_gated() || needs_census {
            let Some(clearance) = self.consult(position, self.job.disruptive, permit) else {
                return false;
            };
            permit.census = clearance.census;
            let census = permit.census.as_deref().filter(|_| self.job.disruptive);
            if let Some(shortage) = census.and_then(|_| self.shortage(position, census, true)) {
                self.set_back(Reason::PodsUnavailable, shortage, permit);
                return false;
            }
        }
        (self.turn.memory.gate.setback, permit.blocked) = (None, None);
        true
    }

    pub fn is_gated(&self) -> bool {
        self.turn.memory.gate.ungated != Some(self.run.job())
    }

    /// The gate's fresh "open" for the pod at `position`, or `None` while there is none.
    pub fn consult(
        &mut self,
        position: usize,
        census: bool,
        permit: &mut Permit,
    ) -> Option<Clearance> {
        let setback = self.turn.memory.gate.setback.clone();
        let due = setback.as_ref().is_none_or(|setback| self.turn.reached(setback.retry_at));
        let Some(clearance) = due.then(|| self.ask_gate(position, census)).flatten() else {
            // The last answer stands until there is a new one.
            match setback {
                Some(setback) => self.hold_back(setback.reason, setback.message, permit),
                None => self.run.blocked = permit.blocked,
            }
            return None;
        };
        let subject = self.subject(position);
        let (reason, message) = match &clearance.verdict {
            Verdict::Open | Verdict::Ungated => return Some(clearance),
            Verdict::Closed(why) => (Reason::GateClosed, format!("{subject} has to wait: {why}")),
            Verdict::Error(why) => (Reason::GateError, format!("cannot clear {subject}: {why}")),
        };
        self.set_back(reason, message, permit);
        None
    }

    /// The answer to the open question, which is put now if it has not been.
    pub fn ask_gate(&mut self, position: usize, census: bool) -> Option<Clearance> {
        let (now, job) = (self.turn.now, self.run.job());
        let claim = &self.turn.snapshot.claim.version;
        let disruptions =
            census.then(|| (self.run.states.tally(), disrupted(self.run).collect(), claim.clone()));
        let basis = Basis { job, position, disruptions };
        let mut question = self.turn.memory.gate.question.take().filter(|q| q.basis == basis);
        match question.as_ref().and_then(|question| self.turn.memory.take_reply(question.call)) {
            Some((Reply::Cleared(clearance), at)) if now < after(at, ANSWER_LIFETIME) => {
                if clearance.verdict == Verdict::Ungated {
                    self.turn.memory.gate.ungated = Some(job);
                }
                self.turn.replayable = false;
                return Some(clearance);
            }
            Some(_) => question = None,
            None => {}
        }
        let (plan, gate) = (self.run.plan.clone(), self.is_gated());
        let question = question.unwrap_or_else(|| {
            let call = self.turn.call(Request::Clear { plan, job, position, gate, census });
            Question { call, asked: now, basis }
        });
        self.turn.memory.gate.question = Some(question);
        (self.turn.question_wanted, self.turn.undecided) = (true, true);
        None
    }

    fn set_back(&mut self, reason: Reason, message: String, permit: &Permit) {
        let gate = &mut self.turn.memory.gate;
        let setback = Setback::after(gate.setback.as_ref(), reason, message.clone(), self.turn.now);
        let retry_at = gate.setback.insert(setback).retry_at;
        self.turn.reached(retry_at);
        self.hold_back(reason, message, permit);
    }

    /// Waits, and stops the task if that has gone on for too long with nothing in flight.
    pub fn hold_back(&mut self, reason: Reason, message: String, permit: &Permit) {
        if self.run.slots.values().any(|slot| !slot.rests()) {
            return self.turn.wait(reason, message, None);
        }
        let since = *self.run.blocked.insert(permit.blocked.unwrap_or(self.turn.now));
        let timeout = self.turn.rules.gate_timeout;
        match timeout {
            Some(timeout) if self.turn.reached(after(since, timeout)) => {
                let waited = wording::duration(timeout);
                self.stop(Reason::GateTimeout, &format!("gave up after {waited} ({message})"));
            }
            timeout => self.turn.wait(reason, message, timeout.map(|time| after(since, time))),
        }
    }
}
