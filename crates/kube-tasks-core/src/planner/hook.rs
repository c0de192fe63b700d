//! The hooks around a job. The after hook is owed, so it is given up late and never in silence.

use std::time::Duration;

use jiff::Timestamp;

use super::runner::Runner;
use crate::ledger::{Ending, Part, Slot};
use crate::spec::Cancel;
use crate::time::{after, between};
use crate::{Reason, format, limits};

impl Runner<'_, '_, '_> {
    /// Starts the before or the after hook, if it is due.
    pub fn launch_hook(&mut self) {
        let cleans_up = self.run.part == Part::After;
        // While the claim cannot be read, no other task can take the target either.
        let unopposed = cleans_up && self.planner.snapshot.claim.unreadable.is_some();
        let free = self.pods.is_some() && (unopposed || self.may_act());
        let due = self.run.slots.is_empty() || !self.due_slots().is_empty();
        if free && due && (cleans_up || !self.planner.is_held()) {
            self.start(0, self.planner.now);
        } else if let Some(wait) = self.planner.wait.clone().filter(|_| cleans_up && due) {
            // The slot keeps the clock.
            self.run.slots.entry(0).or_insert(Slot::new(self.planner.now)).set_note(&wait.message);
            if self.hook_deadline().is_some_and(|deadline| self.planner.reached(deadline)) {
                self.finish(0, Ending::Failed, Some(wait.message));
            }
        }
    }

    /// Until when the after hook is tried. A process that finds this time gone gets a little more.
    pub fn hook_deadline(&self) -> Option<Timestamp> {
        let slot = self.run.slots.get(&0).filter(|_| self.run.part == Part::After)?;
        let (rules, first_round) = (self.planner.rules, self.planner.memory.first_round?);
        let own = after(first_round, rules.call_timeout.min(rules.hook_timeout));
        Some(after(slot.since, rules.hook_timeout).max(own))
    }

    /// The delay before the next try of an after hook that has no retries left.
    pub fn hook_delay(&self) -> Option<Duration> {
        let (now, since) = (self.planner.now, self.run.slots.get(&0)?.since);
        let left = Some(between(now, self.hook_deadline()?)).filter(|left| !left.is_zero())?;
        let delay =
            (between(since, now) / 2).clamp(Duration::from_secs(1), Duration::from_secs(10));
        Some(delay.min(left))
    }

    /// Records that a deleted task ran out of time before its after hook could be tried.
    pub fn forgo_after_hook(&mut self) {
        let owed = self.run.part != Part::Before && self.after_hook.is_none();
        let waived =
            self.planner.task.brakes.cancel == Some(Cancel::Abandon) || self.target_is_gone();
        if owed && !waived {
            self.run.part = Part::After;
            self.run.awaited.clear();
            self.finish_hook(Ending::Failed, "the task was deleted too long ago to run it");
        }
    }

    pub fn finish_hook(&mut self, ending: Ending, why: &str) {
        let fine = matches!(ending, Ending::Succeeded | Ending::Skipped);
        let hook = if self.run.part == Part::Before {
            self.run.part = if fine { Part::Work } else { Part::After };
            "before"
        } else {
            self.after_hook = Some(fine);
            "after"
        };
        if fine {
            return;
        }
        let message = format!("the {hook} hook of job {} failed: {why}", self.job.name);
        let Some(stop) = &mut self.run.stop else {
            self.stop(Reason::HookFailed, &message);
            return;
        };
        stop.message = format::fit(&format!("{}; {message}", stop.message), limits::MESSAGE_BYTES);
        // The task will end for another reason, under which this would be overlooked.
        if self.after_hook.is_some() {
            self.planner.notice(true, Reason::HookFailed, message, None);
        }
    }
}
