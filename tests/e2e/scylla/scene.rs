use std::ops::Deref;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Service;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use crate::harness::{Installed, upstream_dir, upstream_fixture};
use crate::jobs::running_pod;

pub const PROGRAM: &str = "scylla-operator";
pub const CURRENT: &str = "internal.scylla-operator.scylladb.com/current-token-ring-hash";
pub const CLEANED: &str = "internal.scylla-operator.scylladb.com/last-cleaned-up-token-ring-hash";
pub const PROGRESSING: &str = "JobControllerProgressing";
pub const DEGRADED: &str = "JobControllerDegraded";

/// A healthy ScyllaCluster with one rack, whose Services and status the test writes.
pub struct Scene<C = &'static Cluster> {
    pub namespace: Namespace,
    pub installed: Installed<C>,
    pub clusters: Api<DynamicObject>,
    pub jobs: Api<Job>,
    pub name: String,
    /// A member's Service without its index.
    prefix: String,
}

pub fn upstream(file: &str) -> Option<Vec<Value>> {
    let text = upstream_dir().map(|_| upstream_fixture(&format!("scylla/{file}")))?;
    Some(serde_saphyr::from_multiple(&text).unwrap())
}

/// Upstream's if it is at hand, and otherwise one that takes anything.
fn crd() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let lenient = json!({
        "metadata": {"name": "scyllaclusters.scylla.scylladb.com"},
        "spec": {
            "group": "scylla.scylladb.com",
            "names": {"kind": "ScyllaCluster", "plural": "scyllaclusters"},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}},
            }],
        },
    });
    upstream("scylla.scylladb.com_scyllaclusters.yaml").map_or(lenient, |mut crds| crds.remove(0))
}

pub fn manifest(name: &str, members: u16, placement: Value) -> Value {
    let rack = json!({"name": "r", "members": members, "placement": placement});
    json!({
        "apiVersion": "scylla.scylladb.com/v1",
        "kind": "ScyllaCluster",
        "metadata": {"name": name},
        "spec": {"datacenter": {"name": "dc", "racks": [rack]}},
    })
}

impl Scene {
    pub async fn new(members: u16) -> Self {
        Self::of(manifest("db", members, json!({}))).await
    }

    pub async fn of(manifest: Value) -> Self {
        Self::on(Cluster::shared().await.unwrap(), manifest).await
    }
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    pub async fn on(cluster: C, mut manifest: Value) -> Self {
        cluster.install_crd(serde_json::from_value(crd()).unwrap()).await.unwrap();
        let namespace = cluster.namespace("scylla").await.unwrap();
        let kind = GroupVersionKind::gvk("scylla.scylladb.com", "v1", "ScyllaCluster");
        let kind = ApiResource::from_gvk(&kind);
        let clusters = Api::namespaced_with(namespace.client(), namespace.name(), &kind);
        manifest["metadata"]["namespace"] = namespace.name().into();
        let object: DynamicObject = serde_json::from_value(manifest.clone()).unwrap();
        clusters.create(&Default::default(), &object).await.unwrap();
        let (name, datacenter) = (object.name_any(), &manifest["spec"]["datacenter"]);
        let parts = [&datacenter["name"], &datacenter["racks"][0]["name"]];
        let prefix = format!("{name}-{}", parts.map(|part| part.as_str().unwrap()).join("-"));
        let installed = Installed::new(cluster, &namespace, PROGRAM).await;
        let scene = Self { jobs: namespace.api(), namespace, installed, clusters, name, prefix };
        scene.set_condition("Available", true, "AsExpected").await;
        scene.set_condition("Degraded", false, "AsExpected").await;
        scene
    }

    pub async fn cluster(&self) -> Value {
        json!(self.clusters.get(&self.name).await.unwrap())
    }

