//! The Service and the StatefulSet of a cluster.

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Postgres;

const MEMBERS: usize = 3;

fn metadata(db: &Postgres) -> (Value, Value) {
    let labels = json!({"postgres.kube-tasks.io/cluster": db.name_any()});
    (json!({"name": db.name_any(), "ownerReferences": [db.controller_owner_ref(&())]}), labels)
}

pub fn service(db: &Postgres) -> Value {
    let (metadata, labels) = metadata(db);
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": labels});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
}

pub fn stateful_set(db: &Postgres) -> Value {
    let (name, (metadata, labels)) = (db.name_any(), metadata(db));
    let peers: Vec<_> = (0..MEMBERS).map(|n| format!("{name}-{n}.{name}")).collect();
    // The kubelet would expand `$(NAME)`.
    let setting = |(key, value): (&String, &String)| format!("--{key}={value}").replace('$', "$$");
    let container = json!({
        "name": "postgres",
        "image": db.spec.image,
        "command": ["sh", "-c", include_str!("start.sh"), "start"],
        "args": Vec::from_iter(db.spec.settings.iter().map(setting)),
        "env": [
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "PGHOST", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}},
            {"name": "PGUSER", "value": "postgres"},
            {"name": "PGDATA", "value": "/data/postgres"},
            {"name": "PEERS", "value": peers.join(",")},
        ],
        "ports": [{"name": "postgres", "containerPort": 5432}],
        "readinessProbe": {"exec": {"command": ["pg_isready"]}, "periodSeconds": 2},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let user = json!({"runAsUser": 999, "fsGroup": 999, "fsGroupChangePolicy": "OnRootMismatch"});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {
        "replicas": MEMBERS,
        "serviceName": name,
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"securityContext": user, "containers": [container]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }})
}
