use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use kube_tasks_core::event::Notice;

use super::engine::{DELAYS, Engine};
use super::memory::Memory;
use super::{OwnerStatus, pass, status};
use crate::Environment;
use crate::error::StdError;
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::object::parse;
use crate::runtime::own_writes::Tracked;
use crate::runtime::reconcile::{self, Action, Reconciler};

/// Syncs the Jobs of every owner of one kind, and writes the owners' status.
#[must_use = "a controller does nothing until it is run"]
pub struct JobController<O, D = ()> {
    data: D,
    pub(crate) read_kinds: Vec<ApiResource>,
    owners: PhantomData<fn(O)>,
}

impl<O: OwnerStatus> JobController<O> {
    /// A controller whose hooks need no data.
    pub fn new() -> Self {
        Self::with_data(())
    }
}

impl<O: OwnerStatus> Default for JobController<O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<O: OwnerStatus<D>, D: Send + Sync + 'static> JobController<O, D> {
    /// A controller whose hooks get `data`.
    pub fn with_data(data: D) -> Self {
        Self { data, read_kinds: Vec::new(), owners: PhantomData }
    }

    /// Says that hooks read kind `K` through their [`JobContext`](super::JobContext), so that an
    /// operator's manifests grant it.
    pub fn reads<K: Resource<DynamicType = ()>>(mut self) -> Self {
        self.read_kinds.push(ApiResource::erase::<K>(&()));
        self
    }

    /// Runs until a shutdown. It may also be dropped at any moment.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let (environment, kind) = (environment.into(), ApiResource::erase::<O>(&()));
        let engine = Engine::start(environment.clone(), kind.clone(), self.data);
        let new = |watch| {
            let stored = Tracked::new(environment.client(), &kind, watch);
            let memory = Memory::new(&engine, &stored.get().metadata);
            Owner { engine: engine.clone(), stored, memory, requeue: None, kind: self.owners }
        };
        reconcile::run(&environment, environment.watch_all(&kind), new).await
    }
}

struct Owner<O, D> {
    engine: Arc<Engine<D>>,
    stored: Tracked,
    memory: Memory,
    /// What the last sync asked for. It holds even if the status write then failed.
    requeue: Option<Duration>,
    kind: PhantomData<fn(O)>,
}

impl<O: OwnerStatus<D>, D: Send + Sync + 'static> Reconciler for Owner<O, D> {
    const DOING: &str = "reconcile an owner of Jobs";
    const DELAYS: Delays = DELAYS;
    const DEBOUNCE: Duration = Duration::from_millis(20);

    async fn reconcile(&mut self, _: &mut Backoff) -> crate::Result<Action> {
        let Self { engine, stored, memory, requeue, .. } = self;
        *requeue = None;
        stored.refresh().await;
        let reference = stored.get().object_ref(&ApiResource::erase::<O>(&()));
        let owner = match parse::<O>(stored.get()) {
            Ok(owner) => owner,
            Err(error) => {
                engine.events.publish(reference, Notice::warning("InvalidSpec", error.to_string()));
                return Ok(Action::AwaitChange);
            }
        };
        let context = memory.context(engine, reference);
        let (report, stale) = engine.syncs.pass(|| pass::sync(&owner, &context, memory)).await;
        if report.owner.resource_version != stored.get().metadata.resource_version {
            stored.set(DynamicObject { metadata: report.owner.clone(), ..stored.get().clone() });
        }
        let published =
            if stale { Ok(()) } else { status::publish(&owner, stored, &context, &report).await };
        memory.keep_reads(&context);
        *requeue = context.requeue_after();
        let warn =
            |error: &_| context.warn("StatusFailed", format!("cannot update status: {error}"));
        published.inspect_err(warn).map(|()| Action::AwaitChange)
    }

    async fn woken(&mut self) {
        tokio::select! {
            () = self.memory.wake.notified() => {}
            () = tokio::time::sleep(self.requeue.unwrap_or(Duration::MAX)) => {}
            () = self.stored.lagging() => {}
        }
    }
}

crate::runtime::debug_fields!(JobController<O, D>, |it| { read_kinds: it.read_kinds });
