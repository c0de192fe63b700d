//! Watches the tasks, and hands each unfinished one to the worker of its target.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube_tasks_core::ledger::TargetKey;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};

use super::engine::{Engine, FINALIZER};
use super::parsed_spec::{ParsedSpec, recall};
use super::ttl::TtlQueue;
use super::worker::{Change, Transfer, Worker, uid};
use super::{directory, metrics};
use crate::runtime::metrics::Metric;
use crate::runtime::vanished::{Census, Identity};
use crate::{Recalled, Task};

struct Dispatcher<T: Task> {
    engine: Arc<Engine<T>>,
    ttl_queue: TtlQueue,
    routes: HashMap<String, Route>,
    handles: HashMap<Option<TargetKey>, WorkerHandle>,
    /// Sent as one batch for each worker, so that it never plans on half of a list.
    unsent: HashMap<Option<TargetKey>, Vec<Change>>,
    workers: JoinSet<()>,
    transfers: mpsc::UnboundedSender<Transfer>,
}

type News = fn(Box<DynamicObject>) -> Change;

/// The tasks of a list that is under way, by UID.
type Listing = HashMap<String, DynamicObject>;

struct Route {
    key: Option<TargetKey>,

    /// The task as last seen, for a transfer. As JSON it takes a fraction of the room.
    latest: Box<[u8]>,
}

/// The way to one worker, which ends when this is dropped.
struct WorkerHandle {
    inbox: mpsc::UnboundedSender<Vec<Change>>,
    tasks: usize,
}

/// Returns when a worker has died, or all have finished after a shutdown.
pub(super) async fn dispatch<T: Task>(
    engine: Arc<Engine<T>>,
    ttl_queue: TtlQueue,
) -> Result<(), JoinError> {
    let environment = engine.environment.clone();
    let apis = environment.dynamic_apis(&engine.resource);
    let (transfers, mut requests) = mpsc::unbounded_channel();
    let (routes, handles, unsent, workers) = Default::default();
    let mut this = Dispatcher { engine, ttl_queue, routes, handles, unsent, workers, transfers };
    let mut listings = vec![Listing::new(); apis.len()];
    let mut censuses = vec![Census::default(); apis.len()];
    let mut loading: BTreeSet<usize> = (0..apis.len()).collect();
    this.engine.pools.set_loading(true);
    let urls: Vec<String> = apis.iter().map(|api| api.resource_url().to_owned()).collect();
    let is_refused = |source: usize| {
        environment.health().tracked(&urls[source]).is_some_and(|it| it.is_refused())
    };
    let watch = |(source, api)| {
        let engine = this.engine.clone();
        let events = environment.watch(api, engine.controller.source.watch_config());
        let events =
            events.map_ok(move |event| event.modify(|task| engine.controller.source.unpack(task)));
        events.map(move |event| (source, event)).boxed()
    };
    let mut events = futures::stream::select_all(apis.into_iter().enumerate().map(watch));
    loop {
        tokio::select! {
            Some((source, event)) = events.next() => {
                this.engine.controller.source.announce(source, &event);
                // A namespace that is forbidden holds no pool up. Any other may have an earlier wave.
                match &event {
                    _ if !loading.contains(&source) => {}
                    Err(error) if !is_refused(source) => this.engine.pools.blame_listing(error),
                    Ok(Event::InitDone) | Err(_) => {
                        loading.remove(&source);
                        this.engine.pools.set_loading(!loading.is_empty());
                    }
                    Ok(_) => {}
                }
                if let Ok(event) = event {
                    censuses[source].departures(&event).into_iter().for_each(|it| this.forget(it));
                    this.on_event(source, event, &mut listings[source]);
                }
            }
            Some(transfer) = requests.recv() => this.transfer(transfer),
            Some(ended) = this.workers.join_next() => ended?,
            () = environment.shutting_down() => break,
        }
        this.flush();
    }
    while this.workers.join_next().await.transpose()?.is_some() {}
    Ok(())
}

