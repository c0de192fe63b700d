//! A target that is only a label selector.

use std::borrow::Cow;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::Selector;
use kube::{Resource, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::selector;
use serde::Deserialize;
use serde_json::json;

use crate::{Error, Result, Target, names};

/// The [`Target`] of [`TargetRef::selecting`](crate::TargetRef::selecting): all pods of a namespace
/// that have some labels, under one budget. No object in the cluster stands for it.
///
/// It stands for the workloads of those pods. A task locks each of them, and a rollout or a freeze of
/// any holds it. Disruptive work refuses a pod of a StatefulSet, Deployment or DaemonSet whose
/// template lacks the labels, since the other pods of that workload would not be counted.
///
/// ```
/// use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
/// use kube_tasks::pods::SelectedPods;
/// use kube_tasks::{TargetRef, Task, TaskJob, TaskStatus};
///
/// #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// #[kube(group = "example.com", version = "v1", kind = "Bounce", namespaced, status = "TaskStatus")]
/// struct BounceSpec {
///     pods: LabelSelector,
/// }
///
/// impl Task for Bounce {
///     type Target = SelectedPods;
///     type Status = TaskStatus;
///
///     fn target(&self) -> TargetRef {
///         TargetRef::selecting(&self.spec.pods)
///     }
///     fn jobs(&self) -> Vec<TaskJob> {
///         vec![TaskJob::new("restart")]
///     }
/// }
/// ```
#[derive(Clone, Debug, Deserialize)]
pub struct SelectedPods {
    metadata: ObjectMeta,
}

impl SelectedPods {
    /// The target as if it were an object.
    pub(crate) fn object(key: &TargetKey) -> DynamicObject {
        let object = DynamicObject::new(&key.name, &ApiResource::erase::<Self>(&()));
        let mut object = object.within(&key.namespace).data(json!({}));
        object.metadata.uid = Some(format!("selector-{}", names::digest(&key.name)));
        object
    }
}

impl Target for SelectedPods {
    fn selector(&self) -> Result<Selector> {
        let labels = selector::parse(&self.name_any()).map_err(Error::terminal)?;
        labels.try_into().map_err(Error::terminal)
    }
}

/// The API server does not serve this kind. Ledgers and messages use its names.
impl Resource for SelectedPods {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        selector::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        selector::GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "selectors".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
