//! One task's share of a round: what the planner may look at, and what it has decided so far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::call::{Call, CallId, Request, Verb};
use super::decision::{Notice, TaskDecision};
use super::memory::{Lane, Memory};
use super::snapshot::{Snapshot, TargetState, TargetView, TaskState};
use super::waiting::{Held, Proceed, Waits};
use crate::claim::{Claims, Hold, TaskId};
use crate::ledger::{End, Ledger, Waiting};
use crate::pool::Ticket;
use crate::spec::Rules;
use crate::time::after;
use crate::workload::BARE;
use crate::{Reason, annotations, format, limits};

/// How long the record of a polled success may wait for the gate, to share a write with the next
/// pod's intent. A crash in that time costs one more poll.
const GATE_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct TaskPlanner<'r, 'a> {
    pub now: Timestamp,
    pub snapshot: &'a Snapshot<'a>,
    pub state: &'a TaskState,
    pub policy: &'r Rules,
    /// The claims with the wishes of the tasks before this one.
    pub next_claims: &'r Claims,
    pub ahead: &'r [QueuedAhead<'a>],
    pub memory: Memory,
    pub waits: Waits,
    /// Its ledger, memory and wait are filled in last.
    pub decision: TaskDecision,
    /// What the task should have in the claims.
    pub hold: Option<Hold>,
    /// The pods that it is about to disrupt, as in a [`Hold`].
    pub reserved: BTreeMap<String, Option<String>>,
    /// The pods that were left out, and that it has seen to be back or gone.
    pub put_back: Vec<String>,
    /// Tasks behind this one have to reckon with it.
    pub in_line: bool,
    /// It changes nothing, so it takes no claim, and neither waits for other tasks nor holds them.
    pub is_read_only: bool,
    /// The open preflight questions that are still of use.
    pub wanted_questions: BTreeSet<Lane>,
    /// Every reply that was used can be had again by polling.
    pub replayable: bool,
    /// The deadlines of the stored intents whose checks expired before the handler was called. If
    /// the checks pass again, such an intent serves without another write.
    pub unused_intents: BTreeMap<usize, Timestamp>,
    /// Its ticket for its pool, and whether this round has needed the place.
    pub ticket: Option<Ticket>,
    pub needs_place: bool,
    wake: Option<Timestamp>,
}

/// A task that is further ahead in line, whether it runs or waits.
pub(super) struct QueuedAhead<'a> {
    pub id: &'a TaskId,
    pub exclusive: bool,
}

pub(super) struct Planned<'a> {
    pub decision: TaskDecision,
    pub hold: Option<Hold>,
    pub put_back: Vec<String>,
    pub in_line: Option<QueuedAhead<'a>>,
    pub wake: Option<Timestamp>,
}

