//! Which pods are a target's members, whose they are, and from when each is available.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Health, PodView, Pods, Probe, Standing, generated_prefix};
use crate::mark::Mark;
use crate::time::after;
use crate::workload::{
    Family, REVISION, ReplicaSet, Workload, WorkloadId, controller_of, is_retired,
};

/// A target, and what may own its pods.
pub struct ObservedTarget<'a> {
    /// What messages call it, such as `StatefulSet db`.
    pub name: &'a str,
    pub metadata: &'a ObjectMeta,
    pub expected: Option<usize>,
    pub rolling: bool,
    /// Those whose templates have the target's labels, or the target itself.
    pub workloads: Vec<Workload>,
    pub replica_sets: &'a [ReplicaSet],
}

pub struct ObservedPod<'a> {
    pub metadata: &'a ObjectMeta,
    /// It has the target's labels, and the target does not disown it.
    pub selected: bool,
    pub health: Health,
    /// How long the target wants it Ready before it is available. `None` if it cannot be.
    pub min_ready: Option<Duration>,
    /// Its phase is `Succeeded` or `Failed`.
    pub ended: bool,
    pub node: Option<&'a str>,
    pub probe: Probe,
    pub termination: Duration,
    pub trouble: Option<&'a str>,
}

impl Pods {
    /// The members are the pods that a set wants, even absent ones, and any other until it has ended.
    ///
    /// A node's clock may differ from ours, so a pod that was not Ready in the `previous` view counts
    /// as Ready since `now`.
    pub fn new<'a>(
        target: ObservedTarget<'_>,
        observed: impl IntoIterator<Item = ObservedPod<'a>>,
        previous: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let mut pods = Self { expected: target.expected, ..Self::default() };
        for workload in target.workloads {
            pods.add_workload(workload);
        }
        let replica_sets = target.replica_sets.iter().map(|set| (&*set.id.uid, set)).collect();
        let owners = Owners { target: target.metadata, replica_sets };
        let mut min_ready = BTreeMap::new();
        for pod in observed {
            let name = pod.metadata.name.as_deref().unwrap_or_default();
            let Some(mut view) = owners.admit(&mut pods, name, &pod) else { continue };
            view.ready_at = pod.health.ready_since.map(|since| match previous {
                None => since.min(now),
                Some(previous) => previous.seen_ready_at(name, &view).unwrap_or(now),
            });
            min_ready.extend(pod.min_ready.map(|time| (name, time)));
            pods.marks.extend(Mark::on(pod.metadata).map(|mark| (name.to_owned(), mark)));
            pods.by_name.insert(name.to_owned(), view);
        }
        if previous.is_none() {
            pods.doubt_the_youngest(now);
        }
        pods.set_availability(&min_ready);
        let rolls = |it: &&Workload| it.kind.is_rolling(Family { workload: it, pods: &pods });
        let rolling = pods.workloads.values().find(rolls).map(|it| it.id.to_string());
        pods.rolling = rolling.or(target.rolling.then(|| target.name.to_owned()));
        pods
    }

    fn add_workload(&mut self, workload: Workload) {
        let uid = &workload.id.uid;
        if workload.kind.ordinals().is_some() {
            self.sets.insert(workload.id.name.clone(), uid.clone());
        }
        let absent = PodView { workload: Some(uid.clone()), ..PodView::default() };
        self.by_name.extend(workload.pod_names().map(|name| (name, absent.clone())));
        self.workloads.insert(uid.clone(), workload);
    }

    fn seen_ready_at(&self, name: &str, pod: &PodView) -> Option<Timestamp> {
        let known = self.by_name.get(name).filter(|known| known.uid == pod.uid)?;
        known.ready_at.filter(|_| known.health == pod.health)
    }

    /// At a first look only the nodes' clocks tell how long pods have been Ready. So as many as
    /// their controller does not count as available start their time now.
    fn doubt_the_youngest(&mut self, now: Timestamp) {
        for workload in self.workloads.values().filter(|it| !it.min_ready.is_zero()) {
            // Its count may include pods that the target does not select.
            let members = Family { workload, pods: self }.members();
            let seen =
                members.filter(|(_, it)| it.uid.is_some() && it.standing == Standing::Member);
            let unseen = workload.kind.kept().unwrap_or(0).saturating_sub(seen.count());
            let available = workload.available.saturating_sub(unseen);
            let mut ready: Vec<_> = (self.by_name.values_mut())
                .filter(|pod| pod.workload.as_ref() == Some(&workload.id.uid) && pod.is_ready())
                .collect();
            ready.sort_by_key(|pod| Reverse(pod.health.ready_since));
            ready.truncate(ready.len().saturating_sub(available));
            for pod in ready {
                pod.ready_at = Some(now);
            }
        }
    }

    fn set_availability(&mut self, by_target: &BTreeMap<&str, Duration>) {
        for (name, pod) in self.by_name.iter_mut().filter(|(_, pod)| pod.is_ready()) {
            let workload = pod.workload.as_ref().and_then(|uid| self.workloads.get(uid));
            let by_workload = workload.map_or(Duration::ZERO, |it| it.min_ready);
            let wait = by_target.get(name.as_str()).map(|wait| by_workload.max(*wait));
            pod.available_at = pod.ready_at.zip(wait).map(|(since, wait)| {
                if wait.is_zero() { Timestamp::MIN } else { after(since, wait) }
            });
        }
    }
}

