//! Gives each shard a pass of the scheduler, so that what holds one holds no other.
//!
//! The shards share `maxInFlight`. Beside its slots, a shard takes a place for each pod whose gate
//! has yet to open, or else a bad revision would reach one pod of every shard. It also takes one while
//! its next pod is being cleared, so that no more questions are out than pods could start.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::preflight::Checks;
use super::{Scheduler, canary};
use crate::planner::job::JobPlanner;
use crate::planner::service;

pub(super) fn take_turns(job: &mut JobPlanner) {
    // These clocks go on only for as long as their cause is met again.
    let (awaited, blocked) = (std::mem::take(&mut job.run.awaited), job.run.blocked.take());
    let shards = job.roster.shards().len();
    let mut places: BTreeMap<usize, usize> = BTreeMap::new();
    if shards > 1 {
        for position in service::awaiting_gate(job) {
            *places.entry(job.roster.shard_at(position)).or_default() += 1;
        }
    }

    let (mut room, mut is_soaking) = (job.room(job.run.slots.len()), false);
    for shard in 0..shards {
        let elsewhere = places.iter().filter(|(other, _)| **other != shard).map(|(_, n)| n).sum();
        job.in_shard(Some(shard), |job| {
            let is_idle = job.own_slots(|_| true).is_empty();
            let is_urgent = |at| job.is_skipped(at) || job.is_broken(at);
            let may_start = !is_soaking && (room > elsewhere || job.pending(0).any(is_urgent));
            if shards > 1 && is_idle && !(may_start && job.next_pending(0).is_some()) {
                return;
            }
            job.task.waits.latest = None;
            let checks = Checks::new(blocked, job.task.now);
            let mut scheduler = Scheduler { job, awaited: &awaited, checks, elsewhere };
            // Whatever holds the pass up has said so.
            let _ = scheduler.run();
            let Checks { is_expectant, has_soaked, .. } = scheduler.checks;
            job.elsewhere = 0;
            if is_expectant {
                places.entry(shard).or_insert(1);
            }
            note_wait(job, is_expectant);
            // One watch on the canaries serves all shards.
            is_soaking |= has_soaked && canary::is_due(job);
            room = job.room(job.run.slots.len());
        });
    }

    // The places may all be taken by shards that have no next pod, so that none has had a pass.
    job.give_way();
    if let Some(next) =
        job.next_pending(0).filter(|_| !places.is_empty() && job.task.waits.shown().is_none())
        && let Some((reason, why)) = service::closed_gate(job)
        && job.run.stop.is_none()
        && job.task.obey_brakes().is_ok()
    {
        let _ = Checks::new(blocked, job.task.now).hold_back(job, next, reason, &why);
    }
}

/// Keeps for status what the pass over a shard has waited for.
fn note_wait(job: &mut JobPlanner, is_expectant: bool) {
    let (key, wait) = ((job.run.job(), job.turn()), job.task.waits.latest.take());
    let known = &mut job.task.memory.preflight.shard_waits;
    if job.plan.shard_label.is_none() || known.get(&key) == wait.as_ref() {
        return;
    }
    match wait {
        Some(wait) => _ = Arc::make_mut(known).insert(key, wait),
        None if is_expectant => {}
        None => _ = Arc::make_mut(known).remove(&key),
    }
}
