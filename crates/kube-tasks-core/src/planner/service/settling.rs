//! Ready lags the truth, so a disrupted pod has to stay available for a while, or be seen to return.

use std::time::Duration;

use jiff::Timestamp;

use super::{give_up, has_settled, health, leave_slot};
use crate::ledger::{Cause, Disruption, Ending, Scope, Slot, Stage, Steady};
use crate::planner::call::{Question, Verdict};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::{questions, succession};
use crate::pods::{PodView, Pods, Standing};
use crate::time::after;
use crate::workload::Successor;
use crate::{Reason, format};

/// How the pods stand that the work at one position has disrupted.
enum Look<'p> {
    Up(Vec<&'p PodView>),
    Down(String),
    /// Their workload no longer wants them.
    Gone,
}

/// A live reading, and the time that it speaks for.
type Reading<'p> = Option<(&'p Pods, Timestamp)>;

/// Moves on every pod that settles. One live reading serves them all.
pub(in crate::planner) fn settle(job: &mut JobPlanner) {
    let waiting = |job: &mut JobPlanner, live: Reading<'_>| {
        let mut wants_reading = false;
        for position in job.slots(Slot::settles) {
            wants_reading |= follow(job, position, live);
        }
        wants_reading
    };
    let question = Question { pods: true, ..Question::default() };
    if waiting(job, None)
        && let Some(answer) = questions::ask_when_due(job, Lane::Settling, question)
    {
        let live = answer.reading.as_ref().map(|reading| (&*reading.pods, answer.given));
        if waiting(job, live) {
            let why = if let Verdict::Error(why) = answer.verdict { why } else { String::new() };
            questions::back_off(job, Lane::Settling, 0, Reason::Settling, why);
        } else {
            job.task.memory.preflight.backoffs.remove(&Lane::Settling);
        }
    }
    job.slots(Slot::settles).into_iter().for_each(|position| show_or_end(job, position));
}

/// Returns whether the pod needs a live reading.
fn follow(job: &mut JobPlanner, position: usize, live: Reading<'_>) -> bool {
    let (now, Some(cached)) = (job.task.now, job.pods) else { return false };
    name_successor(job, cached, position);
    let pods = match look(job, cached, position) {
        Look::Up(pods) => Some(pods),
        Look::Down(_) => None,
        Look::Gone => {
            has_settled(job, position, true);
            return false;
        }
    };
    let time = settle_time(job, position);
    if pods.is_some() && time.is_zero() {
        has_settled(job, position, false);
        return false;
    }
    let Some(Stage::Settling { since, steady }) =
        job.run.slots.get_mut(&position).map(|it| &mut it.stage)
    else {
        return false;
    };
    let digest = pods.map(|pods| health(pods.into_iter()));
    if steady.map(|steady| steady.health) != digest {
        *steady = digest.map(|health| Steady { since: now, health });
        job.task.memory.preflight.backoffs.remove(&Lane::Settling);
    }
    let (since, steady) = (*since, *steady);
    let live = live.filter(|(_, given)| since <= *given);

    let has_returned = has_returned(job, position, live);
    let Some(steady) = steady else { return has_returned.is_none() };
    let due = if has_returned == Some(true) { since } else { after(steady.since, time) };
    job.task.wake_at(due);
    // A cache that lags shows a pod as available that has faltered since.
    let confirms = |(pods, given): (&Pods, Timestamp)| {
        due <= given
            && matches!(look(job, pods, position), Look::Up(pods) if health(pods.iter().copied()) == steady.health)
    };
    if live.is_some_and(confirms) {
        has_settled(job, position, false);
        return false;
    }
    due <= now || has_returned.is_none()
}

/// Whether a probe has found the pod serving since its work. `None` until a live reading has shown
/// how it stood then, since the cache may be behind a falter during the work.
fn has_returned(job: &mut JobPlanner, position: usize, live: Reading<'_>) -> Option<bool> {
    let name = job.pod(position);
    let pod = job.pods.and_then(|pods| pods.by_name.get(name)).filter(|pod| pod.probe.proves_start);
    let is_stored =
        job.task.state.run().and_then(|run| run.slots.get(&position)).is_some_and(Slot::settles);
    let counts = job.plan.scope == Scope::Pod && job.stated_settle().is_none() && is_stored;
    let Some(pod) = pod.filter(|_| counts) else { return Some(false) };
    let baselines = &mut job.task.memory.preflight.baselines;
    if let Some((live, _)) = live {
        let ready_since = live.by_name.get(name).and_then(|pod| pod.health.ready_since);
        baselines.entry(position).or_insert(ready_since);
    }
    Some(pod.health.ready_since > *baselines.get(&position)?)
}

/// Keeps the name of a successor that has another up to date.
fn name_successor(job: &mut JobPlanner, pods: &Pods, position: usize) {
    let Some(mut lineage) = job.run.slots.get(&position).and_then(|slot| slot.lineage.clone())
    else {
        return;
    };
    let stays = |name: &String| pods.by_name.get(name).is_some_and(|pod| !pod.has_left());
    if !lineage.successor.as_ref().is_some_and(stays) {
        lineage.successor = match succession::heir(job, pods, position, &lineage) {
            Successor::Replaced(name) => Some(name),
            _ => None,
        };
        job.run.slots.entry(position).and_modify(|slot| slot.lineage = Some(lineage));
    }
}

