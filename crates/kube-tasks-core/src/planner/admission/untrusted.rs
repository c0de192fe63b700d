//! Tasks whose ledger cannot be trusted. They do nothing, and the ledger is never overwritten.

use crate::Reason;
use crate::annotations::{CANCEL, LEDGER};
use crate::ledger::DecodeError;
use crate::planner::snapshot::{Stored, TaskState};
use crate::planner::task::TaskPlanner;
use crate::planner::waiting::{Held, Proceed};
use crate::spec::Cancel;
use crate::time::after;

pub(in crate::planner) fn check_ledger(task: &mut TaskPlanner) -> Proceed {
    let Stored::Unreadable(error) = &task.state.stored else {
        return distrust(task.state)
            .map_or(Ok(()), |(reason, message)| halt(task, reason, &message));
    };
    let message = format!("the ledger cannot be read: {error}");
    // A plain cancel waits for the ledger, which says what is in flight and what is owed.
    if task.state.brakes.cancel == Some(Cancel::Abandon) {
        return halt(task, Reason::ApiError, &message);
    }
    task.keep_place();
    task.wait(Reason::ApiError, &message, None)
}

/// What is wrong with the stored ledger, if anything.
fn distrust(task: &TaskState) -> Option<(Reason, String)> {
    let advice = format!("restore it, or delete the task or annotate it with {CANCEL}=true");
    Some(match (&task.stored, task.known_sequence()) {
        (Stored::Undecodable(error @ DecodeError::TooNew(_)), _) => {
            (Reason::LedgerTooNew, format!("{error}; upgrade the operator"))
        }
        (Stored::Undecodable(error), _) => (Reason::LedgerCorrupt, format!("{error}; {advice}")),
        (Stored::Edited(sign), _) => (Reason::LedgerEdited, format!("{sign}; {advice}")),
        (Stored::Ledger(ledger), _) if ledger.task != task.id.uid => (
            Reason::ForeignLedger,
            format!(
                "this is a copy of the task with UID {}, whose work may be done already; \
                 to run it from the start, remove its ledger (the annotation {LEDGER})",
                ledger.task
            ),
        ),
        (Stored::Nothing, Some(_)) => {
            (Reason::LedgerLost, format!("the task has started, but its ledger is gone; {advice}"))
        }
        (Stored::Ledger(ledger), Some(seen)) if ledger.sequence < seen || ledger.run.is_none() => (
            Reason::LedgerRolledBack,
            format!("the ledger went back to write {}; {advice}", ledger.sequence),
        ),
        _ => return None,
    })
}

/// Keeps the claim, since work may be in flight, until a person repairs or ends the task.
fn halt(task: &mut TaskPlanner, reason: Reason, message: &str) -> Proceed {
    let state = task.state;
    task.decision.halted = true;
    task.hold = task.stored_hold();
    if !state.is_cancelled() {
        return task.wait(reason, message, None);
    }
    let since = *task.memory.cancelled_while_halted.get_or_insert(task.now);
    let release = after(state.deleted.unwrap_or(since), task.policy.grace);
    let may_hold = task.hold.is_some() || (state.has_finalizer && task.target().is_none());
    if may_hold && state.brakes.cancel != Some(Cancel::Abandon) && task.now < release {
        let message = "cancelled; work that may be in flight is given time to end";
        return task.wait(Reason::Stopping, message, Some(release));
    }
    let message = format!(
        "cancelled with {reason}; which pods were done is not known, and no hook or cleanup was run"
    );
    task.decision.halted_end = Some(task.end(Reason::Cancelled, &message));
    Err(Held)
}
