//! Loads and stores a task's ledger, and finds out what happened when a reply is unclear.

use jiff::Timestamp;
use kube_tasks_core::ledger::{DecodeError, Ledger};
use kube_tasks_core::planner::{CallId, Handover, Reply, Report, Stored, TaskDecision, TaskState};

use super::provenance::{Provenance, overreaches};
use super::task_handle::TaskHandle;
use crate::error::ErrorKind;
use crate::runtime::backoff::Backoff;
use crate::runtime::clock::now;
use crate::runtime::timeout;
use crate::store::{StoredLedger, TaskObject};
use crate::{Error, Result, Task};

#[derive(Default)]
pub(super) struct LedgerWriter {
    /// Whether the last writer of the ledger is this process or another.
    pub handover: Handover,
    provenance: Provenance,
    record: Option<StoredLedger>,
    unconfirmed: Option<Unconfirmed>,
    /// Paces the writes.
    pub backoff: Backoff,
    load_backoff: Backoff,
}

/// A decision whose ledger may or may not be stored. Until that is known the task makes no other.
struct Unconfirmed {
    decision: TaskDecision,
    bytes: Vec<u8>,
    history: Option<String>,
    /// Replies that came since the decision was planned.
    replies: Vec<(CallId, Reply, Timestamp)>,
}

type Found = (Option<StoredLedger>, Stored);

enum Fate {
    Stored,
    Rejected,
    Unclear,
}

impl LedgerWriter {
    pub fn is_unconfirmed(&self) -> bool {
        self.unconfirmed.is_some()
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.backoff.wake(began).into_iter().chain(self.load_backoff.wake(began)).min()
    }

    /// The stored ledger, and what the planner is to make of it.
    async fn load<T: Task>(&mut self, task: &TaskHandle<T>) -> Result<Found> {
        let (store, object) = (&task.engine.controller.store, task.task_object());
        let record = timeout::within(timeout::API_TIMEOUT, store.load(&object)).await?;
        let stored = match record.as_ref().map(|record| Ledger::decode(&record.bytes)) {
            None => Stored::Nothing,
            Some(Ok(ledger)) if overreaches(task, &ledger) => {
                let problem = "its target is out of the task's reach".to_owned();
                Stored::Undecodable(DecodeError::Corrupt(problem))
            }
            Some(Ok(ledger)) if is_restored(task, &ledger) => Stored::Restored(Box::new(ledger)),
            Some(Ok(ledger)) => match self.provenance.edit_of(task, &ledger).await? {
                Some(sign) => Stored::Edited(sign),
                None => Stored::Ledger(Box::new(ledger)),
            },
            Some(Err(error)) => Stored::Undecodable(error),
        };
        Ok((record, stored))
    }

    /// Loads the ledger if someone else may have changed it.
    pub async fn catch_up<T: Task>(&mut self, task: &mut TaskHandle<T>) {
        if task.rolled_back && self.load_backoff.is_due() {
            self.load_backoff.note("read the task", &task.read_live().await);
        }
        while task.needs_reload && self.unconfirmed.is_none() && self.load_backoff.is_due() {
            match self.load(task).await {
                Ok(found) => self.adopt(task, found),
                Err(error) => {
                    self.load_backoff.fail("load the ledger", &error);
                    task.state.stored = Stored::Unreadable(error.to_string());
                }
            }
        }
        task.state.unasked = self.provenance.objection(task).await;
    }

    fn adopt<T: Task>(&mut self, task: &mut TaskHandle<T>, (record, stored): Found) {
        task.state.stored = stored;
        self.record = record;
        task.needs_reload = false;
        self.load_backoff.reset();
    }

