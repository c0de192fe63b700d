//! Restarts of pods whose successors get other names, as in a Deployment.
//!
//! A DaemonSet's successor is the one on the same node. Nothing ties any other to one old pod, so
//! they are counted within their family: each that becomes available ends its oldest restart.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::pods::{PodView, Pods, Successor};
use crate::ledger::{Lineage, Run};
use crate::time::after;

/// How far the API server's clock may be behind ours.
const SKEW: Duration = Duration::from_mins(1);

/// The pods with generated names that have come during the run, oldest first.
pub(super) fn newcomers<'a>(run: &Run, pods: &'a Pods) -> Vec<(&'a String, &'a PodView)> {
    let planned: BTreeSet<_> =
        run.plan.jobs().flat_map(|(_, roster)| roster.members()).map(|pod| &pod.name).collect();
    let is_new = |(name, pod): &(&String, &PodView)| {
        let is_young = pod.created.is_some_and(|at| after(at, SKEW) >= run.started);
        is_young && !pod.leaving && !planned.contains(name) && pods.is_generated(name)
    };
    let mut newcomers: Vec<_> = pods.by_name.iter().filter(is_new).collect();
    newcomers.sort_by_key(|(_, pod)| pod.created);
    newcomers
}

fn has_left(pods: &Pods, name: &str) -> bool {
    pods.is_generated(name) && pods.by_name.get(name).is_none_or(|pod| pod.leaving)
}

/// The pods of the run's restarts that have gone or are going.
pub(super) fn departed<'a>(run: &'a Run, pods: &'a Pods) -> impl Iterator<Item = &'a String> {
    let restarts = run.plan.jobs().take(run.job() + 1).filter(|(job, _)| job.renames);
    let names = restarts.flat_map(|(_, roster)| roster.members()).map(|pod| &pod.name);
    names.filter(|name| has_left(pods, name))
}

/// The lineage of the pod at `position`, for as long as nothing has replaced it.
pub(super) fn lineage(run: &Run, pods: &Pods, position: usize) -> Option<Lineage> {
    let name = run.pod_name(run.job(), position)?;
    let (pod, family) = (pods.by_name.get(name).filter(|pod| !pod.leaving)?, pods.family(name)?);
    let is_kin = |name: &&String| pods.family(name) == Some(family);
    let came = newcomers(run, pods).into_iter().map(|(name, _)| name).filter(is_kin).count();
    let spare = signed(came) - signed(departed(run, pods).filter(is_kin).count());
    // The successors of restarts in flight may have yet to come.
    let others = run.slots.iter().filter(|&(&at, _)| at != position);
    let others = others.filter_map(|(_, slot)| slot.lineage.as_ref());
    let spare = others.filter(|it| it.family == family).map(|it| it.spare).fold(spare, i32::max);
    Some(Lineage { family: family.to_owned(), node: pod.daemon_node.clone(), spare })
}

/// How the replacement stands of the pod at `position`, which has left.
pub(super) fn successor(run: &Run, pods: &Pods, position: usize, now: Timestamp) -> Successor {
    let missing = Successor::Missing { behind: None };
    let Some(slot) = run.slots.get(&position) else { return missing };
    let Some(own) = &slot.lineage else { return missing };
    let is_kin = |name: &str| pods.family(name) == Some(&own.family);
    let (available, unavailable): (Vec<_>, Vec<_>) = (newcomers(run, pods).into_iter())
        // A DaemonSet's pod has no node until it is scheduled.
        .filter(|(name, pod)| {
            is_kin(name)
                && (pod.daemon_node.as_ref().zip(own.node.as_ref()).is_none_or(|(a, b)| a == b))
        })
        .partition(|(_, pod)| pod.is_available(now));
    let later = run.slots.iter().filter(|&(&at, other)| {
        let restarts =
            other.is_busy() && !other.cleans_up() && (other.since, at) > (slot.since, position);
        restarts && run.pod_name(run.job(), at).is_some_and(|it| is_kin(it) && has_left(pods, it))
    });
    let gone = departed(run, pods).filter(|name| is_kin(name)).count();
    let owed =
        if own.node.is_some() { 1 } else { signed(gone) - signed(later.count()) + own.spare };
    let is_gone =
        run.pod_name(run.job(), position).is_some_and(|it| !pods.by_name.contains_key(it));
    match (available.last(), unavailable.first()) {
        (Some((name, _)), _) if signed(available.len()) >= owed => {
            Successor::Replaced((*name).clone())
        }
        (_, Some((name, _))) => Successor::Renamed((*name).clone()),
        _ if is_gone && pods.is_whole(&own.family) => {
            Successor::Never("its workload wants fewer pods than before".to_owned())
        }
        _ => missing,
    }
}

fn signed(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

#[cfg(test)]
mod tests;
