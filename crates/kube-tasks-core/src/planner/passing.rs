//! Nothing waits for what waits for it: a task that waits for a pod or a gate, with nothing in
//! flight, *yields*. Its claim then says so, and a repair may start beside it.
//!
//! An *urgent* task asks for that: the others then yield as soon as they are between pods.
//!
//! Of the exclusive holders of a workload, only one does not yield. It alone starts work.

use std::time::Duration;

use super::job::JobPlanner;
use super::memory::Lane;
use super::waiting::{Held, Proceed};
use super::{queue, service};
use crate::ledger::{Outage, Part, Run, Slot};
use crate::time::after;
use crate::{Reason, Wait};

/// A shorter wait is just the pace of the task, and not worth two writes of its claim.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn yields(job: &JobPlanner) -> bool {
    job.task.stored_hold().is_some_and(|hold| hold.yields)
}

/// The task that has passed this one.
pub(super) fn passer(job: &JobPlanner) -> Option<String> {
    queue::active_rival(job.task).filter(|_| yields(job))
}

/// Holds all work while another task has passed this one. Its clocks start anew afterwards.
pub(super) fn stand_aside(job: &mut JobPlanner) -> Proceed {
    let Some(other) = passer(job) else { return Ok(()) };
    job.run.passed |= job.run.part == Part::Work;
    job.run.awaited.clear();
    job.run.blocked = None;
    job.run.soaking = None;
    let message = match job.task.state.is_urgent {
        true => format!("waiting for {other} to finish the pods that it has begun"),
        false => format!("letting {other} pass"),
    };
    job.task.wait(Reason::Queued, &message, None)
}

/// Before a hook or a pod begins: leaves the next turn to an urgent task.
pub(super) fn make_way(job: &mut JobPlanner) -> Proceed {
    let Some(other) = queue::urgent_rival(job.task) else { return Ok(()) };
    job.task.wait(Reason::Queued, &format!("letting {other} pass"), None)
}

/// Before a pod's work starts. The after hook of a task that has passed may have undone our before
/// hook, so that runs again first.
pub(super) fn resume(job: &mut JobPlanner) -> Proceed {
    job.lacks_hook = job.run.passed;
    if job.lacks_hook { Err(Held) } else { take_back(job) }
}

/// Goes back to the before hook, if [`resume`] has asked for that and no cleanup is under way.
pub(super) fn repeat_hook(job: &mut JobPlanner) {
    if std::mem::take(&mut job.lacks_hook) && job.run.slots.values().all(Slot::is_untouched) {
        job.slots(|_| true).into_iter().for_each(|position| _ = job.free_slot(position));
        job.run.awaited.clear();
        job.run.part = Part::Before;
        job.run.blocked = None;
    }
}

/// The same as [`stand_aside`], for a job that has only its last gate and its after hook left.
pub(super) fn await_end(job: &mut JobPlanner) -> Proceed {
    if job.run.stop.is_some() {
        return Ok(());
    }
    if stand_aside(job).is_err() {
        // The repair may be waiting for that pod.
        service::ask_gate(job);
        return Err(Held);
    }
    if std::mem::take(&mut job.run.passed) {
        for outage in job.run.outages.values_mut() {
            if let Outage::AwaitsGate { since, .. } = outage {
                *since = job.task.now;
            }
        }
    }
    Ok(())
}

/// Before anything starts: waits until the stored claims say that the task does not yield.
pub(super) fn take_back(job: &mut JobPlanner) -> Proceed {
    if !yields(job) {
        return Ok(());
    }
    make_way(job)?;
    job.task.memory.resumed = Some(job.task.now);
    job.task.await_write("take the target back", job.task.snapshot.claim.error.as_ref())
}

/// Has the claims say whether the task yields. It then reserves no pod, since a repair takes those
/// in its claim to be out of service.
pub(super) fn declare(job: &mut JobPlanner) {
    let rests_in = |parts: &[Part]| {
        let rests =
            |run: &Run| parts.contains(&run.part) && run.slots.values().all(Slot::is_untouched);
        rests(job.run) && job.task.state.run().is_some_and(rests)
    };
    let is_idle = rests_in(&[Part::Work]);
    let makes_way =
        queue::urgent_rival(job.task).is_some() && rests_in(&[Part::Before, Part::Work]);
    let (waits, memory) = (&job.task.waits, &job.task.memory);
    let shown = waits.shown();
    let from = if yields(job) {
        // Were it to start its patience anew, two that yield would take the target in turns for ever.
        let from = memory.resumed.map_or(job.task.now, |at| after(at, PATIENCE));
        shown.is_none_or(may_need_repair).then_some(from)
    } else if job.task.wanted_questions.iter().any(|lane| matches!(lane, Lane::Shared(_))) {
        // The answer may let it go on.
        None
    } else {
        let since = shown.filter(|wait| may_need_repair(wait)).map(|wait| wait.since);
        since.map(|since| after(memory.resumed.map_or(since, |at| at.max(since)), PATIENCE))
    };
    let from = from.filter(|_| is_idle);
    let yields =
        from.is_some_and(|from| from <= job.task.now) || passer(job).is_some() || makes_way;
    let urgent = is_urgent(job);
    job.task.wake_at(from);
    if yields {
        job.task.reserved.clear();
    }
    if let Some(hold) = &mut job.task.hold {
        hold.yields = yields;
        hold.urgent = urgent;
    }
}

/// An urgent task that cannot use its turn stops asking, since it may be waiting for the work that it
/// holds up. It asks again once another task has had the time to begin a pod.
fn is_urgent(job: &mut JobPlanner) -> bool {
    if !job.task.state.is_urgent || job.run.stop.is_some() {
        return false;
    }
    let was_urgent = job.task.stored_hold().is_some_and(|hold| hold.urgent);
    let Some(wait) = job.task.waits.shown() else { return was_urgent };
    let (is_stuck, until) = (may_need_repair(wait), after(wait.since, PATIENCE));
    job.task.wake_at(until);
    if job.task.now < until { was_urgent } else { !is_stuck }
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
