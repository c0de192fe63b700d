//! The Job that cleans up one node.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Affinity;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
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
    let labels = BTreeMap::from(
        [
            (CLUSTER_LABEL, cluster.name_any()),
            ("scylla-operator.scylladb.com/node-job", service.to_owned()),
            ("scylla-operator.scylladb.com/node-job-type", "Cleanup".to_owned()),
        ]
        .map(|(key, value)| (key.to_owned(), value)),
    );
    // A pod that has the members' anti-affinity, or that matches it, needs a node of its own, and
    // then keeps a new member off that node.
    let affinity = Affinity { pod_anti_affinity: None, ..rack.placement.affinity.clone() };
    let mut pod_labels = labels.clone();
    if repels_members(cluster, &labels) {
        pod_labels.remove(CLUSTER_LABEL);
    }
    let (namespace, cluster) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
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
            "metadata": {"labels": pod_labels, "annotations": {RING_HASH: ring}},
            "spec": {
                "restartPolicy": "OnFailure",
                "tolerations": rack.placement.tolerations,
                "affinity": affinity,
                "containers": [container],
                "volumes": [{"name": VOLUME, "secret": {"secretName": format!("{cluster}-auth-token")}}],
            },
        }},
    }))?)
}

/// Whether the members of some rack may not run beside a pod with these labels.
fn repels_members(cluster: &ScyllaCluster, labels: &BTreeMap<String, String>) -> bool {
    let racks = cluster.spec.datacenter.racks.iter();
    let rules = racks.filter_map(|rack| rack.placement.affinity.pod_anti_affinity.clone());
    let terms = rules.filter_map(|it| it.required_during_scheduling_ignored_during_execution);
    let mut selectors =
        terms.flatten().filter_map(|it| Selector::try_from(it.label_selector?).ok());
    selectors.any(|selector| selector.matches(labels))
}
