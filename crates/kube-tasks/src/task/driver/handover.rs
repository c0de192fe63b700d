//! Leaves a task to another process of this library, for as long as that seems to be alive.

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::ledger::Stage;
use kube_tasks_core::planner::Notice;
use kube_tasks_core::time::after;

use super::calls::Calls;
use super::entry::Entry;
use super::now;
use crate::{Reason, Task};

/// How long the other process may write nothing before the task is driven again.
const QUIET: Duration = Duration::from_secs(15);

impl<T: Task> Entry<T> {
    /// Lets go of the task if another process has written its ledger since we did.
    pub fn hand_over_if_superseded(&mut self) {
        let Some((ledger, ours)) = self.state.ledger().zip(self.written) else { return };
        if ledger.run.is_none() || ledger.sequence <= ours || ledger.writer == self.engine.writer {
            return;
        }
        // Should we take the task back, the other's next write makes us yield again.
        self.written = Some(ledger.sequence);
        if self.superseded.replace(now()).is_none() {
            self.calls = Calls::default();
            self.state.memory = self.state.memory.without_calls();
            let message = "another operator process has taken this task over";
            let notice = Notice::new(true, Reason::ForeignController, message);
            self.engine.events.publish(self.reference(), notice);
        }
    }

    /// The other process writes nothing during a blocking call, so that is waited out unless told to stop.
    pub fn reclaim_at(&self) -> Option<Timestamp> {
        let wanted = self.state.deleted.is_none() && self.state.brakes.cancel.is_none();
        let slots = self.state.run().into_iter().flat_map(|run| run.slots.values());
        let calls = slots.filter_map(|slot| match slot.stage {
            Stage::Starting { deadline } if wanted => Some(deadline),
            _ => None,
        });
        calls.chain([after(self.superseded?, QUIET)]).max()
    }

    pub fn reclaim_if_abandoned(&mut self) {
        if self.reclaim_at().is_some_and(|at| at <= now()) {
            tracing::info!("the other process is silent, so this one carries on");
            self.superseded = None;
        }
    }
}
