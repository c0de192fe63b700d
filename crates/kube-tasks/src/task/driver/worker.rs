//! The loop of one busy target: look, plan, write, call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{
    self, CallId, ClaimView, Decision, Reply, Snapshot, TargetState, TaskDecision,
};
use kube_tasks_core::view;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::entry::Entry;
use super::metadata::owner_reference;
use super::target_watch::TargetWatch;
use super::{Engine, now, sleep_towards};
use crate::{Reason, Task};

/// How long an answer waits for others. They would wait about as long behind its write.
const GATHERING: Duration = Duration::from_millis(5);

/// News from the dispatcher.
pub(super) enum Change {
    Seen(Arc<DynamicObject>),
    /// Seen in a fresh list, which does not lag as a watch may.
    Listed(Arc<DynamicObject>),
    /// The task is deleted, or has ended and needs nothing more.
    Gone(String),
    /// The task has been handed to another worker.
    Moved(String),
}

/// A worker's request to give a task to the worker of another target.
pub(super) struct Transfer {
    pub uid: String,
    pub to: Option<TargetKey>,
}

/// The task's UID, the call and its reply.
pub(super) type Answer = (String, CallId, Reply);

pub(super) struct Worker<T: Task> {
    engine: Arc<Engine<T>>,
    key: Option<TargetKey>,
    entries: BTreeMap<String, Entry<T>>,
    /// Tasks whose transfer has been asked for.
    leaving: BTreeSet<String>,
    target_watch: TargetWatch<T>,
    changed: Arc<Notify>,
    transfers: mpsc::UnboundedSender<Transfer>,
    answers: (mpsc::UnboundedSender<Answer>, mpsc::UnboundedReceiver<Answer>),
}

impl<T: Task> Worker<T> {
    pub fn new(
        engine: Arc<Engine<T>>,
        key: Option<TargetKey>,
        transfers: mpsc::UnboundedSender<Transfer>,
    ) -> Self {
        let changed = Arc::new(Notify::new());
        Self {
            target_watch: TargetWatch::new(engine.clone(), key.clone(), changed.clone()),
            engine,
            key,
            entries: BTreeMap::new(),
            leaving: BTreeSet::new(),
            changed,
            transfers,
            answers: mpsc::unbounded_channel(),
        }
    }

