//! Keeps the directory of tasks in line with one watch.

use std::collections::HashSet;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube_tasks_core::planner::TaskEnd;
use kube_tasks_core::spec::Rules;

use super::engine::Engine;
use super::parsed_spec::{self, recall};
use crate::{Recalled, Task};

type Key = (String, String);

#[derive(Clone, Default)]
pub(super) struct DirectoryFeed {
    known: HashSet<Key>,
    /// Those that the list under way has yet to show.
    unlisted: HashSet<Key>,
}

impl DirectoryFeed {
    pub fn take_in<T: Task>(&mut self, engine: &Engine<T>, event: &Event<DynamicObject>) {
        let key = |task: &DynamicObject| (task.namespace().unwrap_or_default(), task.name_any());
        let gone = match event {
            Event::Init => return self.unlisted.clone_from(&self.known),
            Event::InitApply(task) | Event::Apply(task) => {
                let (end, after) = standing::<T>(task);
                self.unlisted.remove(&key(task));
                self.known.insert(key(task));
                let uid = task.uid().unwrap_or_default();
                engine.directory.send_if_modified(|all| all.put(key(task), uid, end, after));
                return;
            }
            Event::Delete(task) => HashSet::from([key(task)]),
            Event::InitDone => std::mem::take(&mut self.unlisted),
        };
        for key in gone {
            self.known.remove(&key);
            engine.directory.send_if_modified(|all| all.remove(&key));
        }
    }
}

/// How the task has ended, and what it waits for.
fn standing<T: Task>(task: &DynamicObject) -> (Option<TaskEnd>, Vec<String>) {
    let policy = || parsed_spec::policy_of::<T>(task);
    match recall::<T>(task) {
        Recalled::Ended { succeeded: false, .. } => (Some(TaskEnd::Failed), Vec::new()),
        Recalled::Ended { .. } if parsed_spec::is_dry_run::<T>(task) => {
            (Some(TaskEnd::DryRun), Vec::new())
        }
        Recalled::Ended { .. } => (Some(TaskEnd::Succeeded), Vec::new()),
        Recalled::Started { .. } => (None, Vec::new()),
        _ => (None, policy().and_then(|it| Rules::new(&it).ok()).unwrap_or_default().after),
    }
}
