//! Replaces a node with an empty one that streams its data anew.

use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube_tasks::executors::DeletePodAndVolumes;
use kube_tasks::http::PodHttp;
use kube_tasks::rbac::rule;
use kube_tasks::{Attempt, Context, Error, Outcome, PodExecutor, Result, Work, async_trait};
use serde_json::{Value, json};

use crate::crd::{CassandraDatacenter, CassandraTask};

/// As many as a [`DeletePodAndVolumes`] deletes.
const MOST_CLAIMS: usize = 6;

pub fn rules() -> Vec<PolicyRule> {
    let own = [
        rule("apps", &["statefulsets"], &["get"]),
        rule("cassandra.datastax.com", &["cassandradatacenters/status"], &["patch"]),
    ];
    DeletePodAndVolumes::new().work().rules().into_iter().chain(own).collect()
}

pub fn work(cx: &Context<CassandraTask>, http: PodHttp) -> Work {
    let work = Work::per_pod(Retire(cx.clone(), http))
        .repeatable()
        .then(DeletePodAndVolumes::new().work());
    // A new pod is Ready only once its node has joined the ring, whatever its sidecars lack.
    let work = work.settle(Duration::ZERO);
    work.repair().max_in_flight(1).stop_on_failure().attempt_timeout(Duration::from_hours(72))
}

/// Has the datacenter's controller start the pod's successor as a replacement, and drains it.
struct Retire(Context<CassandraTask>, PodHttp);

#[async_trait]
impl PodExecutor for Retire {
    async fn start(&self, pod: &Pod, _: &Attempt) -> Result<Outcome> {
        match obstacle(&self.0, pod).await {
            Ok(None) => {}
            Ok(Some(obstacle)) => return Err(Error::terminal(obstacle)),
            Err(error) => return Ok(Outcome::NotStarted(error.to_string())),
        }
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

/// Why the pod cannot be replaced. After the drain it would be too late to find that out.
async fn obstacle(cx: &Context<CassandraTask>, pod: &Pod) -> Result<Option<String>> {
    let mut owners = pod.owner_references().iter();
    let set = match owners.find(|it| it.controller == Some(true) && it.kind == "StatefulSet") {
        Some(owner) => (cx.api::<StatefulSet>().get_opt(&owner.name).await?)
            .filter(|set| set.uid().as_ref() == Some(&owner.uid)),
        None => None,
    };
    let Some(spec) = set.filter(|set| wants(set, pod)).and_then(|set| set.spec) else {
        return Ok(Some("no StatefulSet would bring the pod back".into()));
    };
    let templates = spec.volume_claim_templates.unwrap_or_default();
    if templates.len() > MOST_CLAIMS {
        return Ok(Some(format!("the pod has over {MOST_CLAIMS} volume claims")));
    }
    for template in templates {
        let claim = format!("{}-{}", template.name_any(), pod.name_any());
        if cx.api::<PersistentVolumeClaim>().get_opt(&claim).await?.is_none() {
            return Ok(Some(format!("the pod's volume claim {claim} does not exist")));
        }
    }
    Ok(None)
}

fn wants(set: &StatefulSet, pod: &Pod) -> bool {
    let spec = set.spec.as_ref();
    let first = spec.and_then(|spec| spec.ordinals.as_ref()?.start).unwrap_or(0);
    let ordinals = first..first.saturating_add(spec.and_then(|spec| spec.replicas).unwrap_or(1));
    let ordinal = pod.name_any().rsplit('-').next().and_then(|ordinal| ordinal.parse().ok());
    set.metadata.deletion_timestamp.is_none() && ordinal.is_some_and(|it| ordinals.contains(&it))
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
