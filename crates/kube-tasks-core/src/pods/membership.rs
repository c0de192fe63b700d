//! Which pods are a target's members, whose they are, and from when each is available.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Health, PodView, Pods, Probe, Standing, generated_prefix};
use crate::mark::Mark;
use crate::time::after;
use crate::workload::{
    Family, REVISION, ReplicaSet, Workload, WorkloadId, controller_of, is_retired, split_name,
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
        let mut pods = Self { shape: Some(Shape::of(&target)), ..Self::default() };
        let names = Vec::from_iter(target.workloads.iter().flat_map(Workload::pod_names));
        pods.take_in(target, names.iter().map(String::as_str), observed, previous, now);
        pods
    }

    /// Whether [`updated`](Self::updated) can follow the target to this state.
    pub fn has_shape_of(&self, target: &ObservedTarget<'_>) -> bool {
        self.shape.as_ref() == Some(&Shape::of(target))
    }

    /// What [`new`](Self::new) would give after this view, from only the pods that have changed: the names
    /// of their old states, and their new states.
    pub fn updated<'a, 'n>(
        &self,
        target: ObservedTarget<'_>,
        gone: impl IntoIterator<Item = &'n str>,
        observed: impl IntoIterator<Item = ObservedPod<'a>>,
        now: Timestamp,
    ) -> Self {
        let mut pods = self.clone();
        pods.take_in(target, gone, observed, Some(self), now);
        pods
    }

    fn take_in<'a, 'n>(
        &mut self,
        target: ObservedTarget<'_>,
        absent: impl IntoIterator<Item = &'n str>,
        observed: impl IntoIterator<Item = ObservedPod<'a>>,
        previous: Option<&Self>,
        now: Timestamp,
    ) {
        self.expected = target.expected;
        for workload in target.workloads {
            if workload.kind.ordinals().is_some() {
                self.sets.insert(workload.id.name.clone(), workload.id.uid.clone());
            }
            self.workloads.insert(workload.id.uid.clone(), workload);
        }
        for name in absent {
            let wanted = |set: &WorkloadId| PodView {
                workload: Some(set.uid.clone()),
                ..PodView::default()
            };
            // A stranger may be called `db-01`, which the set would never create.
            let is_plain =
                split_name(name).is_some_and(|(set, number)| name == format!("{set}-{number}"));
            self.set(name, self.wanted_by(name).filter(|_| is_plain).map(wanted));
            self.marks.remove(name);
        }
        let replica_sets = target.replica_sets.iter().map(|set| (&*set.id.uid, set)).collect();
        let owners = Owners { target: target.metadata, replica_sets };
        let mut min_ready = BTreeMap::new();
        for pod in observed {
            let name = pod.metadata.name.as_deref().unwrap_or_default();
            let Some(view) = owners.admit(self, name, &pod) else { continue };
            let ready_at = pod.health.ready_since.map(|since| match previous {
                None => since.min(now),
                Some(previous) => previous.seen_ready_at(name, &view).unwrap_or(now),
            });
            min_ready.extend(pod.min_ready.filter(|_| previous.is_none()).map(|time| (name, time)));
            self.marks.extend(Mark::on(pod.metadata).map(|mark| (name.to_owned(), mark)));
            self.put(name, PodView { ready_at, ..view }, pod.min_ready);
        }
        if previous.is_none() {
            for (name, pod) in self.youngest() {
                let by_target = min_ready.get(&*name).copied();
                self.put(&name, PodView { ready_at: Some(now), ..pod }, by_target);
            }
        }
        let rolls = |it: &&Workload| it.kind.is_rolling(Family { workload: it, pods: self });
        let rolling = self.workloads.values().find(rolls).map(|it| it.id.to_string());
        self.rolling = rolling.or(target.rolling.then(|| target.name.to_owned()));
    }

    /// Enters a pod, which is available once it has been Ready for as long as its workload and the target want.
    fn put(&mut self, name: &str, mut pod: PodView, by_target: Option<Duration>) {
        let workload = pod.workload.as_ref().and_then(|uid| self.workloads.get(uid));
        let by_workload = workload.map_or(Duration::ZERO, |it| it.min_ready);
        let wait = by_target.filter(|_| pod.is_ready()).map(|wait| by_workload.max(wait));
        pod.available_at = pod
            .ready_at
            .zip(wait)
            .map(|(since, wait)| if wait.is_zero() { Timestamp::MIN } else { after(since, wait) });
        self.set(name, Some(pod));
    }

    fn seen_ready_at(&self, name: &str, pod: &PodView) -> Option<Timestamp> {
        let known = self.by_name.get(name).filter(|known| known.uid == pod.uid)?;
        known.ready_at.filter(|_| known.health == pod.health)
    }

    /// At a first look only the nodes' clocks tell how long pods have been Ready. So as many as
    /// their controller does not count as available start their time now.
    fn youngest(&self) -> Vec<(String, PodView)> {
        let mut youngest = Vec::new();
        for workload in self.workloads.values().filter(|it| !it.min_ready.is_zero()) {
            // Its count may include pods that the target does not select.
            let members = Family { workload, pods: self }.members();
            let seen =
                members.filter(|(_, it)| it.uid.is_some() && it.standing == Standing::Member);
            let unseen = workload.kind.kept().unwrap_or(0).saturating_sub(seen.count());
            let available = workload.available.saturating_sub(unseen);
            let is_own = |pod: &PodView| pod.workload.as_ref() == Some(&workload.id.uid);
            let ready = self.by_name.iter().filter(|(_, pod)| is_own(pod) && pod.is_ready());
            let mut ready: Vec<_> = ready.collect();
            ready.sort_by_key(|(_, pod)| Reverse(pod.health.ready_since));
            ready.truncate(ready.len().saturating_sub(available));
            youngest.extend(ready.into_iter().map(|(name, pod)| (name.clone(), pod.clone())));
        }
        youngest
    }
}

/// All of a target that the view of an unchanged pod depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Shape {
    uid: Option<String>,
    workloads: Vec<(WorkloadId, Option<Range<u32>>, Duration)>,
    replica_sets: Vec<(WorkloadId, Option<WorkloadId>)>,
}

impl Shape {
    fn of(target: &ObservedTarget<'_>) -> Self {
        let outline = |it: &Workload| (it.id.clone(), it.kind.ordinals(), it.min_ready);
        let sets = target.replica_sets.iter();
        Self {
            uid: target.metadata.uid.clone(),
            workloads: target.workloads.iter().map(outline).collect(),
            replica_sets: sets.map(|it| (it.id.clone(), it.controller.clone())).collect(),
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
            let size = set.controller.is_none().then_some(set.replicas);
            return Some((set.workload().clone(), size));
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
            let is_new = !pods.workloads.contains_key(&id.uid);
            let workload = pods.workloads.entry(id.uid.clone()).or_insert_with(new);
            let renames = id != WorkloadId::bare() && workload.kind.ordinals().is_none();
            let prefix = prefix(metadata).filter(|_| renames);
            if prefix.is_some_and(|prefix| workload.prefixes.insert(prefix)) || is_new {
                pods.shape = None;
            }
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
