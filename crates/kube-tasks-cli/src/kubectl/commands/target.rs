//! The target of `run` and `plan`.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use crate::kubectl::cluster::find;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Failure, Result, fail};
use crate::podtask::crd::{WorkloadKind, WorkloadRef};

#[derive(Clone)]
pub struct Target {
    pub kind: Kind,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Workload(WorkloadKind),
    Service,
    Pod,
}

impl Target {
    pub fn parse(text: &str) -> std::result::Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or_default();
        let kind = match kind.to_lowercase().trim_end_matches(".apps") {
            "sts" | "statefulset" | "statefulsets" => Kind::Workload(WorkloadKind::StatefulSet),
            "ds" | "daemonset" | "daemonsets" => Kind::Workload(WorkloadKind::DaemonSet),
            "deploy" | "deployment" | "deployments" => Kind::Workload(WorkloadKind::Deployment),
            "svc" | "service" | "services" => Kind::Service,
            "po" | "pod" | "pods" => Kind::Pod,
            _ => {
                return Err(
                    "write it as sts/NAME, ds/NAME, deploy/NAME, svc/NAME or pod/NAME".into()
                );
            }
        };
        find::check_name(name).map_err(|failure| failure.to_string())?;
        Ok(Self { kind, name: name.to_owned() })
    }

    pub fn resource(&self) -> ApiResource {
        match self.kind {
            Kind::Workload(WorkloadKind::StatefulSet) => ApiResource::erase::<StatefulSet>(&()),
            Kind::Workload(WorkloadKind::DaemonSet) => ApiResource::erase::<DaemonSet>(&()),
            Kind::Workload(WorkloadKind::Deployment) => ApiResource::erase::<Deployment>(&()),
            Kind::Service => ApiResource::erase::<Service>(&()),
            Kind::Pod => ApiResource::erase::<Pod>(&()),
        }
    }

    /// What a PodTask calls it, if that can be told without a cluster.
    pub fn as_workload(&self) -> Option<WorkloadRef> {
        let Kind::Workload(kind) = self.kind else { return None };
        Some(workload(kind, &self.name))
    }

    /// Also finds a misspelt name, which the engine would wait minutes for.
    pub async fn resolve(&self, session: &Session) -> Result<WorkloadRef> {
        let (resource, name) = (self.resource(), &self.name);
        let found = session.call(session.api(&resource).get_opt(name)).await;
        let absent = || {
            Failure::new(format!(
                "there is no {} {name} in namespace {}",
                resource.kind,
                session.namespace()
            ))
        };
        let object = match (found, self.as_workload()) {
            // Whoever may not read a workload can still name it.
            (Err(Failure { code: Some(403), .. }) | Ok(Some(_)), Some(workload)) => {
                return Ok(workload);
            }
            (found, _) => found?.ok_or_else(absent)?,
        };
        let labels = match self.kind {
            Kind::Pod if let Some(workload) = workload_of(session, &object).await? => {
                return Ok(workload);
            }
            Kind::Pod => shared_labels(session, &object).await?,
            _ => {
                serde_json::from_value(object.data["spec"]["selector"].clone()).unwrap_or_default()
            }
        };
        if labels.is_empty() {
            return fail(format!("{} {name} gives no labels to select pods by", resource.kind));
        }
        let selector = LabelSelector { match_labels: Some(labels), match_expressions: None };
        Ok(WorkloadRef { kind: None, name: None, selector: Some(selector) })
    }
}

fn workload(kind: WorkloadKind, name: &str) -> WorkloadRef {
    WorkloadRef { kind: Some(kind), name: Some(name.to_owned()), selector: None }
}

/// With that as the target, the pod's siblings count for the budget.
async fn workload_of(session: &Session, pod: &DynamicObject) -> Result<Option<WorkloadRef>> {
    let mut owner = apps_controller(pod);
    if let Some(set) = owner.take_if(|owner| owner.kind == "ReplicaSet") {
        let sets = session.api(&ApiResource::erase::<ReplicaSet>(&()));
        let found = session.call(sets.get_opt(&set.name)).await?;
        owner = found.filter(|it| it.uid() == Some(set.uid)).as_ref().and_then(apps_controller);
    }
    Ok(owner.and_then(|owner| match owner.kind.as_str() {
        "StatefulSet" => Some(workload(WorkloadKind::StatefulSet, &owner.name)),
        "DaemonSet" => Some(workload(WorkloadKind::DaemonSet, &owner.name)),
        "Deployment" => Some(workload(WorkloadKind::Deployment, &owner.name)),
        _ => None,
    }))
}

fn apps_controller(object: &DynamicObject) -> Option<OwnerReference> {
    let mut owners = object.owner_references().iter();
    owners.find(|it| it.controller == Some(true) && it.api_version == "apps/v1").cloned()
}

/// The labels that all pods of its controller have. Its own may name it or its role, and would
/// leave its siblings out of the budget.
async fn shared_labels(session: &Session, pod: &DynamicObject) -> Result<BTreeMap<String, String>> {
    let mut labels = pod.labels().clone();
    if let Some(owner) = pod.owner_references().iter().find(|it| it.controller == Some(true)) {
        let pods = session.api(&ApiResource::erase::<Pod>(&()));
        for other in session.call(pods.list_metadata(&Default::default())).await? {
            if other.owner_references().iter().any(|it| it.uid == owner.uid) {
                labels.retain(|key, value| other.labels().get(key) == Some(value));
            }
        }
    }
    Ok(labels)
}
