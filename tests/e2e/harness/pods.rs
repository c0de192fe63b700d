//! What happens to a scene's pods, and what a test can do to them.

use std::collections::BTreeMap;
use std::ops::Deref;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks_testkit::{Cluster, Request, eventually};
use serde_json::{Value, json};

use super::Scene;

/// A StatefulSet's `podManagementPolicy`.
#[derive(Clone, Copy, Debug)]
pub enum Management {
    OrderedReady,
    Parallel,
}

impl Management {
    pub const BOTH: [Self; 2] = [Self::OrderedReady, Self::Parallel];
}

pub fn is_eviction(request: &Request) -> bool {
    request.subresource.as_deref() == Some("eviction")
}

impl Scene {
    /// With one StatefulSet, `db`, under this policy.
    pub async fn managed(replicas: u16, management: Management) -> Self {
        let scene = Self::empty().await;
        let set = scene.namespace.stateful_set("db", replicas).label("fleet", "db");
        let set = match management {
            Management::OrderedReady => set.ordered_ready(),
            Management::Parallel => set,
        };
        set.create().await.unwrap();
        scene
    }
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    /// The pods whose eviction the API server granted, in order.
    pub fn evicted(&self) -> Vec<String> {
        let writes = self.proxy.writes().into_iter();
        writes.filter(|w| is_eviction(w) && w.code == Some(201)).filter_map(|w| w.name).collect()
    }

    pub async fn until_evicted(&self, count: usize) {
        let enough = || async { (self.evicted().len() >= count).then_some(()) };
        eventually("an eviction", enough).await.unwrap();
    }

    pub async fn uids(&self) -> BTreeMap<String, String> {
        let pods = self.namespace.api::<Pod>().list(&Default::default()).await.unwrap();
        pods.iter().map(|pod| (pod.name_any(), pod.uid().unwrap())).collect()
    }

    /// Waits until the pod called `name` has another UID than `old`.
    pub async fn until_replaced(&self, name: &str, old: &str) {
        let replaced = || async { self.uids().await.remove(name).filter(|uid| uid != old) };
        eventually("a successor", replaced).await.unwrap();
    }

    /// Merges `spec` into that of a StatefulSet, and waits until its controller has seen it.
    pub async fn edit_set(&self, name: &str, spec: Value) {
        let (sets, patch) = (self.namespace.api::<StatefulSet>(), json!({ "spec": spec }));
        let set = sets.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
        let observed = || async {
            let status = sets.get(name).await.unwrap().status?;
            (status.observed_generation >= set.metadata.generation).then_some(())
        };
        eventually("the set's controller", observed).await.unwrap();
    }

    /// Makes the pod Ready since long ago.
    pub async fn mark_long_ready(&self, name: &str) {
        let since = "2020-01-01T00:00:00Z";
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
        let patch = Patch::Strategic(json!({"status": {"conditions": [ready]}}));
        self.namespace.api::<Pod>().patch_status(name, &Default::default(), &patch).await.unwrap();
    }

    /// Waits until the operator watches these resources, and then holds their events back.
    pub async fn stall_watches(&self, resources: &[&str]) {
        for &resource in resources {
            let watched = |r: &Request| r.resource == resource && r.uri.contains("watch");
            let watching = || async { self.proxy.requests().into_iter().find(watched) };
            eventually("a watch", watching).await.unwrap();
            self.proxy.watches_of(resource).hold();
        }
    }
}
