use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use kube::api::ObjectMeta;
use kube_tasks_core::selector;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::status::Inherited;
use crate::{Phase, Policy, Recalled, Status, Target, TaskJob};

/// A custom resource that asks for jobs to be run on a target's pods.
///
/// A new CRD flattens [`TaskSpec`](crate::TaskSpec) into its spec and takes
/// [`TaskStatus`](crate::TaskStatus) as its status. An existing CRD keeps its schema and translates.
/// Either way it needs the status subresource.
///
/// The [front page](crate) has an example.
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait Task:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// The object that the pods belong to.
    type Target: Target;
    /// The part of the resource's status that the engine writes.
    type Status: Status;

    /// Says that the CRD keeps [`target`](Self::target) and [`jobs`](Self::jobs) from changing, and
    /// that every version of your operator makes the same of them. A task whose ledger has other work
    /// then stops with [`LedgerEdited`](crate::status::Reason::LedgerEdited).
    const IMMUTABLE_WORK: bool = false;

    /// Which target the jobs run on. Fixed at admission.
    fn target(&self) -> TargetRef;

    /// The jobs, in order. Fixed at admission.
    fn jobs(&self) -> Vec<TaskJob>;

    /// When, how fast and how carefully they run. The annotation
    /// [`POLICY`](crate::annotations::POLICY) overrides it field by field.
    fn policy(&self) -> Policy {
        Policy::default()
    }

    /// Edits the task's labels, annotations, owner references or spec, for a CRD whose users
    /// expect that. Called whenever the phase changes; what differs afterwards is written.
    fn decorate(&mut self, target: Option<&Self::Target>, phase: Phase) {}

    /// Corrects what the [`Status`] recalls, for a CRD whose earlier controller also marked its
    /// tasks with a label or an annotation. A restore from a backup keeps those, and drops status.
    fn recall(metadata: &ObjectMeta, from_status: Recalled) -> Recalled {
        from_status
    }

    /// What another controller did to `pod`, when status recalls the task as
    /// [`Foreign`](crate::Recalled::Foreign) and the engine takes it over.
    fn inherit(&self, pod: &Pod) -> Option<Inherited> {
        None
    }
}

/// Names a task's target.
///
/// ```
/// let target = kube_tasks::TargetRef::named("web").of_kind("Deployment");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetRef {
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) kind: Option<String>,
    /// Why admission refuses it.
    pub(crate) flaw: Option<String>,
}

impl TargetRef {
    /// The target of this name in the task's own namespace.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), namespace: None, kind: None, flaw: None }
    }

    /// The pods of the task's own namespace that have these labels, for a task whose target is
    /// [`SelectedPods`](crate::pods::SelectedPods). A selector that is empty, or only excludes, fails the task.
    pub fn selecting(labels: &LabelSelector) -> Self {
        let text = selector::text(labels);
        let asks_for_one = selector::requirements(labels.clone()).any(|it| selector::includes(&it));
        let excludes = "the selector only excludes; add a label that all of the pods have";
        let flaw = text.clone().err().or((!asks_for_one).then(|| excludes.to_owned()));
        Self { flaw, ..Self::named(text.unwrap_or_default()).of_kind(selector::KIND) }
    }

    /// A namespace other than the task's fails the task, unless the controller
    /// [allows it](crate::Controller::allow_other_namespaces).
    #[must_use]
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Chooses among [`Target::kinds`]. The default is the first.
    #[must_use]
    pub fn of_kind(self, kind: impl Into<String>) -> Self {
        Self { kind: Some(kind.into()), ..self }
    }
}
