//! The pods that a task has taken out and that do not serve yet, whatever their status says.
//!
//! The truth comes from the simulated node. An outage with another cause is left to the pod's
//! status, since no operator can see more than that.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::State;
use super::disruptions::Disruption;
use super::workloads::{self, Moment};
use super::world::{Object, Record};
use crate::node::{Outage, Server, later};

impl State {
    /// The UIDs of those that were out when `it` arrived.
    pub(super) fn taken_out<'a>(&'a self, it: &'a Disruption, now: Moment<'a>) -> Vec<&'a str> {
        let Some(pods) = self.world.get(&workloads::pods(now.target)) else { return Vec::new() };
        let is_out = |(name, pod): &(&str, &Object)| {
            let Some(server) = self.servers.get(&pod.uid) else { return false };
            // The victim's own successor may be there by now, and was of no help then.
            server.started > it.arrived
                || server.outages_at(it.arrived).any(|outage| {
                    if outage.from == server.started {
                        // With a probe, its status tells the truth.
                        server.lag.is_none() && self.successors(it, now, pods).contains(&*pod.uid)
                    } else {
                        self.had_work(&now.target.key.namespace, name, outage.from)
                            && !showed_late(it, pods, name, &server, outage)
                    }
                })
        };
        now.pods().filter(is_out).map(|(_, pod)| pod.uid.as_str()).collect()
    }

    /// Whether an effect of disruptive work was under way on the pod.
    fn had_work(&self, namespace: &str, pod: &str, at: Timestamp) -> bool {
        let mut receipts = self.tasks.values().flat_map(|history| &history.receipts);
        receipts.any(|receipt| {
            let here = receipt.pod.as_ref().is_some_and(|it| it.0 == namespace && it.1 == pod);
            here && receipt.disrupts && receipt.time.contains(&at)
        })
    }

    /// For each pod that a task has removed, the UID of the first that started in its place.
    fn successors<'a>(
        &self,
        it: &Disruption,
        now: Moment<'a>,
        pods: &'a Record,
    ) -> BTreeSet<&'a str> {
        let place = |name: &'a str, pod: &'a Object| {
            let keeps_name = pod.owner.as_ref().is_none_or(|owner| owner.kind == "StatefulSet");
            (now.workload_uid(pod), keeps_name.then_some(name))
        };
        let removals = self.removals.iter().filter(|other| other.pod_uid != it.pod_uid);
        let removals = removals.chain(Some(it).filter(|it| it.removes));
        let vacancies = removals.filter_map(|removal| {
            let mut past = pods.whole_past().filter(|(_, _, pod)| pod.uid == removal.pod_uid);
            let (name, _, first) = past.next()?;
            // A ReplicaSet replaces a pod as soon as that has another owner.
            let adopted = past.find(|(_, _, pod)| pod.owner != first.owner).map(|it| it.1);
            Some((adopted.unwrap_or(Timestamp::MAX).min(removal.arrived), place(name, first)))
        });
        let mut taken = BTreeSet::new();
        for (since, vacancy) in vacancies.collect::<BTreeSet<_>>() {
            let fitting = pods.whole_past().filter(|(name, _, pod)| place(name, pod) == vacancy);
            let starts = fitting.filter_map(|(_, _, pod)| {
                Some((self.servers.get(&pod.uid)?.started, pod.uid.as_str()))
            });
            let first = starts.filter(|(at, uid)| *at >= since && !taken.contains(uid)).min();
            taken.extend(first.map(|(_, uid)| uid));
        }
        taken
    }
}

/// Whether the operator may have read the pod as Ready after its probe should have failed, as when
/// the node cannot reach the API server.
fn showed_late(
    it: &Disruption,
    pods: &Record,
    name: &str,
    server: &Server,
    outage: &Outage,
) -> bool {
    let due = server.lag.map(|lag| later(outage.from, lag)).filter(|due| *due <= it.arrived);
    due.map(|due| due.max(it.since)).is_some_and(|read| {
        pods.whole_since.is_none_or(|known| known > read)
            || pods.get(name, read).is_some_and(|pod| pod.ready_since.is_some())
    })
}
