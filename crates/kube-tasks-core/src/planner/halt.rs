//! Tasks whose ledger cannot be trusted. They do nothing, and the ledger is never overwritten.

use super::Stored;
use super::task_planner::TaskPlanner;
use crate::annotations::{CANCEL, LEDGER};
use crate::ledger::DecodeError;
use crate::spec::Cancel;
use crate::time::after;
use crate::{Reason, Recalled};

impl TaskPlanner<'_, '_> {
    /// What is wrong with the stored ledger, if anything.
    pub fn distrust(&self) -> Option<(Reason, String)> {
        let task = self.task;
        let marked = match task.recalled {
            Recalled::Started { sequence } => Some(sequence),
            _ => None,
        };
        let advice = format!("restore it, or delete the task or annotate it with {CANCEL}=true");
        Some(match (&task.stored, marked.max(self.memory.high_water)) {
            (Stored::Undecodable(error @ DecodeError::TooNew(_)), _) => {
                (Reason::LedgerTooNew, format!("{error}; upgrade the operator"))
            }
            (Stored::Undecodable(error), _) => {
                (Reason::LedgerCorrupt, format!("{error}; {advice}"))
            }
            (Stored::Ledger(ledger), _) if ledger.task != task.id.uid => (
                Reason::ForeignLedger,
                format!(
                    "this is a copy of the task with UID {}, whose work may be done already; \
                     to run it from the start, remove its ledger (the annotation {LEDGER})",
                    ledger.task
                ),
            ),
            (Stored::Nothing, Some(_)) => (
                Reason::LedgerLost,
                format!("the task has started, but its ledger is gone; {advice}"),
            ),
            (Stored::Ledger(ledger), Some(seen))
                if ledger.sequence < seen || ledger.run.is_none() =>
            {
                (
                    Reason::LedgerRolledBack,
                    format!("the ledger went back to write {}; {advice}", ledger.sequence),
                )
            }
            _ => return None,
        })
    }

    /// Keeps the claim, since work may be in flight, until a person repairs or ends the task.
    pub fn halt(&mut self, reason: Reason, message: String) {
        self.halted = true;
        self.holder = self.stored_holder().cloned();
        let cancel = self.task.brakes.cancel;
        if cancel.is_none() && self.task.deleted.is_none() {
            return self.wait(reason, message, None);
        }
        let since = *self.memory.cancelled_while_halted.get_or_insert(self.now);
        let release = after(self.task.deleted.unwrap_or(since), self.rules.grace);
        let holds_nothing =
            self.holder.is_none() && !(self.task.has_finalizer && self.target().is_none());
        if holds_nothing || cancel == Some(Cancel::Abandon) || self.reached(release) {
            let message = format!(
                "cancelled with {reason}; which pods were done is not known, and no hook was run"
            );
            self.halted_end = Some(self.end(Reason::Cancelled, &message));
        } else {
            let message = "cancelled; work that may be in flight is given time to end".to_owned();
            self.wait(Reason::Stopping, message, Some(release));
        }
    }
}