impl<T: Task> Dispatcher<T> {
    fn on_event(&mut self, source: usize, event: Event<DynamicObject>, listing: &mut Listing) {
        if let Event::InitApply(object) | Event::Apply(object) = &event {
            directory::put(&self.engine, object);
            if !self.routes.contains_key(&uid(object))
                || matches!(recall::<T>(object), Recalled::Ended { .. })
            {
                self.engine.pools.observe::<T>(self.engine.id_of(object), object);
            }
        }
        match event {
            Event::Init => {
                listing.clear();
                self.ttl_queue.begin_list(source);
            }
            Event::InitApply(object) | Event::Apply(object) if self.retire(source, &object) => {
                self.unroute(&uid(&object))
            }
            Event::InitApply(object) => {
                // After a restore of etcd, it may have been counted as finished.
                self.engine.environment.metrics.record(Metric::Gone { uid: &uid(&object) });
                listing.insert(uid(&object), object);
            }
            Event::InitDone => {
                self.ttl_queue.end_list(source);
                listing.drain().for_each(|(_, object)| self.route(object, Change::Listed));
            }
            Event::Apply(object) => self.route(object, Change::Seen),
            Event::Delete(_) => {}
        }
    }

    fn forget(&mut self, task: Identity) {
        self.engine.environment.metrics.record(Metric::Gone { uid: &task.2 });
        self.unroute(&task.2);
        self.engine.pools.forget(&task.2);
        self.ttl_queue.forget(&task.2);
        self.engine.directory.send_if_modified(|all| all.remove_exactly(task));
    }

    /// Hands a task that needs no worker any more to the TTL queue.
    fn retire(&mut self, source: usize, object: &DynamicObject) -> bool {
        match recall::<T>(object) {
            Recalled::Ended { at, succeeded, .. } if !FINALIZER.is_on(&object.metadata) => {
                // A run that is deleted would be asked for again.
                if !self.engine.controller.source.has_runs() {
                    self.ttl_queue.consider::<T>(source, object, at, succeeded);
                }
                metrics::record_finished(&self.engine, object, at, succeeded);

                true
            }
            _ => false,
        }
    }

    fn route(&mut self, object: DynamicObject, news: News) {
        let key = match self.routes.get(&uid(&object)) {
            Some(route) => route.key.clone(),
            None => ParsedSpec::new(&self.engine.controller, &object).key,
        };
        self.deliver(key, object, news);
    }

    fn deliver(&mut self, key: Option<TargetKey>, task: DynamicObject, news: News) {
        // What was read from JSON can be written as JSON.
        let latest = serde_json::to_vec(&task).unwrap_or_default().as_slice().into();
        let (uid, route) = (uid(&task), Route { key, latest });
        let handle = self.handles.entry(route.key.clone()).or_insert_with(|| {
            let (inbox, changes) = mpsc::unbounded_channel();
            let worker =
                Worker::new(self.engine.clone(), route.key.clone(), self.transfers.clone());
            self.workers.spawn(worker.run(changes));
            WorkerHandle { inbox, tasks: 0 }
        });
        self.unsent.entry(route.key.clone()).or_default().push(news(Box::new(task)));
        handle.tasks += usize::from(self.routes.insert(uid, route).is_none());
    }

    fn unroute(&mut self, uid: &str) {
        let Some(Route { key, .. }) = self.routes.remove(uid) else { return };
        self.handles.entry(key.clone()).and_modify(|handle| handle.tasks -= 1);
        self.unsent.entry(key).or_default().push(Change::Gone(uid.to_owned()));
    }

    fn transfer(&mut self, Transfer { uid, to }: Transfer) {
        let Some(Ok(task)) = self.routes.get(&uid).map(|it| serde_json::from_slice(&it.latest))
        else {
            return;
        };
        self.unroute(&uid);
        self.deliver(to, task, Change::Seen);
    }

    fn flush(&mut self) {
        for (key, changes) in std::mem::take(&mut self.unsent) {
            let Some(handle) = self.handles.get(&key) else { continue };
            // A worker that has died is noticed by the main loop.
            let _ = handle.inbox.send(changes);
            if handle.tasks == 0 {
                self.handles.remove(&key);
            }
        }
    }
}
