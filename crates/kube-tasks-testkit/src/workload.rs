use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::serde::Serialize;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::PostParams;
use kube::{Api, Resource};
use serde_json::{Value, json};

use crate::{Namespace, RealNode, Result, eventually};

/// From [`Namespace::stateful_set`].
pub type StatefulSetBuilder = WorkloadBuilder<StatefulSet>;
/// From [`Namespace::deployment`].
pub type DeploymentBuilder = WorkloadBuilder<Deployment>;
/// From [`Namespace::daemon_set`].
pub type DaemonSetBuilder = WorkloadBuilder<DaemonSet>;

/// A StatefulSet, Deployment or DaemonSet to be created.
///
/// On the simulated node its container has a readiness probe that fails within a second. On the
/// real node it has none.
///
/// ```no_run
/// # async fn example(namespace: &kube_tasks_testkit::Namespace) -> kube_tasks_testkit::Result<()> {
/// let set = namespace.stateful_set("db", 3).label("rack", "a").port("admin", 8080).create().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct WorkloadBuilder<K> {
    api: Api<K>,
    name: String,
    labels: BTreeMap<String, String>,
    pod_labels: BTreeMap<String, String>,
    ports: Vec<Value>,
    spec: Value,
    pod_spec: Value,
    container: Value,
    host_paths: Vec<(String, String)>,
}

impl<K> WorkloadBuilder<K> {
    pub(crate) fn new(namespace: &Namespace, name: &str, spec: Value) -> Self
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        // Without a probe, the engine gives each pod half a minute to settle.
        let probe =
            json!({"exec": {"command": ["true"]}, "periodSeconds": 1, "failureThreshold": 1});
        let probe = namespace.kubelet.is_some().then_some(probe);
        Self {
            api: namespace.api(),
            name: name.to_owned(),
            labels: BTreeMap::from([("app".to_owned(), name.to_owned())]),
            pod_labels: BTreeMap::new(),
            ports: Vec::new(),
            spec,
            pod_spec: json!({}),
            container: json!({"name": "main", "image": RealNode::BUSYBOX, "readinessProbe": probe}),
            host_paths: Vec::new(),
        }
    }

    /// Sets a label on the workload, its selector and its pods.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Sets a label on the pods alone. A pod that loses it still belongs to the workload.
    pub fn pod_label(mut self, key: &str, value: &str) -> Self {
        self.pod_labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Sets a field of the pods' spec, such as `tolerations` or `terminationGracePeriodSeconds`.
    pub fn pod_spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.pod_spec[field] = value.into();
        self
    }

    /// Adds a named port to the pods' one container, `main`.
    pub fn port(mut self, name: &str, port: u16) -> Self {
        self.ports.push(json!({"name": name, "containerPort": port}));
        self
    }

    /// Sets a field of that container, such as `image`, `command` or `readinessProbe`. Without any,
    /// it idles in [`RealNode::BUSYBOX`]. `Value::Null` removes a field.
    pub fn container(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.container[field] = value.into();
        self
    }

    /// Mounts a directory of the node at `path`, and creates it if it is missing. All the pods share
    /// it, and it outlives them.
    pub fn host_path(mut self, dir: impl AsRef<Path>, path: &str) -> Self {
        self.host_paths.push((dir.as_ref().to_string_lossy().into_owned(), path.to_owned()));
        self
    }

    /// Sets how long a pod must stay Ready before it counts as available.
    pub fn min_ready_seconds(mut self, seconds: u16) -> Self {
        self.spec["minReadySeconds"] = json!(seconds);
        self
    }

    /// Creates the workload and waits until all its pods are available, which takes a cluster with
    /// controller manager and node.
    pub async fn create(self) -> Result<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let (api, name) = (self.api.clone(), self.name.clone());
        let workload = serde_json::from_value(self.manifest()).map_err(kube::Error::SerdeError)?;
        api.create(&PostParams::default(), &workload).await?;
        eventually(&format!("the pods of {} {name} to be up", K::kind(&())), || async {
            api.get(&name).await.ok().filter(|workload| is_up(&json!(workload)))
        })
        .await
    }

    fn manifest(self) -> Value {
        let Self { name, labels, mut pod_labels, ports, host_paths, .. } = self;
        let Self { mut spec, mut pod_spec, mut container, .. } = self;
        let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
        for (index, (dir, path)) in host_paths.iter().enumerate() {
            let name = format!("host-{index}");
            volumes.push(
                json!({"name": name, "hostPath": {"path": dir, "type": "DirectoryOrCreate"}}),
            );
            mounts.push(json!({"name": name, "mountPath": path}));
        }
        for (field, items) in [("ports", ports), ("volumeMounts", mounts)] {
            if !items.is_empty() {
                container[field] = items.into();
            }
        }
        pod_labels.extend(labels.clone());
        pod_spec["containers"] = json!([container]);
        if !volumes.is_empty() {
            pod_spec["volumes"] = volumes.into();
        }
        spec["selector"] = json!({"matchLabels": labels});
        spec["template"] = json!({"metadata": {"labels": pod_labels}, "spec": pod_spec});
        json!({"metadata": {"name": name, "labels": labels}, "spec": spec})
    }
}

impl StatefulSetBuilder {
    /// Uses the `OnDelete` update strategy.
    pub fn on_delete(mut self) -> Self {
        self.spec["updateStrategy"] = json!({"type": "OnDelete"});
        self
    }

    /// Uses Kubernetes' default `podManagementPolicy`, `OrderedReady`: a pod is created only while
    /// all those before it are available. Without this the set is `Parallel`, which starts sooner.
    pub fn ordered_ready(mut self) -> Self {
        self.spec["podManagementPolicy"] = json!("OrderedReady");
        self
    }
}

impl DeploymentBuilder {
    /// Each is a number or a percentage. Both default to `"25%"`, which lets no pod be down with
    /// fewer than four replicas.
    pub fn rolling_update(
        mut self,
        max_surge: impl Into<Value>,
        max_unavailable: impl Into<Value>,
    ) -> Self {
        let pace = json!({"maxSurge": max_surge.into(), "maxUnavailable": max_unavailable.into()});
        self.spec["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": pace});
        self
    }

    /// Uses the `Recreate` strategy.
    pub fn recreate(mut self) -> Self {
        self.spec["strategy"] = json!({"type": "Recreate"});
        self
    }
}

impl DaemonSetBuilder {
    /// Uses the `OnDelete` update strategy.
    pub fn on_delete(mut self) -> Self {
        self.spec["updateStrategy"] = json!({"type": "OnDelete"});
        self
    }
}

fn is_up(workload: &Value) -> bool {
    let status = &workload["status"];
    let wanted =
        workload["spec"]["replicas"].as_u64().or(status["desiredNumberScheduled"].as_u64());
    let available = status["availableReplicas"].as_u64().or(status["numberAvailable"].as_u64());
    // A cluster without controllers never observes it.
    let is_empty = workload["spec"]["replicas"] == 0;
    is_empty || (status["observedGeneration"].is_number() && wanted == Some(available.unwrap_or(0)))
}
