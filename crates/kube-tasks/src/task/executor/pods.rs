//! What the executors that delete pods have in common.

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, Resource, ResourceExt};

use super::{Attempt, Outcome};
use crate::runtime::object::controller_of;
use crate::{Error, Result};

/// The objects of kind `K` in the namespace of `pod`.
pub(super) fn beside<K>(pod: &Pod, attempt: &Attempt) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    Api::namespaced(attempt.client().clone(), &pod.namespace().unwrap_or_default())
}

/// A deletion that cannot hit a successor of the same name.
pub(super) fn exactly(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}

/// The outcome for an executor that was about to take its pod down on checks that are too old.
pub(super) fn expired(attempt: &Attempt) -> Option<Outcome> {
    let why = "its checks expired first, as after a restart or when the API server is slow";
    (attempt.cleared_until < Timestamp::now()).then(|| Outcome::NotStarted(why.to_owned()))
}

pub(super) fn require_stateful_set(pod: &Pod) -> Result<()> {
    match controller_of(&pod.metadata) {
        Some(owner) if owner.kind == "StatefulSet" => Ok(()),
        _ => Err(Error::terminal("no StatefulSet would bring the pod back")),
    }
}
