//! A pod that weighs what a database's does: about 5 kB as the API server sends it.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};
use kube_tasks_tests::cassandra::Node;
use serde_json::{Value, json};

use crate::case::PORT;

pub fn manifest(set: &StatefulSet, node: &Node) -> Value {
    let mut labels = json!(set.labels());
    labels["statefulset.kubernetes.io/pod-name"] = json!(node.name());
    labels["cassandra.datastax.com/node-state"] = json!("Started");
    let variable = |n| json!({"name": format!("SETTING_{n}"), "value": format!("value-of-{n}")});
    let volumes = ["server-data", "server-config", "server-logs"];
    let mounts = volumes.map(|name| json!({"name": name, "mountPath": format!("/var/{name}")}));
    let probe = json!({"httpGet": {"path": "/api/v0/probes/readiness", "port": PORT}});
    json!({
        "metadata": {
            "name": node.name(),
            "labels": labels,
            "ownerReferences": [set.controller_owner_ref(&())],
        },
        "spec": {
            "nodeName": "worker",
            "volumes": volumes.map(|name| json!({"name": name, "emptyDir": {}})),
            "containers": [
                {"name": "server-system-logger", "image": "logger"},
                {
                    "name": "cassandra",
                    "image": "cassandra",
                    "ports": [{"name": PORT, "containerPort": node.address().port()}],
                    "env": (0..6).map(variable).collect::<Value>(),
                    "volumeMounts": mounts,
                    "readinessProbe": probe,
                },
            ],
        },
    })
}

pub fn status(node: &Node) -> Value {
    let container = |name| {
        json!({
            "name": name, "image": name, "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}},
        })
    };
    json!({"status": {
        "phase": "Running",
        "podIP": node.address().ip(),
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [container("cassandra"), container("server-system-logger")],
    }})
}
