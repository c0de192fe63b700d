//! The reasons for which a run stops, and what becomes of its work in flight.

use crate::ledger::{Ending, Part, Slot};
use crate::planner::attempt::{self, Signal};
use crate::planner::job::{JobPlanner, SUPERSEDED};
use crate::planner::service;
use crate::spec::Cancel;
use crate::time::after;
use crate::{Reason, Wait, format};

pub(super) fn notice_interruptions(job: &mut JobPlanner) {
    let (state, now, timeout) = (job.task.state, job.task.now, job.task.policy.task_timeout);
    let deadline = timeout.map(|timeout| after(job.run.started, timeout));
    let (reason, message) = if state.deleted.is_some() {
        (Reason::Cancelled, "the task was deleted".to_owned())
    } else if state.brakes.cancel.is_some() {
        (Reason::Cancelled, "the task was cancelled".to_owned())
    } else if job.target_is_gone() {
        (Reason::TargetGone, format!("{} was deleted", job.task.snapshot.target_name))
    } else if let Some(timeout) = timeout.filter(|_| deadline <= Some(now)) {
        let timeout = format::duration(timeout);
        (Reason::DeadlineExceeded, format!("the task ran for more than {timeout}"))
    } else {
        return job.task.wake_at(deadline);
    };
    job.stop(reason, &message).interrupted.get_or_insert(now);
}

/// Ends the slots that wait for an attempt which will not come.
pub(super) fn release_slots(job: &mut JobPlanner) {
    if job.run.stop.is_some() {
        // A step that is left at its checkpoint may be no failure, but neither is it done.
        job.run.fell_short |=
            job.run.slots.values().any(|it| it.suspended && it.can_be_left(job.plan));
        for position in job.slots(Slot::rests) {
            attempt::signal(job, position, Signal::RunStopped);
        }
    }
}

/// Gives up on all work in flight, on its cleanup, and on the after hook.
pub(super) fn abandon(job: &mut JobPlanner) {
    release_slots(job);
    while let Some(&position) = job.run.slots.keys().next() {
        attempt::signal(job, position, Signal::Abandoned);
    }
    service::forgo_gate(job);
    let owed = (job.run.part != Part::Before || job.run.passed) && job.after_hook.is_none();
    let waived = job.task.state.brakes.cancel == Some(Cancel::Abandon) || job.target_is_gone();
    if owed && !waived && !job.plan.no_hooks {
        job.run.part = Part::After;
        job.run.awaited.clear();
        let why = "the task was deleted too long ago to run it".to_owned();
        job.finish(0, Ending::Failed, Some(why));
    }
}

/// Says what a run that has stopped is still waiting for.
pub(super) fn show(job: &mut JobPlanner) {
    if job.task.state.brakes.superseded && job.run.stop.is_none() {
        if job.task.waits.shown().is_none() && !job.run.slots.is_empty() {
            let subjects = format::list(job.run.slots.keys().map(|&at| job.subject(at)));
            let message = format!("waiting for the work on {subjects}");
            job.task.show_wait(Reason::Stopping, &message, None);
        }
        job.task.waits.reword(|wait| format!("{SUPERSEDED}; {wait}"));
    }
    // With nothing in flight, the after hook is waiting to start, and has said why.
    let Some(stop) = job.run.stop.as_ref() else { return };
    if job.run.slots.values().all(Slot::settles) {
        let proof = job.task.waits.shown().filter(|_| job.run.part == Part::Work).cloned();
        if let Some(Wait { message, until, .. }) = proof {
            job.task.show_wait(Reason::Stopping, &format!("{}; {message}", stop.message), until);
        }
        return;
    }
    let holds = |reason| {
        matches!(reason, Reason::PodsUnavailable | Reason::PodLeftOut | Reason::GuardClosed)
    };
    let held = job.task.waits.shown().filter(|wait| holds(wait.reason));
    let working = job.slots(|slot| slot.work_end.is_none());
    let first = working.first().or(job.slots(Slot::cleans_up).first()).copied().unwrap_or(0);
    let error = job.run.slots.get(&first).and_then(|slot| slot.note.as_ref());
    let subjects = || format::list(job.run.slots.keys().map(|&position| job.subject(position)));
    let (what, until) = match (job.run.part, error, held) {
        (Part::After, None, _) => ("finishing the job".to_owned(), None),
        (Part::After, Some(error), _) => {
            (format!("the after hook is tried again: {error}"), job.cleanup_deadline(first))
        }
        (_, None, _) if working.is_empty() => (format!("cleaning up {}", subjects()), None),
        (_, Some(error), _) if working.is_empty() => {
            let what = format!("the cleanup of {} is tried again: {error}", job.subject(first));
            (what, job.cleanup_deadline(first))
        }
        (.., Some(held)) => (format!("to finish its steps, {}", held.message), held.until),
        (.., None) => (format!("waiting for the work on {}", subjects()), None),
    };
    let grace = job.interrupted(first).map(|since| after(since, job.task.policy.grace));
    let extended = job.task.memory.contacts.get(&first).and_then(|contact| contact.gives_up);
    let until =
        grace.map(|grace| extended.filter(|_| job.plan.has_cleanup()).unwrap_or(grace)).or(until);
    job.task.show_wait(Reason::Stopping, &format!("{}; {what}", stop.message), until);
}
