//! Which pods of a target are down at one moment, by Kubernetes' definition.
//!
//! Nothing here may call the engine's own predicates, or the checker would share their faults.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::ledger::TargetId;

use super::world::{Object, Record, Source, World, earlier};

/// The kind of a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Workload {
    StatefulSet,
    Deployment,
    DaemonSet,
    /// Only its operator knows its pods, so those that a task names stand for them.
    Custom,
}

/// One moment of a target's past.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub world: &'a World,
    pub target: &'a TargetId,
    pub at: Timestamp,
    /// It stands for the time before the records begin, when all may have been well.
    pub unseen: bool,
}

#[derive(Default)]
pub(super) struct Census {
    /// No fewer than the pods that the target has or should have.
    pub total: usize,
    /// How many pods it is short of.
    pub short: usize,
    /// Those that are down and have a name.
    pub down: BTreeSet<String>,
}

impl Workload {
    fn of(target: &TargetId) -> Self {
        match (target.key.api_version.as_str(), target.key.plural.as_str()) {
            ("apps/v1", "statefulsets") => Self::StatefulSet,
            ("apps/v1", "deployments") => Self::Deployment,
            ("apps/v1", "daemonsets") => Self::DaemonSet,
            _ => Self::Custom,
        }
    }

    /// All that has to be watched for `target`.
    pub fn sources(target: &TargetId) -> Vec<Source> {
        let mut sources = vec![pods(target), itself(target)];
        match Self::of(target) {
            Self::Deployment => sources.push(source(target, "apps/v1", "replicasets")),
            Self::Custom => sources.push(source(target, "apps/v1", "statefulsets")),
            Self::StatefulSet | Self::DaemonSet => {}
        }
        sources
    }
}

impl<'a> Moment<'a> {
    /// The target, unless it is gone or replaced.
    pub fn target(&self) -> Option<&'a Object> {
        let found = self.world.get(&itself(self.target))?.get(&self.target.key.name, self.at);
        found.filter(|found| found.uid == self.target.uid)
    }

    /// Counts the pods but `victim`. Those with a UID in `removed` count as gone already, and
    /// `named` are the pods that are known to belong to the target.
    pub fn census(&self, victim: &str, removed: &[&str], named: &BTreeSet<&str>) -> Option<Census> {
        let (target, pods) = (self.target()?, self.world.get(&pods(self.target))?);
        let is_down = |name: &str, min_ready: Duration| match pods.get(name, self.at) {
            _ if name == victim => false,
            Some(pod) if removed.contains(&pod.uid.as_str()) => true,
            pod => !self.unseen && !pod.is_some_and(|pod| self.is_available(pod, min_ready)),
        };
        let kind = Workload::of(self.target);
        let members = self.members(kind, target, pods, named);
        let down = members.iter().filter(|(name, min_ready)| is_down(name, **min_ready));
        let down: BTreeSet<String> = down.map(|(name, _)| name.clone()).collect();
        let short = match kind {
            Workload::StatefulSet | Workload::Custom => down.len(),
            // Their pods have no fixed names, and a surplus pod stands in for any other.
            Workload::Deployment | Workload::DaemonSet => {
                let present = members.len().max(if self.unseen { target.replicas } else { 0 });
                target.replicas.saturating_sub(present - down.len())
            }
        };
        let mut all: BTreeSet<&str> = members.keys().map(String::as_str).collect();
        let ours = |pod: &Object| kind == Workload::Custom || pod.owner == Some(target.uid.clone());
        all.extend(pods.all(self.at).filter(|(_, pod)| ours(pod)).map(|(name, _)| name));
        Some(Census { total: all.len().max(target.replicas), short, down })
    }

    /// The pods that an `OrderedReady` set wants to be available before it makes `victim` again.
    pub fn predecessors(&self, victim: &str) -> Vec<String> {
        let sets = self.objects("statefulsets").filter(|(_, set)| set.ordered);
        let mut lists = sets.map(|(name, set)| expected(name, set).collect::<Vec<_>>());
        let list = lists.find(|list| list.iter().any(|name| name == victim));
        list.into_iter().flatten().take_while(|name| name != victim).collect()
    }

    fn is_available(&self, pod: &Object, min_ready: Duration) -> bool {
        !pod.terminating
            && pod.ready_since.is_some_and(|since| since <= earlier(self.at, min_ready))
    }

    /// The target's pods, each with its `minReadySeconds`.
    fn members(
        &self,
        kind: Workload,
        target: &Object,
        pods: &Record,
        named: &BTreeSet<&str>,
    ) -> BTreeMap<String, Duration> {
        let is_child = |object: &Object, of: &Object| object.owner.as_ref() == Some(&of.uid);
        let children = |owners: Vec<&Object>| {
            let owned =
                pods.all(self.at).filter(|(_, pod)| owners.iter().any(|of| is_child(pod, of)));
            owned.map(|(name, _)| (name.to_owned(), target.min_ready)).collect()
        };
        match kind {
            Workload::StatefulSet => {
                expected(&self.target.key.name, target).map(|pod| (pod, target.min_ready)).collect()
            }
            Workload::DaemonSet => children(vec![target]),
            Workload::Deployment => {
                let sets = self.objects("replicasets").map(|(_, set)| set);
                children(sets.filter(|set| is_child(set, target)).collect())
            }
            Workload::Custom => {
                let sets: Vec<_> = self.objects("statefulsets").collect();
                let of_a_set = |pod: &Object| sets.iter().any(|(_, set)| is_child(pod, set));
                let loose = pods.all(self.at).filter(|(_, pod)| !of_a_set(pod));
                let mut members: BTreeMap<_, _> =
                    loose.map(|(name, _)| (name.to_owned(), Duration::ZERO)).collect();
                for (name, set) in &sets {
                    members.extend(expected(name, set).map(|pod| (pod, set.min_ready)));
                }
                members.retain(|name, _| named.contains(name.as_str()));
                members
            }
        }
    }

    fn objects(&self, plural: &str) -> impl Iterator<Item = (&'a str, &'a Object)> + use<'a> {
        let (record, at) = (self.world.get(&source(self.target, "apps/v1", plural)), self.at);
        record.into_iter().flat_map(move |record| record.all(at))
    }
}

/// The names of the pods that a StatefulSet should have, in order.
fn expected(name: &str, set: &Object) -> impl Iterator<Item = String> {
    (set.first_ordinal..).take(set.replicas).map(move |ordinal| format!("{name}-{ordinal}"))
}

pub(super) fn pods(target: &TargetId) -> Source {
    source(target, "v1", "pods")
}

fn itself(target: &TargetId) -> Source {
    source(target, &target.key.api_version, &target.key.plural)
}

fn source(target: &TargetId, api_version: &str, plural: &str) -> Source {
    let namespace = target.key.namespace.clone();
    Source { namespace, api_version: api_version.to_owned(), plural: plural.to_owned() }
}
