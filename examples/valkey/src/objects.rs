//! The StatefulSet of a shard, and the labels that tell the shards apart.

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Valkey;

pub const CLUSTER_LABEL: &str = "valkey.kube-tasks.io/cluster";
pub const SHARD_LABEL: &str = "valkey.kube-tasks.io/shard";
/// A primary and its replica.
pub const MEMBERS: u16 = 2;

/// The number of the shard that a pod or a StatefulSet belongs to.
pub fn shard_of(object: &impl Resource) -> Option<u16> {
    object.labels().get(SHARD_LABEL)?.parse().ok()
}

pub fn set_name(db: &Valkey, shard: u16) -> String {
    format!("{}-{shard}", db.name_any())
}

pub fn stateful_set(db: &Valkey, shard: u16, replicas: i32) -> Value {
    let labels = json!({CLUSTER_LABEL: db.name_any(), SHARD_LABEL: shard.to_string()});
    let settings = db.spec.settings.iter().flat_map(|(key, it)| [format!("--{key}"), it.clone()]);
    // The kubelet would expand `$(NAME)`.
    let arguments = Vec::from_iter(settings.map(|word| word.replace('$', "$$")));
    let ping = r#"[ "$(REDISCLI_AUTH=$PASSWORD valkey-cli -h "$POD_IP" ping)" = PONG ]"#;
    let password = json!({"secretKeyRef": {"name": db.name_any(), "key": "password"}});
    let container = json!({
        "name": "valkey",
        "image": db.spec.image,
        "command": ["sh", "-c", include_str!("start.sh"), "start"],
        "args": arguments,
        "workingDir": "/data",
        "env": [
            {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "PASSWORD", "valueFrom": password},
        ],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "ports": [{"name": "valkey", "containerPort": 6379}],
        "readinessProbe": {"exec": {"command": ["sh", "-c", ping]}, "periodSeconds": 2},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let pod =
        json!({"securityContext": {"runAsUser": 999, "fsGroup": 999}, "containers": [container]});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    let owners = [db.controller_owner_ref(&())];
    let metadata =
        json!({"name": set_name(db, shard), "labels": labels, "ownerReferences": owners});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }})
}
