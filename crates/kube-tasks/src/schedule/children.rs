//! The tasks of one schedule.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, Preconditions};
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::schedule::Child;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Schedule;
use crate::runtime::finalizers::Finalizer;
use crate::runtime::{panics, timeout};
use crate::{AnnotationStore, Recalled, Result, Status, Task, annotations, names};

pub(super) const LABEL: &str = kube_tasks_core::well_known::SCHEDULE;
/// Keeps a task, as the proof of its tick, until the schedule's record covers it.
pub(super) const FINALIZER: Finalizer = Finalizer("kube-tasks.io/tick");
static ORIGIN: AnnotationStore<Origin> = AnnotationStore::new("kube-tasks.io/tick");

#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    kind: String,
    pub name: String,
    uid: String,
    tick: Timestamp,
}

pub(super) fn origin<S: Schedule>(task: &DynamicObject) -> Option<Origin> {
    let origin = ORIGIN.read(&task.metadata).ok()??;
    // A copy of a task, as for a rerun, has its annotations under another name.
    let is_original = task.name_any() == name(&origin.name, origin.tick);
    (is_original && origin.kind == S::kind(&())).then_some(origin)
}

fn name(schedule: &str, tick: Timestamp) -> String {
    names::object(&format!("{schedule}-{}", tick.as_second()))
}

/// Whether the task succeeded, once it has ended.
pub(super) fn outcome<T: Task>(task: &DynamicObject) -> Option<bool> {
    let status = || Some(T::Status::deserialize(task.data.get("status")?).ok()?.recall());
    match panics::catch(status).ok()?? {
        Recalled::Ended { succeeded, .. } => Some(succeeded),
        _ => None,
    }
}

pub(super) struct Children {
    api: Api<DynamicObject>,
    /// With those of any earlier schedule of the same name.
    tasks: Vec<(DynamicObject, Origin)>,
}

impl Children {
    pub async fn list<S: Schedule>(api: Api<DynamicObject>, schedule: &str) -> Result<Self> {
        let ours = format!("{LABEL}={}", names::label_value(schedule));
        let listed = timeout::api(api.list(&ListParams::default().labels(&ours))).await?;
        let tasks = listed.into_iter().filter_map(|it| origin::<S>(&it).map(|from| (it, from)));
        Ok(Self { api, tasks: tasks.collect() })
    }

    pub fn of<S: Schedule>(&self, uid: &str) -> Vec<Child> {
        let own = self.tasks.iter().filter(|(_, origin)| origin.uid == uid);
        own.map(|(task, origin)| Child {
            name: task.name_any(),
            tick: origin.tick,
            succeeded: outcome::<S::Task>(task),
        })
        .collect()
    }

    fn named<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a DynamicObject> {
        self.tasks.iter().map(|(task, _)| task).filter(|task| names.contains(&task.name_any()))
    }

    /// Returns the task's name.
    pub async fn create<S: Schedule>(&self, schedule: &S, tick: Timestamp) -> Result<String> {
        let mut task = panics::catch(|| schedule.task())?;
        let (of, uid) = (schedule.name_any(), schedule.uid().unwrap_or_default());
        let ObjectMeta { labels, annotations, .. } = std::mem::take(task.meta_mut());
        let owner = schedule.owner_ref(&()).filter(|_| !S::OWNED_BY_TARGET);
        let name = name(&of, tick);
        *task.meta_mut() = ObjectMeta {
            name: Some(name.clone()),
            labels,
            annotations,
            finalizers: Some(vec![FINALIZER.0.to_owned()]),
            owner_references: owner.map(|it| vec![OwnerReference { controller: Some(true), ..it }]),
            ..ObjectMeta::default()
        };
        task.labels_mut().insert(LABEL.to_owned(), names::label_value(&of));
        ORIGIN
            .attach(task.meta_mut(), &Origin { kind: S::kind(&()).into(), name: of, uid, tick })?;
        let task = serde_json::from_value(serde_json::to_value(task)?)?;
        let created = timeout::api(self.api.create(&Default::default(), &task)).await;
        created.map_err(|error| error.context(format!("cannot create {name}")))?;
        Ok(name)
    }

    pub async fn release(&self) -> Result<()> {
        for (task, _) in &self.tasks {
            // A running task keeps changing its resourceVersion.
            if let Some(patch) = FINALIZER.remove_at_any_version(&task.metadata)? {
                self.patch("release", task, patch).await?;
            }
        }
        Ok(())
    }

    pub async fn cancel(&self, names: &[String]) -> Result<()> {
        for task in self.named(names) {
            if task.annotations().get(annotations::CANCEL).is_none_or(|value| value == "false") {
                let metadata =
                    json!({"uid": task.uid(), "annotations": {annotations::CANCEL: "true"}});
                self.patch("cancel", task, Patch::Merge(json!({ "metadata": metadata }))).await?;
            }
        }
        Ok(())
    }

    pub async fn delete(&self, names: &[String]) -> Result<()> {
        for task in self.named(names).filter(|task| task.meta().deletion_timestamp.is_none()) {
            let only = Preconditions { uid: task.uid(), resource_version: None };
            let (name, params) = (task.name_any(), DeleteParams::background().preconditions(only));
            let deleted = timeout::api(self.api.delete_opt(&name, &params)).await;
            deleted.map_err(|error| error.context(format!("cannot delete {name}")))?;
        }
        Ok(())
    }

    async fn patch(&self, verb: &str, task: &DynamicObject, patch: Patch<Value>) -> Result<()> {
        let name = task.name_any();
        let patched = timeout::api(self.api.patch(&name, &Default::default(), &patch)).await;
        patched.map(drop).map_err(|error| error.context(format!("cannot {verb} {name}")))
    }
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&ORIGIN, "kube-tasks.io/tick", "tick");
    assert_eq!(name("nightly", "2026-12-25T12:00:00Z".parse().unwrap()), "nightly-1798200000");
}
