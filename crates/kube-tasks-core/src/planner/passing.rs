//! Nothing waits for what waits for it: a task that waits for a pod or a gate, with nothing in
//! flight, *yields*. Its claim then says so, and a repair may start beside it.
//!
//! Of the exclusive holders of a workload, only one does not yield. It alone starts work.

use std::time::Duration;

use super::job::JobPlanner;
use super::memory::Lane;
use super::queue;
use super::waiting::Proceed;
use crate::ledger::{Part, Run, Slot};
use crate::time::after;
use crate::{Reason, Wait};

/// A shorter wait is just the pace of the task, and not worth two writes of its claim.
const PATIENCE: Duration = Duration::from_secs(10);

fn yields(job: &JobPlanner<'_, '_, '_>) -> bool {
    job.task.stored_hold().is_some_and(|hold| hold.yields)
}

fn passer(job: &JobPlanner<'_, '_, '_>) -> Option<String> {
    queue::active_rival(job.task).filter(|_| yields(job))
}

/// Holds all work while another task has passed this one. Its clocks start anew afterwards.
pub(super) fn stand_aside(job: &mut JobPlanner<'_, '_, '_>) -> Proceed {
    let Some(other) = passer(job) else { return Ok(()) };
    job.run.awaited.clear();
    (job.run.blocked, job.run.soaking) = (None, None);
    job.task.wait(Reason::Queued, &format!("letting {other} pass"), None)
}

/// Before work starts: waits until the stored claims say that the task does not yield.
pub(super) fn resume(job: &mut JobPlanner<'_, '_, '_>) -> Proceed {
    if !yields(job) {
        return Ok(());
    }
    job.task.memory.resumed = Some(job.task.now);
    job.task.await_write("take the target back", job.task.snapshot.claim.error.as_ref())
}

/// Has the claims say whether the task yields.
pub(super) fn declare(job: &mut JobPlanner<'_, '_, '_>) {
    let is_idle = |run: &Run| run.part == Part::Work && run.slots.values().all(Slot::is_untouched);
    let is_idle = is_idle(job.run) && job.task.state.run().is_some_and(is_idle);
    let (waits, memory) = (&job.task.waits, &job.task.memory);
    let wait = match yields(job) {
        true => waits.shown().cloned().or(waits.carried_over()),
        // The answer may let it go on.
        false => {
            waits.shown().cloned().filter(|_| !job.task.wanted_questions.contains(&Lane::Shared))
        }
    };
    let since = wait.filter(|wait| is_idle && may_need_repair(wait)).map(|wait| wait.since);
    let from = since.map(|since| after(since.max(memory.resumed.unwrap_or(since)), PATIENCE));
    let yields = from.is_some_and(|from| from <= job.task.now) || passer(job).is_some();
    job.task.wake_at(from);
    if let Some(hold) = &mut job.task.hold {
        hold.yields = yields;
    }
}

fn may_need_repair(wait: &Wait) -> bool {
    matches!(
        wait.reason,
        Reason::PodMissing
            | Reason::PodNotReady
            | Reason::PodsUnavailable
            | Reason::PodLeftOut
            | Reason::PodsDeferred
            | Reason::GateClosed
            | Reason::GateError
            | Reason::GuardClosed
            | Reason::Refused
    )
}
