//! Keeps a target from becoming the owner of a task that owns it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Client};

use super::discovery::discover;
use crate::Result;
use crate::error::ErrorKind;
use crate::runtime::timeout;

/// Bounds the search, since other objects may own each other in a circle.
const MOST_OWNERS: usize = 16;

/// Whether `task` is among the owners of `target`, or among theirs.
pub(super) async fn owns(client: &Client, task: &ObjectMeta, target: &ObjectMeta) -> Result<bool> {
    let namespace = target.namespace.as_deref().unwrap_or_default();
    let mut owners = target.owner_references.clone().unwrap_or_default();
    for _ in 0..MOST_OWNERS {
        if owners.iter().any(|owner| Some(&owner.uid) == task.uid.as_ref()) {
            return Ok(true);
        }
        let Some(owner) = owners.pop() else { return Ok(false) };
        match timeout::api(owners_of(client, namespace, &owner)).await {
            Ok(more) => owners.extend(more),
            // The owner may not be read. What a task has created is younger than the task.
            Err(error) if error.kind == ErrorKind::Terminal => {
                if target.creation_timestamp > task.creation_timestamp {
                    return Ok(true);
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

async fn owners_of(
    client: &Client,
    namespace: &str,
    object: &OwnerReference,
) -> kube::Result<Vec<OwnerReference>> {
    // Nothing in a namespace can own an object that is in none, or one whose kind is gone.
    let Some((resource, _)) = discover(client, &object.api_version, &object.kind).await? else {
        return Ok(Vec::new());
    };
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let found = api.get_metadata_opt(&object.name).await?;
    Ok(found.and_then(|found| found.metadata.owner_references).unwrap_or_default())
}
