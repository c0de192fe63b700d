use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::event::Notice;
use kube_tasks_core::time;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::engine::{Engine, loaded};
use crate::Result;
use crate::runtime::cache::Subscription;
use crate::runtime::lock::lock;
use crate::runtime::object::parse;

/// What an owner's hooks can see and do.
///
/// [`get`](Self::get) and [`list`](Self::list) read from a watch, which the first read of a kind in
/// a namespace starts. When what they returned changes, the owner is synced again.
pub struct JobContext<D = ()> {
    pub(super) engine: Arc<Engine<D>>,
    pub(super) owner: ObjectReference,
    pub(super) wake: Arc<Notify>,
    pub(super) reads: Mutex<Reads>,
    pub(super) alarm: Mutex<Option<Timestamp>>,
}

/// By the URL of the kind and what was asked of it.
pub(super) type Reads = HashMap<(String, String), Arc<Subscription<DynamicObject>>>;

impl<D> JobContext<D> {
    /// For a test of an owner's hooks.
    pub(crate) fn detached(client: Client, owner: ObjectReference, data: D) -> Self {
        let (wake, reads, alarm) = Default::default();
        Self { engine: Arc::new(Engine::new(client.into(), data)), owner, wake, reads, alarm }
    }

    /// The client.
    pub fn client(&self) -> &Client {
        self.engine.environment.client()
    }

    /// The data that the controller or the sync was made with.
    pub fn data(&self) -> &D {
        &self.engine.data
    }

    /// The owner's namespace.
    pub fn namespace(&self) -> &str {
        self.owner.namespace.as_deref().unwrap_or_default()
    }

    /// The API for objects of kind `K` in the owner's namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client().clone(), self.namespace())
    }

    /// One object, from any namespace in which the operator may list and watch its kind.
    pub async fn get<K>(&self, namespace: &str, name: &str) -> Result<Option<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
    {
        let wanted = name.to_owned();
        let filter = move |object: &DynamicObject| object.metadata.name.as_ref() == Some(&wanted);
        let subscription = self.subscribe::<K>(namespace, format!("name {name}"), filter)?;
        loaded(|| subscription.get(name)).await?.map(|object| parse(&object)).transpose()
    }

    /// The objects in the owner's namespace that `selector` matches, by name.
    pub async fn list<K>(&self, selector: Selector) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
    {
        let query = format!("labels {selector}");
        let filter = move |object: &DynamicObject| selector.matches(object.labels());
        let subscription = self.subscribe::<K>(self.namespace(), query, filter)?;
        loaded(|| subscription.list()).await?.iter().map(|object| parse(object)).collect()
    }

    /// Asks for another sync after `delay` at the latest.
    pub(crate) fn sync_after(&self, delay: Duration) {
        self.sync_at(time::after(Timestamp::now(), delay));
    }

    /// Publishes a normal event on the owner.
    pub fn event(&self, reason: &str, message: impl Into<String>) {
        self.engine.events.publish(self.owner.clone(), Notice::normal(reason, message));
    }

    /// Publishes a warning on the owner.
    pub fn warn(&self, reason: &str, message: impl Into<String>) {
        self.engine.events.publish(self.owner.clone(), Notice::warning(reason, message));
    }

    pub(super) fn sync_at(&self, at: Timestamp) {
        let mut alarm = lock(&self.alarm);
        *alarm = Some(alarm.map_or(at, |earlier| earlier.min(at)));
    }

    pub(super) fn requeue_after(&self) -> Option<Duration> {
        lock(&self.alarm).map(|at| time::between(Timestamp::now(), at))
    }

    fn subscribe<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        query: String,
        filter: impl Fn(&DynamicObject) -> bool + Send + Sync + 'static,
    ) -> Result<Arc<Subscription<DynamicObject>>> {
        // It often comes from a spec, and becomes part of a URL.
        if namespace.is_empty() || !namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            return Err(crate::Error::terminal(format!("{namespace:?} is not a namespace")));
        }
        let kind = ApiResource::erase::<K>(&());
        let api = Api::namespaced_with(self.client().clone(), namespace, &kind);
        let mut reads = lock(&self.reads);
        let read = reads.entry((api.resource_url().to_owned(), query));
        let subscribe =
            || Arc::new(self.engine.others.subscribe(api, &Default::default(), &self.wake, filter));
        Ok(read.or_insert_with(subscribe).clone())
    }
}

crate::runtime::debug_fields!(JobContext<D>, |it| { owner: it.owner.name });
