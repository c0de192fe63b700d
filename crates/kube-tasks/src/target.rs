use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, StatefulSet, StatefulSetSpec,
};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::core::{ApiResource, Selector};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::object::controller_of;
use crate::{Error, Result};

/// The object that a task's pods belong to: a workload, or a database's own custom resource.
///
/// Its pods are those that [`selector`](Self::selector) matches in its namespace, together with
/// those that a matching StatefulSet should have and does not.
///
/// ```
/// use kube::{ResourceExt, core::Selector};
///
/// #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// #[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
/// struct DatabaseSpec {}
///
/// impl kube_tasks::Target for Database {
///     fn selector(&self) -> kube_tasks::Result<Selector> {
///         Ok(Selector::from_iter([("example.com/database".to_owned(), self.name_any())]))
///     }
///     fn zone_label(&self) -> &str {
///         "example.com/rack"
///     }
/// }
/// ```
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait Target: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static {
    /// The labels of its pods. One that matches everything is refused.
    fn selector(&self) -> Result<Selector>;

    /// The pod label that names a pod's zone or rack.
    fn zone_label(&self) -> &str {
        "topology.kubernetes.io/zone"
    }

    /// Rules out a pod that only happens to have the labels.
    fn owns(&self, pod: &ObjectMeta) -> bool {
        true
    }

    /// The kinds that this type can be read from, if there are several.
    fn kinds() -> Vec<ApiResource> {
        vec![ApiResource::erase::<Self>(&())]
    }
}

/// Whether the pod is Ready and is not being deleted, which is what the engine counts as
/// available.
pub fn is_available(pod: &Pod) -> bool {
    ready_since(pod).is_some()
}

/// When the pod became Ready, if it [is available](is_available).
pub(crate) fn ready_since(pod: &Pod) -> Option<Timestamp> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ready = conditions.find(|c| c.type_ == "Ready" && c.status == "True")?;
    let since = ready.last_transition_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    pod.metadata.deletion_timestamp.is_none().then_some(since)
}

/// A workload's `spec`, which is an `Option` up to Kubernetes 1.36 and required from 1.37 on.
pub(crate) fn workload_spec<'a, S>(spec: impl Into<Option<&'a S>>) -> Option<&'a S> {
    spec.into()
}

fn workload_selector(selector: Option<&LabelSelector>) -> Result<Selector> {
    selector.cloned().unwrap_or_default().try_into().map_err(Error::terminal)
}

fn is_orphan_or_child(pod: &ObjectMeta, workload: &ObjectMeta) -> bool {
    controller_of(pod).is_none_or(|owner| Some(&owner.uid) == workload.uid.as_ref())
}

impl Target for StatefulSet {
    fn selector(&self) -> Result<Selector> {
        workload_selector(workload_spec::<StatefulSetSpec>(&self.spec).map(|spec| &spec.selector))
    }

    fn owns(&self, pod: &ObjectMeta) -> bool {
        let name = pod.name.as_deref().unwrap_or_default();
        let ordinal = name.strip_prefix(&self.name_any()).and_then(|rest| rest.strip_prefix('-'));
        ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
            && is_orphan_or_child(pod, &self.metadata)
    }
}

impl Target for DaemonSet {
    fn selector(&self) -> Result<Selector> {
        workload_selector(workload_spec::<DaemonSetSpec>(&self.spec).map(|spec| &spec.selector))
    }

    fn owns(&self, pod: &ObjectMeta) -> bool {
        is_orphan_or_child(pod, &self.metadata)
    }
}

impl Target for Deployment {
    fn selector(&self) -> Result<Selector> {
        workload_selector(workload_spec::<DeploymentSpec>(&self.spec).map(|spec| &spec.selector))
    }

    fn owns(&self, pod: &ObjectMeta) -> bool {
        // A Deployment names each ReplicaSet after itself and the hash of its template.
        let hash = pod.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
        controller_of(pod).zip(hash).is_some_and(|(owner, hash)| {
            owner.kind == "ReplicaSet" && owner.name == format!("{}-{hash}", self.name_any())
        })
    }
}
