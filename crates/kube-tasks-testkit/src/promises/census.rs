//! Which pods of a target are down at one moment. Each workload is counted by itself, so that a
//! spare pod of one hides nothing in another.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::workloads::{Kind, Moment, Workload, pods};
use super::world::{Object, earlier};

#[derive(Default)]
pub(super) struct Census<'a> {
    /// No fewer than the pods that the target has or should have.
    pub total: usize,
    /// How many pods it is short of.
    pub short: usize,
    /// Those that are down and have a name.
    pub down: BTreeSet<String>,
    /// The victim's workload.
    pub home: Option<Workload<'a>>,
    /// That has all the pods that it should, even without the victim.
    pub spare: bool,
}

impl<'a> Moment<'a> {
    /// Counts the pods, with the victim as up even if it is gone by now. Those with a UID in `out` count as down whatever their
    /// status, and `named` are the pods that are known to belong to the target. With a `shard_label` it
    /// counts only the victim's shard.
    pub fn census(
        &self,
        (victim, pod): (&str, Option<&'a Object>),
        out: &[&str],
        named: &BTreeSet<&str>,
        shard_label: Option<&str>,
    ) -> Option<Census<'a>> {
        let is_down = |name: &str, min_ready: Duration| match self.pod(name) {
            _ if name == victim => false,
            Some(pod) if out.contains(&pod.uid.as_str()) => true,
            pod => !self.unseen && !pod.is_some_and(|pod| self.is_available(pod, min_ready)),
        };
        let shard = shard_label.and_then(|key| Some((key, pod?.labels.get(key)?)));
        let is_near = |name: &str, workload: Option<&Object>| {
            shard.is_none_or(|(key, ours)| {
                let planned = || workload?.pod_labels.get(key);
                self.last_label(name, key).or_else(planned).is_none_or(|it| it == ours)
            })
        };
        let (kind, mut census) = (Kind::of(self.target), Census::default());
        let mut counted = BTreeSet::new();
        for workload in self.workloads(named)? {
            let mut members = self.members(&workload);
            let afar = members.extract_if(.., |name| !is_near(name, Some(workload.object))).count();
            let wanted = workload.object.replicas.saturating_sub(afar);
            let wanted = if is_near("", Some(workload.object)) { wanted } else { 0 };
            let has_names = workload.kind == Kind::StatefulSet;
            let owner = pod.and_then(|pod| self.workload_uid(pod));
            if !has_names && owner == Some(&workload.object.uid) && self.pod(victim).is_none() {
                members.push(victim.to_owned());
            }
            members.retain(|name| kind != Kind::Custom || named.contains(name.as_str()));
            let down = members.iter().filter(|name| is_down(name, workload.object.min_ready));
            let down: Vec<_> = down.cloned().collect();
            let up = members.len().max(if self.unseen { wanted } else { 0 }) - down.len();
            // Where pods have no fixed names, a surplus one stands in for any other.
            census.short += if has_names { down.len() } else { wanted.saturating_sub(up) };
            if members.iter().any(|name| name == victim) {
                (census.home, census.spare) = (Some(workload), !has_names && up > wanted);
            }
            let owned = self.pods().filter(|(name, pod)| {
                pod.is_owned_by(&workload.object.uid) && is_near(name, Some(workload.object))
            });
            let all: BTreeSet<_> = owned.map(|(name, _)| name.to_owned()).chain(members).collect();
            census.total += all.len().max(wanted);
            census.down.extend(down);
            counted.extend(all);
        }
        if !kind.is_workload() {
            let loose = self.pods().filter(|(name, pod)| {
                named.contains(name) && is_loose(pod, kind) && is_near(name, None)
            });
            for (name, _) in loose.filter(|(name, _)| is_down(name, Duration::ZERO)) {
                census.short += 1;
                census.down.insert(name.to_owned());
            }
            // Any other pod may be one that only the operator knows to be the target's.
            let may_count = |pod: &Object| kind == Kind::Custom || is_loose(pod, kind);
            let others = self.pods().filter(|(name, pod)| {
                may_count(pod) && !counted.contains(*name) && is_near(name, None)
            });
            census.total += others.count();
        }
        Some(census)
    }

    /// A pod that is gone, or whose successor has yet to be labelled, stays in its shard.
    fn last_label(&self, name: &str, key: &str) -> Option<&'a String> {
        let past = self.world.get(&pods(self.target))?.past(name, Timestamp::MIN);
        past.filter(|(seen, _)| *seen <= self.at).filter_map(|(_, pod)| pod.labels.get(key)).last()
    }

    fn is_available(&self, pod: &Object, min_ready: Duration) -> bool {
        !pod.terminating
            && pod.ready_since.is_some_and(|since| since <= earlier(self.at, min_ready))
    }
}

/// Whether no workload of such a target answers for the pod.
fn is_loose(pod: &Object, target: Kind) -> bool {
    match pod.owner.as_ref().map(|owner| owner.kind.as_str()) {
        Some("StatefulSet") => false,
        Some("ReplicaSet" | "Deployment" | "DaemonSet" | "Job") => target == Kind::Custom,
        _ => true,
    }
}
