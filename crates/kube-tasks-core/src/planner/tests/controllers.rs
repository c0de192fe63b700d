//! What changes the cluster beside the tasks: the workloads' controllers, the kubelet, and people.

use std::time::Duration;

use jiff::Timestamp;

use super::cluster::{BAD_TEMPLATE, Cluster, Kind, Pod, Readiness, ordinal, place_of, set_of, uid};
use super::world::{Event, World, secs};
use crate::planner::Report;

/// How long a pod that no task has touched takes to come back.
const COMEBACK: Duration = secs(3);

impl World {
    /// Operators see the change after the world's lag.
    pub fn change(&mut self, change: impl FnOnce(&mut Cluster)) {
        let (cluster, now) = (&mut self.cluster, self.now);
        // Whatever befalls a place that has been up again is no longer the task's doing.
        let blamed = std::mem::take(&mut cluster.blamed).into_iter();
        cluster.blamed = blamed.filter(|it| cluster.wants(it) && !cluster.is_up(it, now)).collect();
        change(cluster);
        cluster.frozen_since = cluster.frozen.as_ref().and(cluster.frozen_since.or(Some(now)));
        cluster.version += 1;
        let seen = Event::TargetSeen(cluster.version, self.sights());
        self.schedule(now + self.lag, seen);
    }

    /// The name of the pod in `place`, or else `place` itself.
    pub fn pod_in(&self, place: &str) -> String {
        self.cluster.holder(place).unwrap_or(place).to_owned()
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        let Some(mut pod) = self.cluster.pods.get(name).cloned() else { return };
        edit(&mut pod);
        self.put_pod(name, Some(pod));
    }

    /// Its server crashes for good or runs again, and the kubelet says so at once.
    pub fn set_ready(&mut self, place: &str, ready: bool) {
        let now = self.now;
        self.edit_pod(&self.pod_in(place), |pod| {
            pod.ready_since = pod.ready_since.or(Some(now)).filter(|_| ready);
            pod.up_at = ready.then(|| pod.up_at.map_or(now, |at| at.min(now)));
        });
    }

    /// The server stops and starts again in the same pod. Its container may outlast that.
    pub fn restart_in_place(&mut self, name: &str, container_too: bool) {
        let up_at = self.now + self.cluster.boot;
        self.edit_pod(name, |pod| {
            pod.up_at = pod.up_at.map(|_| up_at);
            pod.restarts += u32::from(container_too);
        });
        match self.cluster.readiness {
            Readiness::Exact => self.probe(name),
            Readiness::Lags(lag) => self.schedule(self.now + lag, Event::Probe(name.to_owned())),
            Readiness::Unprobed => {}
        }
        self.schedule(up_at, Event::Probe(name.to_owned()));
    }

    /// The pod's Ready condition catches up with its server.
    pub fn probe(&mut self, name: &str) {
        let (now, is_probed) = (self.now, self.cluster.readiness != Readiness::Unprobed);
        self.edit_pod(name, |pod| {
            let passes = pod.up_at.is_some_and(|at| at <= now || !is_probed);
            pod.ready_since = pod.ready_since.or(Some(now)).filter(|_| passes);
        });
    }

    /// It stays away until it is re-created.
    pub fn delete_pod(&mut self, place: &str) {
        self.put_pod(&self.pod_in(place), None);
    }

    /// Somebody else's eviction.
    pub fn evict(&mut self, place: &str) {
        self.delete_pod(place);
        self.schedule(self.now + COMEBACK, Event::PodDue(place.to_owned()));
    }

    pub fn recreate_pod(&mut self, place: &str) {
        if self.cluster.kind(place) != Kind::StatefulSet {
            self.delete_pod(place);
        }
        if !self.cluster.wants(place) {
            return self.schedule(self.now, Event::SetsDue);
        }
        let (name, uid) = (self.cluster.new_name(place), uid(self.cluster.version));
        let (now, up_at) = (self.now, self.now + self.cluster.boot);
        if let Some(lifetime) = self.cluster.doomed.remove(place) {
            self.schedule(up_at + lifetime, Event::PodCrashes(name.clone(), uid.clone()));
        }
        let template = self.cluster.sets[set_of(place)].template.0;
        let starts = template != BAD_TEMPLATE;
        let is_ready = starts && (up_at == now || self.cluster.readiness == Readiness::Unprobed);
        let (ready_since, runs_from) = (is_ready.then_some(now), starts.then_some(up_at));
        let pod = Pod { ready_since, up_at: runs_from, template, ..Pod::new(uid, now) };
        self.put_pod(&name, Some(pod));
        if !is_ready {
            self.schedule(up_at, Event::Probe(name));
        }
    }