    /// Writes status as upstream's operator does: whole, and under a resourceVersion.
    pub async fn set_condition(&self, type_: &str, holds: bool, reason: &str) {
        let write = || async {
            let cluster = self.cluster().await;
            let mut list = cluster["status"]["conditions"].as_array().cloned().unwrap_or_default();
            list.retain(|condition| condition["type"] != type_);
            list.push(json!({
                "type": type_, "status": if holds { "True" } else { "False" }, "reason": reason,
                "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z",
            }));
            let metadata = &cluster["metadata"];
            let patch = Patch::Merge(json!({
                "metadata": {"resourceVersion": metadata["resourceVersion"]},
                "status": {"observedGeneration": metadata["generation"], "conditions": list},
            }));
            self.clusters.patch_status(&self.name, &Default::default(), &patch).await.ok()
        };
        eventually("a status write", write).await.unwrap();
    }

    pub async fn condition(&self, type_: &str) -> Value {
        let mut list = self.cluster().await["status"]["conditions"].as_array().unwrap().clone();
        list.retain(|condition| condition["type"] == type_);
        list.pop().unwrap_or_default()
    }

    /// Waits until the condition, as JSON text, has `text`.
    pub async fn until(&self, type_: &str, text: &str) -> Value {
        let has =
            || async { Some(self.condition(type_).await).filter(|c| c.to_string().contains(text)) };
        match eventually("", has).await {
            Ok(condition) => condition,
            Err(_) => panic!("{type_} never said {text}: {}", self.cluster().await["status"]),
        }
    }

    pub fn service(&self, member: u16) -> String {
        format!("{}-{member}", self.prefix)
    }

    pub fn job_name(&self, member: u16) -> String {
        kube_tasks::names::object(&format!("cleanup-{}", self.service(member)))
    }

    /// Creates the member's Service if need be, and sets these annotations.
    pub async fn annotate(&self, member: u16, annotations: Value) {
        let (api, name) = (self.namespace.api::<Service>(), self.service(member));
        let metadata = json!({"name": name, "labels": {"scylla/cluster": self.name}, "annotations": annotations});
        let service = json!({"metadata": metadata, "spec": {"clusterIP": "None"}});
        if api.patch(&name, &Default::default(), &Patch::Merge(&service)).await.is_err() {
            api.create(&Default::default(), &serde_json::from_value(service).unwrap())
                .await
                .unwrap();
        }
    }

    pub async fn dirty(&self, member: u16) {
        self.annotate(member, json!({CURRENT: "new", CLEANED: "old"})).await;
    }

    pub async fn until_cleaned(&self, member: u16, ring: &str) {
        let cleaned = || async {
            let service = self.namespace.api::<Service>().get(&self.service(member)).await.unwrap();
            service.annotations().get(CLEANED).filter(|hash| *hash == ring).map(drop)
        };
        eventually(&format!("member {member} to be clean for {ring}"), cleaned).await.unwrap();
    }

    /// Waits for a Job of the member that is not `earlier`.
    pub async fn job_after(&self, member: u16, earlier: &Value) -> Value {
        let found = || async {
            let job = json!(self.jobs.get(&self.job_name(member)).await.ok()?);
            (job["metadata"]["uid"] != earlier["metadata"]["uid"]).then_some(job)
        };
        eventually(&format!("a Job for member {member}"), found).await.unwrap()
    }

    pub async fn job(&self, member: u16) -> Value {
        self.job_after(member, &Value::Null).await
    }

    pub async fn job_names(&self) -> Vec<String> {
        self.jobs.list(&Default::default()).await.unwrap().iter().map(Job::name_any).collect()
    }

    pub async fn until_jobs(&self, names: &[&str]) {
        let only = || async { (self.job_names().await == names).then_some(()) };
        eventually(&format!("the Jobs {names:?}"), only).await.unwrap();
    }

    pub async fn finish(&self, member: u16) {
        let pod = running_pod(&self.namespace, &self.job_name(member)).await;
        self.namespace.pod(&pod).exit(0).await.unwrap();
    }
}
