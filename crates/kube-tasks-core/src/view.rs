//! Makes the stable views of a task from its internal state.
//!
//! These are functions because a method of a re-exported type would be public too.

use jiff::Timestamp;

use crate::ledger::{End, Run, Tally};
use crate::planner::{Stored, TaskDecision, TaskState};
use crate::{Counts, Progress, Reason, Recalled, Wait};

/// The progress of `task` once `step` is committed.
pub fn progress<'a>(
    task: &'a TaskState,
    step: &'a TaskDecision,
    generation: Option<i64>,
    now: Timestamp,
) -> Progress<'a> {
    let ledger = match &task.stored {
        Stored::Restored(ledger) => Some(&**ledger),
        _ => task.ledger().filter(|_| !step.halted),
    };
    let marked = match task.recalled {
        Recalled::Started { sequence } => Some(sequence),
        _ => None,
    };
    let started = ledger.filter(|ledger| ledger.run.is_some());
    Progress {
        now,
        generation,
        sequence: started.map(|l| l.sequence).max(marked).max(task.memory.high_water()),
        run: ledger.and_then(|ledger| ledger.run.as_ref()),
        wait: step.wait.as_ref(),
        end: ledger.and_then(|ledger| ledger.end.as_ref()).or(step.halted_end.as_ref()),
        halted: step.halted,
    }
}

/// The progress that a stored ledger shows to a reader other than the engine.
pub fn stored_progress<'a>(
    run: Option<&'a Run>,
    wait: Option<&'a Wait>,
    end: Option<&'a End>,
    now: Timestamp,
) -> Progress<'a> {
    Progress { now, generation: None, sequence: run.map(|_| 0), run, wait, end, halted: false }
}

pub fn wait(reason: Reason, message: String, since: Timestamp, until: Option<Timestamp>) -> Wait {
    Wait { reason, message, since, until }
}

/// The counts of a job that has nothing in flight.
pub fn counts(total: usize, tally: Tally) -> Counts {
    let Tally { succeeded, failed, skipped, unknown } = tally;
    let total = u32::try_from(total).unwrap_or(u32::MAX);
    Counts { total, active: 0, succeeded, failed, skipped, unknown }
}