    /// Runs until the dispatcher has no task left for it, or all is recorded after a shutdown.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Vec<Change>>) {
        let engine = self.engine.clone();
        loop {
            if let Ok(answer) = self.answers.1.try_recv() {
                self.gather(answer).await;
            }
            // The semaphore is never closed.
            let permit = engine.write_permits.acquire().await;
            while let Ok(changes) = inbox.try_recv() {
                self.take_in(changes);
            }
            while let Ok(answer) = self.answers.1.try_recv() {
                self.deliver(answer);
            }
            let draining = self.engine.environment.is_shutting_down();
            let wake = self.round(draining).await;
            drop(permit);
            if wake.is_some_and(|wake| wake <= now()) {
                tokio::task::yield_now().await;
                continue;
            }
            if draining && self.entries.values().all(Entry::is_recorded) {
                return;
            }
            tokio::select! {
                () = self.engine.environment.shutting_down(), if !draining => {}
                changes = inbox.recv() => match changes {
                    Some(changes) => self.take_in(changes),
                    None => return,
                },
                Some(answer) = self.answers.1.recv() => self.gather(answer).await,
                () = self.changed.notified() => {}
                () = sleep_towards(wake) => {}
            }
        }
    }

    fn take_in(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Listed(object)
                    if let Some(entry) =
                        self.entries.get_mut(&object.uid().unwrap_or_default()) =>
                {
                    entry.observe_listed(&object);
                }
                Change::Seen(object) | Change::Listed(object) => {
                    let uid = object.uid().unwrap_or_default();
                    if let Some(entry) = self.entries.get_mut(&uid) {
                        entry.observe(&object);
                    } else if !self.leaving.contains(&uid) {
                        if let Some(claim) = &mut self.target_watch.claim {
                            claim.view.gone.remove(&uid);
                        }
                        let entry = Entry::new(self.engine.clone(), Arc::unwrap_or_clone(object));
                        self.entries.insert(uid, entry);
                    }
                }
                Change::Gone(uid) | Change::Moved(uid) => {
                    self.entries.remove(&uid);
                    self.leaving.remove(&uid);
                    if let Some(claim) = &mut self.target_watch.claim {
                        claim.view.gone.insert(uid);
                    }
                }
            }
        }
    }

    /// Calls that are made together answer close together, and should share a write.
    async fn gather(&mut self, first: Answer) {
        let latest = Instant::now() + GATHERING;
        self.deliver(first);
        while self.entries.values().any(|entry| entry.calls.awaits_answer())
            && let Ok(Some(answer)) = timeout_at(latest, self.answers.1.recv()).await
        {
            self.deliver(answer);
        }
    }

    fn deliver(&mut self, (uid, id, reply): Answer) {
        if let Some(entry) = self.entries.get_mut(&uid) {
            entry.deliver(id, reply);
        }
    }

    /// Returns when the next round is due.
    async fn round(&mut self, draining: bool) -> Option<Timestamp> {
        let began = now();
        self.target_watch.refresh().await;
        for entry in self.entries.values_mut() {
            let span = entry.span.clone();
            entry.catch_up().instrument(span).await;
            entry.reclaim_if_abandoned();
            entry.trace_others(self.target_watch.site.as_deref());
        }
        self.reroute_tasks();

        let mut decision = self.plan(draining);
        if decision.reread_target {
            self.target_watch.reread_target().await;
            decision = self.plan(draining);
        }
        let Decision { claim, verify, steps, wake, .. } = decision;
        let mut busy = false;
        if let Some(keeper) = &mut self.target_watch.claim {
            busy |= keeper.store(claim).await | keeper.verify(verify).await;
            keeper.prune();
        }
        for step in steps {
            let span = self.entries.get(&step.uid).map(|entry| entry.span.clone());
            busy |= self.carry_out(step).instrument(span.unwrap_or_else(tracing::Span::none)).await;
        }
        let tasks = self.entries.values().map(|entry| entry.wake(began));
        let own = [busy.then(now), wake, self.target_watch.wake(began)];
        own.into_iter().chain(tasks).flatten().min()
    }

    /// A task belongs to the target in its ledger, whatever its spec says by now.
    fn reroute_tasks(&mut self) {
        self.entries.retain(|uid, entry| {
            let Some(home) = entry.home().filter(|home| *home != self.key.as_ref()) else {
                return true;
            };
            // The dispatcher outlives its workers.
            let _ = self.transfers.send(Transfer { uid: uid.clone(), to: home.cloned() });
            self.leaving.insert(uid.clone());
            false
        });
    }

    fn plan(&self, draining: bool) -> Decision {
        let (no_claim, claim) = (ClaimView::default(), self.target_watch.claim.as_ref());
        let name = self.key.as_ref().map(|key| format!("{} {}", key.kind, key.name));
        let driven = self.entries.values().filter(|entry| entry.is_driven());
        planner::plan(&Snapshot {
            now: now(),
            draining,
            writer: &self.engine.writer,
            target_name: name.as_deref().unwrap_or("the target"),
            target: &self.target_watch.state,
            claim: claim.map_or(&no_claim, |claim| &claim.view),
            tasks: driven.map(|entry| &entry.state).collect(),
        })
    }

    /// Returns whether a write was tried, so that the next round is due at once.
    async fn carry_out(&mut self, mut step: TaskDecision) -> bool {
        let Some(entry) = self.entries.get_mut(&step.uid) else { return false };
        let deletion_deadline_passed = step.deletion_deadline_passed;
        let writes = step.ledger.is_some() || entry.unconfirmed.is_some();
        let starts = step.calls.iter().any(|call| call.request.starts());
        if (writes || starts) && !entry.ledger_backoff.is_due() {
            if deletion_deadline_passed {
                let tried = entry.publish_metadata(false, None).await;
                // No ledger will hold what was left undone.
                for notice in
                    step.notices.into_iter().filter(|_| tried && !entry.state.has_finalizer)
                {
                    self.engine.events.publish(entry.reference(), notice);
                }
                return tried;
            }
            let Some((error, since)) = entry.ledger_backoff.last_error() else { return false };
            let message = format!("cannot store the ledger: {error}");
            step.wait = Some(view::wait(Reason::ApiError, message, since, None));
            return entry.publish_status(&step).await;
        }
        let milestones = entry.milestones();
        let committed = if entry.unconfirmed.is_some() {
            entry.confirm().await
        } else {
            entry.commit(step).await
        };
        let Some(mut step) = committed else { return true };

        let site = self.target_watch.site.clone();
        entry.make_calls(std::mem::take(&mut step.calls), site, &self.answers.0);
        entry.measure(&step, milestones);
        for notice in step.notices.drain(..) {
            self.engine.events.publish(entry.reference(), notice);
        }
        // Until the caches are filled, the stored status says more than we could.
        let informed =
            !matches!(self.target_watch.state, TargetState::Loading) || !step.wants_finalizer;
        let target = self.target_watch.site.as_ref().map(|site| &*site.target);
        if informed && (entry.decorate(target, &step).await || entry.publish_status(&step).await) {
            return true;
        }
        let owner = match (&self.key, &self.target_watch.state) {
            (Some(key), TargetState::Present(target))
                if step.owned && key.namespace == entry.state.id.namespace =>
            {
                Some(owner_reference(key, &target.uid))
            }
            _ => None,
        };
        entry.publish_metadata(step.wants_finalizer, owner).await || writes
    }
}
