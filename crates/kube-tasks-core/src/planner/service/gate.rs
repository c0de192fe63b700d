//! The last part of the proof. The answer for the next pod serves, and without one the gate is asked
//! about no pod.

use std::collections::BTreeSet;

use super::leave;
use crate::ledger::{Cause, Outage};
use crate::planner::call::{Question, Verdict};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::questions;
use crate::planner::waiting::{Held, Proceed};
use crate::time::after;
use crate::{Reason, format};

/// Every pod that has settled is back, of the shard that is being looked at.
pub(in crate::planner) fn gate_has_opened(job: &mut JobPlanner) {
    let lane = Lane::Return(job.turn());
    job.task.memory.preflight.backoffs.remove(&lane);
    for position in awaiting_gate(job) {
        let pod = job.pod(position);
        if let Some(Outage::AwaitsGate { cures: true, .. }) = job.run.outages.remove(pod) {
            job.run.outages.insert(pod.to_owned(), Outage::Cured);
        }
    }
}

/// The positions of the pods that have settled, of the shard that is being looked at.
pub(in crate::planner) fn awaiting_gate(job: &JobPlanner) -> Vec<usize> {
    let pods: BTreeSet<&str> = job.run.awaiting_gate().collect();
    job.within().filter(|&at| pods.contains(job.pod(at))).take(pods.len()).collect()
}

/// Why the gate was last found closed after some shard's pods.
pub(in crate::planner) fn closed_gate(job: &JobPlanner) -> Option<(Reason, String)> {
    let backoffs = &job.task.memory.preflight.backoffs;
    let lane = |at| Lane::Return(job.roster.shard_at(at));
    let (_, last) = awaiting_gate(job).into_iter().find_map(|at| backoffs.get(&lane(at)))?;
    let pods = format::list(job.run.awaiting_gate().map(|pod| job.run.in_place_of(pod)));
    Some((last.reason, format!("the gate has not opened after {pods}: {}", last.message)))
}

/// Leaves out every pod that has settled.
pub(in crate::planner) fn forgo_gate(job: &mut JobPlanner) {
    let pods: Vec<String> = job.run.awaiting_gate().map(str::to_owned).collect();
    pods.iter().for_each(|pod| leave(job, pod, Cause::Gate));
}

/// Asks for the pods that have settled, unless the answer for a next pod is on its way.
pub(in crate::planner) fn ask_gate(job: &mut JobPlanner) {
    let shards: BTreeSet<usize> =
        awaiting_gate(job).into_iter().map(|at| job.roster.shard_at(at)).collect();
    for shard in shards {
        job.in_shard(Some(shard), ask_shards_gate);
    }
}

fn ask_shards_gate(job: &mut JobPlanner) {
    let (memory, next, own) =
        (&job.task.memory.preflight, Lane::Shared(job.turn()), Lane::Return(job.turn()));
    let next_asks = job.task.wanted_questions.contains(&next)
        && memory.questions.get(&next).is_some_and(|open| open.basis.question.gate)
        && !memory.backoffs.contains_key(&next);
    if next_asks || job.pods.is_none() {
        return;
    }
    let question = Question { gate: true, ..Question::default() };
    let (reason, why) = match questions::ask_when_due(job, own, question).map(|it| it.verdict) {
        None => return,
        Some(Verdict::Closed(why)) => (Reason::GateClosed, why),
        Some(Verdict::Error(why)) => (Reason::GateError, why),
        Some(_) => return gate_has_opened(job),
    };
    questions::back_off(job, own, 0, reason, why);
}

/// Keeps a job that will start nothing more from ending, until its pods are back or are given up.
pub(in crate::planner) fn await_last_gate(job: &mut JobPlanner) -> Proceed {
    ask_gate(job);
    let times = job.run.outages.values().filter_map(|outage| match outage {
        Outage::AwaitsGate { since, .. } => Some(*since),
        _ => None,
    });
    let Some(since) = times.max() else { return Ok(()) };
    let policy = job.task.policy;
    let patience = match &job.run.stop {
        Some(stop) if stop.reason == Reason::GateTimeout => std::time::Duration::ZERO,
        Some(stop) if stop.interrupted.is_some() => policy.grace.min(policy.pod_timeout),
        _ => policy.pod_timeout,
    };
    let deadline = after(since, patience);
    let pods = format::list(job.run.awaiting_gate().map(|pod| job.run.in_place_of(pod)));
    let (reason, message) = match closed_gate(job) {
        Some(closed) => closed,
        // It is asked once before it is given up, even after a downtime.
        None if job.pods.is_some() => return Err(Held),
        None => (Reason::GateError, format!("the gate cannot be asked after {pods}")),
    };
    if job.task.now < deadline && !job.target_is_gone() {
        return job.task.wait(reason, &message, Some(deadline));
    }
    let why = format!("gave up after {} ({message})", format::duration(patience));
    job.stop(Reason::GateTimeout, &why);
    forgo_gate(job);
    Ok(())
}
