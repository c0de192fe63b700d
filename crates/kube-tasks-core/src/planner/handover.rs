//! Leaves a task to another process of this library, for as long as that seems to be alive.

use std::time::Duration;

use jiff::Timestamp;

use super::snapshot::TaskState;
use crate::Reason;
use crate::event::Notice;
use crate::ledger::Stage;
use crate::time::after;

/// How long the other process may write nothing before the task is driven again.
const QUIET: Duration = Duration::from_secs(15);

/// Whether this process drives a task.
#[derive(Debug, Default)]
pub struct Handover {
    /// The highest sequence number that this process has written, or has yielded to.
    sequence: Option<u64>,
    /// When the process that has taken the task over was last seen to write.
    superseded: Option<Timestamp>,
}

impl Handover {
    pub fn is_ours(&self) -> bool {
        self.superseded.is_none()
    }

    /// Notes that this process has stored the task's ledger.
    pub fn wrote(&mut self, task: &TaskState) {
        self.sequence = task.ledger().map(|ledger| ledger.sequence);
    }

    /// Lets go of the task if another process than `writer` has written its ledger since, and takes
    /// it back once that one is silent. Returns the event if it has just let go.
    pub fn update(&mut self, task: &mut TaskState, writer: &str, now: Timestamp) -> Option<Notice> {
        let later = task.ledger().filter(|it| it.run.is_some() && it.writer != writer);
        let later = later.map(|ledger| ledger.sequence);
        if self.sequence.is_none() || later <= self.sequence {
            if self.reclaim_at(task).is_some_and(|at| at <= now) {
                self.superseded = None;
            }
            return None;
        }
        // Should we take the task back, the other's next write makes us yield again.
        self.sequence = later;
        self.superseded.replace(now).is_none().then(|| {
            task.memory = task.memory.without_calls();
            let message = "another operator process has taken this task over";
            Notice::warning(Reason::ForeignController, message)
        })
    }

    /// A process writes nothing during a blocking call, so that is waited out unless told to stop.
    pub fn reclaim_at(&self, task: &TaskState) -> Option<Timestamp> {
        let slots = task.run().into_iter().flat_map(|run| run.slots.values());
        let calls = slots.filter_map(|slot| match slot.stage {
            Stage::Starting { deadline } if !task.is_cancelled() => Some(deadline),
            _ => None,
        });
        calls.chain([after(self.superseded?, QUIET)]).max()
    }
}
