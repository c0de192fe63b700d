//! An admitted task's way through its jobs.

mod result;
mod stop;
mod summary;

use super::job::JobPlanner;
use super::snapshot::TargetState;
use super::task::TaskPlanner;
use super::{attempt, holding, passing, scheduling, service};
use crate::Reason;
use crate::ledger::{End, Part, Run};
use crate::spec::Cancel;
use crate::time::after;

enum JobEnd {
    /// All of its work and its hooks went well.
    Complete,
    Incomplete,
}

/// Takes the run as far as it can go now.
pub(super) fn advance(task: &mut TaskPlanner, run: &mut Run) -> Option<End> {
    task.keep_place();
    task.decision.wants_finalizer = true;
    let abandoned =
        task.deletion_deadline_passed() || task.state.brakes.cancel == Some(Cancel::Abandon);
    let mut patience = None;
    match task.snapshot.target {
        TargetState::Loading if !abandoned => {
            task.waits.keep_last();
            return None;
        }
        TargetState::Unreadable(error) => {
            task.show_wait(Reason::ApiError, error, None);
            let since = *task.memory.blind_since.get_or_insert(task.now);
            patience = Some(after(since, task.policy.target_timeout)).filter(|&at| at > task.now);
            task.wake_at(patience);
        }
        _ => task.memory.blind_since = None,
    }
    loop {
        let plan = run.plan.clone();
        let current = plan.job(run.job())?;
        let job = &mut JobPlanner::new(task, run, current);
        stop::notice_interruptions(job);
        // Work is not judged unseen for a short trouble, unless somebody wants it to end.
        if patience.is_some() && job.run.stop.as_ref().is_none_or(|it| it.interrupted.is_none()) {
            return None;
        }
        holding::forget_what_is_told(job);
        attempt::apply_resolutions(job);
        job.slots(|_| true).into_iter().for_each(|position| attempt::follow(job, position));
        let end = if abandoned {
            stop::abandon(job);
            Some(JobEnd::Incomplete)
        } else {
            proceed(job)
        };
        passing::declare(job);
        holding::declare(job);
        let Some(end) = end else {
            stop::show(job);
            return None;
        };
        let (pods, left) = (job.pods, holding::left_pods(job));
        let is_last = run.plan.job(run.job() + 1).is_none();
        let (reason, message) = match end {
            // A stop that came too late to keep anything from succeeding is no failure.
            JobEnd::Complete if is_last => (Reason::Succeeded, summary::of_success(run, pods)),
            JobEnd::Complete if run.stop.is_none() && run.begin_next_job() => continue,
            _ => summary::of_failure(run, &left),
        };
        return Some(task.end(reason, &message));
    }
}

/// Starts what may start, and says so if the job is over.
fn proceed(job: &mut JobPlanner) -> Option<JobEnd> {
    let all_ended = |run: &Run| run.states.as_slice().iter().all(Option::is_some);
    let cleanups = |run: &Run| run.slots.values().filter(|slot| slot.cleans_up()).count();
    let unproven = |run: &Run| {
        (run.slots.values().filter(|slot| slot.settles()).count(), run.awaiting_gate().count())
    };
    let progress = |run: &Run| {
        (run.part, run.stop.is_some(), run.states.tally(), cleanups(run), unproven(run))
    };
    loop {
        if let Some(hook) = job.after_hook {
            let complete = !hook.is_bad()
                && all_ended(job.run)
                && !job.run.fell_short
                && job.run.states.tally().bad() == 0
                && holding::left_pods(job).is_empty();
            return Some(if complete { JobEnd::Complete } else { JobEnd::Incomplete });
        }
        service::settle(job);
        job.enforce_failure_budget();
        let before = progress(job.run);
        stop::release_slots(job);
        let (idle, stopped) = (job.run.slots.is_empty(), job.run.stop.is_some());
        match job.run.part {
            // Its first before hook has run, so the after hook is owed.
            Part::Before if idle && stopped && job.run.passed => job.run.part = Part::Work,
            Part::Before if idle && stopped => return Some(JobEnd::Incomplete),
            Part::Work if idle && (stopped || all_ended(job.run)) => {
                job.run.blocked = None;
                job.run.awaited.clear();
                if passing::await_end(job).is_ok()
                    && service::await_last_gate(job).is_ok()
                    && (stopped || passing::take_back(job).is_ok())
                    && result::check(job).is_ok()
                {
                    job.run.part = Part::After;
                }
            }
            Part::After if idle && job.target_is_gone() => return Some(JobEnd::Incomplete),
            _ => scheduling::launch(job),
        }
        if progress(job.run) == before && job.after_hook.is_none() {
            return None;
        }
    }
}
