//! The loop of one busy target: look, plan, write, call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{self, ClaimView, Decision, Snapshot};
use kube_tasks_core::view;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::calls::Answer;
use super::engine::Engine;
use super::entry::Entry;
use super::resting::{Entries, Resting};
use super::target_watch::TargetWatch;
use crate::Task;
use crate::runtime::clock::{now, sleep_towards};

/// How long an answer waits for others. They would wait about as long behind its write.
const GATHERING: Duration = Duration::from_millis(5);

/// News from the dispatcher.
pub(super) enum Change {
    Seen(Box<DynamicObject>),
    /// Seen in a fresh list, which does not lag as a watch may.
    Listed(Box<DynamicObject>),
    /// The task is deleted, has ended and needs nothing more, or has gone to another worker.
    Gone(String),
}

/// A worker's request to give a task to the worker of another target.
pub(super) struct Transfer {
    pub uid: String,
    pub to: Option<TargetKey>,
}

pub(super) struct Worker<T: Task> {
    engine: Arc<Engine<T>>,
    entries: Entries<T>,
    resting: Resting<T>,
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
            target_watch: TargetWatch::new(engine.clone(), key, changed.clone()),
            engine,
            entries: Entries::new(),
            resting: Resting::default(),
            leaving: BTreeSet::new(),
            changed,
            transfers,
            answers: mpsc::unbounded_channel(),
        }
    }

    /// Runs until the dispatcher has no task left for it, or all is recorded after a shutdown.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Vec<Change>>) {
        let engine = self.engine.clone();
        let mut directory = engine.directory.subscribe();
        let wishes = engine.controller.source.wishes().cloned().unwrap_or_default();
        let mut news = wishes.subscribe();
        loop {
            {
                let directory = directory.borrow_and_update();
                if directory.has_changed() {
                    self.resting.rouse_dependents(&directory, &mut self.entries);
                }
            }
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
            // Boxed, so that a worker which waits is small.
            let wake = Box::pin(self.round(draining)).await;
            drop(permit);
            if wake.is_some_and(|wake| wake <= now()) {
                tokio::task::yield_now().await;
                continue;
            }
            if draining && self.entries.values().all(|entry| entry.is_recorded()) {
                return;
            }
            tokio::select! {
                () = self.engine.environment.shutting_down(), if !draining => {}
                changes = inbox.recv() => match changes {
                    Some(changes) => self.take_in(changes),
                    None => return self.record_orphans().await,
                },
                Some(answer) = self.answers.1.recv() => self.gather(answer).await,
                () = self.changed.notified() => {}
                _ = directory.changed(), if self.follows_others() => directory.mark_changed(),
                _ = news.changed(), if self.entries.values().any(|entry| entry.awaits_owner()) => {
                    let doubted = self.entries.values_mut().filter(|entry| entry.awaits_owner());
                    doubted.for_each(|entry| entry.task.needs_reload = true);
                }
                () = sleep_towards(wake) => {}
            }
        }
    }

    fn follows_others(&self) -> bool {
        !self.resting.is_empty() || self.entries.values().any(|entry| entry.follows_others())
    }

    fn take_in(&mut self, changes: Vec<Change>) {
        for change in changes {
            let uid = match &change {
                Change::Seen(task) | Change::Listed(task) => uid(task),
                Change::Gone(uid) => uid.clone(),
            };
            self.resting.rouse(&uid, &mut self.entries);
            match change {
                Change::Listed(object) if let Some(entry) = self.entries.get_mut(&uid) => {
                    entry.task.observe_listed(&object);
                }
                Change::Seen(object) | Change::Listed(object) => {
                    if let Some(entry) = self.entries.get_mut(&uid) {
                        entry.task.observe(&object);
                    } else if !self.leaving.contains(&uid) {
                        if let Some(claim) = &mut self.target_watch.claim {
                            claim.view.gone.remove(&uid);
                        }
                        let entry = Entry::new(self.engine.clone(), *object);
                        self.entries.insert(uid, Box::new(entry));
                    }
                }
                Change::Gone(_) => {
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
        while self.entries.values().any(|entry| entry.awaits_answer())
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
        self.target_watch.refresh(self.pods_in_flight()).await;
        self.resting.rouse_due(&self.target_watch.state, &mut self.entries);
        for entry in self.entries.values_mut() {
            let span = entry.task.span.clone();
            entry.catch_up(&self.target_watch).instrument(span).await;
        }
        self.reroute_tasks();
        // A ledger that has just been loaded may have a pod that is yet to be looked for.
        let in_flight = self.pods_in_flight();
        if !in_flight.is_subset(self.target_watch.followed()) {
            self.target_watch.refresh(in_flight).await;
        }

        let mut decision = self.plan(draining);
        if decision.reread_target {
            self.target_watch.reread_target().await;
            decision = self.plan(draining);
        }
        let Decision { claims, verify, tasks, wake, .. } = decision;
        let mut busy = false;
        if let Some(keeper) = &mut self.target_watch.claim {
            busy |= keeper.store(claims).await | keeper.verify(verify).await;
        }
        for decision in tasks {
            let Some(entry) = self.entries.get_mut(&decision.uid) else { continue };
            let (span, uid, rest) =
                (entry.task.span.clone(), decision.uid.clone(), decision.rests_until);
            let carrying_out = entry.carry_out(decision, &self.target_watch, &self.answers.0);
            let wrote = carrying_out.instrument(span).await;
            busy |= wrote;
            if let Some(until) = rest.filter(|_| !wrote && entry.wake(began).is_none())
                && let Some(entry) = self.entries.remove(&uid)
            {
                self.resting.add(uid, entry, until);
            }
        }
        let tasks = self.entries.values().map(|entry| entry.wake(began));
        let own = [busy.then(now), wake, self.target_watch.wake(began), self.resting.wake()];
        own.into_iter().chain(tasks).flatten().min()
    }

    fn pods_in_flight(&self) -> BTreeSet<String> {
        let runs = self.entries.values().filter_map(|entry| entry.task.state.run());
        runs.flat_map(view::followed_pods).map(str::to_owned).collect()
    }

    /// Has the claims say that a task which has vanished has left its pods out. If this fails, the
    /// next task on the workload does it.
    async fn record_orphans(&mut self) {
        if self.target_watch.claim.as_ref().is_some_and(|claim| claim.has_orphans()) {
            Box::pin(self.round(true)).await;
        }
    }

    /// A task belongs to the target in its ledger, whatever its spec says by now.
    fn reroute_tasks(&mut self) {
        self.entries.retain(|uid, entry| {
            let Some(home) = entry.home().filter(|home| *home != self.target_watch.key()) else {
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
        let name = self.target_watch.key().map(|key| format!("{} {}", key.kind, key.name));
        let driven = self.entries.values().filter(|entry| entry.is_driven());
        planner::plan(&Snapshot {
            now: now(),
            draining,
            writer: &self.engine.writer,
            target_name: name.as_deref().unwrap_or("the target"),
            target: &self.target_watch.state,
            claim: claim.map_or(&no_claim, |claim| &claim.view),
            tasks: driven.map(|entry| &entry.task.state).collect(),
        })
    }
}

pub(super) fn uid(task: &DynamicObject) -> String {
    task.uid().unwrap_or_default()
}
