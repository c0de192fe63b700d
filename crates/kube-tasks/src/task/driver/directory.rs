//! Keeps the directory of tasks in line with one watch.

use std::collections::HashSet;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube_tasks_core::planner::Listed;
use kube_tasks_core::spec::Rules;
use kube_tasks_core::view;

use super::engine::Engine;
use super::parsed_spec::{self, recall};
use crate::{Recalled, Task, annotations};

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
                self.unlisted.remove(&key(task));
                self.known.insert(key(task));
                let (recalled, ledger) =
                    (recall::<T>(task), task.annotations().get(annotations::LEDGER));
                let is_over = matches!(recalled, Recalled::Ended { .. });
                let end = is_over
                    .then(|| view::end_reason(&task.data["status"], ledger.map(String::as_str)));
                let needs_policy =
                    end.flatten().is_none() && !matches!(recalled, Recalled::Started { .. });
                let policy = needs_policy.then(|| parsed_spec::policy_of::<T>(task)).flatten();
                let rules = policy.and_then(|policy| Rules::new(&policy).ok());
                let uid = task.uid().unwrap_or_default();
                let listed = Listed { uid, recalled, end: end.flatten(), rules: rules.as_ref() };
                engine.directory.send_if_modified(|all| all.put(key(task), listed));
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
