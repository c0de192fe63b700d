//! Keeps the claims in line with the pods that a task has out.
//!
//! A pod enters its workload's claim before its first intent is stored. It leaves only once the
//! stored ledger says that it is back. Otherwise the claim keeps it as left out, beyond the task.

use std::time::Duration;

use jiff::Timestamp;

use super::job::JobPlanner;
use super::snapshot::TaskState;
use super::waiting::Proceed;
use crate::claim::{Claim, Fate, Left};
use crate::ledger::{Cause, Outage, Run, Scope};
use crate::pods::{PodView, Pods, Probe, Standing};
use crate::time::{after, millis};
use crate::workload::BARE;

/// Asks for the pods in the claims, and waits until the stored ones have the first.
pub(super) fn reserve(job: &mut JobPlanner, positions: &[usize]) -> Proceed {
    let names: Vec<&str> = positions.iter().map(|&position| job.pod(position)).collect();
    for name in &names {
        let home = home(job, name);
        job.task.reserved.entry((*name).to_owned()).or_insert(home);
    }
    let (claim, task) = (job.task.snapshot.claim, &mut *job.task);
    let is_stored = |name: &&str| {
        let home = task.reserved.get(*name).and_then(Option::as_deref);
        claim.claims.has_pod(&task.state.id.uid, task.is_exclusive(), name, home)
    };
    if names.first().is_none_or(is_stored) {
        return Ok(());
    }
    task.await_write("reserve the next pod", claim.error.as_ref())
}

/// The UID of the workload whose claim lists the pod. Work on the whole target is listed in all.
fn home(job: &JobPlanner, name: &str) -> Option<String> {
    let claims = &job.task.snapshot.claim.claims;
    if job.plan.scope == Scope::Target {
        return None;
    }
    let workload = job.pods.and_then(|pods| pods.by_name.get(name)?.workload.clone());
    let own = &job.task.state.id.uid;
    let lists_pod = |claim: &Claim| claim.holder(own).is_some_and(|it| it.pods.contains(name));
    let listing = || Some(claims.0.iter().find(|(_, claim)| lists_pod(claim))?.0.clone());
    workload.filter(|uid| claims.0.contains_key(uid)).or_else(listing)
}

/// Lists the pods that are out by the stored ledger or by the next, and those that are reserved.
pub(super) fn declare(job: &mut JobPlanner) {
    if job.pods.is_none() {
        return;
    }
    let out = job.task.state.run().into_iter().chain([&*job.run]).flat_map(Run::out_pods);
    let mut pods = job.task.reserved.clone();
    pods.extend(out.map(|name| (name.to_owned(), home(job, name))));
    let shares = job.plan.is_disruptive() && !job.run.plan.exclusive;
    let limit = shares.then(|| job.max_unavailable());
    if let Some(hold) = &mut job.task.hold {
        hold.pods = pods;
        hold.max_unavailable = limit;
    }
    if job.plan.is_disruptive() {
        let (now, claims) = (job.task.now, &job.task.snapshot.claim.claims);
        let own = claims.left().filter(|(uid, left)| concerns(job, uid, &left.pod));
        let ends: Vec<_> =
            own.filter_map(|(_, left)| Some((&left.pod, end_of(job, left)?))).collect();
        for (pod, end) in ends {
            job.task.wake_at(end);
            job.task.put_back.extend((end <= now).then(|| pod.clone()));
        }
    }
}

/// What the stored ledger says of a pod that its task lets go of.
pub(super) fn fate(task: &TaskState, pod: &str, now: Timestamp) -> Fate {
    let left = |cause| Left::new(pod, &task.id, cause, now);
    let Some(run) = task.run().filter(|_| task.is_trusted()) else {
        return Fate::Left(left(Cause::Untold));
    };
    match run.outages.get(pod) {
        _ if run.out_pods().any(|out| out == pod) => Fate::Left(left(Cause::Untold)),
        Some(&Outage::Left(cause)) => Fate::Left(record(task, run, pod, cause, now)),
        Some(Outage::Cured) => Fate::Cured,
        _ => Fate::Back,
    }
}

fn record(task: &TaskState, run: &Run, pod: &str, cause: Cause, now: Timestamp) -> Left {
    let job = run.plan.job(run.job()).map(|(job, _)| job);
    let undo = match cause {
        Cause::Cleanup | Cause::Untold => true,
        Cause::Unseen | Cause::Unfinished => job.is_some_and(|job| job.undoes()),
        Cause::Retired | Cause::Unavailable | Cause::Gate => false,
    };
    let lapses = cause == Cause::Unavailable && !run.gated;
    let stated = task.policy.as_ref().ok().and_then(|policy| policy.settle);
    let settle_ms = stated.map(millis).or(job.and_then(|job| job.settle_ms));
    Left { undo, lapses, settle_ms, ..Left::new(run.in_place_of(pod), &task.id, cause, now) }
}

