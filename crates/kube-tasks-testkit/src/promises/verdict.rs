//! Holds a disruption against the cluster's past.
//!
//! The operator read the cluster at some moment shortly before the effect. Which one is not known,
//! so a complaint has to be true at all of them.

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::spec::Amount;

use super::State;
use super::disruptions::Disruption;
use super::workloads::{self, Kind, Moment};
use super::world::{MEMORY, Object, earlier};
use crate::node::admits;

impl State {
    pub(super) fn complaints<'a>(&'a self, it: &'a Disruption, now: Timestamp) -> Vec<String> {
        let moments = self.moments(it, now).unwrap_or_default();
        let Some(&latest) = moments.first() else { return Vec::new() };
        let throughout = |complaint: &dyn Fn(&Moment<'a>) -> Option<String>| {
            let all: Option<Vec<_>> = moments.iter().map(complaint).collect();
            all?.into_iter().next()
        };
        // Those of any target count, since two targets can have the same pods.
        let before = self.removals.iter().filter(|other| {
            other.plan.target.key.namespace == it.plan.target.key.namespace
                && other.arrived <= it.arrived
        });
        let on_target = before.clone().filter(|other| other.plan.target.uid == it.plan.target.uid);
        let mut named = workloads::planned(&it.plan);
        named.extend(on_target.map(|other| other.pod.as_str()));

        // An operator needs no read to know what it has done itself.
        let removed = before.clone().filter(|other| !self.was_down(other));
        let mut out: Vec<_> = removed.map(|other| other.pod_uid.as_str()).collect();
        out.extend(self.taken_out(it, latest));
        let victim = (it.pod.as_str(), self.victim(it));
        let over_budget = |moment: &Moment<'a>| {
            let census = moment
                .census(victim, &out, &named, it.shard_label.as_deref())
                .filter(|census| !census.spare)?;
            let most = match it.budget? {
                Amount::Count(count) => count,
                Amount::Percent(share) => (census.total * share / 100).max(1),
            };
            let (short, down) = (census.short, census.down);
            (short >= most)
                .then(|| format!("{short} were down {down:?}, and maxUnavailable is {most}"))
        };
        let leaves_gap = |moment: &Moment<'a>| {
            let census =
                moment.census(victim, &out, &named, None).filter(|census| !census.spare)?;
            let name = census.home.filter(|home| home.object.gapless)?.name;
            Some(format!("no new pod served in its place, and Deployment {name} lets none be down"))
        };
        let own = |pod: &String| {
            it.in_flight.contains(pod)
                || before.clone().any(|other| other.task == it.task && other.pod == *pod)
        };
        let out_of_order = |moment: &Moment<'a>| {
            let census = moment.census(victim, &[], &named, None)?;
            let set = census.home.filter(|home| home.object.ordered)?;
            let mut lower = moment.members(&set).into_iter().take_while(|pod| *pod != it.pod);
            let lower = lower.find(|pod| census.down.contains(pod) && !own(pod))?;
            Some(format!("{lower} was down, which OrderedReady needs to bring it back"))
        };
        let barred = |moment: &Moment<'a>| {
            let pod = victim.1.filter(|_| !moment.unseen)?;
            let is_daemon = pod.owner.as_ref().is_some_and(|owner| owner.kind == "DaemonSet");
            let name = pod.node.as_ref().filter(|_| is_daemon)?;
            (!admits(&moment.node(name)?.taints, &pod.tolerations))
                .then(|| format!("node {name} had a taint that keeps it from coming back"))
        };
        let frozen = |moment: &Moment<'a>| {
            let frozen = match Kind::of(moment.target) {
                Kind::Selector => moment.workloads(&named)?.iter().any(|it| it.object.frozen),
                _ => moment.target()?.frozen,
            };
            (frozen && !moment.unseen).then(|| "its target was frozen".to_owned())
        };

        let was_up = !self.was_down(it);
        let served = self.servers.get(&it.pod_uid).is_none_or(|server| server.serves(it.arrived));
        let found = [
            (was_up && served).then(|| throughout(&over_budget)),
            (was_up && served && it.removes).then(|| throughout(&leaves_gap)),
            (was_up && it.removes).then(|| throughout(&out_of_order)),
            (was_up && it.removes).then(|| throughout(&barred)),
            // A sequence that has begun is finished.
            (!it.begun).then(|| throughout(&frozen)),
        ];
        let (task, pod, step) = (&it.task, &it.pod, it.step);
        let verb = if it.removes { "removed" } else { "disrupted" };
        let blame = |why| format!("{task}: at {} step {step} {verb} {pod} while {why}", it.arrived);
        found.into_iter().flatten().flatten().map(blame).collect()
    }

    fn victim<'a>(&'a self, it: &'a Disruption) -> Option<&'a Object> {
        let past = self.world.get(&workloads::pods(&it.plan.target))?.past(&it.pod, it.since);
        past.map(|(_, pod)| pod).filter(|pod| pod.uid == it.pod_uid).last()
    }

    /// Now, and the last instant before each change, since time alone makes no pod unavailable.
    fn moments<'a>(&'a self, it: &'a Disruption, now: Timestamp) -> Option<Vec<Moment<'a>>> {
        let (world, target) = (&self.world, &it.plan.target);
        let (mut known, mut changes) = (earlier(now, MEMORY), Vec::new());
        for source in workloads::sources(target) {
            let record = world.get(&source)?;
            known = known.max(record.whole_since?);
            changes.extend(record.changes().map(|at| earlier(at, Duration::from_nanos(1))));
        }
        changes.retain(|&at| at >= known.max(it.since));
        let seen = [now].into_iter().chain(changes).map(|at| (at, false));
        let all = seen.chain((it.since < known).then_some((known, true)));
        Some(
            all.map(|(at, unseen)| Moment { world, target, admitted: it.admitted, at, unseen })
                .collect(),
        )
    }

    /// Whether the operator may have found the pod out of service, so that nothing was lost.
    fn was_down(&self, it: &Disruption) -> bool {
        // Any other start waits for its pod to be Ready.
        let start = if it.repair || it.begun { it.since } else { it.arrived };
        let pods = self.world.get(&workloads::pods(&it.plan.target));
        let past = pods.into_iter().flat_map(|pods| pods.past(&it.pod, start));
        past.filter(|(_, pod)| pod.uid == it.pod_uid).any(|(seen, pod)| match pod.terminating {
            true => seen < it.arrived || !it.removes,
            false => pod.ready_since.is_none(),
        })
    }
}