struct Owners<'a> {
    target: &'a ObjectMeta,
    replica_sets: HashMap<&'a str, &'a ReplicaSet>,
}

impl Owners<'_> {
    /// The workload of the pod, with its size if it is a ReplicaSet. `None` if it can have none.
    fn workload_of(&self, pod: &ObjectMeta) -> Option<(WorkloadId, Option<usize>)> {
        let Some(owner) = controller_of(pod).filter(|owner| owner.kind != "Node") else {
            return Some((WorkloadId::bare(), None));
        };
        let id = WorkloadId::of_owner(owner);
        if id.is("ReplicaSet") {
            let set = self.replica_sets.get(&*id.uid)?;
            return Some((
                set.workload().clone(),
                set.controller.is_none().then_some(set.replicas),
            ));
        }
        // It is there to do work, such as a backup, and serves nobody.
        let is_job = id.api_version == "batch/v1" && id.kind == "Job";
        (!is_job || Some(&id.uid) == self.target.uid.as_ref()).then_some((id, None))
    }

    /// The view of a pod that belongs among `pods`. Adds its workload to them, if that is new.
    fn admit(&self, pods: &mut Pods, name: &str, pod: &ObservedPod<'_>) -> Option<PodView> {
        let (metadata, wanted_by) = (pod.metadata, pods.wanted_by(name).cloned());
        let (id, size) = match (self.workload_of(metadata)?, wanted_by.clone()) {
            // The set adopts an orphan of its own name.
            ((id, _), Some(set)) if id == WorkloadId::bare() || id.uid == set.uid => (set, None),
            (_, Some(_)) => return None,
            _ if pod.ended => return None,
            (found, None) => found,
        };
        let is_target = |uid: &String| Some(uid) == self.target.uid.as_ref();
        let is_only = |it: &Workload| it.id.is_built_in() && is_target(&it.id.uid);
        let own = self.target.uid.as_ref().and_then(|uid| pods.workloads.get(uid));
        let is_foreign = own.is_some_and(is_only) && !is_target(&id.uid);
        if is_foreign && pod.selected {
            return None;
        }
        if pod.selected {
            let deleting = is_target(&id.uid) && self.target.deletion_timestamp.is_some();
            let new = || Workload { deleting, ..Workload::other(id.clone(), size) };
            let workload = pods.workloads.entry(id.uid.clone()).or_insert_with(new);
            let renames = id != WorkloadId::bare() && workload.kind.ordinals().is_none();
            workload.prefixes.extend(prefix(metadata).filter(|_| renames));
        }
        let standing = if metadata.deletion_timestamp.is_some() && wanted_by.is_none() {
            Standing::Leaving
        } else if is_retired(metadata) {
            Standing::Retired
        } else if pod.selected {
            Standing::Member
        } else {
            Standing::Stray
        };
        let label = |key| metadata.labels.as_ref()?.get(key).filter(|it| !it.is_empty()).cloned();
        Some(PodView {
            uid: metadata.uid.clone(),
            workload: pods.workloads.contains_key(&id.uid).then_some(id.uid),
            standing,
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            health: pod.health,
            probe: pod.probe,
            termination: pod.termination,
            node: pod.node.map(str::to_owned),
            revision: label(REVISION),
            trouble: pod.trouble.map(str::to_owned),
            ..PodView::default()
        })
    }
}

/// How the pod's name begins, if the API server has generated it.
fn prefix(pod: &ObjectMeta) -> Option<String> {
    let prefix = generated_prefix(pod.name.as_ref()?)?;
    pod.generate_name.as_ref()?.starts_with(prefix).then(|| prefix.to_owned())
}
