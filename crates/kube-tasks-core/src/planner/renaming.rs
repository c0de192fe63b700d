//! Restarts of pods whose successors get other names, as in a Deployment.
//!
//! Nothing ties such a successor to one old pod, so they are counted. Each that becomes available
//! ends the oldest restart in flight, and the last restart ends only when none is owed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::job::JobPlanner;
use super::pods::{PodView, Pods, Successor};
use crate::ledger::Run;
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

/// How the replacement stands of the pod at `position`, which is gone.
pub(super) fn successor(job: &JobPlanner<'_, '_, '_>, pods: &Pods, position: usize) -> Successor {
    let turn = |at: usize| job.run.slots.get(&at).map(|slot| (slot.since, at));
    let in_flight = job.slots(|slot| slot.is_busy() && !slot.cleans_up()).into_iter();
    let later = in_flight.filter(|&at| turn(at) > turn(position) && has_left(pods, job.pod(at)));

    let (available, unavailable): (Vec<_>, Vec<_>) =
        newcomers(job.run, pods).into_iter().partition(|(_, pod)| pod.is_available(job.task.now));
    let missing = match pods.expected {
        Some(_) => pods.missing(),
        None => departed(job.run, pods).count().saturating_sub(available.len() + unavailable.len()),
    };
    match unavailable.first() {
        _ if missing + unavailable.len() <= later.count() => {
            Successor::Replaced(available.last().map(|(name, _)| (*name).clone()))
        }
        Some((name, _)) => Successor::Renamed((*name).clone()),
        None => Successor::Missing { behind: None },
    }
}
