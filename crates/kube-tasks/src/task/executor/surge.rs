//! Starts a Deployment's new pod before the old one goes.
//!
//! The Deployment itself becomes the old pod's controller. Its ReplicaSet then makes a new pod, while
//! the old one keeps its labels, and so its Services and its PodDisruptionBudget. It still goes with
//! its Deployment, and any later task can tell that it is only waiting to be removed.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube_tasks_core::workload::controller_of;
use serde_json::json;

use super::Attempt;
use crate::runtime::object::{by_name, edit};
use crate::runtime::timeout;
use crate::{Error, Result};

/// Takes the pod, as `live` has it, from its ReplicaSet. Returns `false` if it has changed since.
pub(super) async fn retire(live: &ObjectMeta, attempt: &Attempt) -> Result<bool> {
    let lost = || Error::no_effect("the pod no longer belongs to a Deployment");
    let set = controller_of(live).ok_or_else(lost)?;
    let sets = timeout::api(attempt.api::<ReplicaSet>().list_metadata(&by_name(&set.name))).await;
    let found = sets.map_err(Error::before_effect)?.items.pop().ok_or_else(lost)?;
    let deployment = controller_of(&found.metadata).ok_or_else(lost)?;
    let mut owners = without_controller(live);
    owners.push(OwnerReference { block_owner_deletion: None, ..deployment.clone() });
    set_owners(live, owners, attempt).await
}

/// Gives the pod back to its ReplicaSet, which then drops the one of its pods that is least ready.
pub(super) async fn hand_back(live: &ObjectMeta, attempt: &Attempt) -> Result<bool> {
    let mut owners = without_controller(live);
    owners.retain(|owner| owner.kind != "Deployment");
    if let Some(set) = owners.iter_mut().find(|owner| owner.kind == "ReplicaSet") {
        set.controller = Some(true);
    }
    set_owners(live, owners, attempt).await
}

fn without_controller(pod: &ObjectMeta) -> Vec<OwnerReference> {
    let owners = pod.owner_references.iter().flatten().cloned();
    owners.map(|owner| OwnerReference { controller: None, ..owner }).collect()
}

async fn set_owners(live: &ObjectMeta, to: Vec<OwnerReference>, attempt: &Attempt) -> Result<bool> {
    edit(&attempt.api::<Pod>(), live, json!({"metadata": {"ownerReferences": to}})).await
}
