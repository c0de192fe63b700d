//! Attempts whose end nobody saw: repeated, waited out, or left to a person.

use jiff::Timestamp;

use super::memory::Contact;
use super::runner::Runner;
use crate::ledger::{Ending, Part, Slot, Stage};
use crate::spec::Resolution;
use crate::time::after;
use crate::{Reason, annotations};

/// Repeats after an unseen end that spend no retry. Bounded, because the work may be what
/// crashes the pod or the operator.
const FREE_REPEATS: u32 = 5;

/// How sight of an attempt was lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loss {
    /// The work is not running any more.
    Over,
    /// The operator stopped during the start, for which the handler is not to blame.
    Crash,
    /// The start ended without a clear answer.
    Unanswered,
    /// The start gave up waiting for its answer, and the work has likely not given up.
    TimedOut,
    /// The work was last seen running, so a repeat would be a second copy.
    OutOfReach,
}

impl Runner<'_, '_, '_> {
    pub fn is_repeatable(&self, position: usize) -> bool {
        self.run.part != Part::Work || self.job.repeatable.get(self.step(position)) == Some(&true)
    }

    /// Whether an earlier attempt at `position` may still be running.
    pub fn is_in_doubt(&self, position: usize) -> bool {
        self.run.slots.get(&position).is_some_and(|slot| slot.doubt)
    }

    pub fn lose_start(&mut self, position: usize, contact: &Contact) {
        match &contact.unclear_start {
            Some(error) if contact.timed_out => self.lose(position, error, Loss::TimedOut),
            Some(error) => self.lose(position, error, Loss::Unanswered),
            None => self.lose(position, "the operator stopped during the attempt", Loss::Crash),
        }
    }

    /// The attempt's outcome will never be known.
    pub fn lose(&mut self, position: usize, why: &str, loss: Loss) {
        let (now, repeatable) = (self.planner.now, self.is_repeatable(position));
        let (retry_delay, on_work) = (self.retry_delay(position), self.run.part == Part::Work);
        let Some(slot) = self.run.slots.get_mut(&position) else { return };
        (slot.refused, slot.doubt) = (None, loss != Loss::Over);
        slot.set_note(why);
        let free = matches!(loss, Loss::Over | Loss::Crash)
            && slot.attempts.saturating_sub(slot.retries) <= FREE_REPEATS;
        let overdue = slot.under_way().map(|(deadline, _)| deadline).filter(|&at| at <= now);
        // No second copy of work that timed out starts within the grace.
        let timed_out = overdue.or((loss == Loss::TimedOut).then_some(now));
        let timed_out = timed_out.filter(|_| slot.doubt && on_work);
        let earliest = timed_out.map_or(now, |at| after(at, self.planner.rules.grace).max(now));
        if !repeatable {
            slot.stage = Stage::Unknown { since: now };
        } else if loss == Loss::OutOfReach {
            slot.stage = Stage::Lingering { since: now };
        } else if let Some(since) = overdue.filter(|_| slot.doubt && on_work && loss != Loss::Crash)
        {
            slot.stage = Stage::Lingering { since };
        } else if free {
            slot.stage = Stage::Resting { until: earliest };
        } else if let Some(delay) = retry_delay {
            slot.retries = slot.retries.saturating_add(1);
            slot.stage = Stage::Resting { until: after(now, delay).max(earliest) };
        } else if slot.doubt {
            slot.stage = Stage::Lingering { since: now };
        } else {
            self.finish(position, Ending::Failed, Some(why.to_owned()));
        }
    }

    /// The attempt has failed for good, and may be running all the same.
    pub fn give_up(&mut self, position: usize, why: &str) {
        let Some(slot) = self.run.slots.get_mut(&position) else { return };
        (slot.stage, slot.refused, slot.doubt) =
            (Stage::Lingering { since: self.planner.now }, None, true);
        slot.set_note(why);
    }

    pub fn linger(&mut self, position: usize, since: Timestamp, why: String) {
        let interrupted = self.interrupted();
        let until = after(interrupted.map_or(since, |at| at.min(since)), self.planner.rules.grace);
        if self.planner.reached(until) {
            let ending = if interrupted.is_some() { Ending::Unknown } else { Ending::Failed };
            return self.finish(position, ending, Some(why));
        }
        let message = format!("the work on {} may still be running: {why}", self.subject(position));
        self.planner.wait(Reason::AttemptOverdue, message, Some(until));
    }

    pub fn await_person(&mut self, position: usize, since: Timestamp, why: String) {
        let (subject, rules) = (self.subject(position), self.planner.rules);
        let patience = after(since, rules.unknown_timeout);
        let until = self.interrupted().map_or(patience, |at| patience.min(after(at, rules.grace)));
        if self.planner.reached(until) {
            self.stop(Reason::OutcomeUnknown, &format!("nobody settled the outcome on {subject}"));
            return self.finish(position, Ending::Unknown, Some(why));
        }
        let message = format!(
            "the outcome on {subject} is unknown: {why}; find out what happened, then annotate \
             the task with {}={subject}=succeeded, =failed or =retry",
            annotations::RESOLVE
        );
        let stored = self.planner.task.run().and_then(|run| run.slots.get(&position));
        if stored.is_none_or(|slot| slot.stage != Stage::Unknown { since }) {
            self.planner.notice(true, Reason::OutcomeUnknown, message.clone(), Some(subject));
        }
        self.planner.wait(Reason::OutcomeUnknown, message, Some(until));
    }

    /// Acts on the resolve annotation once, so that it cannot settle a later doubt by accident.
    pub fn apply_resolutions(&mut self) {
        let resolutions = &self.planner.task.brakes.resolve;
        let handled = std::mem::replace(&mut self.run.resolved, !resolutions.is_empty());
        for (name, resolution) in resolutions.iter().filter(|_| !handled) {
            let unknown = self.run.slots.iter().find(|&(&position, slot)| {
                matches!(slot.stage, Stage::Unknown { .. }) && self.subject(position) == name
            });
            let Some((&position, slot)) = unknown else {
                let key = annotations::RESOLVE;
                let message = format!("{key} names {name}, whose outcome is not unknown");
                self.planner.notice(true, "ResolutionIgnored", message, None);
                continue;
            };
            // Another controller knew nothing of our steps, so the verdict is on the whole pod.
            let inherited = slot.attempts == 0;
            let message = format!("{name} was settled as {resolution:?}");
            self.planner.notice(false, "Resolved", message, Some(name));
            let note = Some("settled by a person".to_owned());
            match resolution {
                Resolution::Succeeded if inherited => {
                    self.finish(position, Ending::Succeeded, note)
                }
                Resolution::Succeeded => self.complete_step(position, note),
                Resolution::Failed => self.finish(position, Ending::Failed, note),
                Resolution::Retry => self.rest(position, self.planner.now, |slot: &mut Slot| {
                    (slot.doubt, slot.round) = (false, slot.round.saturating_add(1));
                }),
            }
        }
    }
}
