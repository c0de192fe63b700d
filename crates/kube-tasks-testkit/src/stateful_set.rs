use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::{Result, eventually};

/// A StatefulSet to be created, from [`Namespace::stateful_set`](crate::Namespace::stateful_set).
#[derive(Debug)]
#[must_use]
pub struct StatefulSetBuilder {
    api: Api<StatefulSet>,
    name: String,
    replicas: u16,
    labels: BTreeMap<String, String>,
    ports: Vec<Value>,
    strategy: &'static str,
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
            strategy: "RollingUpdate",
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

    /// Uses the `OnDelete` update strategy.
    pub fn on_delete(mut self) -> Self {
        self.strategy = "OnDelete";
        self
    }

    /// Creates the StatefulSet and waits until all its pods are Ready, which takes a cluster with
    /// controller manager and node.
    pub async fn create(self) -> Result<StatefulSet> {
        let Self { api, name, replicas, labels, ports, strategy } = self;
        let manifest = json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "replicas": replicas,
                "serviceName": name,
                "podManagementPolicy": "Parallel",
                "updateStrategy": {"type": strategy},
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "main", "image": "testkit.invalid/none", "ports": ports}]},
                },
            },
        });
        let set = serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?;
        api.create(&PostParams::default(), &set).await?;
        eventually(&format!("the {replicas} pods of StatefulSet {name} to be Ready"), || async {
            let set = api.get(&name).await.ok()?;
            (set.status.as_ref()?.ready_replicas.unwrap_or(0) == i32::from(replicas)).then_some(set)
        })
        .await
    }
}
