//! One task's share of a round.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::admission::QueuedAhead;
use super::{
    AttemptEnd, Call, CallId, Memory, Notice, Request, Snapshot, Stored, TargetState, TargetView,
    TaskDecision, TaskState, Verb, runner,
};
use crate::claim::{Claim, Holder};
use crate::ledger::{End, Ledger, Waiting};
use crate::spec::{Cancel, Rules};
use crate::time::after;
use crate::{Reason, Recalled, Wait, format, limits};

/// How long the record of a polled success may wait for the gate, to share a write with the next
/// pod's intent. A crash in that time costs one more poll.
const GATE_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct TaskPlanner<'r, 'a> {
    pub now: Timestamp,
    pub snapshot: &'a Snapshot<'a>,
    pub task: &'a TaskState,
    pub rules: &'r Rules,
    /// The claim with the wishes of the tasks before this one.
    pub next_claim: &'r Claim,
    pub ahead: &'r [QueuedAhead<'a>],
    pub memory: Memory,
    /// The entry that the task should have in the claim.
    pub holder: Option<Holder>,
    /// Tasks behind this one have to reckon with it.
    pub in_line: bool,
    pub wants_finalizer: bool,
    pub owned: bool,
    pub halted: bool,
    pub halted_end: Option<End>,
    /// An answer is on its way, so the last wait stands for now.
    pub undecided: bool,
    /// The gate's open question is still of use.
    pub question_wanted: bool,
    /// Every reply that was used can be had again by polling.
    pub replayable: bool,
    /// The deadlines of the stored intents whose checks expired before the handler was called. If
    /// the checks pass again, such an intent serves without another write.
    pub unused_intents: BTreeMap<usize, Timestamp>,
    pub wait: Option<Wait>,
    pub attempts: Vec<AttemptEnd>,
    wake: Option<Timestamp>,
    calls: Vec<Call>,
    pub notices: Vec<Notice>,
}

pub(super) struct Planned<'a> {
    pub step: TaskDecision,
    pub holder: Option<Holder>,
    pub queued: Option<QueuedAhead<'a>>,
    pub wake: Option<Timestamp>,
}

