//! What all parts of one running controller share.

use std::sync::Arc;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::planner::Directory;
use kube_tasks_core::well_known;
use tokio::sync::{Semaphore, watch};

use super::pools::Pools;
use super::scales::Scales;
use super::zones::NodeZones;
use crate::runtime::cache::Caches;
use crate::runtime::events::Events;
use crate::runtime::finalizers::Finalizer;
use crate::runtime::nodes::Nodes;
use crate::runtime::timeout;
use crate::runtime::turnstile::Turnstile;
use crate::runtime::vanished::identity;
use crate::task::packed_pod::PackedPod;
use crate::task::source::Source;
use crate::{Controller, Environment, Result, Task};

pub(super) const FINALIZER: Finalizer = Finalizer(well_known::FINALIZER);
/// With more, every write would wait in the API server, until intents grew stale on their way.
const ROUNDS_AT_ONCE: usize = 32;

pub(super) struct Engine<T: Task> {
    pub controller: Controller<T>,
    pub environment: Environment,
    pub client: Client,
    pub resource: ApiResource,
    /// Names this run of the controller in ledgers.
    pub writer: String,
    pub events: Events,
    pub pods: Caches<PackedPod>,
    pub objects: Caches<DynamicObject>,
    pub node_zones: NodeZones,
    /// Watched only for drains.
    pub nodes: Option<Arc<Nodes>>,
    pub scales: Scales,
    pub pools: Pools,
    /// The tasks that exist. It announces a change only if a task may be waiting for it.
    pub directory: watch::Sender<Directory>,
    /// A worker needs one to plan and write. They are given in order of arrival.
    pub write_permits: Semaphore,
    pub preparations: Turnstile,
}

impl<T: Task> Engine<T> {
    pub fn new(controller: Controller<T>, environment: Environment, events: Events) -> Self {
        let watch_nodes = |_| Arc::new(Nodes::watch(&environment, controller.drain_signs.clone()));
        Self {
            nodes: controller.drains.as_ref().map(watch_nodes),
            controller,
            client: environment.client().clone(),
            resource: ApiResource::erase::<T>(&()),
            writer: crate::runtime::nonce(),
            events,
            pods: Caches::new(environment.clone()),
            objects: Caches::new(environment.clone()),
            node_zones: Default::default(),
            scales: Scales::default(),
            pools: Pools::default(),
            directory: Default::default(),
            write_permits: Semaphore::new(ROUNDS_AT_ONCE),
            preparations: Turnstile::default(),
            environment,
        }
    }

    /// Tells this controller from the others that may share a pool with it.
    pub fn name(&self) -> String {
        let kind = match &self.controller.source {
            Source::Resources => format!("{}.{}", self.resource.plural, self.resource.group),
            Source::Leases { label, .. } => format!("runs.{label}"),
        };
        match &self.environment.namespaces {
            Some(names) => format!("{kind}/{}", crate::names::digest(names.join(","))),
            None => kind,
        }
    }

    pub fn id_of(&self, task: &DynamicObject) -> TaskId {
        let ApiResource { api_version, kind, plural, .. } = self.resource.clone();
        let (namespace, name, uid) = identity(&task.metadata);
        TaskId { api_version, kind, plural, namespace, name, uid }
    }

    pub fn tasks(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &self.resource)
    }
}

pub(super) fn api_resource(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// The task that has this ID, of whatever kind. `None` if it is gone, even if another has its name.
pub(super) async fn live_task(client: Client, id: &TaskId) -> Result<Option<DynamicObject>> {
    let resource = api_resource(&id.api_version, &id.kind, &id.plural);
    let api = Api::<DynamicObject>::namespaced_with(client, &id.namespace, &resource);
    let live = timeout::api(api.get_opt(&id.name)).await?;
    Ok(live.filter(|live| live.metadata.uid.as_ref() == Some(&id.uid)))
}