/// The names of the pods that have to settle. `None` while a successor is awaited.
fn subjects<'s>(
    job: &'s JobPlanner<'_, '_, '_>,
    pods: &'s Pods,
    position: usize,
) -> Option<Vec<&'s str>> {
    let lineage = job.run.slots.get(&position).and_then(|slot| slot.lineage.as_ref());
    Some(match (job.plan.scope, lineage) {
        (Scope::Target, _) => {
            let available = pods.by_name.iter().filter(|(_, pod)| pod.is_available(job.task.now));
            available.map(|(name, _)| name.as_str()).collect()
        }
        (_, Some(lineage)) if let Some(name) = &lineage.successor => vec![name],
        (_, Some(lineage)) => match succession::heir(job, pods, position, lineage) {
            Successor::NotYet => vec![job.pod(position)],
            Successor::Never(_) => Vec::new(),
            _ => return None,
        },
        (_, None) => {
            let stays =
                |pod: &&str| pods.shrunk_set(pod).is_none() && pods.gone_for_good(pod).is_none();
            job.span(position).map(|at| job.pod(at)).filter(stays).collect()
        }
    })
}

fn look<'p>(job: &JobPlanner, pods: &'p Pods, position: usize) -> Look<'p> {
    let (now, subject) = (job.task.now, job.subject(position));
    let Some(names) = subjects(job, pods, position) else {
        return Look::Down(format!("{subject} has no available successor"));
    };
    if job.plan.scope == Scope::Target {
        // As many may be down as when the work was allowed to start.
        let down = pods.down(now).count() + pods.missing_count(&[]);
        if down >= job.max_unavailable() {
            return Look::Down(format!("{subject} has {} down", format::count(down, "pod")));
        }
    } else if names.is_empty() {
        return Look::Gone;
    }
    let mut up = Vec::new();
    for name in names {
        let state = match pods.by_name.get(name).filter(|pod| pod.uid.is_some()) {
            Some(pod) if pod.is_available(now) => {
                up.push(pod);
                continue;
            }
            Some(pod) if pod.standing == Standing::Stray => "lacks the target's labels",
            Some(pod) if pod.is_ready() => "is Ready, but not yet available",
            Some(_) => "is not Ready",
            None => "is missing",
        };
        return Look::Down(format!("{name} {state}{}", pods.cause(name)));
    }
    Look::Up(up)
}

fn settle_time(job: &JobPlanner, position: usize) -> Duration {
    let disruption = job.run.slots.get(&position).and_then(|slot| slot.disruption);
    let by_probes = || {
        let pods = job.pods?;
        let probes = subjects(job, pods, position)?.into_iter();
        let probes = probes.filter_map(|name| Some(pods.by_name.get(name)?.probe));
        let is_new = disruption == Some(Disruption::Replaced);
        probes.map(|probe| if is_new { probe.after_start() } else { probe.lag }).max()
    };
    match disruption {
        Some(Disruption::Relieved) => Duration::ZERO,
        _ => job.stated_settle().or_else(by_probes).unwrap_or_default(),
    }
}

/// Shows what the pod waits for, or ends it if its time is up.
fn show_or_end(job: &mut JobPlanner, position: usize) {
    let Some(&Stage::Settling { since, steady }) = job.run.slots.get(&position).map(|it| &it.stage)
    else {
        return;
    };
    let (now, policy, time) = (job.task.now, job.task.policy, settle_time(job, position));
    let subject = job.subject(position);
    let error = job.task.memory.preflight.backoff_at(Lane::Settling, 0).map(|it| &it.message);
    let state = match (job.pods.map(|pods| look(job, pods, position)), error) {
        (Some(Look::Down(why)), _) => why,
        (_, Some(error)) if !error.is_empty() => format!("cannot look at {subject}: {error}"),
        _ => format!("{subject} has to stay available for {}", format::duration(time)),
    };
    let due = steady.map(|steady| after(steady.since, time));
    // After a downtime of the operator, a pod that is up still gets its time.
    let downtime = job.task.memory.first_round.filter(|_| steady.is_some());
    let last_chance = downtime.map(|at| after(after(at, time), policy.call_timeout));
    let deadline = after(after(since, time), policy.pod_timeout).max(last_chance.unwrap_or(since));
    let interrupted = job.interrupted(position).map(|at| after(at.max(since), policy.grace));

    if job.target_is_gone() || interrupted.is_some_and(|at| at <= now) {
        give_up(job, position);
    } else if deadline <= now {
        let why = format!("not back after {}: {state}", format::duration(policy.pod_timeout));
        let end = job.run.slots.get(&position).and_then(|slot| slot.work_end.clone());
        let failure = end.filter(|end| end.ending.is_some_and(Ending::is_bad));
        let note = failure.and_then(|end| end.note).map(|note| format!("{note}; {why}"));
        leave_slot(job, position, Cause::Unavailable);
        job.finish(position, Ending::Failed, note.or(Some(why)));
    } else {
        let limit = interrupted.map_or(deadline, |at| at.min(deadline));
        job.task.wake_at(limit);
        job.task.wake_at(job.pods.and_then(|pods| pods.next_available(now)));
        let until = due.filter(|&due| now < due).map_or(limit, |due| due.min(limit));
        job.task.show_wait(Reason::Settling, &state, Some(until));
    }
}
