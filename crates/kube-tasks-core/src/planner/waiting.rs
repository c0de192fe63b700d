//! What a task waits for, and since when.

use jiff::Timestamp;

use super::decision::Notice;
use crate::ledger::Waiting;
use crate::{Reason, Wait, format, limits, progress};

/// The task cannot go on for now. It shows a wait, or an answer is on its way.
pub(super) struct Held;

/// Whether planning may go on. `?` leaves it at the first thing that holds the task.
pub(super) type Proceed = Result<(), Held>;

/// The waits that one round finds for a task. Status shows the most pressing.
pub(super) struct Waits {
    now: Timestamp,
    stored: Option<Waiting>,
    /// The wait of the last round.
    last: Option<Wait>,
    shown: Option<Wait>,
    /// An answer is on its way, so the last wait stands unless there is a new one.
    keeps_last: bool,
    /// The message that was added last, whether or not it is shown.
    pub latest: Option<String>,
}

impl Waits {
    pub fn new(now: Timestamp, stored: Option<Waiting>, last: Option<Wait>) -> Self {
        Self { now, stored, last, shown: None, keeps_last: false, latest: None }
    }

    pub fn add(&mut self, reason: Reason, message: &str, until: Option<Timestamp>) {
        self.latest = Some(format::fit(message, limits::NOTE_BYTES));
        if self.shown.as_ref().is_none_or(|wait| urgency(reason) > urgency(wait.reason)) {
            let message = format::fit(message, limits::MESSAGE_BYTES);
            let until = until.filter(|&until| until < Timestamp::MAX);
            self.shown = Some(progress::wait(reason, message, self.since(reason), until));
        }
    }

    /// Changes the message of the wait that is shown, if there is one.
    pub fn reword(&mut self, reword: impl FnOnce(&str) -> String) {
        if let Some(Wait { message, .. }) = &mut self.shown {
            *message = format::fit(&reword(message), limits::MESSAGE_BYTES);
        }
    }

    pub fn keep_last(&mut self) {
        self.keeps_last = true;
    }

    /// Forgets what the task waited for in the queue.
    pub fn leave_queue(&mut self) {
        self.last = None;
    }

    pub fn shown(&self) -> Option<&Wait> {
        self.shown.as_ref()
    }

    /// Since when the task has been waiting for `reason`, were it to do so now.
    pub fn since(&self, reason: Reason) -> Timestamp {
        let last =
            self.last.as_ref().map(|wait| Waiting { reason: wait.reason, since: wait.since });
        let same = self.stored.into_iter().chain(last).find(|waiting| waiting.reason == reason);
        same.map_or(self.now, |waiting| waiting.since)
    }

    /// The last round's wait, if nothing has replaced it and it is to stand.
    pub fn carried_over(&self) -> Option<Wait> {
        let recalled =
            |it: Waiting| progress::wait(it.reason, "being checked again".into(), it.since, None);
        self.last.clone().or(self.stored.map(recalled)).filter(|_| self.keeps_last)
    }

    /// The event for `wait`, if that kind of wait has just begun and is worth one.
    pub fn announcement(&self, wait: &Wait) -> Option<Notice> {
        let last = self.last.as_ref().map(|wait| wait.reason).or(self.stored.map(|it| it.reason));
        let event = match wait.reason {
            reason if Some(reason) == last => return None,
            // An unknown outcome has an event for each pod.
            Reason::PauseBetweenPods
            | Reason::Settling
            | Reason::RetryBackoff
            | Reason::OutcomeUnknown => {
                return None;
            }
            Reason::Scheduled
            | Reason::Queued
            | Reason::Paused
            | Reason::Frozen
            | Reason::OutsideWindow
            | Reason::PodsUnavailable
            | Reason::GateClosed
            | Reason::Refused
            | Reason::Soaking
            | Reason::AwaitingTasks
            | Reason::AwaitingPool
            | Reason::AwaitingApproval
            | Reason::GuardClosed
            | Reason::PodsDeferred
            | Reason::Stopping => Notice::normal,
            _ => Notice::warning,
        };
        Some(event(wait.reason, &wait.message))
    }
}

fn urgency(reason: Reason) -> u8 {
    match reason {
        Reason::OutcomeUnknown => 7,
        Reason::Stopping => 6,
        Reason::InvalidSpec | Reason::NotAskedFor => 5,
        Reason::AttemptOverdue => 4,
        Reason::Paused | Reason::Frozen | Reason::Scheduled | Reason::AwaitingApproval => 3,
        Reason::OutsideWindow
        | Reason::ApiError
        | Reason::AwaitingTasks
        | Reason::AwaitingPool
        | Reason::PoolStopped => 2,
        Reason::RetryBackoff | Reason::Refused | Reason::PauseBetweenPods => 0,
        _ => 1,
    }
}
