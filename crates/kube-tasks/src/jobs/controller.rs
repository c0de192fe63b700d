use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::event::Notice;
use tokio::sync::watch;
use tokio::time::Instant;

use super::engine::{DELAYS, Engine};
use super::memory::Memory;
use super::{OwnerStatus, pass, status};
use crate::runtime::backoff::Backoff;
use crate::runtime::object::{LAG, is_older, parse};
use crate::runtime::timeout;
use crate::runtime::workers;
use crate::{ControllerError, Environment};

/// Lets a burst of changes share one sync.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// Syncs the Jobs of every owner of one kind, and writes the owners' status.
///
/// ```no_run
/// # async fn example<Schema: kube_tasks::jobs::OwnerStatus>() -> kube_tasks::Result<()> {
/// use k8s_openapi::api::core::v1::Service;
/// use kube_tasks::jobs::JobController;
///
/// let client = kube::Client::try_default().await?;
/// JobController::<Schema>::new().reads::<Service>().run(client).await?;
/// # Ok(()) }
/// ```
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
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), ControllerError> {
        let (environment, kind) = (environment.into(), ApiResource::erase::<O>(&()));
        let apis = environment.dynamic_apis(&kind);
        let engine = Engine::start(environment, kind, self.data);
        let work = |latest| Self::work(engine.clone(), latest);
        let dispatchers =
            apis.into_iter().map(|api| workers::dispatch(&engine.environment, api, work));
        let running = async { futures::future::try_join_all(dispatchers).await.map(drop) };
        engine.environment.until_shutdown(running).await
    }

    async fn work(engine: Arc<Engine<D>>, mut latest: watch::Receiver<DynamicObject>) {
        let mut stored = latest.borrow_and_update().clone();
        let mut memory = Memory::new(&engine, &stored.metadata);
        let (client, kind) = (engine.environment.client().clone(), ApiResource::erase::<O>(&()));
        let api = Api::<DynamicObject>::namespaced_with(
            client,
            &stored.namespace().unwrap_or_default(),
            &kind,
        );
        let (mut backoff, mut confirmed) = (Backoff::new(DELAYS), Instant::now());
        loop {
            let version = stored.resource_version();
            let requeue = Self::visit(&engine, &mut stored, &mut memory, &mut backoff).await;
            if stored.resource_version() != version {
                confirmed = Instant::now();
            }
            let is_ahead = is_older(&latest.borrow().metadata, &stored.metadata);
            tokio::select! {
                changed = latest.changed() => if changed.is_err() { return },
                () = memory.wake.notified() => {}
                () = tokio::time::sleep(requeue.unwrap_or_default()), if requeue.is_some() => {}
                () = tokio::time::sleep_until(confirmed + LAG), if is_ahead => {}
            }
            tokio::time::sleep(DEBOUNCE).await;
            let seen = latest.borrow_and_update().clone();
            if !is_older(&seen.metadata, &stored.metadata) {
                stored = seen;
            } else if confirmed.elapsed() >= LAG {
                let live = timeout::api(api.get(&stored.name_any())).await;
                stored = live.ok().filter(|live| live.uid() == stored.uid()).unwrap_or(stored);
                confirmed = Instant::now();
            }
        }
    }

    /// Syncs the owner and writes its status. Returns when to come back.
    async fn visit(
        engine: &Arc<Engine<D>>,
        stored: &mut DynamicObject,
        memory: &mut Memory,
        backoff: &mut Backoff,
    ) -> Option<Duration> {
        let owner = match parse::<O>(stored) {
            Ok(owner) => owner,
            Err(error) => {
                let notice = Notice::warning("InvalidSpec", error.to_string());
                engine.events.publish(stored.object_ref(&ApiResource::erase::<O>(&())), notice);
                return None;
            }
        };
        let context = memory.context(engine, &owner);
        let (report, stale) = pass::sync(&owner, &context, memory).await;
        stored.metadata = report.owner.clone();
        if !stale {
            match status::publish(&owner, stored, &context, &report).await {
                Ok(()) => backoff.reset(),
                Err(error) => {
                    backoff.count(&error);
                    context.warn("StatusFailed", error.context("cannot update status").to_string());
                    context.sync_after(backoff.remaining());
                }
            }
        }
        memory.keep_reads(&context);
        context.requeue_after()
    }
}

impl<O, D> fmt::Debug for JobController<O, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobController")
            .field("read_kinds", &self.read_kinds)
            .finish_non_exhaustive()
    }
}
