//! A pod that weighs what a database's does: about 5 kB as the API server sends it.

use std::net::SocketAddrV4;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, from_value, json};

use crate::case::{PORT, SHARD};

/// What it takes to create one pod, and to create it again.
pub struct Template {
    pub set: Arc<StatefulSet>,
    pub name: String,
    pub address: SocketAddrV4,
}

impl Template {
    pub async fn create(&self, pods: &Api<Pod>) -> kube::Result<()> {
        let pod = from_value(manifest(self)).map_err(kube::Error::SerdeError)?;
        pods.create(&Default::default(), &pod).await.map(drop)
    }

    pub async fn make_ready(&self, pods: &Api<Pod>) -> kube::Result<()> {
        let patch = Patch::Merge(status(self.address));
        pods.patch_status(&self.name, &Default::default(), &patch).await.map(drop)
    }
}

fn manifest(Template { set, name, address }: &Template) -> Value {
    let mut labels = json!(set.labels());
    labels["statefulset.kubernetes.io/pod-name"] = json!(name);
    labels["cassandra.datastax.com/node-state"] = json!("Started");
    labels[SHARD] = json!((ordinal(name) / 2).to_string());
    let variable = |n| json!({"name": format!("SETTING_{n}"), "value": format!("value-of-{n}")});
    let volumes = ["server-data", "server-config", "server-logs"];
    let mounts = volumes.map(|name| json!({"name": name, "mountPath": format!("/var/{name}")}));
    let probe = json!({"httpGet": {"path": "/api/v0/probes/readiness", "port": PORT}});
    json!({
        "metadata": {
            "name": name,
            "labels": labels,
            "ownerReferences": [set.controller_owner_ref(&())],
        },
        "spec": {
            "nodeName": "worker",
            // No kubelet would confirm a graceful deletion.
            "terminationGracePeriodSeconds": 0,
            "volumes": volumes.map(|name| json!({"name": name, "emptyDir": {}})),
            "containers": [
                {"name": "server-system-logger", "image": "logger"},
                {
                    "name": "cassandra",
                    "image": "cassandra",
                    "ports": [{"name": PORT, "containerPort": address.port()}],
                    "env": (0..6).map(variable).collect::<Value>(),
                    "volumeMounts": mounts,
                    "readinessProbe": probe,
                },
            ],
        },
    })
}

fn ordinal(name: &str) -> usize {
    name.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

fn status(address: SocketAddrV4) -> Value {
    let container = |name| {
        json!({
            "name": name, "image": name, "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}},
        })
    };
    json!({"status": {
        "phase": "Running",
        "podIP": address.ip(),
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [container("cassandra"), container("server-system-logger")],
    }})
}
