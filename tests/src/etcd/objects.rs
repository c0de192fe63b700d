//! The StatefulSet and the Pods that stand for the local processes.

use anyhow::Result;
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use kube_tasks_testkit::Namespace;
use serde_json::{Value, from_value, json};

use super::Member;

pub(super) fn pod(set: &str, name: &str, client_port: u16) -> Result<Pod> {
    Ok(from_value(json!({
        "metadata": {"name": name, "labels": {"app": set}},
        "spec": pod_spec(client_port),
        "status": {
            "phase": "Running",
            "podIP": "127.0.0.1",
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))?)
}

fn pod_spec(client_port: u16) -> Value {
    json!({
        // A simulated node leaves alone the pods of another node.
        "nodeName": "localhost",
        "containers": [{
            "name": "etcd",
            "image": "testkit.invalid/none",
            "ports": [{"name": "client", "containerPort": client_port}],
        }],
    })
}

pub(super) async fn create(namespace: &Namespace, name: &str, members: &[Member]) -> Result<()> {
    // Pods first, or a controller manager would make its own.
    let (pods, patch) = (namespace.api::<Pod>(), PatchParams::default());
    for Member { pod, .. } in members {
        pods.create(&PostParams::default(), pod).await?;
        let status = Patch::Merge(json!({"status": pod.status}));
        pods.patch_status(&pod.name_any(), &patch, &status).await?;
    }
    let set = from_value(json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": members.len(),
            "serviceName": name,
            "updateStrategy": {"type": "OnDelete"},
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec(2379)},
        },
    }))?;
    let set: StatefulSet = namespace.api().create(&PostParams::default(), &set).await?;
    let adoption = json!({"metadata": {"ownerReferences": [set.controller_owner_ref(&())]}});
    for member in members {
        pods.patch(member.name(), &patch, &Patch::Merge(&adoption)).await?;
    }
    Ok(())
}