/// Drops the outages that the claims have taken over, which keeps the ledger small.
pub(super) fn forget_what_is_told(job: &mut JobPlanner) {
    let claim = job.task.snapshot.claim;
    let is_known = job.pods.is_some() && !claim.in_doubt && claim.unreadable.is_none();
    if (job.run.outages.is_empty() && job.run.successors.is_empty()) || !is_known {
        return;
    }
    let Some(hold) = job.task.stored_hold() else { return };
    let is_open = |outage: &Outage| matches!(outage, Outage::AwaitsGate { .. });
    job.run.outages.retain(|pod, outage| is_open(outage) || hold.pods.contains_key(pod));
    job.run.successors.retain(|pod, _| job.run.outages.contains_key(pod));
}

/// Whether a pod in the claim with this UID counts for the job. Bare pods may be anybody's.
pub(super) fn concerns(job: &JobPlanner, claim: &str, pod: &str) -> bool {
    claim != BARE || job.pods.and_then(|pods| pods.by_name.get(pod)?.workload.as_ref()).is_some()
}

fn end_of(job: &JobPlanner, left: &Left) -> Option<Timestamp> {
    left_until(left, job.pods?, job.watched_since())
}

/// When a pod that was left out is back or gone without a person's word, if it stays as it is. Only the
/// time since the pods have been `watched` counts.
pub fn left_until(left: &Left, pods: &Pods, watched: Timestamp) -> Option<Timestamp> {
    if pods.gone_for_good(&left.pod).is_some() {
        return succeeded_at(left, pods, watched);
    } else if !left.lapses {
        return None;
    }
    // Work on the whole target names no pod, and the budget has those that are really down.
    let pod = pods.by_name.get(&left.pod);
    let available =
        pod.map_or(Some(left.since), |pod| pod.available_at.and(pod.seen_ready_at(watched)))?;
    let by_probe = pod.map(|it| it.probe).unwrap_or_default().lag;
    let settle = left.settle_ms.map_or(by_probe, Duration::from_millis);
    Some(after(available.max(left.since), settle))
}

/// When the record of a pod that is gone for good ends. No name ties it to its successor, so if Ready
/// proves no start, every pod of the workload has to be there and to settle.
fn succeeded_at(left: &Left, pods: &Pods, watched: Timestamp) -> Option<Timestamp> {
    let Some(family) = pods.family(&left.pod).filter(|it| it.workload.renames()) else {
        return Some(Timestamp::MIN);
    };
    let members = || family.members().map(|(_, pod)| pod);
    let by_probes = members().map(|pod| pod.probe.after_start()).max();
    let stated = left.settle_ms.map(Duration::from_millis);
    let settle = stated.or(by_probes).unwrap_or(Probe::default().lag);
    let size = family.workload.kind.size();
    if settle.is_zero() || size == Some(0) {
        return Some(Timestamp::MIN);
    } else if Some(members().count()) < size {
        return None;
    }
    let later = |last: Timestamp, pod: &PodView| Some(last.max(pod.seen_ready_at(watched)?));
    Some(after(members().try_fold(left.since, later)?, settle))
}

/// The pods that tasks have left out and that are not known to be back, the job's own included.
pub(super) fn left_out(job: &JobPlanner) -> Vec<Left> {
    let task = &*job.task;
    let told = task.snapshot.claim.claims.left().chain(task.next_claims.left());
    let told = told.filter(|(uid, left)| concerns(job, uid, &left.pod)).map(|(_, it)| it.clone());
    let untold = job.run.left_out();
    let untold = untold.map(|(pod, cause)| record(task.state, job.run, pod, cause, task.now));
    let is_out = |left: &Left| end_of(job, left).is_none_or(|end| end > task.now);
    let mut left: Vec<Left> = told.chain(untold).filter(is_out).collect();
    left.sort_by(|a, b| a.pod.cmp(&b.pod));
    left.dedup_by(|a, b| a.pod == b.pod);
    left
}

/// What there is to say of each pod that the task itself has left out.
pub(super) fn left_pods(job: &JobPlanner) -> Vec<String> {
    let own = left_out(job).into_iter().filter(|left| left.task == job.task.state.id.uid);
    own.map(|left| describe(job, &left)).collect()
}

pub(super) fn describe(job: &JobPlanner, left: &Left) -> String {
    let Left { pod, by, why, .. } = left;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    let word = if pod.chars().all(is_plain) {
        pod.clone()
    } else {
        format!("'{}'", pod.replace('\'', ""))
    };
    let namespace = &job.run.plan.target.key.namespace;
    let view = job.pods.and_then(|pods| pods.by_name.get(pod));
    if view.is_some_and(|pod| pod.standing == Standing::Retired) {
        return format!(
            "{by} has left {pod} running beside its successor; once that serves, run kubectl delete pod {word} -n {namespace}"
        );
    }
    let command = format!("kubectl task put-back {word} -n {namespace}");
    let cure = if left.lapses {
        "it is back once it has settled, or after"
    } else {
        "once it serves, run"
    };
    format!("{by} has left {pod} out of service, since {why}; {cure} {command}")
}
