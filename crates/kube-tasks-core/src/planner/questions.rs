//! Puts the preflight's questions, one in each lane, and paces those that are asked again.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::call::{FRESH, Preflight, PreflightCall, Question, Ranking, Reply, Request, Verdict};
use super::job::JobPlanner;
use super::memory::{Backoff, Basis, Lane, LastRanking, OpenQuestion};
use crate::time::after;
use crate::{Reason, progress};

/// How often in a row an answer may come too late before status says so.
const LATE_ANSWERS: u32 = 3;

pub(super) fn is_late(answer: &Preflight, now: Timestamp) -> bool {
    after(answer.given, FRESH) <= now
}

/// The pod at `position`, and those that could start on the same reading.
pub(super) fn batch(job: &JobPlanner, position: usize) -> Vec<usize> {
    let stays = |&at: &usize| {
        job.pods.is_some_and(|it| {
            it.uid(job.pod(at)).is_some() && it.gone_for_good(job.pod(at)).is_none()
        })
    };
    let alone = job.plan.live_order
        || job.is_guarded(position)
        || job.run.slots.contains_key(&position)
        || !job.run.plan.exclusive;
    let taken = job.run.slots.len() + 1;
    let room = if alone {
        0
    } else {
        job.room(taken).min(job.max_unavailable().saturating_sub(job.own_slots(|_| true).len() + 1))
    };
    let same_zone = |&at: &usize| job.may_overlap(at, position);
    let others = job.pending(position + 1).take(room).take_while(same_zone).filter(stays);
    [position].into_iter().chain(others).collect()
}

/// Takes the answer to `question`, which is put now if it has not been. It is about the pod at
/// `position`, or else about pods whose work is over.
pub(super) fn ask(
    job: &mut JobPlanner,
    lane: Lane,
    position: Option<usize>,
    question: Question,
) -> Option<Preflight> {
    let queue = question.rank.then(|| job.queue());
    let pending = question.rank.then(|| job.pending(0).chain(position).collect::<BTreeSet<_>>());
    let pending: Vec<usize> = pending.into_iter().flatten().collect();
    // A pod that is only waiting for another task's gate may be well on its way back.
    let catches_up =
        |pod| job.may_cure(pod).is_some() && job.pods.is_some_and(|it| it.is_ready(pod));
    let broken = pending.iter().copied().filter(|&at| job.is_broken(at));
    let broken = broken.filter(|&at| !catches_up(job.pod(at))).collect();
    // An edit cannot make a dry run of a task that has started.
    let is_dry = job.task.policy.dry_run && job.task.state.run().is_none();
    let disrupts = job.plan.is_disruptive() && !is_dry;
    let batch = position.filter(|_| question.pods && disrupts).map(|at| batch(job, at));
    // An answer speaks only for the pods that had ended before it was asked for.
    let counts_pods = (question.pods && position.is_some()) || (question.gate && disrupts);
    let disruptions = counts_pods.then(|| {
        let in_flight = job.own_slots(|slot| position.is_some() && slot.occupies());
        let is_shared = question.pods && job.task.shares_pods();
        let version =
            if is_shared { job.task.snapshot.claim.version.clone() } else { String::new() };
        (job.run.states.tally_of(job.within()), in_flight, version)
    });
    let shard = job.shard.map_or("", |_| job.shard_of(job.within().start));
    let mut in_flight = job.own_slots(|_| true);
    in_flight.retain(|&at| Some(at) != position);

    let (task, run, index) = (&mut *job.task, &*job.run, job.run.job());
    let slot = position.and_then(|position| run.slots.get(&position));
    let step = slot.filter(|_| question.guard).map(|slot| (slot.step, slot.rewinds));
    let basis = Basis { job: index, position, question, step, queue, disruptions };
    let mut open = task.memory.preflight.questions.remove(&lane);
    if let Some(outdated) = open.take_if(|open| open.basis != basis) {
        // Planned again, this round would again drop its question before the answer is in.
        task.replayable &= task.decision.calls.iter().all(|call| call.id != outdated.call);
    }
    let mut late = 0;
    if let Some(asked) = &open
        && let Some((Reply::Checked(answer), _)) = task.memory.take_reply(asked.call)
    {
        late = asked.late + 1;
        if !is_late(&answer, task.now) || late == LATE_ANSWERS {
            let memory = &mut task.memory.preflight;
            if question.gate && answer.verdict == Verdict::Ungated {
                memory.ungated = Some(index);
            }
            memory.reading = answer.reading.clone().map(|it| (index, it)).or(memory.reading.take());
            task.replayable = false;
            return Some(answer);
        }
        open = None;
    }
    let open = open.unwrap_or_else(|| {
        let call = task.call(Request::Preflight(PreflightCall {
            plan: run.plan.clone(),
            job: index,
            position,
            step: slot.map_or(0, |slot| slot.step),
            question,
            counts: progress::job_counts(run, index),
            resumes: slot.is_some_and(|slot| slot.doubt),
            values: run.values.clone(),
            pending,
            broken,
            batch: batch.unwrap_or_default(),
            in_flight,
            shard: shard.into(),
        }));
        OpenQuestion { call, asked: task.now, basis, late }
    });
    task.memory.preflight.questions.insert(lane, open);
    task.wanted_questions.insert(lane);
    task.waits.keep_last();
    None
}

/// Like [`ask`] for pods whose work is over, but not while the lane backs off.
pub(super) fn ask_when_due(
    job: &mut JobPlanner,
    lane: Lane,
    question: Question,
) -> Option<Preflight> {
    let retry_at = job.task.memory.preflight.backoff_at(lane, 0).map(|backoff| backoff.retry_at);
    job.task.wake_at(retry_at);
    if retry_at > Some(job.task.now) || job.task.snapshot.draining {
        return None;
    }
    ask(job, lane, None, question)
}

pub(super) fn remember_ranking(job: &mut JobPlanner, ranking: Arc<Ranking>) {
    let (queue, turn, memory) = (job.queue(), job.turn(), &mut job.task.memory.preflight);
    let last =
        memory.rankings.get(&turn).filter(|last| last.queue == queue).map(|last| &last.backoff);
    let backoff = Backoff::after(last, Reason::PodsDeferred, String::new(), job.task.now);
    let due = backoff.retry_at;
    memory.rankings.insert(turn, LastRanking { ranking, queue, backoff });
    memory.backoffs.remove(&Lane::Ranking(turn));
    job.task.wake_at(due);
}

/// Has `lane` wait for a growing delay. A question about no pod has position 0.
pub(super) fn back_off(
    job: &mut JobPlanner,
    lane: Lane,
    position: usize,
    reason: Reason,
    message: String,
) {
    let last = job.task.memory.preflight.backoff_at(lane, position);
    let backoff = Backoff::after(last, reason, message, job.task.now);
    job.task.wake_at(backoff.retry_at);
    job.task.memory.preflight.backoffs.insert(lane, (position, backoff));
}
