//! Replaces a node with an empty one that streams its data anew.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube_tasks::http::PodHttp;
use kube_tasks::{Attempt, Context, Outcome, PodExecutor, Replace, Result, Work, async_trait};
use serde_json::{Value, json};

use crate::crd::{CassandraDatacenter, CassandraTask};

pub fn work(cx: &Context<CassandraTask>, http: PodHttp) -> Work {
    let work = Work::per_pod(Retire(cx.clone(), http)).repeatable().then(Replace::work());
    work.repair().max_in_flight(1).stop_on_failure().attempt_timeout(Duration::from_hours(72))
}

/// Has the datacenter's controller start the pod's successor as a replacement, and drains it.
struct Retire(Context<CassandraTask>, PodHttp);

#[async_trait]
impl PodExecutor for Retire {
    async fn start(&self, pod: &Pod, _: &Attempt) -> Result<Outcome> {
        if !self.0.patch_target_status(|datacenter| with_replacement(datacenter, pod)).await? {
            return Ok(Outcome::NotStarted("the datacenter's status has just changed".into()));
        }
        let mut containers = pod.status.iter().flat_map(|s| s.container_statuses.iter().flatten());
        if containers.any(|container| container.name == "cassandra" && container.ready) {
            // A node that cannot be drained needs its replacement all the more.
            let drain = self.1.post(pod, "/api/v0/ops/node/drain");
            let _ = drain.timeout(Duration::from_secs(120)).send().await;
        }
        Ok(Outcome::Succeeded)
    }
}

fn with_replacement(datacenter: CassandraDatacenter, pod: &Pod) -> Value {
    let status = datacenter.status.unwrap_or_default();
    let mut pods = status.node_replacements.unwrap_or_default();
    if !pods.contains(&pod.name_any()) {
        pods.push(pod.name_any());
    }
    let mut conditions = status.conditions.unwrap_or_default();
    conditions.retain(|old| old["type"] != "ReplacingNodes" || old["status"] == "True");
    if !conditions.iter().any(|old| old["type"] == "ReplacingNodes") {
        conditions.push(json!({
            "type": "ReplacingNodes", "status": "True", "reason": "", "message": "",
            "lastTransitionTime": format!("{:.0}", Timestamp::now()),
        }));
    }
    json!({"nodeReplacements": pods, "conditions": conditions})
}
