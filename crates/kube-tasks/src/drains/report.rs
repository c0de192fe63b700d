use jiff::Timestamp;
use kube_tasks_core::drain::{Remark, Standing};

use crate::conditions::Draft;

/// What holds the drains of an owner's nodes.
#[derive(Clone, Debug, Default)]
pub struct DrainReport {
    /// `None` until the pods have been looked at.
    pub(crate) standing: Option<Standing>,
    pub(crate) generation: Option<i64>,
}

impl DrainReport {
    /// The names of the pods that are on a draining node, and cannot be evicted now.
    pub fn pods(&self) -> &[String] {
        self.standing.as_ref().map_or(&[], |standing| &standing.pods)
    }

    /// Since when the oldest of those drains has been held.
    pub fn since(&self) -> Option<Timestamp> {
        self.standing.as_ref()?.since
    }

    /// `NodeDrainProgressing` is true while a pod holds a drain or is being moved, and says why and since
    /// when. `NodeDrainDegraded` is true after five minutes of that, if waiting will not help, or if the pods
    /// cannot be held. There are none until the pods have been looked at.
    pub fn conditions(&self) -> Vec<Draft> {
        let condition = |type_: &str, remark: &Option<Remark>, otherwise: &str| {
            let draft = match remark {
                Some(it) => Draft::new(type_, true, &it.reason).message(&it.message),
                None => Draft::new(type_, false, otherwise),
            };
            draft.observed_generation(self.generation)
        };
        let Some(standing) = &self.standing else { return Vec::new() };
        vec![
            condition("NodeDrainProgressing", &standing.progressing, "NothingHeld"),
            condition("NodeDrainDegraded", &standing.degraded, "AsExpected"),
        ]
    }
}
