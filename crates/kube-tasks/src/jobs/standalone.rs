use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ApiResource;
use kube::runtime::Controller;
use kube::runtime::reflector::{ObjectRef, Store};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use super::engine::Engine;
use super::memory::Memory;
use super::{JobOwner, JobReport, pass};
use crate::Environment;
use crate::runtime::lock::lock;
use crate::runtime::{debug_fields, wake};
use tokio::time::Instant;

/// How long an owner may go without a sync before it is forgotten, unless a controller still has it.
const IDLE: Duration = Duration::from_secs(600);

/// Syncs the Jobs of owners of one kind, from inside a reconciler of your own.
///
/// It watches the Jobs and their pods, so a sync with nothing to do makes no request. While it
/// lives it also frees the Jobs of deleted owners. Make one, inside a tokio runtime, and share it.
///
/// ```no_run
/// # async fn example<Schema: kube_tasks::jobs::JobOwner>(client: kube::Client) {
/// use std::{convert::Infallible, sync::Arc};
///
/// use futures::StreamExt;
/// use kube::runtime::{Controller, controller::Action};
/// use kube_tasks::jobs::JobSync;
///
/// let jobs = Arc::new(JobSync::<Schema>::new(client.clone()));
/// let reconcile = async |schema: Arc<Schema>, jobs: Arc<JobSync<Schema>>| {
///     let report = jobs.sync(&schema).await;
///     // Put `report.conditions()` into the status here.
///     Ok::<_, Infallible>(report.action())
/// };
/// jobs.wake(Controller::new(kube::Api::<Schema>::all(client), Default::default()))
///     .run(reconcile, |_, _, _| Action::await_change(), jobs)
///     .for_each(async |_| {})
///     .await;
/// # }
/// ```
pub struct JobSync<O: JobOwner<D>, D: Send + Sync + 'static = ()> {
    engine: Arc<Engine<D>>,
    shared: Arc<Mutex<Shared<O>>>,
}

struct Shared<O: kube::Resource<DynamicType = ()> + 'static> {
    /// By the owner's UID, each with the time of its last sync.
    memories: HashMap<String, (Arc<tokio::sync::Mutex<Memory>>, Instant)>,
    /// Each with the owners of its controller.
    listeners: Vec<(mpsc::UnboundedSender<ObjectRef<O>>, Store<O>)>,
    relays: JoinSet<()>,
}

impl<O: JobOwner> JobSync<O> {
    /// A sync whose hooks need no data.
    pub fn new(environment: impl Into<Environment>) -> Self {
        Self::with_data(environment, ())
    }
}

impl<O: JobOwner<D>, D: Send + Sync + 'static> JobSync<O, D> {
    /// A sync whose hooks get `data`.
    pub fn with_data(environment: impl Into<Environment>, data: D) -> Self {
        let shared =
            Shared { memories: HashMap::new(), listeners: Vec::new(), relays: JoinSet::new() };
        let engine = Engine::start(environment.into(), ApiResource::erase::<O>(&()), data);
        Self { engine, shared: Arc::new(Mutex::new(shared)) }
    }

    /// Records results, prunes, asks the gate, and creates and updates. Errors are in the report.
    ///
    /// `owner` may come from a cache: if it is out of date, nothing is done and the report asks for
    /// another sync. It is safe to drop this at any moment.
    pub async fn sync(&self, owner: &O) -> JobReport {
        let memory = self.memory(owner);
        let mut memory = memory.lock().await;
        let context = memory.context(&self.engine, owner.object_ref(&()));
        let (report, _) = self.engine.syncs.pass(|| pass::sync(owner, &context, &mut memory)).await;
        memory.keep_reads(&context);
        report
    }

    /// Has `controller` reconcile an owner, and no other, when one of its Jobs, their pods or an
    /// object that a hook read has changed. A watch of your own may be ahead of ours, so use this.
    pub fn wake(&self, controller: Controller<O>) -> Controller<O> {
        let (listener, mut changes) = mpsc::unbounded_channel();
        lock(&self.shared).listeners.push((listener, controller.store()));
        wake::on(controller, futures::stream::poll_fn(move |context| changes.poll_recv(context)))
    }

    fn memory(&self, owner: &O) -> Arc<tokio::sync::Mutex<Memory>> {
        let Shared { memories, relays, .. } = &mut *lock(&self.shared);
        while relays.try_join_next().is_some() {}
        let remember = || {
            let memory = Memory::new(&self.engine, owner.meta());

            let (shared, owner) = (Arc::downgrade(&self.shared), ObjectRef::from_obj(owner));
            relays.spawn(Self::relay(shared, memory.wake.clone(), owner));
            (Arc::new(memory.into()), Instant::now())
        };
        let (memory, synced) =
            memories.entry(owner.uid().unwrap_or_default()).or_insert_with(remember);
        *synced = Instant::now();
        memory.clone()
    }

    /// Tells the listeners of one owner's changes, and forgets the owner once it is gone.
    async fn relay(shared: Weak<Mutex<Shared<O>>>, wake: Arc<Notify>, owner: ObjectRef<O>) {
        loop {
            let changed = tokio::time::timeout(IDLE, wake.notified()).await.is_ok();

            let Some(shared) = shared.upgrade() else { return };
            let mut shared = lock(&shared);
            if changed {
                shared.listeners.retain(|(listener, _)| listener.send(owner.clone()).is_ok());
                continue;
            }
            let uid = owner.extra.uid.as_deref().unwrap_or_default();
            let mut cached = shared.listeners.iter().filter_map(|(_, owners)| owners.get(&owner));
            let is_in_use =
                shared.memories.get(uid).is_some_and(|(_, synced)| synced.elapsed() < IDLE);
            if !is_in_use && !cached.any(|it| it.meta().uid == owner.extra.uid) {
                return drop(shared.memories.remove(uid));
            }
        }
    }
}

debug_fields!(JobSync<O, D>, |_| { kind: O::kind(&()) }
    where O: JobOwner<D>, D: Send + Sync + 'static);
