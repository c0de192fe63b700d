//! The Service, the StatefulSet and the ConfigMap of a cluster.

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Postgres;

pub const CLUSTER_LABEL: &str = "postgres.kube-tasks.io/cluster";
const MEMBERS: usize = 3;

fn metadata(db: &Postgres) -> (Value, Value) {
    let labels = json!({CLUSTER_LABEL: db.name_any()});
    (json!({"name": db.name_any(), "ownerReferences": [db.controller_owner_ref(&())]}), labels)
}

pub fn service(db: &Postgres) -> Value {
    let (metadata, labels) = metadata(db);
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": labels});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
}

pub fn founded_name(db: &Postgres) -> String {
    format!("{}-founded", db.name_any())
}

/// Tells a member with an empty volume that the cluster has had data.
pub fn founded(db: &Postgres) -> Value {
    let (mut metadata, _) = metadata(db);
    metadata["name"] = founded_name(db).into();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"founded": "true"}})
}

pub fn arguments(db: &Postgres) -> Vec<String> {
    // The kubelet would expand `$(NAME)`.
    let setting = |(key, value): (&String, &String)| format!("--{key}={value}").replace('$', "$$");
    db.spec.settings.iter().map(setting).collect()
}

pub fn stateful_set(db: &Postgres) -> Value {
    let (name, (metadata, labels)) = (db.name_any(), metadata(db));
    let peers: Vec<_> = (0..MEMBERS).map(|n| format!("{name}-{n}.{name}")).collect();
    let founded = json!({"name": founded_name(db), "key": "founded", "optional": true});
    let container = json!({
        "name": "postgres",
        "image": db.spec.image,
        "command": ["sh", "-c", include_str!("start.sh"), "start"],
        "args": arguments(db),
        "env": [
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "PGHOST", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}},
            {"name": "PGUSER", "value": "postgres"},
            {"name": "PGDATA", "value": "/data/postgres"},
            {"name": "PEERS", "value": peers.join(",")},
            {"name": "FOUNDED", "valueFrom": {"configMapKeyRef": founded}},
        ],
        "terminationMessagePolicy": "FallbackToLogsOnError",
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
