use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::{RealNode, Result, eventually};

/// A StatefulSet to be created, from [`Namespace::stateful_set`](crate::Namespace::stateful_set).
///
/// ```no_run
/// # async fn example(namespace: &kube_tasks_testkit::Namespace) -> kube_tasks_testkit::Result<()> {
/// let set = namespace.stateful_set("db", 3).label("rack", "a").port("admin", 8080).create().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct StatefulSetBuilder {
    api: Api<StatefulSet>,
    name: String,
    replicas: u16,
    labels: BTreeMap<String, String>,
    ports: Vec<Value>,
    spec: Value,
    container: Value,
    host_paths: Vec<(String, String)>,
}

impl StatefulSetBuilder {
    pub(crate) fn new(api: Api<StatefulSet>, name: &str, replicas: u16) -> Self {
        let labels = BTreeMap::from([("app".to_owned(), name.to_owned())]);
        Self {
            api,
            name: name.to_owned(),
            replicas,
            labels,
            ports: Vec::new(),
            spec: json!({"podManagementPolicy": "Parallel"}),
            container: json!({"name": "main", "image": RealNode::BUSYBOX}),
            host_paths: Vec::new(),
        }
    }

    /// Sets a label on the StatefulSet, its selector and its pods.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Adds a named port to the pods' one container, `main`.
    pub fn port(mut self, name: &str, port: u16) -> Self {
        self.ports.push(json!({"name": name, "containerPort": port}));
        self
    }

    /// Sets a field of that container, such as `image`, `command` or `readinessProbe`. Without any,
    /// it idles in [`RealNode::BUSYBOX`].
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

    /// Sets how long a pod must stay Ready before it counts as available.
    pub fn min_ready_seconds(mut self, seconds: u16) -> Self {
        self.spec["minReadySeconds"] = json!(seconds);
        self
    }

    /// Creates the StatefulSet and waits until all its pods are available, which takes a cluster
    /// with controller manager and node.
    pub async fn create(self) -> Result<StatefulSet> {
        let Self { api, name, replicas, labels, ports, mut spec, mut container, host_paths } = self;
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
        spec["replicas"] = json!(replicas);
        spec["serviceName"] = json!(name);
        spec["selector"] = json!({"matchLabels": labels});
        spec["template"] = json!({
            "metadata": {"labels": labels},
            "spec": {"containers": [container], "volumes": volumes},
        });
        let manifest = json!({"metadata": {"name": name, "labels": labels}, "spec": spec});
        let set = serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?;
        api.create(&PostParams::default(), &set).await?;
        eventually(&format!("the {replicas} pods of StatefulSet {name} to be up"), || async {
            let set = api.get(&name).await.ok()?;
            let available = set.status.as_ref()?.available_replicas.unwrap_or(0);
            (available == i32::from(replicas)).then_some(set)
        })
        .await
    }
}