    pub fn deliver<T: Task>(&mut self, task: &mut TaskHandle<T>, id: CallId, reply: Reply) {
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.replies.push((id, reply.clone(), now()));
        }
        task.state.memory.deliver(id, reply, now());
    }

    /// Makes `decision` count, or else an earlier decision whose write is still unconfirmed. Returns
    /// the one that counts, with its calls still to be made.
    pub async fn commit<T: Task>(
        &mut self,
        task: &mut TaskHandle<T>,
        mut decision: TaskDecision,
        history: Option<String>,
    ) -> Option<TaskDecision> {
        if let Some(unconfirmed) = self.unconfirmed.take() {
            let mut decision = self.conclude(task, unconfirmed).await?;
            take_back_starts(&mut task.state, &mut decision);
            return Some(decision);
        }
        let Some(ledger) = &decision.ledger else {
            // A write would have failed on a brake that the watch has yet to deliver.
            if decision.starts_work() {
                if let Err(error) = task.read_live().await {
                    self.backoff.fail("read the task", &error);
                    return None;
                }
                if task.deleted || !is_current(task) {
                    return None;
                }
            }
            self.backoff.reset();
            task.state.commit(&mut decision);
            return Some(decision);
        };
        if let Some(run) = ledger.run.as_ref().filter(|_| task.state.run().is_none()) {
            let admitted = self.provenance.admit(task, &run.plan).await;
            admitted.map_err(|error| self.backoff.fail("store the run's receipt", &error)).ok()?;
        }
        let failed = |error| self.backoff.fail("encode the ledger", &Error::from(error));
        let bytes = ledger.encode().map_err(failed).ok()?;
        self.conclude(task, Unconfirmed { decision, bytes, history, replies: Vec::new() }).await
    }

    async fn conclude<T: Task>(
        &mut self,
        task: &mut TaskHandle<T>,
        mut write: Unconfirmed,
    ) -> Option<TaskDecision> {
        match self.save(task, &write).await {
            Fate::Stored => {
                task.state.commit(&mut write.decision);
                self.handover.wrote(&task.state);
                self.backoff.reset();
                for (id, reply, at) in write.replies {
                    task.state.memory.deliver(id, reply, at);
                }
                return Some(write.decision);
            }
            Fate::Rejected => {}
            Fate::Unclear => self.unconfirmed = Some(write),
        }
        None
    }

    async fn save<T: Task>(&mut self, task: &mut TaskHandle<T>, write: &Unconfirmed) -> Fate {
        // A repeat must not go over whatever has been stored since the first try.
        let failure = if is_current(task) {
            match self.write(task, write).await {
                Ok(()) => return Fate::Stored,
                Err(error) => error,
            }
        } else {
            Error::possible_effect("the task has changed")
        };
        let tried = (task.object().metadata.resource_version.clone(), self.record.clone());
        let found = match task.read_live().await {
            Ok(()) => self.load(task).await,
            Err(error) => Err(error),
        };
        let Ok(found) = found else {
            self.backoff.fail("store the ledger", &failure);
            return Fate::Unclear;
        };
        // The bytes hold the writer and the sequence number, so nobody else writes the same.
        let stored = found.0.as_ref().is_some_and(|found| found.bytes == write.bytes);
        let same_ledger = found.0.as_ref().map(|l| &l.bytes) == tried.1.as_ref().map(|l| &l.bytes);
        let unmoved = same_ledger && task.object().metadata.resource_version == tried.0;
        self.adopt(task, found);
        if stored {
            return Fate::Stored;
        }
        self.backoff.fail("store the ledger", &failure);
        if failure.kind == ErrorKind::Unknown && unmoved { Fate::Unclear } else { Fate::Rejected }
    }

    async fn write<T: Task>(
        &mut self,
        task: &mut TaskHandle<T>,
        Unconfirmed { bytes, history, .. }: &Unconfirmed,
    ) -> Result<()> {
        let object = TaskObject { history: history.as_deref(), ..task.task_object() };
        let over = self.record.as_ref().map(|record| record.version.as_str());
        let save = task.engine.controller.store.save(&object, bytes, over);
        let saved = timeout::within(timeout::API_TIMEOUT, save).await?;
        self.record = Some(StoredLedger::new(bytes.to_vec(), saved.version));
        if let Some(metadata) = saved.task {
            task.set_metadata(*metadata);
        }
        Ok(())
    }
}

/// Whether the ledger has been loaded since the task last changed, or has failed to load.
fn is_current<T: Task>(task: &TaskHandle<T>) -> bool {
    !task.needs_reload || matches!(task.state.stored, Stored::Unreadable(_))
}

/// A restore gives a task a new UID. Beside its original it is a copy, and may be meant to run.
fn is_restored<T: Task>(task: &TaskHandle<T>, ledger: &Ledger) -> bool {
    let exists = || task.engine.directory.borrow().tasks().any(|(_, uid)| uid == ledger.task);
    ledger.end.is_some() && ledger.task != task.state.id.uid && !exists()
}

/// Their checks are too old by the time that a repeated write is confirmed.
fn take_back_starts(state: &mut TaskState, decision: &mut TaskDecision) {
    decision.calls.retain(|call| {
        let starts = call.request.starts();
        if starts {
            state.memory.deliver(call.id, Reply::Attempted(Report::NotCalled, Vec::new()), now());
        }
        !starts
    });
}
