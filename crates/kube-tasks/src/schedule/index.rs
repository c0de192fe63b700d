//! The tasks of all schedules, as one watch has shown them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;

use super::Schedule;
use super::children::{FINALIZER, LABEL, Name, Summary};
use crate::names;
use crate::runtime::own_writes::version;
use crate::runtime::reconcile::Change;

#[derive(Default)]
pub(super) struct Index {
    /// By the value of the schedule's label, and then by the task's name.
    tasks: HashMap<Name, BTreeMap<String, Summary>>,
    /// Where each task is filed, since its label can be edited.
    filed: HashMap<Name, Name>,
    /// The versions of one watch rise, so every change up to this one is in.
    version: u128,
    is_listed: bool,
    is_failing: bool,
    /// The schedules that had or have a task, while a list is under way.
    relisted: BTreeSet<Name>,
}

impl Index {
    pub fn has_reached(&self, version: u128) -> bool {
        self.is_listed && !self.is_failing && self.version >= version
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing
    }

    pub fn tasks(&self, namespace: &str, schedule: &str) -> Vec<Summary> {
        let tasks = self.tasks.get(&(namespace.to_owned(), names::label_value(schedule)));
        tasks.into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    /// Names each schedule whose tasks end, go or await their release.
    pub fn apply<S: Schedule>(&mut self, change: Change<DynamicObject>) -> Vec<Name> {
        self.is_failing = change.is_err();
        match change {
            Err(_) => {}
            // The version starts afresh too, since a restore of etcd takes it back.
            Ok(Event::Init) => {
                let Self { tasks, mut relisted, .. } = std::mem::take(self);
                for ((namespace, _), tasks) in tasks {
                    relisted.extend(tasks.values().map(|task| task.schedule(&namespace)));
                }
                self.relisted = relisted;
            }
            Ok(Event::InitApply(task)) => {
                let namespace = task.namespace().unwrap_or_default();
                let schedule = self.insert::<S>(&task).map(|task| task.schedule(&namespace));
                self.relisted.extend(schedule);
            }
            Ok(Event::InitDone) => {
                self.is_listed = true;
                return Vec::from_iter(std::mem::take(&mut self.relisted));
            }
            Ok(Event::Apply(task)) => {
                let namespace = task.namespace().unwrap_or_default();
                let matters = |it: &&Summary| FINALIZER.is_on(&it.metadata) || it.has_ended();
                let task = self.insert::<S>(&task).filter(matters);
                return Vec::from_iter(task.map(|task| task.schedule(&namespace)));
            }
            Ok(Event::Delete(task)) => {
                let namespace = task.namespace().unwrap_or_default();
                return Vec::from_iter(self.remove(&task).map(|task| task.schedule(&namespace)));
            }
        }
        Vec::new()
    }

    fn insert<S: Schedule>(&mut self, task: &DynamicObject) -> Option<&Summary> {
        self.remove(task);
        let (summary, namespace) = (Summary::of::<S>(task)?, task.namespace()?);
        let key = (namespace.clone(), task.labels().get(LABEL)?.clone());
        self.filed.insert((namespace, task.name_any()), key.clone());
        Some(self.tasks.entry(key).or_default().entry(task.name_any()).or_insert(summary))
    }

    fn remove(&mut self, task: &DynamicObject) -> Option<Summary> {
        self.version = self.version.max(version(&task.metadata).unwrap_or(0));
        let key = self.filed.remove(&(task.namespace()?, task.name_any()))?;
        let siblings = self.tasks.get_mut(&key)?;
        let removed = siblings.remove(&task.name_any());
        if siblings.is_empty() {
            self.tasks.remove(&key);
        }
        removed
    }
}
