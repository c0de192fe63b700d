//! The target and its pods as they really are, with a StatefulSet controller to look after them.
//!
//! The judge asks only this module what is down, and this module asks the planner nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use super::world::{Event, World, secs};
use crate::planner::{
    ObservedPod, ObservedSet, ObservedTarget, Pods, Report, SetView, TargetState, TargetView,
};

/// How long a pod that no task has touched takes to come back.
const COMEBACK: Duration = secs(3);

#[derive(Default)]
pub struct Cluster {
    /// `None` while there is no target.
    pub uid: Option<String>,
    pub frozen: Option<String>,
    pub frozen_since: Option<Timestamp>,
    pub sets: BTreeMap<String, Set>,
    pub ordered: bool,
    /// How many pods the target says that it should have.
    pub expected: Option<usize>,
    pub min_ready: Duration,
    /// Those that exist.
    pub pods: BTreeMap<String, Pod>,
    /// When each pod last stopped being available, and by which effect if a task did it.
    pub falls: BTreeMap<String, (Timestamp, Option<usize>)>,
    /// How long after Ready the next pod of each name crashes.
    pub doomed: BTreeMap<String, Duration>,
    /// The pods that their set is to create as soon as its policy lets it.
    owed: BTreeSet<String>,
    pub version: usize,
}

pub struct Set {
    pub replicas: u32,
    /// When its template last changed. Older pods are replaced.
    pub revised: Timestamp,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    pub created: Timestamp,
    pub ready_since: Option<Timestamp>,
}

impl Cluster {
    /// Each set is a zone too.
    pub fn new(sets: &[&str], replicas: u32) -> Self {
        let long_ago = Timestamp::UNIX_EPOCH;
        let sets = sets.iter().map(|&set| (set.to_owned(), Set { replicas, revised: long_ago }));
        let mut cluster =
            Self { uid: Some(uid("target")), sets: sets.collect(), ..Self::default() };
        let pod =
            |name: &str| Pod { uid: uid(name), created: long_ago, ready_since: Some(long_ago) };
        cluster.pods = cluster.wanted().map(|name| (name.clone(), pod(&name))).collect();
        cluster
    }

    pub fn wanted(&self) -> impl Iterator<Item = String> {
        self.sets
            .iter()
            .flat_map(|(name, set)| (0..set.replicas).map(move |n| format!("{name}-{n}")))
    }

    fn wants(&self, pod: &str) -> bool {
        ordinal(pod) < self.sets[set_of(pod)].replicas
    }

    pub fn uid_of(&self, pod: &str) -> Option<&str> {
        Some(&self.pods.get(pod)?.uid)
    }

    pub fn ready_since(&self, pod: &str) -> Option<Timestamp> {
        self.pods.get(pod)?.ready_since
    }

    pub fn is_available(&self, pod: &str, now: Timestamp) -> bool {
        self.ready_since(pod).is_some_and(|since| since + self.min_ready <= now)
    }

    /// The pod of `set` that its controller would replace next.
    pub fn outdated(&self, set: &str) -> Option<String> {
        let Set { replicas, revised } = &self.sets[set];
        let mut names = (0..*replicas).rev().map(|ordinal| format!("{set}-{ordinal}"));
        names.find(|name| self.pods.get(name).is_some_and(|pod| pod.created < *revised))
    }

    /// What the planner makes of the pods.
    pub fn pod_views(&self) -> Pods {
        let metadata = |(name, pod): (&String, &Pod)| {
            let revision =
                if pod.created < self.sets[set_of(name)].revised { "old" } else { "new" };
            ObjectMeta {
                name: Some(name.clone()),
                uid: Some(pod.uid.clone()),
                creation_timestamp: Some(Time(pod.created)),
                labels: Some([("controller-revision-hash".into(), revision.into())].into()),
                ..ObjectMeta::default()
            }
        };
        let metadata: Vec<_> = self.pods.iter().map(metadata).collect();
        let pods = metadata.iter().zip(self.pods.values()).map(|(metadata, pod)| {
            let ready_since = pod.ready_since;
            ObservedPod {
                metadata,
                ready_since,
                available_at: ready_since,
                ended: false,
                node: None,
            }
        });
        let sets = self.sets.iter().map(|(name, set)| ObservedSet {
            name,
            view: SetView { ordinals: 0..set.replicas, ordered: self.ordered },
            min_ready_seconds: self.min_ready.as_secs().try_into().ok(),
            rolls_to: Some(("new", 0)),
            unobserved: false,
        });
        let target =
            ObservedTarget { kind: "Fleet", name: "db", expected: self.expected, rolling: false };
        Pods::new(&target, pods, &sets.collect::<Vec<_>>())
    }

    pub fn view(&self) -> TargetState {
        self.uid.clone().map_or(TargetState::Missing, |uid| {
            let (frozen, pods, confirmed) =
                (self.frozen.clone(), self.pod_views().into(), Timestamp::MIN);
            TargetState::Present(TargetView { uid, frozen, pods, confirmed, unconfirmable: None })
        })
    }
}

