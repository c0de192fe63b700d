//! Reads objects of any kind: their owner, their version and their typed form.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, Preconditions};
use kube::{Api, Resource, ResourceExt};
pub(crate) use kube_tasks_core::workload::controller_of;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::runtime::{malformed, timeout};
use crate::{Error, Result};

/// What Kubernetes labels the pods of a Job with.
pub(crate) const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
pub(crate) const JOB_NAME_LABEL: &str = "batch.kubernetes.io/job-name";

/// What kube needs of a type to read it from the API server.
pub trait Object: Resource + Clone + DeserializeOwned + std::fmt::Debug {}
impl<K: Resource + Clone + DeserializeOwned + std::fmt::Debug> Object for K {}

/// The object's other owners, and then `owner` as its controller.
pub(crate) fn owners_with(object: &ObjectMeta, owner: &OwnerReference) -> Vec<OwnerReference> {
    let others = object.owner_references.iter().flatten().filter(|other| other.uid != owner.uid);
    others.cloned().chain([OwnerReference { controller: Some(true), ..owner.clone() }]).collect()
}

/// Selects the one object of this name. A name that no object can have selects none.
pub(crate) fn by_name(name: &str) -> ListParams {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-.:".contains(c) { c } else { '_' };
    ListParams::default()
        .fields(&format!("metadata.name={}", name.chars().map(plain).collect::<String>()))
}

/// Makes a merge patch fail with a conflict if the object has changed since it was `seen`.
pub(crate) fn at_version_of(seen: &ObjectMeta, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = json!(seen.resource_version);
    patch
}

pub(crate) fn parse<K>(object: &DynamicObject) -> Result<K>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    malformed::parse(&serde_json::to_value(object)?).map_err(|error| {
        Error::terminal(format!("{} {} is malformed: {error}", K::kind(&()), object.name_any()))
    })
}

/// Leaves out a status that cannot be read, so it is not for a caller that writes status back.
pub(crate) fn parse_spec<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, String> {
    let mut value = serde_json::to_value(object).map_err(|error| error.to_string())?;
    K::deserialize(&value).or_else(|_| {
        value.as_object_mut().map(|fields| fields.remove("status"));
        malformed::parse(&value).map_err(|error| error.to_string())
    })
}

/// Merges `object` into the one of its name, or else creates it.
pub(crate) async fn upsert<K: Object + Serialize>(api: &Api<K>, object: &K) -> kube::Result<()> {
    let name = object.meta().name.as_deref().unwrap_or_default();
    match api.patch_metadata(name, &Default::default(), &Patch::Merge(object)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            api.create(&Default::default(), object).await.map(drop)
        }
        patched => patched.map(drop),
    }
}

/// Applies a merge patch, and returns only the metadata.
pub(crate) async fn merge<K: Object>(
    api: &Api<K>,
    name: &str,
    patch: Value,
) -> kube::Result<ObjectMeta> {
    Ok(api.patch_metadata(name, &Default::default(), &Patch::Merge(patch)).await?.metadata)
}

/// Applies a merge patch. Returns `false` if the object has changed or gone since it was seen.
pub(crate) async fn edit<K: Object>(api: &Api<K>, seen: &ObjectMeta, patch: Value) -> Result<bool> {
    let write = merge(api, seen.name.as_deref().unwrap_or_default(), at_version_of(seen, patch));
    Ok(timeout::api_unless(&[404, 409], write).await?.is_some())
}

/// A deletion that fails if the object is another by now, or has changed.
pub(crate) fn as_seen(object: &ObjectMeta) -> DeleteParams {
    let (uid, resource_version) = (object.uid.clone(), object.resource_version.clone());
    DeleteParams::background().preconditions(Preconditions { uid, resource_version })
}

/// A deletion that cannot hit a successor of the same name.
pub(crate) fn exactly(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}