impl<'r, 'a> TaskPlanner<'r, 'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        state: &'a TaskState,
        policy: &'r Rules,
        next_claims: &'r Claims,
        ahead: &'r [QueuedAhead<'a>],
    ) -> Self {
        let waiting = state.ledger().and_then(|ledger| ledger.waiting);
        let proposed = state.memory.preparation.is_read_only;
        Self {
            now: snapshot.now,
            snapshot,
            state,
            policy,
            next_claims,
            ahead,
            memory: state.memory.clone(),
            waits: Waits::new(snapshot.now, waiting, state.memory.wait.clone()),
            decision: TaskDecision { uid: state.id.uid.clone(), ..TaskDecision::default() },
            hold: None,
            reserved: BTreeMap::new(),
            put_back: Vec::new(),
            in_line: false,
            is_read_only: state.run().map_or(proposed, |run| run.plan.is_read_only()),
            wanted_questions: BTreeSet::new(),
            replayable: true,
            unused_intents: BTreeMap::new(),
            ticket: state.ledger().and_then(|ledger| ledger.pool.clone()),
            needs_place: false,
            wake: None,
        }
    }

    pub fn target(&self) -> Option<&'a TargetView> {
        match self.snapshot.target {
            TargetState::Present(target) => Some(target),
            _ => None,
        }
    }

    pub fn is_exclusive(&self) -> bool {
        self.state.run().map_or(self.policy.exclusive, |run| run.plan.exclusive)
    }

    pub fn stored_hold(&self) -> Option<Hold> {
        self.target().and(self.snapshot.claim.claims.hold(&self.state.id.uid))
    }

    /// Whether other tasks may take pods that this one counts.
    pub fn shares_pods(&self) -> bool {
        let claims = &self.snapshot.claim.claims;
        !self.is_exclusive()
            || claims.0.contains_key(BARE)
            || claims.holders().any(|holder| holder.task.uid != self.state.id.uid)
    }

    /// A deleted task is let go after the grace, a last poll, the cleanup and the after hook.
    fn deletion_deadline(&self) -> Option<Timestamp> {
        let patience = self.policy.grace.saturating_add(self.policy.call_timeout.saturating_mul(2));
        let job = self.state.run().and_then(|run| run.plan.job(run.job()));
        let cleanup = job.filter(|(job, _)| job.has_cleanup()).map(|_| self.policy.cleanup_timeout);
        let patience = patience.saturating_add(cleanup.unwrap_or_default());
        self.state.deletion_seen.map(|seen| after(seen, patience))
    }

    pub fn deletion_deadline_passed(&self) -> bool {
        self.deletion_deadline().is_some_and(|deadline| deadline <= self.now)
    }

    /// Everything that a person or the calendar has put in the way of the next pod.
    pub fn brakes(&self) -> Vec<(Reason, String, Option<Timestamp>)> {
        let (state, mut brakes) = (self.state, Vec::new());
        if let Some(invalid) = state.policy.as_ref().err().or(state.brakes.invalid.as_ref()) {
            let message = format!("{invalid}; nothing starts until that is corrected");
            brakes.push((Reason::InvalidSpec, message, None));
        }
        brakes.extend(state.unasked.clone().map(|why| (Reason::NotAskedFor, why, None)));
        if state.brakes.paused {
            let message =
                format!("paused; remove the annotation {} to resume", annotations::PAUSED);
            brakes.push((Reason::Paused, message, None));
        }
        let frozen = self.target().and_then(|target| target.frozen.as_ref());
        if let Some(why) = frozen.filter(|_| !self.is_read_only) {
            let (target, key) = (self.snapshot.target_name, annotations::FROZEN);
            brakes.push((Reason::Frozen, format!("{target} is marked {key}={why}"), None));
        }
        if let Some(opening) = self.policy.windows.closed_until(self.now) {
            let message = format!("the next maintenance window opens at {}", format::time(opening));
            brakes.push((Reason::OutsideWindow, message, Some(opening)));
        }
        brakes
    }

    pub fn obey_brakes(&mut self) -> Proceed {
        self.wake_at(self.policy.windows.next_closing(self.now));
        let brakes = self.brakes();
        brakes.iter().for_each(|(reason, message, until)| self.show_wait(*reason, message, *until));
        if brakes.is_empty() { Ok(()) } else { Err(Held) }
    }

    pub fn end(&self, reason: Reason, message: &str) -> End {
        End { at: self.now, reason, message: format::fit(message, limits::MESSAGE_BYTES) }
    }

    /// Has the planner run again at `time`, if that is still ahead.
    pub fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        let time = time.into().filter(|&time| self.now < time && time < Timestamp::MAX);
        self.wake = self.wake.into_iter().chain(time).min();
    }

    /// Says what the task waits for, and wakes it at `until`. Always gives [`Held`].
    pub fn wait(&mut self, reason: Reason, message: &str, until: Option<Timestamp>) -> Proceed {
        self.show_wait(reason, message, until);
        Err(Held)
    }

    /// Like [`wait`](Self::wait), for something that holds up only a part of the task.
    pub fn show_wait(&mut self, reason: Reason, message: &str, until: Option<Timestamp>) {
        self.wake_at(until);
        self.waits.add(reason, message, until);
    }

    /// Waits for a write that has been asked for, and says so only if it fails.
    pub fn await_write(&mut self, what: &str, error: Option<&String>) -> Proceed {
        let Some(error) = error else {
            self.waits.keep_last();
            return Err(Held);
        };
        self.wait(Reason::ApiError, &format!("cannot {what}: {error}"), None)
    }

    pub fn call(&mut self, request: Request) -> CallId {
        let id = self.memory.open_call();
        self.decision.calls.push(Call { id, timeout: self.policy.call_timeout, request });
        id
    }

    /// Changes nothing about the task's claim, finalizer and place in line.
    pub fn keep_place(&mut self) {
        self.hold = self.stored_hold();
        self.decision.wants_finalizer = self.state.has_finalizer;
        self.in_line = true;
    }

    /// Asks for the finalizer and then for the claim. Returns the write that is still to be stored,
    /// with its last error.
    pub fn claim_target(&mut self) -> Option<(&'static str, Option<&'a String>)> {
        let (state, claim) = (self.state, self.snapshot.claim);
        if claim.unreadable.is_some() && !self.is_read_only {
            return Some(("read the claim on the target", claim.unreadable.as_ref()));
        }
        self.decision.wants_finalizer = true;
        if !state.has_finalizer {
            return Some(("add the task's finalizer", state.write_error.as_ref()));
        }
        if self.is_read_only {
            return None;
        }
        let exclusive = self.is_exclusive();
        self.hold = Some(Hold { exclusive, ..self.hold.take().unwrap_or_default() });
        let stored = claim.claims.is_held_by(&state.id.uid, exclusive);
        (!stored).then_some(("claim the target", claim.error.as_ref()))
    }

    pub fn finish(mut self, ledger: Option<Ledger>) -> Planned<'a> {
        let state = self.state;
        self.settle_wait(ledger.as_ref());
        if !self.decision.halted {
            self.memory.preflight.questions.retain(|lane, _| self.wanted_questions.contains(lane));
        }
        self.memory.drop_orphans();
        let mut ledger = ledger.and_then(|ledger| self.to_store(ledger));
        if let Some(until) = self.postponement().filter(|_| ledger.is_some()) {
            self.postpone(until);
            ledger = None;
        }
        self.decision.calls.retain(|call| self.memory.wants(call.id));
        let current = ledger.as_ref().or(state.ledger()).filter(|ledger| ledger.run.is_some());
        self.memory.high_water = self.memory.high_water.max(current.map(|ledger| ledger.sequence));

        self.wake_at(self.deletion_deadline());
        let deletion_deadline_passed = self.deletion_deadline_passed();
        // The finalizer outlasts the claim, so that a task never vanishes while it holds it.
        let may_hold = match self.snapshot.target {
            TargetState::Loading | TargetState::Unreadable(_) => state.has_finalizer,
            // Nobody can be taken off a claim that cannot be read.
            _ => self.snapshot.claim.unreadable.is_none() && self.stored_hold().is_some(),
        };
        let in_line = QueuedAhead { id: &state.id, exclusive: self.is_exclusive() };
        let rests = ledger.is_none() && self.stands_aside();
        let decision = TaskDecision {
            ledger,
            rests_until: rests.then(|| self.wake.unwrap_or(Timestamp::MAX)),
            wait: self.memory.wait.clone(),
            memory: self.memory,
            wants_finalizer: (self.decision.wants_finalizer || may_hold)
                && !deletion_deadline_passed,
            deletion_deadline_passed,
            ..self.decision
        };
        Planned {
            decision,
            hold: self.hold,
            put_back: self.put_back,
            in_line: (self.in_line && !self.is_read_only).then_some(in_line),
            wake: self.wake,
        }
    }

    /// Whether it has not started, has nothing under way, and waits for its time or for other tasks.
    fn stands_aside(&self) -> bool {
        let (state, reason) = (self.state, self.memory.wait.as_ref().map(|wait| wait.reason));
        matches!(reason, Some(Reason::Scheduled | Reason::AwaitingTasks))
            && self.target().is_some()
            && state.run().is_none()
            && !(self.in_line || state.is_run || state.has_finalizer)
            && self.stored_hold().is_none()
            && self.memory.preparation.call.is_none()
            && self.policy.pool.is_none()
            && self.ticket.is_none()
    }

    /// Puts the round's wait into memory, and announces a new one or the task's end.
    fn settle_wait(&mut self, ledger: Option<&Ledger>) {
        if let Some(End { reason, message, .. }) = ledger.and_then(|ledger| ledger.end.as_ref()) {
            let good = matches!(reason, Reason::Succeeded | Reason::DryRun | Reason::Superseded);
            let event = if good { Notice::normal } else { Notice::warning };
            self.decision.notices.push(event(*reason, message));
            self.decision.calls.clear();
            self.memory = Memory::default();
            return;
        }
        let admitted = self.state.run().is_none() && ledger.is_some_and(|it| it.run.is_some());
        let wait = self.waits.shown().cloned().or(self.waits.carried_over().filter(|_| !admitted));
        self.decision.notices.extend(wait.as_ref().and_then(|wait| self.waits.announcement(wait)));
        self.memory.wait = wait;
    }

    /// The ledger with its wait, sequence number and writer, unless that would change nothing.
    fn to_store(&self, mut ledger: Ledger) -> Option<Ledger> {
        let (state, stored) = (self.state, self.state.ledger());
        // An intent that is used again must not grow old behind a write of the wait alone.
        if self.decision.starts_work() && stored == Some(&ledger) {
            return None;
        }
        ledger.waiting =
            self.memory.wait.as_ref().map(|it| Waiting { reason: it.reason, since: it.since });
        let blank = || ledger == Ledger::blank(&state.id.uid, state.ticket);
        if stored.map_or_else(blank, |stored| *stored == ledger) {
            return None;
        }
        ledger.sequence = ledger.sequence.saturating_add(1);
        self.snapshot.writer.clone_into(&mut ledger.writer);
        Some(ledger)
    }

    /// Until when this round's write may wait for the preflight's answer, so that one write can
    /// serve both. `None` if anything would be lost by planning the round again.
    fn postponement(&self) -> Option<Timestamp> {
        let asked = self.memory.preflight.questions.values().map(|it| it.asked).min()?;
        // Storing that an intent was taken back would only call for another slow write.
        let patience = if self.unused_intents.is_empty() { GATE_PATIENCE } else { Duration::MAX };
        let only_asks = self.decision.calls.iter().all(|call| match &call.request {
            Request::Attempt(attempt) => attempt.verb == Verb::Poll,
            Request::Prepare | Request::Preflight(_) => true,
        });
        let harmless = self.replayable && only_asks && self.state.run().is_some();
        Some(after(asked, patience)).filter(|&until| harmless && self.now < until)
    }

    /// Undoes the round, polls included, except for its preflight question.
    fn postpone(&mut self, until: Timestamp) {
        self.wake_at(until);
        self.memory = self.state.memory.with_preflight_of(&self.memory);
        self.decision.notices.clear();
        self.decision.attempts.clear();
    }
}
