//! Follows the place of a slot's pod to the pod that has it now.

use std::time::Duration;

use jiff::Timestamp;

use super::job::JobPlanner;
use crate::format;
use crate::ledger::{Impact, Lineage, Slot};
use crate::pods::{PodView, Pods, Standing};
use crate::time::after;
use crate::workload::{Replacement, Successor};

/// The other slots whose pods of this workload have left, and have no successor yet.
fn vacated<'s>(
    job: &'s JobPlanner<'_, '_, '_>,
    pods: &'s Pods,
    position: usize,
    workload: &'s str,
) -> impl Iterator<Item = (usize, &'s Slot)> {
    job.run.slots.iter().map(|(&at, slot)| (at, slot)).filter(move |&(at, slot)| {
        let awaits = |it: &Lineage| it.workload == workload && it.successor.is_none();
        at != position
            && slot.lineage.as_ref().is_some_and(awaits)
            && pods.by_name.get(job.pod(at)).is_none_or(PodView::has_left)
    })
}

/// The lineage to store with an intent at `position`, if the pod's successor gets another name.
pub(super) fn lineage(job: &JobPlanner, position: usize) -> Option<Lineage> {
    let (pods, name) = (job.pods?, job.pod(position));
    let pod = pods.by_name.get(name).filter(|pod| !pod.is_leaving())?;
    let family = pods.family(name).filter(|family| family.workload.renames())?;
    let is_retired = pod.standing == Standing::Retired;
    let stored = job.run.slots.get(&position).and_then(|slot| slot.lineage.as_ref());
    if is_retired && stored.is_some_and(|lineage| lineage.new_first) {
        return None;
    }
    let mut lineage = family.lineage(name, job.task.now);
    // Restarts that overlap are counted from the same start.
    let others = job.run.slots.iter().filter(|&(&at, _)| at != position);
    let mut others = others.filter_map(|(_, slot)| slot.lineage.as_ref());
    if let Some(first) = others.find(|it| it.workload == lineage.workload && it.successor.is_none())
    {
        lineage.newest = first.newest;
        lineage.vacant = first.vacant;
    }
    let surges = matches!(family.workload.kind.replacement(), Replacement::NewFirst { .. });
    lineage.new_first =
        job.impact(position) == Impact::Restarts && (is_retired || (surges && pod.is_ready()));
    Some(lineage)
}

/// What has taken the place of the pod that the work at `position` began on.
pub(super) fn successor(job: &JobPlanner, position: usize) -> Option<Successor> {
    let (pods, slot, name) = (job.pods?, job.run.slots.get(&position)?, job.pod(position));
    let now = job.task.now;
    match &slot.lineage {
        Some(lineage) if !slot.cleans_up() => Some(match heir(job, pods, position, lineage) {
            Successor::Replaced(new)
                if lineage.new_first && settled_at(job, pods, &new) > Some(now) =>
            {
                Successor::Renamed(new)
            }
            Successor::Replaced(_) if let Some(why) = still_needed(job, pods, name, lineage) => {
                Successor::Outnumbered(why)
            }
            successor => successor,
        }),
        _ => match (pods.gone_for_good(name), &slot.pod_uid) {
            (Some(why), _) => Some(Successor::Never(why)),
            (None, uid) => Some(pods.namesake(name, uid.as_ref()?, now)),
        },
    }
}

/// Why a pod that waits for its successor cannot go: others have gone down since it was let wait.
fn still_needed(job: &JobPlanner, pods: &Pods, name: &str, lineage: &Lineage) -> Option<String> {
    let is_retired = |pod: &&PodView| pod.standing == Standing::Retired && pod.is_ready();
    pods.by_name.get(name).filter(is_retired)?;
    let older = pods.family(name)?.members().filter(|(_, pod)| pod.created < Some(lineage.newest));
    let down: Vec<_> = older.filter(|(_, pod)| !pod.is_available(job.task.now)).collect();
    let names = format::list(down.iter().map(|(name, _)| *name));
    (down.len() >= job.max_unavailable()).then(|| format!("it is needed while down are {names}"))
}

pub(super) fn heir(job: &JobPlanner, pods: &Pods, position: usize, lineage: &Lineage) -> Successor {
    let since = job.run.slots.get(&position).map(|slot| slot.since);
    let others = vacated(job, pods, position, &lineage.workload);
    let later = others.filter(|(at, other)| (Some(other.since), *at) > (since, position));
    pods.heir(job.pod(position), lineage, later.count(), job.task.now)
}

fn settled_at(job: &JobPlanner, pods: &Pods, name: &str) -> Option<Timestamp> {
    let pod = pods.by_name.get(name)?;
    let time: Duration = job.stated_settle().unwrap_or(pod.probe.after_start());
    Some(after(pod.seen_ready_at(job.watched_since())?, time))
}

/// When the successor at `position` may change by the passing of time alone.
pub(super) fn next_change(job: &JobPlanner, position: usize) -> Option<Timestamp> {
    let (pods, now) = (job.pods?, job.task.now);
    let Some(lineage) = &job.run.slots.get(&position)?.lineage else {
        // An absent pod may be waiting for another to become available.
        let pod = pods.by_name.get(job.pod(position))?;
        return if pod.uid.is_some() { pod.available_at } else { pods.next_available(now) };
    };
    let settled = match heir(job, pods, position, lineage) {
        Successor::Replaced(new) if lineage.new_first => settled_at(job, pods, &new),
        _ => None,
    };
    settled.filter(|&at| at > now).into_iter().chain(pods.next_available(now)).min()
}
