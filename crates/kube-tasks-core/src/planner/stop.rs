//! The reasons for which a run stops, and what becomes of its work in flight.

use jiff::Timestamp;

use super::runner::Runner;
use crate::ledger::{Ending, Part, Stage, Stop};
use crate::time::after;
use crate::{Reason, format, limits};

impl Runner<'_, '_, '_> {
    pub fn notice_interruptions(&mut self) {
        let (task, now) = (self.planner.task, self.planner.now);
        if task.deleted.is_some() {
            self.interrupt(Reason::Cancelled, "the task was deleted".to_owned(), now);
        } else if task.brakes.cancel.is_some() {
            self.interrupt(Reason::Cancelled, "the task was cancelled".to_owned(), now);
        } else if self.target_is_gone() {
            let message = format!("{} was deleted", self.planner.snapshot.target_name);
            self.interrupt(Reason::TargetGone, message, now);
        } else if let Some(timeout) = self.planner.rules.task_timeout
            && self.planner.reached(after(self.run.started, timeout))
        {
            let message = format!("the task ran for more than {}", format::duration(timeout));
            self.interrupt(Reason::DeadlineExceeded, message, now);
        }
    }

    /// Starts no further pod. The first reason stands.
    pub fn stop(&mut self, reason: Reason, message: &str) -> &mut Stop {
        let message = format::fit(message, limits::MESSAGE_BYTES);
        self.run.stop.get_or_insert(Stop { reason, message, interrupted: None })
    }

    fn interrupt(&mut self, reason: Reason, message: String, since: Timestamp) {
        self.stop(reason, &message).interrupted.get_or_insert(since);
    }

    /// Since when the work in flight is asked to stop. The after hook cleans up, so it never is.
    pub fn interrupted(&self) -> Option<Timestamp> {
        let stop = self.run.stop.as_ref()?;
        stop.interrupted.filter(|_| self.run.part != Part::After || self.target_is_gone())
    }

    pub fn enforce_failure_budget(&mut self) {
        let rules = self.planner.rules;
        let strict = self.job.stop_on_failure || (rules.canary_pods > 0 && !self.run.soaked);
        let budget = if strict { Some(1) } else { rules.stop_after_failures };
        if budget.is_some_and(|budget| self.run.states.tally().bad() >= budget) {
            self.stop(Reason::WorkFailed, &format!("job {} failed", self.job.name));
        }
    }

    /// Ends the slots that wait for an attempt which will not come. A sequence that has begun
    /// goes on unless it is interrupted, so that no pod is left drained.
    pub fn release_stopped_slots(&mut self) {
        let interrupted = self.interrupted().is_some();
        if self.run.stop.is_none() || (self.run.part == Part::After && !interrupted) {
            return;
        }
        for position in self.positions() {
            let Some(slot) = self.run.slots.get_mut(&position) else { continue };
            if !matches!(slot.stage, Stage::Resting { .. }) || (slot.step > 0 && !interrupted) {
                continue;
            }
            if slot.doubt {
                slot.stage = Stage::Lingering { since: self.planner.now };
                self.follow(position);
            } else if slot.step == 0 && slot.attempts == 0 {
                self.run.slots.remove(&position);
            } else {
                let unfinished = || "stopped before the end of its sequence".to_owned();
                let note = slot.note.clone().unwrap_or_else(unfinished);
                self.finish(position, Ending::Failed, Some(note));
            }
        }
    }

    /// Gives up on all work in flight, and on the after hook.
    pub fn abandon(&mut self) -> bool {
        self.release_stopped_slots();
        for position in self.positions() {
            self.finish(position, Ending::Unknown, Some("abandoned while in flight".to_owned()));
        }
        self.forgo_after_hook();
        false
    }

    pub fn report_stop(&mut self) {
        let Some(stop) = &self.run.stop else { return };
        // With nothing in flight, the after hook is waiting to start, and has said why.
        if self.run.slots.is_empty() {
            return;
        }
        let busy = format::list(self.run.slots.keys().map(|&position| self.subject(position)));
        let mut until = self.interrupted().map(|since| after(since, self.planner.rules.grace));
        let message = match (self.run.part, self.run.slots.get(&0).and_then(|s| s.note.as_ref())) {
            (Part::After, None) => format!("{}; finishing the job", stop.message),
            (Part::After, Some(error)) => {
                until = until.or(self.hook_deadline());
                format!("{}; the after hook is tried again: {error}", stop.message)
            }
            _ => match self.planner.wait.as_ref().filter(|w| w.reason == Reason::PodsUnavailable) {
                Some(held) => {
                    until = until.or(held.until);
                    format!("{}; to finish its steps, {}", stop.message, held.message)
                }
                None => format!("{}; waiting for the work on {busy}", stop.message),
            },
        };
        self.planner.wait(Reason::Stopping, message, until);
    }
}