    pub fn scale(&mut self, set: &str, replicas: u32) {
        let old = self.cluster.sets[set].replicas;
        let place = |ordinal| format!("{set}-{ordinal}");
        (replicas..old).for_each(|ordinal| self.delete_pod(&place(ordinal)));
        let now = self.now;
        self.change(|cluster| {
            cluster.sets.get_mut(set).unwrap().replicas = replicas;
            cluster.falls.extend((old..replicas).map(|ordinal| (place(ordinal), now)));
            (replicas..old).for_each(|ordinal| _ = cluster.drained.remove(&place(ordinal)));
            cluster.taken_away.extend((replicas..old).map(place));
        });
        self.cluster.owed.extend((old..replicas).map(place));
        self.reconcile_sets();
    }

    /// Gives the node of a DaemonSet's place a `NoSchedule` taint, or takes it away.
    pub fn taint(&mut self, place: &str, tainted: bool) {
        let (now, was) = (self.now, self.cluster.tainted.contains_key(place));
        if self.cluster.kind(place) != Kind::DaemonSet || was == tainted {
            return;
        }
        self.change(|cluster| {
            if tainted {
                cluster.tainted.insert(place.to_owned(), now);
                cluster.ever_tainted.insert(place.to_owned());
            } else {
                cluster.falls.extend((!cluster.wants(place)).then(|| (place.to_owned(), now)));
                cluster.tainted.remove(place);
            }
        });
        self.owe_pod(place.to_owned());
    }

    /// As `kubectl rollout restart` does.
    pub fn revise(&mut self, set: &str) {
        let now = self.now;
        self.change(|cluster| cluster.sets.get_mut(set).unwrap().revised = now);
        self.reconcile_sets();
    }

    /// Changes the template as under `OnDelete`, so that no pod is replaced for it.
    pub fn set_template(&mut self, set: &str, template: u32) {
        let now = self.now;
        if self.cluster.can_roll(set) && self.cluster.sets[set].template.0 != template {
            self.change(|cluster| cluster.sets.get_mut(set).unwrap().template = (template, now));
        }
    }

    pub fn owe_pod(&mut self, place: String) {
        self.cluster.owed.insert(place);
        self.reconcile_sets();
    }

    /// One pass of the workloads' controllers.
    pub fn reconcile_sets(&mut self) {
        let up_to = |world: &Self, set: &str, end: u32| {
            let mut places = (0..end).map(|n| format!("{set}-{n}"));
            places.all(|it| !world.cluster.wants(&it) || world.cluster.looks_up(&it, world.now))
        };
        for place in std::mem::take(&mut self.cluster.owed) {
            if self.cluster.holder(&place).is_some() || !self.cluster.wants(&place) {
                continue;
            }
            let ordered = self.cluster.ordered && self.cluster.kind(&place) == Kind::StatefulSet;
            if !ordered || up_to(self, set_of(&place), ordinal(&place)) {
                self.recreate_pod(&place);
            } else {
                self.cluster.owed.insert(place);
            }
        }
        let revised =
            self.cluster.sets.iter().filter(|(_, set)| set.revised > Timestamp::UNIX_EPOCH);
        let steady = revised.filter(|(name, set)| up_to(self, name, set.replicas));
        let next: Vec<_> =
            steady.filter_map(|(set, _)| self.cluster.outdated(set).map(place_of)).collect();
        next.iter().for_each(|place| self.evict(place));
    }

    pub fn put_pod(&mut self, name: &str, pod: Option<Pod>) {
        let (now, place) = (self.now, place_of(name));
        if self.cluster.pods.get(name) == pod.as_ref() {
            return;
        }
        self.tell(|| format!("pod {name} is {pod:?}"));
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
            if cluster.looks_up(&place, now) {
                cluster.falls.insert(place, now);
            }
            if pod.as_ref().is_none_or(|it| !it.labelled) && cluster.kind(name) != Kind::StatefulSet
            {
                cluster.taken_away.insert(name.to_owned());
            }
            match pod {
                Some(pod) => cluster.pods.insert(name.to_owned(), pod),
                None => cluster.pods.remove(name),
            };
        });
    }
}
