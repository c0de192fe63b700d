//! What a task waits for, and since when.

use jiff::Timestamp;

use super::task_planner::TaskPlanner;
use crate::ledger::Waiting;
use crate::{Reason, annotations, format, limits, view};

/// Why a write that has been asked for is not stored.
pub(super) enum Unstored {
    Soon,
    Failing(String),
}

impl Unstored {
    pub fn new(what: &str, error: Option<&String>) -> Self {
        error.map_or(Self::Soon, |error| Self::Failing(format!("cannot {what}: {error}")))
    }
}

impl TaskPlanner<'_, '_> {
    /// Says what the task waits for. Of several waits, status shows the most pressing.
    pub fn wait(&mut self, reason: Reason, message: String, until: Option<Timestamp>) {
        let until = until.filter(|&until| until < Timestamp::MAX);
        if let Some(until) = until {
            self.reached(until);
        }
        if self.wait.as_ref().is_none_or(|wait| urgency(reason) > urgency(wait.reason)) {
            let message = format::fit(&message, limits::MESSAGE_BYTES);
            self.wait = Some(view::wait(reason, message, self.since(reason), until));
        }
    }

    /// Since when the task has been waiting for `reason`, were it to do so now.
    pub fn since(&self, reason: Reason) -> Timestamp {
        let stored = self.task.ledger().and_then(|ledger| ledger.waiting);
        let remembered = self.memory.wait.as_ref().map(|wait| (wait.reason, wait.since));
        (stored.map(|waiting| (waiting.reason, waiting.since)).into_iter().chain(remembered))
            .find(|(waiting_for, _)| *waiting_for == reason)
            .map_or(self.now, |(_, since)| since)
    }

    /// Carries the last wait over while an answer is due, and announces a new one.
    pub fn settle_wait(&mut self) {
        let stored = self.task.ledger().and_then(|ledger| ledger.waiting);
        if self.wait.is_none() && self.undecided {
            let remembered = |waiting: Waiting| {
                view::wait(waiting.reason, "being checked again".to_owned(), waiting.since, None)
            };
            self.wait = self.memory.wait.clone().or(stored.map(remembered));
        }
        let last = self.memory.wait.as_ref().map(|wait| wait.reason).or(stored.map(|w| w.reason));
        if let Some(wait) = self.wait.clone().filter(|wait| Some(wait.reason) != last)
            && let Some(warning) = announcement(wait.reason)
        {
            self.notice(warning, wait.reason, wait.message, None);
        }
        self.memory.wait.clone_from(&self.wait);
    }

    /// Everything that a person or the calendar has put in the way of the next pod.
    pub fn holds(&self) -> Vec<(Reason, String, Option<Timestamp>)> {
        let task = self.task;
        let mut holds = Vec::new();
        if let Some(invalid) = task.rules.as_ref().err().or(task.brakes.invalid.as_ref()) {
            let message = format!("{invalid}; nothing starts until that is corrected");
            holds.push((Reason::InvalidSpec, message, None));
        }
        if task.brakes.paused {
            let message =
                format!("paused; remove the annotation {} to resume", annotations::PAUSED);
            holds.push((Reason::Paused, message, None));
        }
        if let Some(why) = self.target().and_then(|target| target.frozen.as_ref()) {
            let (target, key) = (self.snapshot.target_name, annotations::FROZEN);
            holds.push((Reason::Frozen, format!("{target} is marked {key}={why}"), None));
        }
        if let Some(opening) = self.rules.windows.closed_until(self.now) {
            let message = format!("the next maintenance window opens at {}", format::time(opening));
            holds.push((Reason::OutsideWindow, message, Some(opening)));
        }
        holds
    }

    /// Waits on the holds, if there are any.
    pub fn is_held(&mut self) -> bool {
        let holds = self.holds();
        let held = !holds.is_empty();
        if let Some(closing) = self.rules.windows.next_closing(self.now) {
            self.reached(closing);
        }
        holds.into_iter().for_each(|(reason, message, until)| self.wait(reason, message, until));
        held
    }

    /// Waits for a write that has been asked for, and says so only if it fails.
    pub fn await_write(&mut self, unstored: Unstored) {
        match unstored {
            Unstored::Failing(why) => self.wait(Reason::ApiError, why, None),
            Unstored::Soon => self.undecided = true,
        }
    }
}

fn urgency(reason: Reason) -> u8 {
    match reason {
        Reason::OutcomeUnknown => 7,
        Reason::Stopping => 6,
        Reason::InvalidSpec => 5,
        Reason::AttemptOverdue => 4,
        Reason::Paused | Reason::Frozen | Reason::Scheduled => 3,
        Reason::OutsideWindow | Reason::ApiError => 2,
        Reason::RetryBackoff | Reason::Refused | Reason::PauseBetweenPods => 0,
        _ => 1,
    }
}

/// Whether the start of a wait is worth an event, and then whether that is a warning.
fn announcement(reason: Reason) -> Option<bool> {
    match reason {
        // An unknown outcome has an event for each pod.
        Reason::PauseBetweenPods | Reason::RetryBackoff | Reason::OutcomeUnknown => None,
        Reason::Scheduled
        | Reason::Queued
        | Reason::Paused
        | Reason::Frozen
        | Reason::OutsideWindow
        | Reason::PodsUnavailable
        | Reason::GateClosed
        | Reason::Refused
        | Reason::Soaking
        | Reason::Stopping => Some(false),
        _ => Some(true),
    }
}
