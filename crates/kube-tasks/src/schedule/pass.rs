//! Reads one schedule and its tasks, decides, and acts.

use std::marker::PhantomData;

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::event::Notice;
use kube_tasks_core::schedule::{
    Decision, Record, Snapshot, Trigger, Triggers, decide, show_unreadable,
};
use kube_tasks_core::signature::{TRIGGERED_BY, signer};
use kube_tasks_core::spec::{Invalid, Rules};
use kube_tasks_core::well_known;
use serde_json::json;
use tokio::sync::watch;

use super::children::Children;
use super::index::Index;
use super::trust::{Source, Trust, needs_a_live_list};
use super::{Schedule, status, triggered_task};
use crate::annotations::TRIGGER;
use crate::runtime::backoff::Backoff;
use crate::runtime::clock::sleep_towards;
use crate::runtime::events::Events;
use crate::runtime::metrics::{Metric, Recorder};
use crate::runtime::object::{controller_of, owners_with, parse};
use crate::runtime::reconcile::{Action, Reconciler};
use crate::runtime::{panics, timeout};
use crate::store::AnnotationStore;
use crate::task::policy;
use crate::{Environment, Error, Result, Target, Task};

static RECORD: AnnotationStore<Record> = AnnotationStore::new(well_known::TICKS);

pub(super) struct Pass<S> {
    client: Client,
    events: Events,
    metrics: Recorder,
    namespace: String,
    name: String,
    /// When to come back, even if a write has failed.
    wake: Option<Timestamp>,
    trust: Trust,
    /// The last pass was put off until the watch of tasks has caught up.
    is_deferred: bool,
    kind: PhantomData<fn(S)>,
}

enum Served {
    Done,
    /// The schedule no longer exists.
    Gone,
    /// Nothing was done, since the decision must rest on a live list.
    Unsure,
}

impl<S: Schedule> Reconciler for Pass<S> {
    const DOING: &str = "serve a schedule";
    const AT_ONCE: usize = 16;

    async fn reconcile(&mut self, backoff: &mut Backoff) -> Result<Action> {
        self.wake = None;
        self.is_deferred = false;
        let tasks = self.api(&ApiResource::erase::<S::Task>(&()));
        let mut served = Served::Unsure;
        // A write that failed may have been applied, at a version that we do not know.
        if !backoff.is_failing() {
            match self.trust.source(&self.namespace, &self.name) {
                Source::Index(known) => {
                    served = self.run(Children::new(tasks.clone(), known), backoff).await?;
                }
                Source::NotBefore(time) => {
                    self.wake = Some(time);
                    self.is_deferred = true;
                    return Ok(Action::AwaitChange);
                }
                Source::Live => {}
            }
        }
        if let Served::Unsure = served {
            let children = Children::list::<S>(tasks, &self.name).await;
            let children = children.map_err(|error| error.context("cannot list its tasks"));
            if let Err(error) = &children
                && backoff.is_failing()
            {
                self.show_unreadable(error).await?;
            }
            served = self.run(children?, backoff).await?;
        }
        // Even a suspended schedule must remember what the watch has yet to show.
        Ok(if let Served::Gone = served { Action::Forget } else { Action::AwaitChange })
    }

    async fn woken(&mut self) {
        let wake = self.wake;
        let due = async {
            while wake.is_none_or(|at| at > Timestamp::now()) {
                sleep_towards(wake).await;
            }
        };
        tokio::select! {
            () = due => {}
            () = self.trust.settled(), if self.is_deferred => {}
        }
    }
}

impl<S: Schedule> Pass<S> {
    pub fn new(
        environment: &Environment,
        events: &Events,
        of: watch::Receiver<DynamicObject>,
        index: watch::Receiver<Index>,
    ) -> Self {
        let (namespace, name) =
            (of.borrow().namespace().unwrap_or_default(), of.borrow().name_any());
        let (client, events) = (environment.client().clone(), events.clone());
        Self {
            client,
            events,
            metrics: environment.metrics.clone(),
            namespace,
            name,
            wake: None,
            trust: Trust::new(index),
            is_deferred: false,
            kind: PhantomData,
        }
    }

    fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, kind)
    }

    /// A first failure may be a routine conflict, so status shows only one that repeats.
    async fn run(&mut self, children: Children, backoff: &Backoff) -> Result<Served> {
        self.trust.note_list(&children);
        // Live, and after the tasks: if a task has gone from them, its finalizer was released, so
        // the record covers its tick.
        let api = self.api(&ApiResource::erase::<S>(&()));
        let live = timeout::api(api.get_opt(&self.name)).await?;
        let Some(mut stored) = live.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
            self.note_times(&Decision::default());
            return children.release().await.map(|()| Served::Gone);
        };

        let (schedule, uid) = (parse::<S>(&stored), stored.uid().unwrap_or_default());
        let spec =
            schedule.as_ref().map_err(Error::clone).and_then(|it| panics::catch(|| it.timing()));
        let (mut shown, now) = (status::read::<S>(&stored), Timestamp::now());
        let record = RECORD.read(&stored.metadata).map_err(Error::from);
        let copied = record.clone().ok().flatten().map(|record| record.triggers.copied());
        // Status outlives `kubectl replace`, which the record does not.
        let recalled = || {
            let last_tick = shown.last_schedule_time.as_ref().map(|time| time.0);
            let created = stored.creation_timestamp().map_or(now, |time| time.0);
            Record {
                schedule: uid.clone(),
                // As after any edit, missed ticks are not made up after one by `kubectl replace`.
                basis: (shown.observed_generation)
                    .filter(|&seen| Some(seen) != stored.metadata.generation)
                    .map(|_| "replaced".to_owned()),
                through: last_tick.map_or(created, |tick| tick.max(created)),
                last_tick,
                skipped: shown.skipped_ticks.unwrap_or(0),
                last_skip: shown.last_skip.clone(),
                last_result: shown.last_result.clone(),
                last_success: shown.last_success_time.as_ref().map(|time| time.0),
                since: None,
                triggers: Triggers {
                    last_task: shown.last_triggered_task.clone(),
                    ..copied.unwrap_or_default()
                },
            }
        };
        let record = record.map(|record| record.filter(|record| record.schedule == uid));
        let mut snapshot = Snapshot {
            spec: spec.map_err(|error| error.to_string()),
            template_error: schedule.as_ref().ok().and_then(template_error),
            record: record.clone().ok().flatten().unwrap_or_else(recalled),
            children: children.of(&uid),
        };
        snapshot.record.triggers.take(trigger_of(&stored), |task| children.has(task));
        let skipped_before = snapshot.record.skipped;
        let misses_a_task = self.trust.misses_a_task(&snapshot);
        let decision = panics::catch(|| decide(snapshot, now))?;
        let is_doubtful = misses_a_task || needs_a_live_list(&decision, skipped_before);
        if is_doubtful && children.listed.is_none() {
            return Ok(Served::Unsure);
        }
        self.wake = decision.wake;

        let acted = async {
            if record?.as_ref() != Some(&decision.record) {
                let written = RECORD.write(&api, &stored.metadata, &decision.record).await;
                stored.metadata = written
                    .map_err(|error| Error::from(error).context("cannot store the record"))?;
                decision.notices.iter().for_each(|notice| self.tell(&stored, notice.clone()));
                let skipped =
                    decision.record.skipped.saturating_sub(skipped_before).try_into().unwrap_or(0);
                self.metrics.record(Metric::Ticks { kind: &S::kind(&()), created: 0, skipped });
            }
            self.act(schedule.as_ref().ok(), &stored, &children, &decision).await
        };
        let acted = acted.await;
        self.trust.note_decision(&decision, children.written());
        match acted {
            Ok(()) if decision.create.is_some() => {
                self.wake = Some(now);
                return Ok(Served::Done);
            }
            Err(error) if !backoff.is_failing() => return Err(error),
            acted => {
                self.note_times(&decision);
                let failure = acted.as_ref().err().map(Error::to_string);
                shown.observed_generation = stored.metadata.generation;
                decision.show(&mut shown, failure.as_deref(), now);
                if let Some(message) = failure {
                    self.tell(&stored, Notice::warning("WriteFailed", message));
                }
                acted.and(status::write::<S>(&api, &stored, &shown).await)?;
            }
        }
        if let Ok(schedule) = &schedule
            && S::OWNED_BY_TARGET
        {
            self.adopt(&api, schedule).await?;
        }
        Ok(Served::Done)
    }

    async fn show_unreadable(&self, error: &Error) -> Result<()> {
        let api = &self.api(&ApiResource::erase::<S>(&()));
        let Some(stored) = timeout::api(api.get_opt(&self.name)).await? else { return Ok(()) };
        let mut shown = status::read::<S>(&stored);
        shown.observed_generation = shown.observed_generation.or(stored.metadata.generation);
        show_unreadable(&mut shown, &error.to_string(), Timestamp::now());
        self.tell(&stored, Notice::warning("ReadFailed", error.to_string()));
        status::write::<S>(api, &stored, &shown).await
    }

    /// What may be done once the record is stored. A task that cannot be released or deleted holds
    /// up no tick.
    async fn act(
        &self,
        schedule: Option<&S>,
        stored: &DynamicObject,
        children: &Children,
        decision: &Decision,
    ) -> Result<()> {
        let tidied = children.release().await.and(children.delete(&decision.delete).await);
        let Some(schedule) = schedule else { return tidied };
        let create = async |tick, trigger| {
            let name = children.create(schedule, tick, trigger).await?;
            self.tell(stored, Notice::normal("TaskCreated", format!("created {name}")));
            Ok(())
        };
        let triggered = match decision.record.triggers.owed.as_ref() {
            None => Ok(()),
            owed => create(Timestamp::now(), owed).await,
        };
        if let Some(tick) = decision.create {
            children.cancel(&decision.cancel).await?;
            create(tick, None).await?;
            self.metrics.record(Metric::Ticks { kind: &S::kind(&()), created: 1, skipped: 0 });
        }
        triggered.and(tidied)
    }

    /// Has the template's target own the schedule, unless something else controls it.
    async fn adopt(&self, api: &Api<DynamicObject>, schedule: &S) -> Result<()> {
        let Ok(target) = panics::catch(|| schedule.task().target()) else { return Ok(()) };
        let is_local =
            target.namespace.as_deref().is_none_or(|it| it.is_empty() || it == self.namespace);
        let mut kinds = <S::Task as Task>::Target::kinds().into_iter();
        let kind = kinds.find(|kind| target.kind.as_ref().is_none_or(|name| *name == kind.kind));
        let is_free = controller_of(schedule.meta()).is_none();
        let Some(kind) = kind.filter(|_| is_local && is_free && !target.name.is_empty()) else {
            return Ok(());
        };
        let found = timeout::api(self.api(&kind).get_opt(&target.name)).await?;
        let Some(owner) = found.and_then(|target| target.owner_ref(&kind)) else { return Ok(()) };
        let live = timeout::api(api.get_metadata(&self.name)).await?;
        let owners = owners_with(&live.metadata, &owner);
        let patch = Patch::Merge(json!({"metadata": {
            "uid": schedule.uid(), "resourceVersion": live.resource_version(), "ownerReferences": owners,
        }}));
        timeout::api(api.patch_metadata(&self.name, &Default::default(), &patch)).await.map(drop)
    }

    fn note_times(&self, decision: &Decision) {
        let (kind, name) = (S::kind(&()), crate::names::label_value(&self.name));
        self.metrics.record(Metric::Ticks { kind: &kind, created: 0, skipped: 0 });
        self.metrics.record(Metric::Schedule {
            origin: [&kind, &self.namespace, &name],
            // A tick whose task cannot be created goes overdue.
            next_tick: decision.create.or(decision.next_tick),
            last_success: decision.record.last_success,
            success_due: decision.success_due,
        });
    }

    fn tell(&self, schedule: &DynamicObject, notice: Notice) {
        self.events.publish(schedule.object_ref(&ApiResource::erase::<S>(&())), notice);
    }
}

fn trigger_of(schedule: &DynamicObject) -> Option<Trigger> {
    let value = schedule.annotations().get(TRIGGER)?;
    Some(Trigger {
        id: crate::names::digest(value),
        task: triggered_task(&schedule.name_any(), value),
        by: signer(schedule.annotations(), TRIGGER, TRIGGERED_BY).map(str::to_owned),
    })
}

/// What is wrong with the template, as far as that shows without the tasks' controller. A panic is
/// left for the create to report.
fn template_error<S: Schedule>(schedule: &S) -> Option<Invalid> {
    let check = || {
        let task = schedule.task();
        if task.jobs().is_empty() {
            return Err(Invalid::new("jobs", "the list is empty"));
        }
        Rules::new(&policy::in_force(&task, task.annotations())?)
    };
    panics::catch(check).ok()?.err()
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&RECORD, "kube-tasks.io/ticks", "ticks");
}
