//! The policy's `after`: what has become of the tasks that a task waits for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::ledger::Ledger;
use crate::spec::Rules;
use crate::{Reason, Recalled};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskEnd {
    Succeeded,
    /// It failed or was cancelled.
    Failed,
    DryRun,
}

/// A task as a watch shows it.
#[derive(Clone, Debug)]
pub struct Listed<'a> {
    pub uid: String,
    pub recalled: Recalled,
    /// The reason of its end, if its ledger or its conditions give that.
    pub end: Option<Reason>,
    /// Its policy as it is now, if that is valid.
    pub rules: Option<&'a Rules>,
}

impl Listed<'_> {
    fn end(&self) -> Option<TaskEnd> {
        // The spec may have been edited since, so it is asked last.
        let by_spec = || self.rules.is_some_and(|rules| rules.dry_run);
        let is_dry = self.end.map_or_else(by_spec, |reason| reason == Reason::DryRun);
        match self.recalled {
            Recalled::Ended { succeeded: false, .. } => Some(TaskEnd::Failed),
            Recalled::Ended { .. } if is_dry => Some(TaskEnd::DryRun),
            Recalled::Ended { .. } => Some(TaskEnd::Succeeded),
            _ => None,
        }
    }

    /// What it waits for.
    fn after(&self) -> Vec<String> {
        let is_waiting =
            !matches!(self.recalled, Recalled::Ended { .. } | Recalled::Started { .. });
        self.rules.filter(|_| is_waiting).map(|rules| rules.after.clone()).unwrap_or_default()
    }
}

/// What one task's `after` refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prerequisites {
    /// Those that exist, each with its end if it has one.
    pub(super) known: BTreeMap<String, Option<TaskEnd>>,
    /// The names along a chain of waits that leads back to the task.
    pub(super) cycle: Option<Vec<String>>,
}

/// All tasks of one kind, by namespace and name.
#[derive(Debug, Default)]
pub struct Directory {
    tasks: HashMap<(String, String), (String, Option<TaskEnd>)>,
    /// Those that have an `after` and have not started.
    waiting: HashMap<(String, String), Dependent>,
}

#[derive(Debug, Default)]
struct Dependent {
    after: Vec<String>,
    /// The ends of those that were deleted while it waited, perhaps before it had looked.
    departed: BTreeMap<String, TaskEnd>,
    /// Those whose success is in its stored ledger.
    stored: BTreeSet<String>,
}

impl Directory {
    /// Notes a task. Returns whether a waiting task may care.
    pub fn put(&mut self, key: (String, String), task: Listed<'_>) -> bool {
        let (end, after, uid) = (task.end(), task.after(), task.uid);
        if self.tasks.get(&key).is_some_and(|(old, _)| *old != uid) {
            self.remove(&key);
        }
        let mut changed = self.tasks.insert(key.clone(), (uid, end)).map(|old| old.1) != Some(end);
        if after.is_empty() {
            changed |= self.waiting.remove(&key).is_some();
        } else {
            let dependent = self.waiting.entry(key).or_default();
            changed |= std::mem::replace(&mut dependent.after, after) != dependent.after;
        }
        changed && !self.waiting.is_empty()
    }

    /// Forgets a task. Returns whether a waiting task may care.
    pub fn remove(&mut self, key: &(String, String)) -> bool {
        self.waiting.remove(key);
        if let Some((_, Some(end))) = self.tasks.remove(key) {
            let neighbours = self.waiting.iter_mut().filter(|(other, _)| other.0 == key.0);
            for (_, dependent) in neighbours.filter(|(_, it)| it.after.contains(&key.1)) {
                dependent.departed.insert(key.1.clone(), end);
            }
        }
        !self.waiting.is_empty()
    }

    /// The same, unless another task has taken its name.
    pub fn remove_exactly(&mut self, (namespace, name, uid): (String, String, String)) -> bool {
        let key = (namespace, name);
        self.tasks.get(&key).is_some_and(|(known, _)| *known == uid) && self.remove(&key)
    }

    /// Notes the successes that a waiting task has in its stored ledger.
    pub fn acknowledge(&mut self, namespace: &str, name: &str, ledger: &Ledger) {
        if let Some(dependent) = self.waiting.get_mut(&(namespace.to_owned(), name.to_owned())) {
            dependent.stored.clone_from(&ledger.succeeded_before);
        }
    }

    /// Whether a waiting task has yet to store how this one has ended. A crash would then lose that,
    /// if this one were deleted.
    pub fn is_awaited(&self, namespace: &str, name: &str) -> bool {
        let mut neighbours = self.waiting.iter().filter(|(other, _)| other.0 == namespace);
        neighbours.any(|(_, it)| it.after.iter().any(|it| it == name) && !it.stored.contains(name))
    }

    /// The key and the UID of each task.
    pub fn tasks(&self) -> impl Iterator<Item = (&(String, String), &str)> {
        self.tasks.iter().map(|(key, (uid, _))| (key, uid.as_str()))
    }

    pub fn prerequisites(&self, namespace: &str, name: &str) -> Prerequisites {
        let key = |name: &str| (namespace.to_owned(), name.to_owned());
        let Some(dependent) = self.waiting.get(&key(name)) else { return Prerequisites::default() };
        let known = dependent.after.iter().filter_map(|other| {
            let departed = dependent.departed.get(other).map(|&end| Some(end));
            Some((other.clone(), self.tasks.get(&key(other)).map(|task| task.1).or(departed)?))
        });

        let (mut paths, mut seen, mut cycle) = (vec![vec![name]], BTreeSet::new(), None);
        while let Some(path) = paths.pop().filter(|_| cycle.is_none()) {
            let last = path.last().and_then(|last| self.waiting.get(&key(last)));
            for next in last.into_iter().flat_map(|task| &task.after) {
                if next == name {
                    cycle = Some(path.iter().chain([&name]).map(|&it| it.to_owned()).collect());
                } else if seen.insert(next) {
                    paths.push([&path[..], &[next]].concat());
                }
            }
        }
        Prerequisites { known: known.collect(), cycle }
    }
}
