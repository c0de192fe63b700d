//! The tasks that wait for their time or for others. They stay out of the rounds, so that each round
//! costs the same however many there are.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube_tasks_core::planner::{Directory, TargetState};

use super::entry::Entry;
use crate::Task;
use crate::runtime::clock::now;

/// By UID. An entry is large, and a map keeps room for more than it has.
pub(super) type Entries<T> = BTreeMap<String, Box<Entry<T>>>;

#[derive(educe::Educe)]
#[educe(Default(bound(false)))]
pub(super) struct Resting<T: Task> {
    /// By UID, each with the end of its rest.
    entries: BTreeMap<String, (Box<Entry<T>>, Timestamp)>,
    /// No rest ends before this.
    earliest: Option<Timestamp>,
    /// The UID and the freeze of the target, as they saw it.
    target: Option<(String, Option<String>)>,
}

impl<T: Task> Resting<T> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn wake(&self) -> Option<Timestamp> {
        self.earliest.filter(|&at| at < Timestamp::MAX)
    }

    pub fn add(&mut self, uid: String, entry: Box<Entry<T>>, until: Timestamp) {
        self.earliest = Some(self.earliest.map_or(until, |other| other.min(until)));
        self.entries.insert(uid, (entry, until));
    }

    /// For a task that has changed.
    pub fn rouse(&mut self, uid: &str, awake: &mut Entries<T>) {
        awake.extend(self.entries.remove_entry(uid).map(|(uid, (entry, _))| (uid, entry)));
    }

    pub fn rouse_dependents(&mut self, directory: &Directory, awake: &mut Entries<T>) {
        self.rouse_if(awake, |entry, _| {
            let state = &entry.task.state;
            directory.prerequisites(&state.id.namespace, &state.id.name) != state.prerequisites
        });
    }

    /// Rouses those whose time has come, and all if the target is not as they saw it.
    pub fn rouse_due(&mut self, target: &TargetState, awake: &mut Entries<T>) {
        let seen = match target {
            TargetState::Present(target) => Some((target.uid.clone(), target.frozen.clone())),
            _ => None,
        };
        let (has_changed, now) = (std::mem::replace(&mut self.target, seen) != self.target, now());
        if has_changed || self.earliest.is_some_and(|at| at <= now) {
            self.rouse_if(awake, |_, until| has_changed || until <= now);
        }
    }

    fn rouse_if(&mut self, awake: &mut Entries<T>, is_due: impl Fn(&Entry<T>, Timestamp) -> bool) {
        let due = self.entries.extract_if(.., |_, (entry, until)| is_due(entry, *until));
        awake.extend(due.map(|(uid, (entry, _))| (uid, entry)));
        self.earliest = self.entries.values().map(|(_, until)| *until).min();
    }
}
