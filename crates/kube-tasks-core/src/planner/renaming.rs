//! Restarts of pods whose successors get other names, as in a Deployment.
//!
//! Nothing ties such a successor to one old pod, so they are counted. Each that becomes available
//! ends the oldest restart in flight, and the last restart ends only when none is owed.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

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
pub(super) fn successor(run: &Run, pods: &Pods, position: usize, now: Timestamp) -> Successor {
    let own = run.slots.get(&position).map(|slot| (slot.since, position));
    let later = run.slots.iter().filter(|&(&at, slot)| {
        let restarts = slot.is_busy() && !slot.cleans_up() && Some((slot.since, at)) > own;
        restarts && run.pod_name(run.job(), at).is_some_and(|name| has_left(pods, name))
    });
    let (available, unavailable): (Vec<_>, Vec<_>) =
        newcomers(run, pods).into_iter().partition(|(_, pod)| pod.is_available(now));
    let missing = match pods.expected {
        Some(_) => pods.missing(),
        None => departed(run, pods).count().saturating_sub(available.len() + unavailable.len()),
    };
    match unavailable.first() {
        _ if missing + unavailable.len() <= later.count() => {
            Successor::Replaced(available.last().map(|(name, _)| (*name).clone()))
        }
        Some((name, _)) => Successor::Renamed((*name).clone()),
        None => Successor::Missing { behind: None },
    }
}

#[test]
fn each_successor_that_is_available_ends_the_oldest_restart() {
    use serde_json::json;

    let now = Timestamp::from_second(1000).unwrap();
    let slot = |since| {
        let since = Timestamp::from_second(since).unwrap();
        json!({"since": since, "stage": {"starting": {"deadline": now}}, "attempts": 1})
    };
    let target =
        json!({"apiVersion": "", "kind": "", "plural": "", "namespace": "", "name": "", "uid": ""});
    let plan = json!({
        "target": target, "exclusive": true, "slots": 9, "rosters": [[["", ["{a}", "{b}", "{c}"]]]],
        "jobs": [{"name": "", "command": "", "roster": 0, "repeatable": [false], "renames": true}],
    });
    let slots = json!({"0": slot(902), "1": slot(901)});
    let run = json!({"plan": plan, "started": "1970-01-01T00:15:00Z", "part": "Work", "states": "3p", "slots": slots});
    let run: Run = serde_json::from_value(run).unwrap();

    let (missing, replaced) =
        (Successor::Missing { behind: None }, Successor::Replaced(Some("x".into())));
    let awaits = |name: &str| Successor::Renamed(name.into());
    for expected in [Some(3), None] {
        for (newcomers, of_a_and_b) in [
            (&[][..], [missing.clone(), missing.clone()]),
            (&[("x", false), ("y", false)], [awaits("x"), awaits("x")]),
            (&[("x", true)], [missing.clone(), replaced.clone()]),
            (&[("x", true), ("y", false)], [awaits("y"), replaced.clone()]),
            (&[("w", true), ("x", true)], [replaced.clone(), replaced.clone()]),
        ] {
            let mut pods = Pods { expected, generated_names: true, ..Pods::default() };
            // The pod that has yet to be restarted is down, which is none of their business.
            for &(name, ready) in newcomers.iter().chain([&("c", false)]) {
                let pod = PodView {
                    created: Some(now),
                    available_at: ready.then_some(now),
                    ..PodView::default()
                };
                pods.by_name.insert(name.to_owned(), pod);
            }
            assert_eq!(
                [0, 1].map(|at| successor(&run, &pods, at, now)),
                of_a_and_b,
                "{newcomers:?}"
            );
        }
    }
}
