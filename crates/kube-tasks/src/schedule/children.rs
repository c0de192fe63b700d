//! The tasks of one schedule.

use crate::status::StoredProgress;
use std::sync::Mutex;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, Preconditions};
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::schedule::{Child, Trigger};
use kube_tasks_core::well_known;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Schedule;
use crate::runtime::finalizers::Finalizer;
use crate::runtime::lock::lock;
use crate::runtime::own_writes::version;
use crate::runtime::{panics, strict, timeout};
use crate::store::AnnotationStore;
use crate::{Recalled, Result, Status, Task, annotations, names};
use kube_tasks_core::signature::{APPROVED_BY, CREATED_BY, TRIGGERED_BY};

pub(super) const LABEL: &str = well_known::SCHEDULE;
/// Keeps a task, as the proof of its tick, until the schedule's record covers it.
pub(super) const FINALIZER: Finalizer = Finalizer(well_known::TICK_FINALIZER);
static ORIGIN: AnnotationStore<Origin> = AnnotationStore::new(well_known::TICK);

/// A namespace, and a name in it.
pub(super) type Name = (String, String);

#[derive(Clone, Serialize, Deserialize)]
struct Origin {
    kind: String,
    name: String,
    uid: String,
    tick: Timestamp,
    /// The task's name, if it is for a trigger. The tick is then only the time of its creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    triggered: Option<String>,
}

impl Origin {
    fn task(&self) -> String {
        self.triggered.clone().unwrap_or_else(|| name(&self.name, self.tick))
    }
}

fn origin<S: Schedule>(task: &DynamicObject) -> Option<Origin> {
    let origin = ORIGIN.read(&task.metadata).ok()??;
    // A copy of a task, as for a rerun, has its annotations under another name.
    let is_original = task.name_any() == origin.task();
    (is_original && origin.kind == S::kind(&())).then_some(origin)
}

fn name(schedule: &str, tick: Timestamp) -> String {
    names::object(&format!("{schedule}-{}", tick.as_second()))
}

/// Whether the task succeeded and when, once it has ended.
fn outcome<T: Task>(task: &DynamicObject) -> Option<(bool, Timestamp)> {
    let status = task.data.get("status").and_then(|status| T::Status::deserialize(status).ok());
    match panics::catch(|| T::recall(&task.metadata, status.unwrap_or_default().recall())).ok()? {
        Recalled::Ended { succeeded, at, .. } => Some((succeeded, at)),
        _ => None,
    }
}

fn output(task: &DynamicObject) -> Option<String> {
    // Most ledgers have none, and are not worth decoding.
    task.annotations().get(annotations::LEDGER).filter(|text| text.contains(well_known::RESULT))?;
    StoredProgress::read(task).at(Timestamp::now()).result()
}

/// All that a schedule needs to know of a task.
#[derive(Clone)]
pub(super) struct Summary {
    /// Only its UID, finalizers and time of deletion.
    pub metadata: ObjectMeta,
    name: String,
    origin: Origin,
    outcome: Option<(bool, Timestamp)>,
    output: Option<String>,
    is_cancelled: bool,
}

impl Summary {
    /// `None` unless a schedule of kind `S` created it.
    pub fn of<S: Schedule>(task: &DynamicObject) -> Option<Self> {
        let cancel = task.annotations().get(annotations::CANCEL);
        let (origin, outcome) = (origin::<S>(task)?, outcome::<S::Task>(task));
        Some(Self {
            origin,
            metadata: ObjectMeta {
                uid: task.uid(),
                finalizers: task.metadata.finalizers.clone(),
                deletion_timestamp: task.metadata.deletion_timestamp.clone(),
                ..ObjectMeta::default()
            },
            name: task.name_any(),
            outcome,
            output: outcome.and_then(|_| output(task)),
            is_cancelled: cancel.is_some_and(|value| value != "false"),
        })
    }

    pub fn schedule(&self, namespace: &str) -> Name {
        (namespace.to_owned(), self.origin.name.clone())
    }

    pub fn has_ended(&self) -> bool {
        self.outcome.is_some()
    }
}

/// No watch ever reaches a version that is not a number.
fn version_to_reach(task: &DynamicObject) -> u128 {
    version(&task.metadata).unwrap_or(u128::MAX)
}

pub(super) struct Children {
    api: Api<DynamicObject>,
    /// With those of any earlier schedule of the same name.
    tasks: Vec<Summary>,
    /// If they were listed live, the versions of the list and of its newest task.
    pub listed: Option<(u128, u128)>,
    written: Mutex<Option<u128>>,
}

impl Children {
    pub fn new(api: Api<DynamicObject>, tasks: Vec<Summary>) -> Self {
        Self { api, tasks, listed: None, written: Mutex::default() }
    }

    pub async fn list<S: Schedule>(api: Api<DynamicObject>, schedule: &str) -> Result<Self> {
        let ours = format!("{LABEL}={}", names::label_value(schedule));
        let list = timeout::api(api.list(&ListParams::default().labels(&ours))).await?;
        let version = list.metadata.resource_version.as_ref().and_then(|it| it.parse().ok());
        let newest = list.iter().map(version_to_reach).max().unwrap_or(0);
        let tasks = list.iter().filter_map(Summary::of::<S>).collect();
        Ok(Self { listed: Some((version.unwrap_or(u128::MAX), newest)), ..Self::new(api, tasks) })
    }

