//! The record, shared by all operators, of which tasks hold a target.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Written by compare-and-swap, so that two tasks cannot both believe they are alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub holders: Vec<Holder>,
}

/// A task that holds the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub task: TaskId,
    pub exclusive: bool,
    /// The pods that it disrupts or is about to. An exclusive holder has nobody to tell.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pods: BTreeSet<String>,
    /// Its own limit on unavailable pods, which binds the other holders too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<usize>,
}

/// Enough to find a task of any kind, and to notice that it is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskId {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Claim {
    pub fn holder(&self, uid: &str) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.task.uid == uid)
    }

    /// Adds, replaces or removes the entry of the task with this UID.
    pub(crate) fn put(&mut self, uid: &str, holder: Option<Holder>) {
        match (self.holders.iter().position(|holder| holder.task.uid == uid), holder) {
            (Some(index), Some(holder)) => self.holders[index] = holder,
            (Some(index), None) => drop(self.holders.remove(index)),
            (None, holder) => self.holders.extend(holder),
        }
    }
}
