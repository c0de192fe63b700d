//! Holds a disruption against the cluster's past.
//!
//! The operator read the cluster at some moment shortly before the effect. Which one is not known,
//! so a complaint has to be true at all of them.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::spec::Amount;

use super::State;
use super::census::{self, Moment, Workload};
use super::disruptions::Disruption;
use super::world::{MEMORY, earlier};

impl State {
    pub(super) fn complaints(&self, it: &Disruption, now: Timestamp) -> Vec<String> {
        let moments = self.moments(it, now).unwrap_or_default();
        let throughout = |complaint: &dyn Fn(&Moment<'_>) -> Option<String>| {
            let all: Option<Vec<_>> = moments.iter().map(complaint).collect();
            all?.into_iter().next()
        };
        let on_target = |other: &&Disruption| other.plan.target.uid == it.plan.target.uid;
        let before =
            self.removals.iter().filter(on_target).filter(|other| other.arrived <= it.arrived);
        let rosters = it.plan.jobs().flat_map(|(_, roster)| roster.members());
        let mut named: BTreeSet<_> = rosters.map(|member| member.name.as_str()).collect();
        named.extend(before.clone().map(|other| other.pod.as_str()));

        // An operator needs no read to know what it has done itself.
        let removed = before.clone().filter(|other| !self.was_down(other));
        let removed: Vec<_> = removed.map(|other| other.pod_uid.as_str()).collect();
        let over_budget = |moment: &Moment<'_>| {
            let census = moment.census(&it.pod, &removed, &named)?;
            let most = match it.budget? {
                Amount::Count(count) => count,
                Amount::Percent(share) => (census.total * share / 100).max(1),
            };
            let (short, down) = (census.short, census.down);
            (short >= most)
                .then(|| format!("{short} were down {down:?}, and maxUnavailable is {most}"))
        };
        let own = |pod: &String| {
            it.in_flight.contains(pod)
                || before.clone().any(|other| other.task == it.task && other.pod == *pod)
        };
        let out_of_order = |moment: &Moment<'_>| {
            let down = moment.census(&it.pod, &[], &named)?.down;
            let mut lower = moment.predecessors(&it.pod).into_iter();
            let lower = lower.find(|pod| down.contains(pod) && !own(pod))?;
            Some(format!("{lower} was down, which OrderedReady needs to bring it back"))
        };
        let frozen = |moment: &Moment<'_>| {
            (!moment.unseen && moment.target()?.frozen).then(|| "its target was frozen".to_owned())
        };

        let harms = !self.was_down(it);
        let found = [
            harms.then(|| throughout(&over_budget)),
            (harms && it.removes).then(|| throughout(&out_of_order)),
            // A sequence that has begun is finished.
            (!it.begun).then(|| throughout(&frozen)),
        ];
        let (task, pod, step) = (&it.task, &it.pod, it.step);
        let verb = if it.removes { "removed" } else { "disrupted" };
        let blame = |why| format!("{task}: at {} step {step} {verb} {pod} while {why}", it.arrived);
        found.into_iter().flatten().flatten().map(blame).collect()
    }

    /// Now, and the last instant before each change, since time alone makes no pod unavailable.
    fn moments<'a>(&'a self, it: &'a Disruption, now: Timestamp) -> Option<Vec<Moment<'a>>> {
        let (world, target) = (&self.world, &it.plan.target);
        let (mut known, mut changes) = (earlier(now, MEMORY), Vec::new());
        for source in Workload::sources(target) {
            let record = world.get(&source)?;
            known = known.max(record.whole_since?);
            changes.extend(record.changes().map(|at| earlier(at, Duration::from_nanos(1))));
        }
        changes.retain(|&at| at >= known.max(it.since));
        let seen = [now].into_iter().chain(changes).map(|at| (at, false));
        let all = seen.chain((it.since < known).then_some((known, true)));
        Some(all.map(|(at, unseen)| Moment { world, target, at, unseen }).collect())
    }

    /// Whether the operator may have found the pod out of service, so that nothing was lost.
    fn was_down(&self, it: &Disruption) -> bool {
        // Any other start waits for its pod to be Ready.
        let start = if it.repair || it.begun { it.since } else { it.arrived };
        let pods = self.world.get(&census::pods(&it.plan.target));
        let past = pods.into_iter().flat_map(|pods| pods.past(&it.pod, start));
        past.filter(|(_, pod)| pod.uid == it.pod_uid).any(|(seen, pod)| match pod.terminating {
            true => seen < it.arrived || !it.removes,
            false => pod.ready_since.is_none(),
        })
    }
}