    pub fn of(&self, uid: &str) -> Vec<Child> {
        let own =
            self.tasks.iter().filter(|it| it.origin.uid == uid && it.origin.triggered.is_none());
        let child = |it: &Summary| {
            let ((succeeded, ended), output) = (it.outcome.unzip(), it.output.clone());
            Child { name: it.name.clone(), tick: it.origin.tick, succeeded, ended, output }
        };
        own.map(child).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.tasks.iter().any(|task| task.name == name)
    }

    /// The latest version that a create or a patch was answered with.
    pub fn written(&self) -> Option<u128> {
        *lock(&self.written)
    }

    fn note(&self, reply: &DynamicObject) {
        let mut written = lock(&self.written);
        *written = (*written).max(Some(version_to_reach(reply)));
    }

    fn named<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a Summary> {
        self.tasks.iter().filter(|task| names.contains(&task.name))
    }

    /// Returns the task's name.
    pub async fn create<S: Schedule>(
        &self,
        schedule: &S,
        tick: Timestamp,
        trigger: Option<&Trigger>,
    ) -> Result<String> {
        let mut task = panics::catch(|| schedule.task())?;
        let (of, uid) = (schedule.name_any(), schedule.uid().unwrap_or_default());
        let ObjectMeta { labels, annotations, .. } = std::mem::take(task.meta_mut());
        let owner = schedule.owner_ref(&()).filter(|_| !S::OWNED_BY_TARGET);
        let (kind, triggered) = (S::kind(&()).into_owned(), trigger.map(|it| it.task.clone()));
        let origin = Origin { kind, name: of.clone(), uid, tick, triggered };
        let name = origin.task();
        *task.meta_mut() = ObjectMeta {
            name: Some(name.clone()),
            labels,
            annotations,
            finalizers: Some(vec![FINALIZER.0.to_owned()]),
            owner_references: owner.map(|it| vec![OwnerReference { controller: Some(true), ..it }]),
            ..ObjectMeta::default()
        };
        task.labels_mut().insert(LABEL.to_owned(), names::label_value(&of));
        ORIGIN.attach(task.meta_mut(), &origin)?;
        // No admission policy checks the names that the operator passes on.
        let all = task.annotations_mut();
        all.retain(|key, _| ![APPROVED_BY, TRIGGERED_BY].contains(&key.as_str()));
        all.insert(CREATED_BY.to_owned(), format!("{} {of}", origin.kind));
        all.extend(trigger.and_then(|it| Some((TRIGGERED_BY.to_owned(), it.by.clone()?))));
        // An older CRD would drop fields in silence, and a drain would run without its cleanup.
        let created = timeout::api(strict::create(&self.api, &serde_json::to_value(task)?)).await;
        self.note(&created.map_err(|error| error.context(format!("cannot create {name}")))?);
        Ok(name)
    }

    /// Tries each task, whatever becomes of the others.
    pub async fn release(&self) -> Result<()> {
        let mut result = Ok(());
        for task in &self.tasks {
            // A running task keeps changing its resourceVersion.
            if let Some(patch) = FINALIZER.remove_at_any_version(&task.metadata)? {
                result = result.and(self.patch("release", task, patch).await);
            }
        }
        result
    }

    pub async fn cancel(&self, names: &[String]) -> Result<()> {
        for task in self.named(names).filter(|task| !task.is_cancelled) {
            let metadata =
                json!({"uid": task.metadata.uid, "annotations": {annotations::CANCEL: "true"}});
            self.patch("cancel", task, Patch::Merge(json!({ "metadata": metadata }))).await?;
        }
        Ok(())
    }

    /// Tries each task, whatever becomes of the others.
    pub async fn delete(&self, names: &[String]) -> Result<()> {
        let mut result = Ok(());
        for task in self.named(names).filter(|task| task.metadata.deletion_timestamp.is_none()) {
            let only = Preconditions { uid: task.metadata.uid.clone(), resource_version: None };
            let (name, params) = (&task.name, DeleteParams::background().preconditions(only));
            let deleted = timeout::api(self.api.delete_opt(name, &params)).await;
            let deleted = deleted.map_err(|error| error.context(format!("cannot delete {name}")));
            result = result.and(deleted.map(drop));
        }
        result
    }

    async fn patch(&self, verb: &str, task: &Summary, patch: Patch<Value>) -> Result<()> {
        let name = &task.name;
        let patched = timeout::api(self.api.patch(name, &Default::default(), &patch)).await;
        self.note(&patched.map_err(|error| error.context(format!("cannot {verb} {name}")))?);
        Ok(())
    }
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&ORIGIN, "kube-tasks.io/tick", "tick");
    assert_eq!(name("nightly", "2026-12-25T12:00:00Z".parse().unwrap()), "nightly-1798200000");
}
