//! A target that is only a label selector.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::Selector;
use kube::{Resource, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::Pods;
use kube_tasks_core::{freeze, selector};
use serde::Deserialize;
use serde_json::json;

use crate::runtime::object::controller_of;
use crate::task::packed_pod::PackedPod;
use crate::{Error, Result, Target, annotations, names};

/// The [`Target`] of [`TargetRef::selecting`](crate::TargetRef::selecting): all pods of a namespace
/// that have some labels, under one budget. No object in the cluster stands for it.
///
/// The StatefulSets, Deployments and DaemonSets whose templates have those labels say how many pods
/// there should be and when one is available. A rollout or a freeze of any of them holds the task.
/// Disruptive work refuses a pod of such a workload whose template lacks the labels. Any other pod
/// is available when it is Ready, and is not missed when it does not exist.
///
/// ```
/// use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
/// use kube_tasks::{SelectedPods, TargetRef, Task, TaskJob, TaskStatus};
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
    deployments: Vec<Deployment>,
    daemon_sets: Vec<DaemonSet>,
}

/// The objects of each of [`SelectedPods::workload_kinds`].
pub(crate) type Workloads = [Vec<Arc<DynamicObject>>; 3];

impl SelectedPods {
    pub(crate) fn workload_kinds() -> [ApiResource; 3] {
        [
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<DaemonSet>(&()),
        ]
    }

    pub(crate) fn parse(name: &str) -> Result<Selector> {
        selector::parse(name).map_err(Error::terminal)?.try_into().map_err(Error::terminal)
    }

    /// The target as if it were an object. `workloads` are those whose templates match.
    pub(crate) fn object(key: &TargetKey, workloads: &Workloads) -> DynamicObject {
        let frozen = Self::workload_kinds().into_iter().zip(workloads).find_map(|(kind, all)| {
            let (one, why) = all.iter().find_map(|it| Some((it, freeze::reason(&it.metadata)?)))?;
            Some(format!("{} {}: {why}", kind.kind, one.name_any()))
        });
        let [_, deployments, daemon_sets] = workloads;
        let mut object = DynamicObject::new(&key.name, &ApiResource::erase::<Self>(&()))
            .within(&key.namespace)
            .data(json!({"deployments": deployments, "daemon_sets": daemon_sets}));
        object.metadata.uid = Some(format!("selector-{}", names::digest(&key.name)));
        object.annotations_mut().extend(frozen.map(|why| (annotations::FROZEN.to_owned(), why)));
        object
    }

    /// How many pods there should be, if a workload has some without a name to miss them by.
    pub(crate) fn expected<'a>(
        &self,
        members: impl Iterator<Item = &'a ObjectMeta>,
    ) -> Option<usize> {
        let (deployments, sets) = (&self.deployments, &self.daemon_sets);
        let wanted = deployments
            .iter()
            .map(Target::expected_pods)
            .chain(sets.iter().map(Target::expected_pods));
        let others = members.filter(|pod| {
            !deployments.iter().any(|it| it.owns(pod)) && self.daemon_set_of(pod).is_none()
        });
        Some(wanted.flatten().reduce(|a, b| a + b)? + others.count())
    }

    /// How many pods the Deployment or DaemonSet of this pod should have.
    pub(crate) fn size_of(&self, pod: &ObjectMeta) -> Option<usize> {
        match self.deployments.iter().find(|it| it.owns(pod)) {
            Some(deployment) => deployment.expected_pods(),
            None => self.daemon_set_of(pod)?.expected_pods(),
        }
    }

    /// Refuses a pod whose workload the selector does not match, since that workload's missing pods,
    /// rollout and freeze would not hold the pod's disruption.
    pub(crate) fn require_workload(pods: &Pods, pod: &PackedPod) -> Result<()> {
        let (name, owner) = (pod.name(), controller_of(&pod.metadata));
        let Some(owner) = owner.filter(|it| it.api_version == "apps/v1") else { return Ok(()) };
        let is_sized = pods.family(name).is_some_and(|it| pods.family_sizes.contains_key(it));
        let is_known = match owner.kind.as_str() {
            "StatefulSet" => pods.sets.contains_key(&owner.name),
            "ReplicaSet" if pod.label("pod-template-hash").is_empty() => true,
            _ => is_sized,
        };
        is_known.then_some(()).ok_or_else(|| {
            Error::terminal(format!(
                "pod {name} has the target's labels, but its workload's template does not; \
                 target the workload or labels of its template, and narrow the job with a selector"
            ))
        })
    }

    fn daemon_set_of(&self, pod: &ObjectMeta) -> Option<&DaemonSet> {
        let owner = controller_of(pod)?;
        self.daemon_sets.iter().find(|set| set.metadata.uid.as_ref() == Some(&owner.uid))
    }
}

impl Target for SelectedPods {
    fn selector(&self) -> Result<Selector> {
        Self::parse(&self.name_any())
    }

    fn available_at(&self, pod: &ObjectMeta, ready_since: Timestamp) -> Option<Timestamp> {
        match (self.deployments.iter().find(|it| it.owns(pod)), self.daemon_set_of(pod)) {
            (Some(deployment), _) => deployment.available_at(pod, ready_since),
            (_, Some(set)) => set.available_at(pod, ready_since),
            _ => Some(ready_since),
        }
    }

    fn is_rolling(&self) -> bool {
        self.deployments.iter().any(Target::is_rolling)
            || self.daemon_sets.iter().any(Target::is_rolling)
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
