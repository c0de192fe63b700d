//! The soak: a watch on the canaries before the rest of a job starts.

use std::collections::HashMap;
use std::time::Duration;

use super::approval;
use super::preflight::Checks;
use crate::ledger::{Ending, Soak};
use crate::planner::call::{FRESH, Question};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::service;
use crate::planner::waiting::{Held, Proceed};
use crate::pods::PodView;
use crate::time::{after, between};
use crate::{Reason, format};

/// Waits until the canaries have been healthy for long enough, and then for approval. A relapse
/// resets the clock.
pub(super) fn soak(job: &mut JobPlanner, next: usize, checks: &mut Checks) -> Proceed {
    let (now, policy) = (job.task.now, job.task.policy);
    if !is_due(job) {
        return Ok(());
    }
    checks.has_soaked = true;
    match examine(job) {
        Finding::Lost(canary) => {
            job.stop(Reason::CanaryLost, &format!("canary {canary} did not outlast its soak"));
            return Err(Held);
        }
        Finding::Sick(canary) => {
            let message = format!("canary {canary} is not Ready");
            return checks.hold_back(job, next, Reason::PodNotReady, &message);
        }
        Finding::Healthy(health) => job.run.soak.health = Some(health),
    }
    let look = job.task.memory.preflight.next_look.filter(|_| job.run.soaking.is_some());
    let mut healthy = true;
    if job.is_gated() && look <= Some(now) {
        let (shard, question) =
            (shard_of_canaries(job), Question { gate: true, ..Question::default() });
        healthy = job.in_shard(shard, |job| checks.consult(job, next, question)).is_ok();
        let lane = Lane::Shared(shard.unwrap_or(0));
        let memory = &mut job.task.memory.preflight;
        if healthy {
            let length = policy.soak.max(between(job.run.soaking.unwrap_or(now), now));
            let interval = (length / 10).clamp(Duration::from_millis(100), FRESH);
            memory.backoffs.remove(&lane);
            memory.next_look = Some(after(now, interval));
            job.task.wake_at(after(now, interval));
        } else if memory.backoff_at(lane, next).is_some() {
            job.run.soaking = None;
        }
    } else if job.is_gated() {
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
        job.run.soak = Soak::default();
        return Ok(());
    }
    let message = format!("watching the canaries until {}", format::time(until));
    job.task.wait(Reason::Soaking, &message, Some(until))
}

/// Whose gate speaks for the canaries. If they are of several shards, that is the whole target's.
fn shard_of_canaries(job: &JobPlanner) -> Option<usize> {
    let canaries = job.run.states.positions_of(Ending::Succeeded);
    let mut shards = canaries.map(|at| job.roster.shard_at(at));
    shards.next().filter(|&first| shards.all(|other| other == first))
}

/// Whether the rest of the job waits for the soak.
pub(super) fn is_due(job: &JobPlanner) -> bool {
    let canaries = job.task.policy.canary_pods;
    !job.run.soaked && canaries > 0 && job.run.states.tally().succeeded as usize >= canaries
}

/// Resets the soak's clock, even while a pause or a window keeps us from the next pod.
pub(super) fn notice_relapse(job: &mut JobPlanner) {
    let is_steady = || match examine(job) {
        Finding::Healthy(health) => job.run.soak.health.is_none_or(|before| before == health),
        _ => false,
    };
    if job.run.soaking.is_some() && !job.run.soaked && !is_steady() {
        job.run.soaking = None;
    }
}

enum Finding<'a> {
    /// With a digest that changes if any of them falters.
    Healthy(u32),
    Sick(&'a str),
    Lost(&'a str),
}

fn examine<'s>(job: &'s JobPlanner<'_, '_, '_>) -> Finding<'s> {
    let staying = job.pods.iter().flat_map(|pods| &pods.by_name).filter(|(_, it)| !it.is_leaving());
    let by_uid: HashMap<&str, (&String, &PodView)> =
        staying.filter_map(|pod| Some((Soak::uid_end(pod.1.uid.as_ref()?), pod))).collect();
    let mut canaries = Vec::new();
    for position in job.run.states.positions_of(Ending::Succeeded) {
        let name = job.pod(position);
        let canary = match job.run.soak.canaries.get(&position) {
            Some(uid) if let Some(&canary) = by_uid.get(uid.as_str()) => Some(canary),
            Some(_) => return Finding::Lost(name),
            None => job.pods.and_then(|pods| pods.by_name.get_key_value(name)),
        };
        canaries.extend(canary.filter(|(_, pod)| !pod.is_leaving()));
    }
    match canaries.iter().find(|(_, pod)| !pod.is_ready()) {
        Some((name, _)) => Finding::Sick(name),
        None => Finding::Healthy(service::health(canaries.into_iter().map(|(_, pod)| pod))),
    }
}
