//! The order in which pending pods are offered a slot: as planned, or as the command ranks them now.

use super::preflight::Checks;
use super::presence;
use crate::planner::call::{Question, Verdict};
use crate::planner::job::JobPlanner;
use crate::planner::memory::{Backoff, Lane};
use crate::planner::questions;
use crate::planner::waiting::Held;
use crate::{Reason, format};

pub(super) enum Order {
    /// The roster's, from this position on.
    Planned(usize),
    /// With the next one last.
    Listed(Vec<usize>),
}

impl Order {
    pub fn of(job: &mut JobPlanner, checks: &mut Checks) -> Result<Self, Held> {
        if !job.plan.live_order && !job.plan.one_pod {
            return Ok(Self::Planned(0));
        }
        // A person can skip a pod that is deferred, or that the chooser fails on.
        let mut order: Vec<usize> = job.pending(0).filter(|&at| job.is_skipped(at)).collect();
        let is_taken = job.plan.one_pod && !job.own_slots(|_| true).is_empty();
        let is_full = is_taken || job.room(job.run.slots.len()) == 0;
        let repairs = || !job.plan.one_pod && !job.broken_pods().is_empty();
        let wanted = order.is_empty() && (!is_full || repairs());
        if let Some(first) = job.next_pending(0).filter(|_| wanted) {
            order = if job.plan.live_order {
                ranked(job, first, checks)?
            } else {
                job.pending(0).collect()
            };
            if job.plan.one_pod {
                // The best pod is waited for only if no other can serve.
                order.sort_by_key(|&at| presence::unfitness(job, at));
                order.truncate(1);
            }
        }
        order.reverse();
        Ok(Self::Listed(order))
    }

    pub fn allows(&self, position: usize) -> bool {
        match self {
            Self::Planned(_) => true,
            Self::Listed(order) => order.contains(&position),
        }
    }

    pub fn next(&mut self, job: &JobPlanner) -> Option<usize> {
        match self {
            Self::Planned(from) => {
                job.next_pending(*from).inspect(|&next| *from = job.span(next).end)
            }
            Self::Listed(order) => {
                std::iter::from_fn(|| order.pop()).find(|&at| job.next_pending(at) == Some(at))
            }
        }
    }
}

/// The pods that may start, best first. `first` is any pending pod, and keeps the clock of a wait.
fn ranked(job: &mut JobPlanner, first: usize, checks: &mut Checks) -> Result<Vec<usize>, Held> {
    refresh(job, first);
    let (memory, queue, turn) = (&job.task.memory.preflight, job.queue(), job.turn());
    if let Some(Backoff { message, .. }) = memory.backoff_at(Lane::Ranking(turn), first).cloned() {
        checks.hold_back(job, first, Reason::GateError, &message)?;
        return Err(Held);
    }
    let Some(last) = memory.rankings.get(&turn).filter(|last| last.queue == queue) else {
        checks.keep_clock(job, first)?;
        return Err(Held);
    };
    let ranking = last.ranking.clone();
    if ranking.order.is_empty() {
        let reasons = ranking.deferred.iter().map(|(&at, why)| format!("{} ({why})", job.pod(at)));
        let message = format!("every pod that is left is deferred: {}", format::list(reasons));
        checks.hold_back(job, first, Reason::PodsDeferred, &message)?;
    }
    Ok(ranking.order.clone())
}

/// Asks for a ranking if the pods in flight have changed, and else ever more slowly.
fn refresh(job: &mut JobPlanner, first: usize) {
    let (memory, queue, now) = (&job.task.memory.preflight, job.queue(), job.task.now);
    let turn = job.turn();
    let current = memory.rankings.get(&turn).filter(|last| last.queue == queue);
    let backoff =
        memory.backoff_at(Lane::Ranking(turn), first).or(current.map(|last| &last.backoff));
    let backoff = backoff.cloned();
    if let Some(due) = backoff.as_ref().map(|backoff| backoff.retry_at).filter(|&due| due > now) {
        return job.task.wake_at(due);
    }
    // A ranking that keeps changing must not take every question back before its answer is in.
    let is_open = |lane| memory.questions.contains_key(&lane);
    let awaits_answer = is_open(Lane::Shared(turn)) && !is_open(Lane::Ranking(turn));
    if awaits_answer && let Some(last) = current {
        return questions::remember_ranking(job, last.ranking.clone());
    }
    let question = Question { rank: true, ..Question::default() };
    let Some(answer) = questions::ask(job, Lane::Ranking(turn), Some(first), question) else {
        return;
    };
    if let Some(ranking) = answer.ranking {
        return questions::remember_ranking(job, ranking);
    }
    let why = if let Verdict::Error(why) = answer.verdict { why } else { String::new() };
    let message = format!("cannot choose the next pod: {why}");
    let backoff = Backoff::after(backoff.as_ref(), Reason::GateError, message, now);
    job.task.wake_at(backoff.retry_at);
    job.task.memory.preflight.backoffs.insert(Lane::Ranking(turn), (first, backoff));
}
