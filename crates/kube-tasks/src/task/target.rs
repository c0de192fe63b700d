use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, StatefulSet, StatefulSetSpec,
};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::Resource;
use kube::api::ListParams;
use kube::core::{ApiResource, Selector};
use kube_tasks_core::workload::{controller_of, split_name};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The object that a task's pods belong to: a workload, or a database's own custom resource.
///
/// Its pods are those that [`selector`](Self::selector) matches in its namespace, together with
/// those that a matching StatefulSet should have and does not. The pods of Jobs are left out.
///
/// The engine follows the pods' owners to their workloads, and locks and counts each of those. It
/// knows the rules of StatefulSets, Deployments and DaemonSets. For pods that something else creates,
/// say the same through [`expected_pods`](Self::expected_pods), [`available_at`](Self::available_at)
/// and [`is_rolling`](Self::is_rolling).
///
/// ```
/// use kube::{ResourceExt, core::Selector};
///
/// #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// #[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
/// struct DatabaseSpec { members: u16 }
///
/// impl kube_tasks::Target for Database {
///     fn selector(&self) -> kube_tasks::Result<Selector> {
///         Ok(Selector::from_iter([("example.com/database".to_owned(), self.name_any())]))
///     }
///     fn zone_label(&self) -> &str {
///         "example.com/rack"
///     }
///     fn expected_pods(&self) -> Option<usize> {
///         Some(self.spec.members.into())
///     }
/// }
/// ```
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait Target: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static {
    /// The labels of its pods. One that matches everything is refused.
    fn selector(&self) -> Result<Selector>;

    /// The label that names a zone or rack, on a pod or else on its node.
    fn zone_label(&self) -> &str {
        "topology.kubernetes.io/zone"
    }

    /// Rules out a pod that only happens to have the labels.
    fn owns(&self, pod: &ObjectMeta) -> bool {
        true
    }

    /// How many pods it should have. Each that is missing counts against `maxUnavailable`.
    ///
    /// Without this, a controller of no known kind should have as many as its scale subresource
    /// says, or else as many as when the task was admitted.
    fn expected_pods(&self) -> Option<usize> {
        None
    }

    /// When a pod that has been Ready since `ready_since` becomes available, or `None` if it cannot
    /// in its present state. Until then it counts against `maxUnavailable`, and its restart is not
    /// over.
    fn available_at(&self, pod: &ObjectMeta, ready_since: Timestamp) -> Option<Timestamp> {
        Some(ready_since)
    }

    /// Whether its own controller is replacing its pods. Disruptive work waits meanwhile, except
    /// for the repair of a pod that is not Ready.
    fn is_rolling(&self) -> bool {
        false
    }

    /// A label or field selector that each of its StatefulSets passes. Without one the engine watches
    /// all of the namespace, and lists them before each disruption.
    fn stateful_sets(&self) -> ListParams {
        ListParams::default()
    }

    /// The kinds that this type can be read from, if there are several.
    fn kinds() -> Vec<ApiResource> {
        vec![ApiResource::erase::<Self>(&())]
    }
}

/// Whether the pod is Ready and is not being deleted. To be
/// [available](crate::Context::is_available), it must also have been so for long enough.
pub fn is_ready(pod: &Pod) -> bool {
    ready_since(pod).is_some()
}

/// When the pod became Ready, if it [is so](is_ready).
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

impl Target for StatefulSet {
    fn selector(&self) -> Result<Selector> {
        workload_selector(workload_spec::<StatefulSetSpec>(&self.spec).map(|spec| &spec.selector))
    }

    fn owns(&self, pod: &ObjectMeta) -> bool {
        let set = pod.name.as_deref().and_then(split_name).map(|(set, _)| set);
        set == self.metadata.name.as_deref()
            && controller_of(pod).is_none_or(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
    }
}

impl Target for DaemonSet {
    fn selector(&self) -> Result<Selector> {
        workload_selector(workload_spec::<DaemonSetSpec>(&self.spec).map(|spec| &spec.selector))
    }
}

impl Target for Deployment {
    fn selector(&self) -> Result<Selector> {
        workload_selector(workload_spec::<DeploymentSpec>(&self.spec).map(|spec| &spec.selector))
    }
}
