//! Carries out the planner's decisions. It makes none of its own.

mod calls;
mod claim;
mod commit;
mod dispatcher;
mod disruption_budgets;
mod entry;
mod foreign;
mod handover;
mod measure;
mod metadata;
mod ownership;
mod parsed_spec;
mod prepare;
mod publish;
mod selection;
mod target_watch;
mod ttl;
mod worker;
mod zones;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::runtime::cache::Caches;
use crate::runtime::clock::now;
use crate::runtime::events;
use crate::runtime::finalizers::Finalizer;
use crate::runtime::metrics::Metric;
use crate::task::packed_pod::PackedPod;
use crate::{Controller, ControllerError, Environment, Task};

const FINALIZER: Finalizer = Finalizer(kube_tasks_core::well_known::FINALIZER);
/// With more, every write would wait in the API server, until intents grew stale on their way.
const ROUNDS_AT_ONCE: usize = 32;

/// What all parts of one running controller share.
struct Engine<T: Task> {
    controller: Controller<T>,
    environment: Environment,
    client: Client,
    resource: ApiResource,
    /// Names this run of the controller in ledgers.
    writer: String,
    events: events::Events,
    pods: Caches<PackedPod>,
    objects: Caches<DynamicObject>,
    node_zones: zones::NodeZones,
    /// The UIDs of the tasks that exist, by the watch that delivers them.
    existing: Mutex<HashMap<usize, HashSet<String>>>,
    /// A worker needs one to plan and write. They are given in order of arrival.
    write_permits: Semaphore,
}

impl<T: Task> Engine<T> {
    fn tasks(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &self.resource)
    }
}

pub(crate) async fn run<T: Task>(
    controller: Controller<T>,
    environment: Environment,
) -> Result<(), ControllerError> {
    let mut parts = JoinSet::new();
    let (events, publisher) = events::channel(&environment);
    parts.spawn(publisher);
    let engine = Arc::new(Engine {
        controller,
        client: environment.client().clone(),
        resource: ApiResource::erase::<T>(&()),
        writer: crate::store::nonce(),
        events,
        pods: Caches::new(environment.clone()),
        objects: Caches::new(environment.clone()),
        node_zones: Default::default(),
        existing: Default::default(),
        write_permits: Semaphore::new(ROUNDS_AT_ONCE),
        environment,
    });
    for command in engine.controller.commands.names() {
        engine
            .environment
            .metrics
            .record(Metric::Registered { kind: &engine.resource.kind, command });
    }
    let (ttl_queue, expiring) = ttl::channel(engine.clone());
    parts.spawn(expiring);
    let result = tokio::select! {
        biased;
        result = dispatcher::dispatch(engine, ttl_queue) => result,
        Some(Err(error)) = parts.join_next() => Err(error),
    };
    result.map_err(ControllerError::crashed)
}

/// Sleeps until `time`, but not for long, since the wall clock may jump.
async fn sleep_towards(time: Option<Timestamp>) {
    match time {
        Some(time) => {
            let wait = kube_tasks_core::time::between(now(), time);
            tokio::time::sleep(wait.min(Duration::from_mins(1))).await;
        }
        None => std::future::pending().await,
    }
}

fn api_resource(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

fn has_finalizer(metadata: &ObjectMeta) -> bool {
    FINALIZER.is_on(metadata)
}