/// As long as a real one.
pub fn uid(seed: impl ToString) -> String {
    format!("{:0>36}", seed.to_string())
}

pub fn set_of(pod: &str) -> &str {
    pod.rsplit_once('-').map_or(pod, |(set, _)| set)
}

pub fn ordinal(pod: &str) -> u32 {
    pod.rsplit_once('-').unwrap().1.parse().unwrap()
}

impl World {
    /// Operators see the change after the world's lag.
    pub fn change(&mut self, change: impl FnOnce(&mut Cluster)) {
        let cluster = &mut self.cluster;
        change(cluster);
        cluster.frozen_since = cluster.frozen.as_ref().and(cluster.frozen_since.or(Some(self.now)));
        cluster.version += 1;
        let seen = Event::TargetSeen(cluster.version, cluster.view());
        self.schedule(self.now + self.lag, seen);
    }

    pub fn set_ready(&mut self, name: &str, ready: bool) {
        let Some(pod) = self.cluster.pods.get(name).cloned() else { return };
        let ready_since = pod.ready_since.or(Some(self.now)).filter(|_| ready);
        self.put_pod(name, Some(Pod { ready_since, ..pod }), None);
    }

    /// It stays away until it is re-created.
    pub fn delete_pod(&mut self, name: &str) {
        self.put_pod(name, None, None);
    }

    /// Somebody else's eviction.
    pub fn evict(&mut self, name: &str) {
        self.delete_pod(name);
        self.schedule(self.now + COMEBACK, Event::PodDue(name.to_owned()));
    }

    pub fn recreate_pod(&mut self, name: &str) {
        let (uid, now) = (uid(self.cluster.version), self.now);
        if let Some(lifetime) = self.cluster.doomed.remove(name) {
            self.schedule(now + lifetime, Event::PodCrashes(name.to_owned(), uid.clone()));
        }
        self.put_pod(name, Some(Pod { uid, created: now, ready_since: Some(now) }), None);
    }

    pub fn scale(&mut self, set: &str, replicas: u32) {
        let old = self.cluster.sets[set].replicas;
        let name = |ordinal| format!("{set}-{ordinal}");
        (replicas..old).for_each(|ordinal| self.delete_pod(&name(ordinal)));
        let now = self.now;
        self.change(|cluster| {
            cluster.sets.get_mut(set).unwrap().replicas = replicas;
            cluster.falls.extend((old..replicas).map(|ordinal| (name(ordinal), (now, None))));
        });
        self.cluster.owed.extend((old..replicas).map(name));
        self.reconcile_sets();
    }

    /// As `kubectl rollout restart` does.
    pub fn revise(&mut self, set: &str) {
        let now = self.now;
        self.change(|cluster| cluster.sets.get_mut(set).unwrap().revised = now);
        self.reconcile_sets();
    }

    pub fn owe_pod(&mut self, name: String) {
        self.cluster.owed.insert(name);
        self.reconcile_sets();
    }

    /// One pass of the StatefulSet controller.
    pub fn reconcile_sets(&mut self) {
        let up_to = |world: &Self, set: &str, end: u32| {
            (0..end).all(|n| world.cluster.is_available(&format!("{set}-{n}"), world.now))
        };
        for name in std::mem::take(&mut self.cluster.owed) {
            if self.cluster.pods.contains_key(&name) || !self.cluster.wants(&name) {
                continue;
            }
            if !self.cluster.ordered || up_to(self, set_of(&name), ordinal(&name)) {
                self.recreate_pod(&name);
            } else {
                self.cluster.owed.insert(name);
            }
        }
        let revised =
            self.cluster.sets.iter().filter(|(_, set)| set.revised > Timestamp::UNIX_EPOCH);
        let steady = revised.filter(|(name, set)| up_to(self, name, set.replicas));
        let next: Vec<String> = steady.filter_map(|(set, _)| self.cluster.outdated(set)).collect();
        next.iter().for_each(|pod| self.evict(pod));
    }

    /// `cause` is the effect that does it.
    pub fn put_pod(&mut self, name: &str, pod: Option<Pod>, cause: Option<usize>) {
        let now = self.now;
        if !self.cluster.wants(name) || self.cluster.pods.get(name) == pod.as_ref() {
            return;
        }
        let uid = pod.as_ref().map(|pod| &pod.uid);
        for effect in self.effects.iter_mut().filter(|e| e.subject == name && e.ends > now) {
            if effect.host.is_some() && effect.host.as_ref() != uid {
                (effect.ends, effect.result) = (now, Report::Lost("the pod is gone".to_owned()));
            }
        }
        if let Some(since) = pod.as_ref().and_then(|pod| pod.ready_since) {
            self.schedule(now.max(since + self.cluster.min_ready), Event::SetsDue);
        }
        self.change(|cluster| {
            if cluster.is_available(name, now) {
                cluster.falls.insert(name.to_owned(), (now, cause));
            }
            match pod {
                Some(pod) => cluster.pods.insert(name.to_owned(), pod),
                None => cluster.pods.remove(name),
            };
        });
    }
}
