//! The stops at which a task waits for a person's approval.

use crate::annotations::APPROVE;
use crate::ledger::Part;
use crate::planner::job::JobPlanner;
use crate::planner::waiting::{Held, Proceed};
use crate::time::after;
use crate::{Reason, format};

/// Waits at the job's next stop until the annotation names that very stop.
pub(super) fn await_approval(job: &mut JobPlanner) -> Proceed {
    let (stop, task) = (job.run.approval_stop(), &mut *job.task);
    if task.state.brakes.approved.contains(&stop) {
        return Ok(());
    }
    let part = if job.run.part == Part::Before { "" } else { "the rest of " };
    let what = format!("{part}job {}", job.plan.name);
    let (since, timeout) =
        (task.waits.since(Reason::AwaitingApproval), task.policy.approval_timeout);
    if let Some(timeout) = timeout.filter(|&timeout| after(since, timeout) <= task.now) {
        let message = format!("nobody approved {what} within {}", format::duration(timeout));
        job.stop(Reason::ApprovalTimeout, &message);
        return Err(Held);
    }
    let message = format!(
        "{what} needs approval; run kubectl task approve {} -n {}, or annotate the task with \
         {APPROVE}={stop}",
        task.state.id.name, task.state.id.namespace
    );
    task.wait(Reason::AwaitingApproval, &message, timeout.map(|timeout| after(since, timeout)))
}
