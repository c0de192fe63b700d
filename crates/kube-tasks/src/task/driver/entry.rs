//! One task with its writers and its calls, and the order in which a decision reaches them.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::DynamicObject;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{CallId, Reply, Stored, TargetState, TaskDecision};
use kube_tasks_core::view;
use tokio::sync::mpsc;

use super::calls::{Answer, Calls};
use super::engine::Engine;
use super::history_writer::{HistoryWriter, log_attempts};
use super::ledger_writer::LedgerWriter;
use super::metadata_writer::{MetadataWriter, owner_reference};
use super::metrics::{self, Milestones};
use super::status_writer::StatusWriter;
use super::target_watch::TargetWatch;
use super::task_handle::TaskHandle;
use crate::Task;
use crate::runtime::clock::now;
use crate::status::Reason;

pub(super) struct Entry<T: Task> {
    pub task: TaskHandle<T>,
    ledger: LedgerWriter,
    history: HistoryWriter,
    status: StatusWriter,
    metadata: MetadataWriter,
    calls: Calls,
}

impl<T: Task> Entry<T> {
    pub fn new(engine: Arc<Engine<T>>, object: DynamicObject) -> Self {
        let task = TaskHandle::new(engine, object);
        Self {
            ledger: LedgerWriter::default(),
            history: HistoryWriter::default(),
            status: StatusWriter::new(task.state.recalled),
            metadata: MetadataWriter::default(),
            calls: Calls::new(&task),
            task,
        }
    }

    pub fn awaits_answer(&self) -> bool {
        self.calls.awaits_answer()
    }

    pub fn deliver(&mut self, id: CallId, reply: Reply) {
        if !matches!(reply, Reply::Advanced(_)) {
            self.calls.note_answer(id);
        }
        self.ledger.deliver(&mut self.task, id, reply);
    }

    /// Brings what the planner sees of the task up to date.
    pub async fn catch_up(&mut self, target: &TargetWatch<T>) {
        self.ledger.catch_up(&mut self.task).await;
        self.task.state.write_error = self.metadata.error().or(self.status.error());
        let TaskHandle { state, engine, .. } = &mut self.task;
        if let Some(ledger) = state.ledger().filter(|it| !it.succeeded_before.is_empty()) {
            engine.directory.send_if_modified(|all| {
                all.acknowledge(&state.id.namespace, &state.id.name, ledger);
                false
            });
        }
        state.prerequisites =
            engine.directory.borrow().prerequisites(&state.id.namespace, &state.id.name);
        state.pool = engine.pools.report(state, target.notifier());
        self.hand_over();
        if self.is_driven() && !self.ledger.is_unconfirmed() {
            self.task.catch_up_on_history();
            self.history.note_brakes(&mut self.task).await;
        }
        if self.is_driven() {
            self.status.save_output_if_due(&self.task, &self.calls.outputs).await;
        }
        self.task.trace_foreign_work(target.snapshot.as_deref());
    }

    /// Drops the task's calls if another process has taken it over.
    fn hand_over(&mut self) {
        let (task, was_ours) = (&mut self.task, self.ledger.handover.is_ours());
        if let Some(notice) =
            self.ledger.handover.update(&mut task.state, &task.engine.writer, now())
        {
            self.calls = Calls::new(task);
            task.publish_event(notice);
        } else if !was_ours && self.ledger.handover.is_ours() {
            tracing::info!("the other process is silent, so this one carries on");
        }
    }

