//! Stores a step's ledger, and finds out what happened when the reply is unclear.

use kube_tasks_core::planner::{CallId, Reply, Report, TaskDecision};

use super::entry::Entry;
use super::now;
use crate::error::Kind;
use crate::runtime::timeout;
use crate::{Error, Result, StoredLedger, Task};

/// A step whose ledger may or may not be stored. Until that is known the task makes no other.
pub(super) struct Unconfirmed {
    step: TaskDecision,
    bytes: Vec<u8>,
    /// Replies that came since the step was planned.
    replies: Vec<(CallId, Reply, jiff::Timestamp)>,
}

enum Fate {
    Stored,
    Rejected,
    Unclear,
}

impl<T: Task> Entry<T> {
    pub fn deliver(&mut self, id: CallId, reply: Reply) {
        self.calls.note_answer(id);
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.replies.push((id, reply.clone(), now()));
        }
        self.state.memory.deliver(id, reply, now());
    }

    /// Makes `step` count. Returns it if it does, with its calls still to be made.
    pub async fn commit(&mut self, mut step: TaskDecision) -> Option<TaskDecision> {
        let Some(ledger) = &step.ledger else {
            // A write would have failed on a brake that the watch has yet to deliver.
            if step.calls.iter().any(|call| call.request.starts()) {
                if let Err(error) = self.read_live().await {
                    self.ledger_backoff.fail("read the task", &error);
                    return None;
                }
                if self.deleted || !self.is_current() {
                    return None;
                }
            }
            self.ledger_backoff.reset();
            self.state.commit(&mut step);
            return Some(step);
        };
        let bytes = match ledger.encode() {
            Ok(bytes) => bytes,
            Err(error) => {
                self.ledger_backoff.fail("encode the ledger", &error.into());
                return None;
            }
        };
        self.conclude(Unconfirmed { step, bytes, replies: Vec::new() }).await
    }

    /// Repeats an unconfirmed write. Returns its step if it counts now.
    pub async fn confirm(&mut self) -> Option<TaskDecision> {
        let unconfirmed = self.unconfirmed.take()?;
        let mut step = self.conclude(unconfirmed).await?;
        self.take_back_starts(&mut step);
        Some(step)
    }

    async fn conclude(&mut self, write: Unconfirmed) -> Option<TaskDecision> {
        match self.save(&write.bytes).await {
            Fate::Stored => {
                let Unconfirmed { mut step, replies, .. } = write;
                self.written = step.ledger.as_ref().map(|ledger| ledger.sequence);
                self.state.commit(&mut step);
                self.ledger_backoff.reset();
                for (id, reply, at) in replies {
                    self.state.memory.deliver(id, reply, at);
                }
                Some(step)
            }
            Fate::Rejected => None,
            Fate::Unclear => {
                self.unconfirmed = Some(write);
                None
            }
        }
    }

    async fn save(&mut self, bytes: &[u8]) -> Fate {
        // A repeat must not go over whatever has been stored since the first try.
        let failure = if self.is_current() {
            match self.write(bytes).await {
                Ok(()) => return Fate::Stored,
                Err(error) => error,
            }
        } else {
            Error::transient("the task has changed")
        };
        let tried = (self.object.metadata.resource_version.clone(), self.record.clone());
        let found = match self.read_live().await {
            Ok(()) => self.load().await,
            Err(error) => Err(error),
        };
        let Ok(found) = found else {
            self.ledger_backoff.fail("store the ledger", &failure);
            return Fate::Unclear;
        };
        // The bytes hold the writer and the sequence number, so nobody else writes the same.
        let stored = found.as_ref().is_some_and(|found| found.bytes == bytes);
        let same_ledger = found.as_ref().map(|l| &l.bytes) == tried.1.as_ref().map(|l| &l.bytes);
        let unmoved = same_ledger && self.object.metadata.resource_version == tried.0;
        self.adopt(found);
        if stored {
            return Fate::Stored;
        }
        self.ledger_backoff.fail("store the ledger", &failure);
        if failure.kind == Kind::Unknown && unmoved { Fate::Unclear } else { Fate::Rejected }
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let (task, over) = (self.task_object(), self.record.as_ref().map(|r| r.version.as_str()));
        let save = self.engine.controller.store.save(&task, bytes, over);
        let saved = timeout::within(timeout::API_TIMEOUT, save).await?;
        self.record = Some(StoredLedger::new(bytes.to_vec(), saved.version));
        if let Some(metadata) = saved.task {
            self.set_metadata(*metadata);
        }
        Ok(())
    }

    fn take_back_starts(&mut self, step: &mut TaskDecision) {
        step.calls.retain(|call| {
            let starts = call.request.starts();
            if starts {
                self.state.memory.deliver(call.id, Reply::Attempted(Report::NotCalled), now());
            }
            !starts
        });
    }
}
