//! The workloads that a target names at one moment, and their pods, by owner and UID.
//!
//! Nothing here may call the engine's own predicates, or the checker would share their faults.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use kube_tasks_core::ledger::{Plan, TargetId};
use kube_tasks_core::selector;

use super::world::{Object, Source, World};

/// The kind of a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    StatefulSet,
    Deployment,
    DaemonSet,
    Selector,
    /// Only its operator knows its pods, so those that a task names stand for them.
    Custom,
}

const WORKLOADS: [(Kind, &str); 3] = [
    (Kind::StatefulSet, "statefulsets"),
    (Kind::Deployment, "deployments"),
    (Kind::DaemonSet, "daemonsets"),
];

/// A StatefulSet, Deployment or DaemonSet.
#[derive(Clone, Copy)]
pub(super) struct Workload<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub object: &'a Object,
}

/// One moment of a target's past.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub world: &'a World,
    pub target: &'a TargetId,
    /// A workload that is younger than this is not the task's.
    pub admitted: Timestamp,
    pub at: Timestamp,
    /// It stands for the time before the records begin, when all may have been well.
    pub unseen: bool,
}

impl Kind {
    pub fn of(target: &TargetId) -> Self {
        let key = &target.key;
        let mut known = WORKLOADS.into_iter().filter(|_| key.api_version == "apps/v1");
        match known.find(|(_, plural)| *plural == key.plural) {
            Some((kind, _)) => kind,
            None if key.is_selector() => Self::Selector,
            None => Self::Custom,
        }
    }

    pub fn is_workload(self) -> bool {
        !matches!(self, Self::Selector | Self::Custom)
    }
}

impl<'a> Moment<'a> {
    /// The target, unless it is a selector, gone or replaced.
    pub fn target(&self) -> Option<&'a Object> {
        let found = self.world.get(&itself(self.target))?.get(&self.target.key.name, self.at);
        found.filter(|found| found.uid == self.target.uid)
    }

    /// `named` are the pods that are known to belong to the target. `None` if that is gone.
    pub fn workloads(&self, named: &BTreeSet<&str>) -> Option<Vec<Workload<'a>>> {
        let (kind, name) = (Kind::of(self.target), self.target.key.name.as_str());
        let selector = match kind {
            Kind::Selector => Some(Selector::try_from(selector::parse(name).ok()?).ok()?),
            Kind::Custom => self.target().map(|_| None)?,
            _ => return Some(vec![Workload { kind, name, object: self.target()? }]),
        };
        let kinds =
            WORKLOADS.into_iter().filter(|it| selector.is_some() || it.0 == Kind::StatefulSet);
        let all = kinds.flat_map(|(kind, plural)| {
            self.objects(plural).map(move |(name, object)| Workload { kind, name, object })
        });
        let is_named =
            |it: &Workload<'a>| self.members(it).iter().any(|pod| named.contains(&**pod));
        let is_selected = |it: &Workload<'a>| {
            selector.as_ref().is_some_and(|selector| selector.matches(&it.object.pod_labels))
        };
        let old_enough = all.filter(|it| it.object.created <= self.admitted);
        Some(old_enough.filter(|it| is_selected(it) || is_named(it)).collect())
    }

    /// The pods that a StatefulSet should have, in order, or those that another workload has.
    pub fn members(&self, workload: &Workload<'_>) -> Vec<String> {
        let Workload { kind, name, object } = workload;
        if *kind == Kind::StatefulSet {
            let ordinals = (object.first_ordinal..).take(object.replicas);
            return ordinals.map(|ordinal| format!("{name}-{ordinal}")).collect();
        }
        let owned = self.pods().filter(|(_, pod)| self.workload_uid(pod) == Some(&object.uid));
        owned.map(|(name, _)| name.to_owned()).collect()
    }

    /// A Deployment owns a pod through a ReplicaSet, or directly while the pod is being replaced.
    pub fn workload_uid(&self, pod: &'a Object) -> Option<&'a String> {
        let owner = pod.owner.as_ref()?;
        let sets = self.world.get(&source(self.target, "apps/v1", "replicasets"));
        let set = sets.and_then(|sets| sets.get(&owner.name, self.at));
        let above = set.filter(|set| set.uid == owner.uid).and_then(|set| set.owner.as_ref());
        Some(&above.unwrap_or(owner).uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = (&'a str, &'a Object)> + use<'a> {
        self.all(&pods(self.target))
    }

    pub fn pod(&self, name: &str) -> Option<&'a Object> {
        self.world.get(&pods(self.target))?.get(name, self.at)
    }

    pub fn node(&self, name: &str) -> Option<&'a Object> {
        self.world.get(&nodes())?.get(name, self.at)
    }

    fn objects(&self, plural: &str) -> impl Iterator<Item = (&'a str, &'a Object)> + use<'a> {
        self.all(&source(self.target, "apps/v1", plural))
    }

    fn all(&self, source: &Source) -> impl Iterator<Item = (&'a str, &'a Object)> + use<'a> {
        let at = self.at;
        self.world.get(source).into_iter().flat_map(move |record| record.all(at))
    }
}

/// The pods of all the plan's jobs.
pub(super) fn planned(plan: &Plan) -> BTreeSet<&str> {
    let members = plan.jobs().flat_map(|(_, roster)| roster.members());
    members.map(|member| member.name.as_str()).collect()
}

/// All that has to be watched for `target`.
pub(super) fn sources(target: &TargetId) -> Vec<Source> {
    let apps = |plural| source(target, "apps/v1", plural);
    let mut sources = match Kind::of(target) {
        Kind::StatefulSet => vec![itself(target)],
        Kind::Deployment => vec![itself(target), apps("replicasets")],
        Kind::DaemonSet => vec![itself(target), nodes()],
        Kind::Custom => vec![itself(target), apps("statefulsets")],
        Kind::Selector => {
            let workloads = WORKLOADS.into_iter().map(|(_, plural)| apps(plural));
            workloads.chain([apps("replicasets"), nodes()]).collect()
        }
    };
    sources.insert(0, pods(target));
    sources
}

pub(super) fn pods(target: &TargetId) -> Source {
    source(target, "v1", "pods")
}

fn nodes() -> Source {
    Source { namespace: None, api_version: "v1".to_owned(), plural: "nodes".to_owned() }
}

fn itself(target: &TargetId) -> Source {
    source(target, &target.key.api_version, &target.key.plural)
}

fn source(target: &TargetId, api_version: &str, plural: &str) -> Source {
    let namespace = Some(target.key.namespace.clone());
    Source { namespace, api_version: api_version.to_owned(), plural: plural.to_owned() }
}