    /// Returns whether a write was tried, so that the next round is due at once.
    pub async fn carry_out(
        &mut self,
        decision: TaskDecision,
        target: &TargetWatch<T>,
        answers: &mpsc::UnboundedSender<Answer>,
    ) -> bool {
        let writes = decision.ledger.is_some() || self.ledger.is_unconfirmed();
        if (writes || decision.starts_work()) && !self.ledger.backoff.is_due() {
            self.history.rest();
            return self.wait_for_ledger(decision).await;
        }
        let milestones = Milestones::of(&self.task.state);
        let history = self.history.rider(&self.task, &decision);
        let Some(mut decision) = self.ledger.commit(&mut self.task, decision, history).await else {
            self.hand_over();
            return true;
        };

        self.task.engine.pools.report(&self.task.state, target.notifier());
        let (task, calls) = (&mut self.task, std::mem::take(&mut decision.calls));
        // A pod that is back gives up its room in a budget before the next asks for that.
        self.calls.tend_budgets(task, target).await;
        self.calls.make(task, calls, target, answers);
        if let Some(marker) = self.calls.marker(task, target) {
            while marker.tend(&task.state).await {}
        }
        log_attempts(task, &decision);
        metrics::record_decision(task, &decision, milestones);
        decision.notices.drain(..).for_each(|notice| task.publish_event(notice));
        // Until the caches are filled, the stored status says more than we could.
        let informed = !matches!(target.state, TargetState::Loading) || !decision.wants_finalizer;
        let typed = target.snapshot.as_ref().map(|snapshot| &*snapshot.target);
        if self.history.write(task).await {
            return true;
        }
        if informed
            && (self.metadata.decorate(task, typed, &decision).await
                || self.status.write(task, &self.calls.outputs, &decision).await)
        {
            return true;
        }
        let owner = match (target.key(), &target.state) {
            (Some(key), TargetState::Present(target))
                if decision.owned && key.namespace == task.state.id.namespace =>
            {
                Some(owner_reference(key, &target.uid))
            }
            _ => None,
        };
        self.metadata.write(task, decision.wants_finalizer, owner).await || writes
    }

    /// Does what can be done of a decision while the ledger's writes back off.
    async fn wait_for_ledger(&mut self, mut decision: TaskDecision) -> bool {
        let task = &mut self.task;
        if decision.deletion_deadline_passed {
            let tried = self.metadata.write(task, decision.wants_finalizer, None).await;
            // No ledger will hold what was left undone.
            if tried && !task.state.has_finalizer {
                decision.notices.into_iter().for_each(|notice| task.publish_event(notice));
            }
            return tried;
        }
        let Some((error, since)) = self.ledger.backoff.last_error() else { return false };
        let message = format!("cannot store the ledger: {error}");
        decision.wait = Some(view::wait(Reason::ApiError, message, since, None));
        self.status.write(task, &self.calls.outputs, &decision).await
    }

    /// The target whose worker should have the task, if that can be told.
    pub fn home(&self) -> Option<Option<&TargetKey>> {
        let state = &self.task.state;
        let unsure = matches!(state.stored, Stored::Unreadable(_)) || self.ledger.is_unconfirmed();
        (state.run().is_some() || !unsure).then(|| self.task.target_key())
    }

    /// Whether its `after` may still hold it.
    pub fn follows_others(&self) -> bool {
        let state = &self.task.state;
        state.run().is_none() && state.policy.as_ref().is_ok_and(|policy| !policy.after.is_empty())
    }

    /// Whether a word of a run's owner may release it.
    pub fn awaits_owner(&self) -> bool {
        self.task.state.unasked.is_some() || matches!(self.task.state.stored, Stored::Edited(_))
    }

    pub fn is_driven(&self) -> bool {
        !self.task.deleted && self.ledger.handover.is_ours()
    }

    /// Whether stopping now would lose nothing that a later process cannot find out.
    pub fn is_recorded(&self) -> bool {
        let pending = self.ledger.is_unconfirmed() || self.ledger.backoff.is_failing();
        !self.is_driven() || !(pending || self.calls.is_starting())
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        if self.task.deleted {
            return None;
        } else if !self.ledger.handover.is_ours() {
            return self.ledger.handover.reclaim_at(&self.task.state);
        }
        let may_print = self.calls.is_starting() || !self.calls.outputs.is_saved();
        let writers = [
            may_print.then_some(self.status.next_output),
            self.ledger.wake(began),
            self.status.wake(began),
            self.metadata.wake(began),
            self.history.wake(),
            self.calls.marks.wake(began),
            self.calls.budget_entries.wake(began),
        ];
        writers.into_iter().flatten().min()
    }
}
