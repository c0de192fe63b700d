use std::fmt::{self, Debug};

use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::Error;

/// What the controllers of one process share. A bare [`Client`] converts into one that covers all
/// namespaces.
///
/// ```no_run
/// # async fn example<Chore: kube_tasks::Task>(chores: kube_tasks::Controller<Chore>) -> kube_tasks::Result<()> {
/// let client = kube::Client::try_default().await?;
/// chores.run(kube_tasks::Environment::new(client).name("chores").namespaces(["db"])).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Environment {
    client: Client,
    pub(crate) name: String,
    namespaces: Vec<String>,
}

impl Environment {
    /// Covers all namespaces.
    pub fn new(client: Client) -> Self {
        Self { client, name: "kube-tasks".to_owned(), namespaces: Vec::new() }
    }

    /// What events call this operator.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Watches only these namespaces, and needs no rights outside them. None means all.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut namespaces: Vec<String> = namespaces.into_iter().map(Into::into).collect();
        namespaces.sort();
        namespaces.dedup();
        Self { namespaces, ..self }
    }

    /// The client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The APIs that together cover kind `K` in the watched namespaces.
    pub fn apis<K>(&self) -> Vec<Api<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        self.cover(Api::all, Api::namespaced)
    }

    /// Like [`apis`](Self::apis), for objects that are parsed one by one, so that a malformed one
    /// cannot break a list.
    pub(crate) fn dynamic_apis(&self, kind: &ApiResource) -> Vec<Api<DynamicObject>> {
        self.cover(|c| Api::all_with(c, kind), |c, name| Api::namespaced_with(c, name, kind))
    }

    fn cover<A>(&self, all: impl Fn(Client) -> A, one: impl Fn(Client, &str) -> A) -> Vec<A> {
        match &self.namespaces[..] {
            [] => vec![all(self.client.clone())],
            names => names.iter().map(|name| one(self.client.clone(), name)).collect(),
        }
    }

    /// A watch that retries for ever, without the bulky `managedFields`. Every watch of the library
    /// comes from here.
    pub(crate) fn watch<K>(
        &self,
        api: Api<K>,
        config: watcher::Config,
    ) -> impl Stream<Item = Result<Event<K>, String>> + Send + use<K>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let url = api.resource_url().to_owned();
        let events = watcher::watcher(api, config).default_backoff();
        events.modify(|object| object.meta_mut().managed_fields = None).map(move |event| {
            event.map_err(|error| {
                let cause = match error {
                    watcher::Error::InitialListFailed(error) => Error::from(error).to_string(),
                    error => error.to_string(),
                };
                tracing::warn!("cannot watch {url}: {cause}");
                format!("cannot list {url}: {cause}")
            })
        })
    }
}

impl From<Client> for Environment {
    fn from(client: Client) -> Self {
        Self::new(client)
    }
}

impl Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Environment").field("name", &self.name))
            .field("namespaces", &self.namespaces)
            .finish_non_exhaustive()
    }
}
