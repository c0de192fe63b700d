use std::borrow::Cow;
use std::marker::PhantomData;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use kube_tasks_core::runs;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::DesiredRun;
use crate::store::AnnotationStore;
use crate::{Phase, Policy, Target, TargetRef, Task, TaskJob, TaskSpec, TaskStatus};

pub(super) const RECORD: AnnotationStore<RunSpec> = AnnotationStore::new(runs::SPEC);

/// A run on a target of type `G`, as its commands see it. Its metadata is that of its Lease.
///
/// A command for runs is a `Command<Run>`, or a command for any task.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Run<G = StatefulSet> {
    metadata: ObjectMeta,
    spec: RunSpec,
    #[serde(skip)]
    target: PhantomData<fn() -> G>,
}

/// What a run's Lease holds of the owner's wish.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunSpec {
    pub name: String,
    pub key: String,
    /// Rises with each run of this name and owner.
    pub number: u64,
    pub owner: Owner,
    pub target: StoredTarget,
    #[serde(flatten)]
    pub task: TaskSpec,
    /// The jobs that take their pods in the given order, which their own fields do not store.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    in_given_order: Vec<usize>,
    /// The keys that ended before this run, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<EndedKey>,
    /// Those keys may run again. Only the wish of the moment says so.
    #[serde(skip)]
    pub recurs: bool,
}

/// The version of the owner that asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub name: String,
    pub uid: String,
    pub generation: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredTarget {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
}

/// The digest of a key, and how its run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EndedKey(pub String, pub Phase);

impl RunSpec {
    /// As the first run of its name.
    pub fn new(owner: &ObjectMeta, desired: DesiredRun) -> Self {
        let DesiredRun { name, key, target, mut task, recurs } = desired;
        let owner = Owner {
            name: owner.name.clone().unwrap_or_default(),
            uid: owner.uid.clone().unwrap_or_default(),
            generation: owner.generation.unwrap_or(0),
        };
        let target = target.unwrap_or_else(|| TargetRef::named(&owner.name));
        let target =
            StoredTarget { name: target.name, namespace: target.namespace, kind: target.kind };
        let filters = task.jobs.iter_mut().enumerate();
        let in_given_order = filters
            .filter_map(|(index, job)| {
                std::mem::take(&mut job.pods.as_mut()?.in_given_order).then_some(index)
            })
            .collect();
        let ended = Vec::new();
        Self { name, key, number: 1, owner, target, task, in_given_order, ended, recurs }
    }

    /// This wish as a later run.
    pub fn following(self, number: u64, ended: Vec<EndedKey>) -> Self {
        Self { number, ended, ..self }
    }

    /// Whether both ask for the same jobs on the same target, once they are stored.
    pub fn has_work_of(&self, other: &Self) -> bool {
        let work = |it: &Self| json!([it.task.jobs, it.in_given_order, it.target]);
        work(self) == work(other)
    }

    /// Whether both ask for the same work, under the same key and policy.
    pub fn is_wish_of(&self, other: &Self) -> bool {
        let terms = |it: &Self| json!([it.name, it.key, it.owner.name, it.task.policy]);
        self.has_work_of(other) && terms(self) == terms(other)
    }

    pub fn lease_name(&self) -> String {
        crate::names::object(&format!("{}-{}-{}", self.owner.name, self.name, self.number))
    }
}

impl<G> Run<G> {
    /// The run that `owner` would get for `desired`, for a [test](crate::testing) of its commands.
    pub fn new(owner: &impl Resource, desired: DesiredRun) -> Self {
        let spec = RunSpec::new(owner.meta(), desired);
        let (name, namespace) = (Some(spec.lease_name()), owner.namespace());
        Self { metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() }, ..Self::of(spec) }
    }

    pub(super) fn of(spec: RunSpec) -> Self {
        Self { metadata: ObjectMeta::default(), spec, target: PhantomData }
    }

    /// The key that it was asked for under.
    pub fn key(&self) -> &str {
        &self.spec.key
    }

    /// The name of its owner, which is in the same namespace.
    pub fn owner(&self) -> &str {
        &self.spec.owner.name
    }
}

impl<G> Resource for Run<G> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        Lease::kind(&())
    }
    fn group((): &()) -> Cow<'_, str> {
        Lease::group(&())
    }
    fn version((): &()) -> Cow<'_, str> {
        Lease::version(&())
    }
    fn plural((): &()) -> Cow<'_, str> {
        Lease::plural(&())
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<G: Target> Task for Run<G> {
    type Target = G;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        let StoredTarget { name, namespace, kind } = self.spec.target.clone();
        TargetRef { name, namespace, kind, flaw: None }
    }

    fn jobs(&self) -> Vec<TaskJob> {
        let mut jobs = self.spec.task.jobs.clone();
        for (index, pods) in jobs.iter_mut().map(|job| &mut job.pods).enumerate() {
            pods.iter_mut()
                .for_each(|it| it.in_given_order = self.spec.in_given_order.contains(&index));
        }
        jobs
    }

    fn policy(&self) -> Policy {
        let mut policy = self.spec.task.policy.clone();
        policy.owned_by_target = Some(false);
        policy
    }
}

impl<G> std::fmt::Debug for Run<G> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.spec.fmt(f)
    }
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&RECORD, "kube-tasks.io/spec", "run");
}
