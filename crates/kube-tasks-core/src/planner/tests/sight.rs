//! What the API server shows of the cluster, and what an operator makes of it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde_json::json;

use super::cluster::{Cluster, Kind, Pod, Readiness, place_of, set_of, uid};
use crate::pods::{Health, ObservedPod, ObservedTarget, Pods, Probe};
use crate::workload::{REVISION, ReplicaSet, Workload};

/// One version of a target with all that belongs to it.
pub struct Sight {
    pub uid: String,
    pub frozen: Option<String>,
    expected: Option<usize>,
    workloads: Vec<Workload>,
    replica_sets: Vec<ReplicaSet>,
    pods: Vec<PodObject>,
    probe: Probe,
}

struct PodObject {
    metadata: ObjectMeta,
    selected: bool,
    health: Health,
    node: String,
}

impl Sight {
    pub fn has_strays(&self) -> bool {
        self.pods.iter().any(|pod| !pod.selected)
    }

    /// A pod that lacks the target's labels is found only if it is `followed`.
    pub fn pods(
        &self,
        followed: &BTreeSet<String>,
        previous: Option<&Pods>,
        now: Timestamp,
    ) -> Pods {
        let target = ObservedTarget {
            name: "Fleet db",
            metadata: &ObjectMeta { uid: Some(self.uid.clone()), ..ObjectMeta::default() },
            expected: self.expected,
            rolling: false,
            workloads: self.workloads.clone(),
            replica_sets: &self.replica_sets,
        };
        let is_found = |pod: &&PodObject| {
            pod.selected || pod.metadata.name.as_ref().is_some_and(|name| followed.contains(name))
        };
        let pods = self.pods.iter().filter(is_found).map(|pod| ObservedPod {
            trouble: None,
            metadata: &pod.metadata,
            selected: pod.selected,
            health: pod.health,
            min_ready: Some(Duration::ZERO),
            ended: false,
            node: Some(&pod.node),
            probe: self.probe,
            termination: Duration::ZERO,
        });
        Pods::new(target, pods, previous, now)
    }
}

impl Cluster {
    /// The target is all sets, or is `only` one of them itself.
    pub fn target_uid(&self, only: Option<&str>) -> Option<String> {
        only.map(|set| self.set_uid(set)).or(self.uid.clone())
    }

    /// A StatefulSet that is alone is the target.
    fn set_uid(&self, name: &str) -> String {
        let set = &self.sets[name];
        let own =
            self.uid.clone().filter(|_| self.sets.len() == 1 && set.kind == Kind::StatefulSet);
        own.unwrap_or_else(|| uid(format!("set-{name}-{}", set.incarnation)))
    }

    /// `None` while there is no target.
    pub fn sight(&self, only: Option<&str>, now: Timestamp) -> Option<Sight> {
        let mut sight = Sight {
            uid: self.target_uid(only)?,
            frozen: self.frozen.clone(),
            expected: self.expected,
            workloads: Vec::new(),
            replica_sets: Vec::new(),
            pods: Vec::new(),
            probe: match self.readiness {
                Readiness::Exact => Probe { lag: Duration::ZERO, proves_start: true },
                Readiness::Lags(lag) => Probe { lag, proves_start: true },
                Readiness::Unprobed => Probe::default(),
            },
        };
        for set in self.sets.keys().filter(|set| only.is_none_or(|only| only == *set)) {
            let (workload, replica_set) = self.workload(set, now);
            for (name, pod) in self.pods.iter().filter(|(name, _)| set_of(name) == set) {
                let owner = replica_set.as_ref().filter(|_| !pod.retired);
                let mut owner = owner.map_or(&workload.id, |it| &it.id).owner_reference();
                owner.controller = Some(true);
                let ready_since = pod.ready_since.map(|since| since + self.skew);
                sight.pods.push(PodObject {
                    metadata: ObjectMeta {
                        owner_references: Some(vec![owner]),
                        ..self.metadata(name, pod)
                    },
                    selected: pod.labelled || only.is_some(),
                    health: Health { ready_since, restarts: pod.restarts },
                    node: place_of(name),
                });
            }
            sight.workloads.push(workload);
            sight.replica_sets.extend(replica_set);
        }
        Some(sight)
    }

    fn metadata(&self, name: &str, pod: &Pod) -> ObjectMeta {
        let revision = if pod.created < self.sets[set_of(name)].revised { "old" } else { "new" };
        let created = Timestamp::from_second((pod.created - self.skew).as_second()).unwrap();
        ObjectMeta {
            name: Some(name.to_owned()),
            generate_name: Some(format!("{}-", set_of(name))),
            uid: Some(pod.uid.clone()),
            creation_timestamp: Some(Time(created)),
            labels: Some([(REVISION.into(), revision.into())].into()),
            ..ObjectMeta::default()
        }
    }

    fn workload(&self, name: &str, now: Timestamp) -> (Workload, Option<ReplicaSet>) {
        let set = &self.sets[name];
        let pods = || self.pods.iter().filter(|(pod, it)| set_of(pod) == name && !it.retired);
        let available = pods().filter(|(pod, _)| self.is_available(pod, now)).count();
        let updated = pods().filter(|(_, pod)| pod.created >= set.revised).count();
        let deployment = |strategy| {
            let status = json!({
                "replicas": pods().count(), "updatedReplicas": updated, "availableReplicas": available,
            });
            ("Deployment", json!({"spec": {"strategy": strategy}, "status": status}))
        };
        let (kind, mut data) = match set.kind {
            Kind::StatefulSet => {
                let policy = if self.ordered { "OrderedReady" } else { "Parallel" };
                let status = json!({"updateRevision": "new", "availableReplicas": available});
                ("StatefulSet", json!({"spec": {"podManagementPolicy": policy}, "status": status}))
            }
            Kind::Deployment(down) => {
                deployment(json!({"rollingUpdate": {"maxUnavailable": down, "maxSurge": 1}}))
            }
            Kind::Recreate => deployment(json!({"type": "Recreate"})),
            Kind::DaemonSet => {
                let nodes = (0..set.replicas).map(|n| format!("{name}-{n}"));
                let tainted = pods().filter(|(pod, _)| self.tainted.contains_key(&place_of(pod)));
                let status = json!({
                    "desiredNumberScheduled": nodes.filter(|it| !self.tainted.contains_key(it)).count(),
                    "numberMisscheduled": tainted.count(), "numberAvailable": available,
                    "currentNumberScheduled": pods().count(), "updatedNumberScheduled": updated,
                });
                ("DaemonSet", json!({"status": status}))
            }
        };
        data["spec"]["replicas"] = set.replicas.into();
        data["spec"]["minReadySeconds"] = self.min_ready.as_secs().into();
        let named =
            |uid| ObjectMeta { name: Some(name.into()), uid: Some(uid), ..Default::default() };
        let replica_set = (kind == "Deployment").then(|| {
            let (api_version, uid) = ("apps/v1".into(), self.set_uid(name));
            let own = ReplicaSet::read(&named(format!("rs-{uid}")), &data);
            let (kind, name) = (kind.into(), name.into());
            let controller = Some(crate::workload::WorkloadId { api_version, kind, name, uid });
            ReplicaSet { controller, ..own }
        });
        let workload =
            Workload::read(kind, &named(self.set_uid(name)), &data, replica_set.as_slice());
        (workload.unwrap(), replica_set)
    }
}
