//! The Job that cleans up one node.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube_tasks::{Result, names};
use serde_json::json;

use crate::crd::{Rack, ScyllaCluster};

pub const CLUSTER_LABEL: &str = "scylla/cluster";
pub const RING_HASH: &str = "internal.scylla-operator.scylladb.com/cleanup-token-ring-hash";
const AUTH_CONFIG: &str = "/etc/scylla-cleanup-job/auth-token.yaml";
const VOLUME: &str = "scylla-manager-agent-token";

pub fn name(service: &str) -> String {
    names::object(&format!("cleanup-{service}"))
}

pub fn build(
    cluster: &ScyllaCluster,
    rack: &Rack,
    service: &str,
    ring: &str,
    image: &str,
) -> Result<Job> {
    let (namespace, cluster) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
    let labels = json!({
        CLUSTER_LABEL: cluster,
        "scylla-operator.scylladb.com/node-job": service,
        "scylla-operator.scylladb.com/node-job-type": "Cleanup",
    });
    let container = json!({
        "name": "cleanup",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": [
            "cleanup-job",
            format!("--manager-auth-config-path={AUTH_CONFIG}"),
            format!("--node-address={service}.{namespace}.svc"),
        ],
        "volumeMounts": [
            {"name": VOLUME, "readOnly": true, "mountPath": AUTH_CONFIG, "subPath": "auth-token.yaml"},
        ],
    });
    Ok(serde_json::from_value(json!({
        "metadata": {"name": name(service), "labels": labels, "annotations": {RING_HASH: ring}},
        "spec": {"template": {
            "metadata": {"labels": labels, "annotations": {RING_HASH: ring}},
            "spec": {
                "restartPolicy": "OnFailure",
                "tolerations": rack.placement.tolerations,
                "affinity": rack.placement.affinity,
                "containers": [container],
                "volumes": [{"name": VOLUME, "secret": {"secretName": format!("{cluster}-auth-token")}}],
            },
        }},
    }))?)
}
