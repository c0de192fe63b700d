//! The soak: a watch on the canaries before the rest of a job starts.

use std::time::Duration;

use super::approval;
use super::preflight::{Checks, is_gated};
use crate::ledger::Ending;
use crate::planner::call::{FRESH, Question};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::renaming;
use crate::planner::waiting::{Held, Proceed};
use crate::time::{after, between};
use crate::{Reason, format};

/// Waits until the canaries have been healthy for long enough, and then for approval. A relapse
/// resets the clock.
pub(super) fn soak(job: &mut JobPlanner<'_, '_, '_>, next: usize, checks: &mut Checks) -> Proceed {
    let (now, policy) = (job.task.now, job.task.policy);
    let succeeded = || job.run.states.tally().succeeded as usize;
    if job.run.soaked || policy.canary_pods == 0 || succeeded() < policy.canary_pods {
        return Ok(());
    }
    if let Some(canary) = sick_canary(job) {
        let message = format!("canary {canary} is not Ready");
        return checks.hold_back(job, next, Reason::PodNotReady, &message);
    }
    let look = job.task.memory.preflight.next_look.filter(|_| job.run.soaking.is_some());
    let mut healthy = true;
    if is_gated(job) && look <= Some(now) {
        healthy = checks.consult(job, next, Question { gate: true, ..Question::default() }).is_ok();
        let memory = &mut job.task.memory.preflight;
        if healthy {
            let length = policy.soak.max(between(job.run.soaking.unwrap_or(now), now));
            let interval = (length / 10).clamp(Duration::from_millis(100), FRESH);
            memory.backoffs.remove(&Lane::Shared);
            memory.next_look = Some(after(now, interval));
            job.task.wake_at(after(now, interval));
        } else if memory.backoff_at(Lane::Shared, next).is_some() {
            job.run.soaking = None;
        }
    } else if is_gated(job) {
        job.task.wake_at(look);
    }
    if healthy {
        job.run.soaking.get_or_insert(now);
        checks.reset_clock();
    }
    let until = after(job.run.soaking.ok_or(Held)?, policy.soak);
    if until <= now && policy.canary_approval {
        approval::await_approval(job)?;
    }
    job.run.soaked = until <= now && healthy;
    if job.run.soaked {
        return Ok(());
    }
    let message = format!("watching the canaries until {}", format::time(until));
    job.task.wait(Reason::Soaking, &message, Some(until))
}

/// Resets the soak's clock, even while a pause or a window keeps us from the next pod.
pub(super) fn notice_relapse(job: &mut JobPlanner<'_, '_, '_>) {
    if job.run.soaking.is_some() && !job.run.soaked && sick_canary(job).is_some() {
        job.run.soaking = None;
    }
}

fn sick_canary<'s>(job: &'s JobPlanner<'_, '_, '_>) -> Option<&'s str> {
    let pods = job.pods?;
    let successors = job.plan.renames.then(|| renaming::newcomers(job.run, pods));
    (job.run.states.as_slice().iter().enumerate())
        .filter(|(_, state)| **state == Some(Ending::Succeeded))
        .map(|(position, _)| job.pod(position))
        .chain(successors.into_iter().flatten().map(|(name, _)| name.as_str()))
        .find(|name| pods.by_name.get(*name).is_some_and(|pod| !pod.ready && !pod.leaving))
}
