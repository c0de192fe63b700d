//! The target and its pods as they really are.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::world::{Event, World};
use crate::planner::{PodView, Pods, Report, TargetState, TargetView};

#[derive(Default)]
pub struct Cluster {
    /// `None` while there is no target.
    pub uid: Option<String>,
    pub frozen: Option<String>,
    pub pods: Pods,
    pub down_since: BTreeMap<String, Timestamp>,
    pub version: usize,
}

impl Cluster {
    /// Each set is a zone too.
    pub fn new(sets: &[&str], replicas: u32) -> Self {
        let names = sets.iter().flat_map(|set| (0..replicas).map(move |n| format!("{set}-{n}")));
        let pods = Pods {
            by_name: names.map(|n| (n.clone(), PodView { uid: Some(uid(n)), up: true })).collect(),
            sets: sets.iter().map(|set| ((*set).to_owned(), 0..replicas)).collect(),
        };
        Self { uid: Some(uid("target")), pods, ..Self::default() }
    }

    pub fn view(&self) -> TargetState {
        self.uid.clone().map_or(TargetState::Missing, |uid| {
            let (frozen, pods) = (self.frozen.clone(), self.pods.clone());
            TargetState::Present(TargetView { uid, frozen, pods })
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

impl World {
    /// Operators see the change after the world's lag.
    pub fn change(&mut self, change: impl FnOnce(&mut Cluster)) {
        change(&mut self.cluster);
        self.cluster.version += 1;
        let seen = Event::TargetSeen(self.cluster.version, self.cluster.view());
        self.schedule(self.now + self.lag, seen);
    }

    pub fn set_ready(&mut self, pod: &str, up: bool) {
        if let Some(uid) = self.cluster.pods.uid(pod) {
            self.put_pod(pod, PodView { uid: Some(uid.to_owned()), up });
        }
    }

    pub fn delete_pod(&mut self, pod: &str) {
        self.put_pod(pod, PodView::default());
    }

    pub fn recreate_pod(&mut self, pod: &str) {
        self.put_pod(pod, PodView { uid: Some(uid(self.cluster.version)), up: true });
    }

    pub fn scale(&mut self, set: &str, replicas: u32) {
        let old = self.cluster.pods.sets[set].end;
        let name = |ordinal| format!("{set}-{ordinal}");
        (replicas..old).for_each(|ordinal| self.delete_pod(&name(ordinal)));
        self.change(|cluster| {
            cluster.pods.sets.insert(set.to_owned(), 0..replicas);
            for gone in (replicas..old).map(name) {
                cluster.pods.by_name.remove(&gone);
                cluster.down_since.remove(&gone);
            }
        });
        (old..replicas).for_each(|ordinal| self.recreate_pod(&name(ordinal)));
    }

    fn put_pod(&mut self, pod: &str, view: PodView) {
        let (now, pods) = (self.now, &self.cluster.pods);
        if pods.shrunk_set(pod).is_some() || pods.by_name.get(pod) == Some(&view) {
            return;
        }
        for effect in self.effects.iter_mut().filter(|e| e.subject == pod && e.ends > now) {
            if effect.host.is_some() && effect.host != view.uid {
                (effect.ends, effect.result) = (now, Report::Lost("the pod is gone".to_owned()));
            }
        }
        self.change(|cluster| {
            if view.up {
                cluster.down_since.remove(pod);
            } else {
                cluster.down_since.entry(pod.to_owned()).or_insert(now);
            }
            cluster.pods.by_name.insert(pod.to_owned(), view);
        });
    }
}