impl<'r, 'a> TaskPlanner<'r, 'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        task: &'a TaskState,
        rules: &'r Rules,
        next_claim: &'r Claim,
        ahead: &'r [QueuedAhead<'a>],
    ) -> Self {
        Self {
            now: snapshot.now,
            snapshot,
            task,
            rules,
            next_claim,
            ahead,
            memory: task.memory.clone(),
            holder: None,
            in_line: false,
            wants_finalizer: false,
            owned: false,
            halted: false,
            halted_end: None,
            undecided: false,
            question_wanted: false,
            replayable: true,
            unused_intents: BTreeMap::new(),
            wait: None,
            attempts: Vec::new(),
            wake: None,
            calls: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Returns the ledger as it should be, or `None` if the stored one is to be left alone.
    pub fn plan_round(&mut self) -> Option<Ledger> {
        let task = self.task;
        if matches!(task.recalled, Recalled::Ended { .. })
            || matches!(task.stored, Stored::Restored(_))
            || task.ledger().is_some_and(|ledger| ledger.end.is_some())
        {
            self.memory = Memory::default();
            return None;
        }
        self.memory.first_round.get_or_insert(self.now);
        if let Stored::Unreadable(error) = &task.stored {
            let message = format!("the ledger cannot be read: {error}");
            // A plain cancel waits for the ledger, which says what is in flight and what is owed.
            if task.brakes.cancel == Some(Cancel::Abandon) {
                self.halt(Reason::ApiError, message);
            } else {
                self.keep_place();
                self.wait(Reason::ApiError, message, None);
            }
            return None;
        }
        if let Some((reason, message)) = self.distrust() {
            self.halt(reason, message);
            return None;
        }
        if self.snapshot.draining && task.run().is_none() {
            self.keep_place();
            self.undecided = true;
            return None;
        }
        let mut ledger =
            task.ledger().cloned().unwrap_or_else(|| Ledger::blank(&task.id.uid, task.ticket));
        if ledger.run.is_none() {
            self.admit(&mut ledger);
        }
        self.yield_to_other(&mut ledger);
        if let Some(run) = ledger.run.as_mut().filter(|_| ledger.end.is_none()) {
            ledger.end = runner::advance(self, run);
        }
        Some(ledger)
    }

    pub fn finish(mut self, mut ledger: Option<Ledger>) -> Planned<'a> {
        let task = self.task;
        if let Some(end) = ledger.as_ref().and_then(|ledger| ledger.end.as_ref()) {
            let warning = !matches!(end.reason, Reason::Succeeded | Reason::DryRun);
            self.notice(warning, end.reason, end.message.clone(), None);
            (self.memory, self.wait, self.undecided) = (Memory::default(), None, false);
            self.calls.clear();
        }
        let admitted = task.run().is_none() && ledger.as_ref().is_some_and(|l| l.run.is_some());
        self.undecided &= !admitted;
        self.settle_wait();
        if !self.question_wanted && !self.halted {
            self.memory.gate.question = None;
        }
        self.memory.drop_orphans();

        let (wait, starts) = (&self.wait, self.calls.iter().any(|call| call.request.starts()));
        ledger = ledger.and_then(|mut ledger| {
            // An intent that is used again must not grow old behind a write of the wait alone.
            if starts && task.ledger() == Some(&ledger) {
                return None;
            }
            ledger.waiting = wait.as_ref().map(|w| Waiting { reason: w.reason, since: w.since });
            let blank = || ledger == Ledger::blank(&task.id.uid, task.ticket);
            (!task.ledger().map_or_else(blank, |stored| *stored == ledger)).then_some(ledger)
        });
        if ledger.is_some() && self.defer_for_gate() {
            ledger = None;
        }
        self.calls.retain(|call| self.memory.wants(call.id));
        if let Some(ledger) = &mut ledger {
            ledger.sequence = ledger.sequence.saturating_add(1);
            self.snapshot.writer.clone_into(&mut ledger.writer);
        }
        let current = ledger.as_ref().or(task.ledger()).filter(|ledger| ledger.run.is_some());
        self.memory.high_water = self.memory.high_water.max(current.map(|ledger| ledger.sequence));

        let deletion_deadline_passed =
            self.deletion_deadline().is_some_and(|deadline| self.reached(deadline));
        // The finalizer outlasts the claim, so that a task never vanishes while it holds it.
        let may_hold = match self.snapshot.target {
            TargetState::Loading | TargetState::Unreadable(_) => task.has_finalizer,
            // Nobody can be taken off a claim that cannot be read.
            _ if self.snapshot.claim.unreadable.is_some() => false,
            TargetState::Missing | TargetState::Present(_) => self.stored_holder().is_some(),
        };
        let wants_finalizer = (self.wants_finalizer || may_hold) && !deletion_deadline_passed;
        let queued =
            self.in_line.then(|| QueuedAhead { name: &task.id.name, exclusive: self.exclusive() });
        let step = TaskDecision {
            uid: task.id.uid.clone(),
            ledger,
            memory: self.memory,
            calls: self.calls,
            notices: self.notices,
            attempts: self.attempts,
            wait: self.wait,
            halted: self.halted,
            halted_end: self.halted_end,
            wants_finalizer,
            owned: self.owned,
            deletion_deadline_passed,
        };
        Planned { step, holder: self.holder, queued, wake: self.wake }
    }

    /// Postpones this write until the gate answers, so that one write can serve both. It does so
    /// only if planning the round again loses nothing.
    /// Its polls wait as well.
    fn defer_for_gate(&mut self) -> bool {
        let Some(question) = &self.memory.gate.question else { return false };
        // Storing that an intent was taken back would only call for another slow write.
        let patience = if self.unused_intents.is_empty() { GATE_PATIENCE } else { Duration::MAX };
        let patience = after(question.asked, patience);
        let only_asks = self.calls.iter().all(|call| match &call.request {
            Request::Attempt(attempt) => attempt.verb == Verb::Poll,
            Request::Prepare | Request::Clear { .. } => true,
        });
        if !self.replayable || !only_asks || self.task.run().is_none() || self.reached(patience) {
            return false;
        }
        self.memory = self.task.memory.with_gate_of(&self.memory);
        self.wait.clone_from(&self.memory.wait);
        self.notices.clear();
        self.attempts.clear();
        true
    }

    /// Whether `time` has come. If not, the planner wakes up then.
    pub fn reached(&mut self, time: Timestamp) -> bool {
        if time > self.now && time < Timestamp::MAX {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= self.now
    }

    pub fn notice(
        &mut self,
        warning: bool,
        why: impl ToString,
        message: String,
        pod: Option<&str>,
    ) {
        let pod = pod.map(str::to_owned);
        self.notices.push(Notice { pod, ..Notice::new(warning, why, message) });
    }

    pub fn call(&mut self, request: Request) -> CallId {
        let id = self.memory.open_call();
        self.calls.push(Call { id, timeout: self.rules.call_timeout, request });
        id
    }

    pub fn has_made(&self, call: CallId) -> bool {
        self.calls.iter().any(|made| made.id == call)
    }

    pub fn end(&self, reason: Reason, message: &str) -> End {
        End { at: self.now, reason, message: format::fit(message, limits::MESSAGE_BYTES) }
    }

    pub fn target(&self) -> Option<&'a TargetView> {
        match self.snapshot.target {
            TargetState::Present(target) => Some(target),
            _ => None,
        }
    }

    pub fn exclusive(&self) -> bool {
        self.task.run().map_or(self.rules.exclusive, |run| run.plan.exclusive)
    }

    pub fn stored_holder(&self) -> Option<&'a Holder> {
        self.target().and(self.snapshot.claim.claim.holder(&self.task.id.uid))
    }

    pub fn new_holder(&self) -> Holder {
        Holder {
            task: self.task.id.clone(),
            exclusive: self.exclusive(),
            pods: BTreeSet::new(),
            max_unavailable: None,
        }
    }

    /// Changes nothing about the task's claim, finalizer and place in line.
    pub fn keep_place(&mut self) {
        self.holder = self.stored_holder().cloned();
        self.wants_finalizer = self.task.has_finalizer;
        self.in_line = true;
    }

    /// When a deleted task is let go: after the grace, a last poll and the after hook.
    pub fn deletion_deadline(&self) -> Option<Timestamp> {
        let patience = self.rules.grace.saturating_add(self.rules.call_timeout.saturating_mul(2));
        self.task.deletion_seen.map(|seen| after(seen, patience))
    }
}
