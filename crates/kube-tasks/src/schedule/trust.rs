//! When the index may stand in for a live list of one schedule's tasks.

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::schedule::{Decision, ScheduleState, Snapshot};
use kube_tasks_core::time::after;
use tokio::sync::watch;

use super::children::{Children, Summary};
use super::index::Index;

/// How long the watch gets to show its first list, or a write of ours.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Source {
    Index(Vec<Summary>),
    Live,
    /// The watch may yet catch up before this time.
    NotBefore(Timestamp),
}

pub(super) struct Trust {
    index: watch::Receiver<Index>,
    /// The latest version of a task that the API server has shown us.
    version: u128,
    patient_until: Timestamp,
    /// The last tick with a task that a decision has allowed for, once there was a decision.
    last_tick: Option<Option<Timestamp>>,
}

impl Trust {
    pub fn new(index: watch::Receiver<Index>) -> Self {
        let patient_until = after(Timestamp::now(), PATIENCE);
        Self { index, version: 0, patient_until, last_tick: None }
    }

    pub fn source(&self, namespace: &str, schedule: &str) -> Source {
        let index = self.index.borrow();
        if index.has_reached(self.version) {
            Source::Index(index.tasks(namespace, schedule))
        } else if index.is_failing() || self.patient_until <= Timestamp::now() {
            Source::Live
        } else {
            Source::NotBefore(self.patient_until)
        }
    }

    /// Completes when there is no more reason to wait for the watch.
    pub async fn settled(&mut self) {
        let is_settled = |index: &Index| index.has_reached(self.version) || index.is_failing();
        if self.index.wait_for(is_settled).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Whether the record has a task that the index has never shown, as one of another process.
    pub fn misses_a_task(&self, snapshot: &Snapshot) -> bool {
        let newest = snapshot.children.iter().map(|child| child.tick).max();
        self.last_tick.is_some_and(|known| snapshot.record.last_tick > known.max(newest))
    }

    /// The index must not fall back behind a live list.
    pub fn note_list(&mut self, children: &Children) {
        if let Some((list, newest)) = children.listed {
            // A version beyond that of the list was lost in a restore of etcd.
            self.version = if self.version > list { newest } else { self.version.max(newest) };
        }
    }

    /// Takes in the version that was `written` for `decision`. No wait goes past the next tick.
    pub fn note_decision(&mut self, decision: &Decision, written: Option<u128>) {
        if let Some(written) = written {
            self.version = self.version.max(written);
            self.patient_until = after(Timestamp::now(), PATIENCE);
        }
        self.patient_until = self.patient_until.min(decision.wake.unwrap_or(Timestamp::MAX));
        self.last_tick = Some(decision.record.last_tick);
    }
}

/// Whether it holds back or skips a tick, or cancels a task. The index may have missed a task's end.
pub(super) fn needs_a_live_list(decision: &Decision, skipped_before: i64) -> bool {
    decision.state == ScheduleState::Overlapping
        || decision.record.skipped != skipped_before
        || !decision.cancel.is_empty()
}
