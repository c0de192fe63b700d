pub(crate) mod layers;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::Error;
use crate::runtime::Health;
use crate::runtime::health::{Failure, WATCH_SECONDS, failure};
use crate::runtime::leader_deadline::LeaderDeadline;
use crate::runtime::metrics::Recorder;
use crate::runtime::nodes::SharedWatch;
use crate::runtime::object::Object;

const DEFAULT_NAME: &str = "kube-tasks";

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
    /// `None` is all.
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) home: String,
    health: Health,
    pub(crate) metrics: Recorder,
    pub(crate) nodes: SharedWatch,
    shutdown: watch::Sender<bool>,
    deadline: Option<Arc<LeaderDeadline>>,
}

impl Environment {
    /// Covers all namespaces.
    pub fn new(client: Client) -> Self {
        let health = Health::new();
        Self {
            home: client.default_namespace().to_owned(),
            client: layers::managed(layers::monitored(client, health.clone()), DEFAULT_NAME),
            name: DEFAULT_NAME.to_owned(),
            namespaces: None,
            health,
            metrics: Recorder::default(),
            nodes: SharedWatch::default(),
            shutdown: watch::Sender::new(false),
            deadline: None,
        }
    }

    /// What events call this operator, and the field manager of its writes.
    pub fn name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        Self { client: layers::managed(self.client, &name), name, ..self }
    }

    /// Watches only these namespaces, and needs no rights outside them. A controller refuses to run
    /// if the list or one of its names is empty.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut namespaces: Vec<String> = namespaces.into_iter().map(Into::into).collect();
        namespaces.sort();
        namespaces.dedup();
        Self { namespaces: Some(namespaces), ..self }
    }

    /// Keeps the Leases of [pools](crate::spec::Pool) in this namespace, and not in the client's default one,
    /// which in a cluster is the operator's own. Operators share a pool only if they keep it in one place.
    pub fn pool_namespace(self, namespace: impl Into<String>) -> Self {
        Self { home: namespace.into(), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_bad = |names: &Vec<String>| names.is_empty() || names.iter().any(String::is_empty);
        if self.namespaces.as_ref().is_some_and(is_bad) {
            return Err(Error::terminal(
                "the list of namespaces is empty, or has an empty name; to watch all, give no list",
            ));
        }
        Ok(())
    }

    /// Counts what the controllers do.
    #[cfg(feature = "metrics")]
    pub fn metrics(self, metrics: crate::runtime::Metrics) -> Self {
        Self { metrics: Recorder(Some(metrics)), ..self }
    }

    /// Whether the controllers' watches are alive.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Asks the controllers of this environment and of its clones to start nothing new, and to
    /// return once what is in flight is recorded.
    pub fn shut_down(&self) {
        self.shutdown.send_replace(true);
    }

    /// Completes once [`shut_down`](Self::shut_down) has been called.
    pub async fn shutting_down(&self) {
        // The channel cannot close, since `self` holds a sender.
        let _ = self.shutdown.subscribe().wait_for(|&asked| asked).await;
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        *self.shutdown.borrow()
    }

    /// Runs `controller` until a shutdown drops it, which must be safe at any moment.
    pub(crate) async fn until_shutdown<E>(
        &self,
        controller: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        tokio::select! {
            biased;
            () = self.shutting_down() => Ok(()),
            result = controller => result,
        }
    }

    pub(crate) fn led_by(self, deadline: Arc<LeaderDeadline>) -> Self {
        let client = layers::fenced(self.client, deadline.clone());
        Self { client, deadline: Some(deadline), ..self }
    }

    /// Await this directly before calling a handler that has an effect. It never completes in a
    /// process that has lost its Lease.
    pub(crate) async fn fence(&self) {
        if self.deadline.as_ref().is_some_and(|deadline| !deadline.holds()) {
            std::future::pending::<()>().await;
        }
    }

    /// The client. Under an [`Election`](crate::runtime::Election) it stops sending when the Lease is lost.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The APIs that together cover kind `K` in the watched namespaces.
    pub fn apis<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
    ) -> Vec<Api<K>> {
        self.cover(Api::all, Api::namespaced)
    }

    /// Like [`apis`](Self::apis), for objects that are parsed one by one, so that a malformed one
    /// cannot break a list.
    pub(crate) fn dynamic_apis(&self, kind: &ApiResource) -> Vec<Api<DynamicObject>> {
        self.cover(|c| Api::all_with(c, kind), |c, name| Api::namespaced_with(c, name, kind))
    }

    /// The index of the API among [`apis`](Self::apis) that covers `namespace`.
    pub(crate) fn watch_of(&self, namespace: &str) -> Option<usize> {
        self.namespaces
            .as_ref()
            .map_or(Some(0), |names| names.iter().position(|it| it == namespace))
    }

    fn cover<A>(&self, all: impl Fn(Client) -> A, one: impl Fn(Client, &str) -> A) -> Vec<A> {
        match &self.namespaces {
            None => vec![all(self.client.clone())],
            Some(names) => names.iter().map(|name| one(self.client.clone(), name)).collect(),
        }
    }

    /// The watches that together cover `kind` in the watched namespaces.
    pub(crate) fn watch_all(
        &self,
        kind: &ApiResource,
    ) -> Vec<impl Stream<Item = Result<Event<DynamicObject>, String>> + Send + use<>> {
        self.dynamic_apis(kind).into_iter().map(|api| self.watch(api, Default::default())).collect()
    }

    /// A watch that retries for ever, without the bulky `managedFields`. Every watch of the library
    /// comes from here.
    pub(crate) fn watch<K: Object + Send + 'static>(
        &self,
        api: Api<K>,
        config: watcher::Config,
    ) -> impl Stream<Item = Result<Event<K>, String>> + Send + use<K> {
        let url = api.resource_url().to_owned();
        // With all namespaces the rights are the same in each, so no other can make up for one.
        let namespace = api.namespace().filter(|_| self.namespaces.is_some());
        let heartbeat = self.health.track(&url, namespace);
        let events = paced(relisting(api, config.timeout(WATCH_SECONDS)));
        events.modify(|object| object.meta_mut().managed_fields = None).map(move |event| {
            event.inspect(|_| heartbeat.beat()).map_err(|error| {
                let (code, cause) = explain(error);
                tracing::warn!("cannot watch {url}: {cause}");
                heartbeat.fail(code, cause.clone());
                format!("cannot list {url}: {cause}")
            })
        })
    }
}

/// A watcher that lists afresh once the API server has been away. It may have been restored from
/// an older backup of etcd, and a watch from a version that it has not reached shows nothing.
fn relisting<K: Object + Send + 'static>(
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<Event<K>>> + Send {
    /// Spares an API server that serves lists and no watches.
    const SHORTEST_LIFE: Duration = Duration::from_secs(10);
    let watchers = stream::unfold(Instant::now(), move |earliest| {
        let events = watcher::watcher(api.clone(), config.clone()).boxed();
        async move {
            if earliest > Instant::now() {
                sleep_until(earliest).await;
            }
            Some((events, Instant::now() + SHORTEST_LIFE))
        }
    });
    watchers.flat_map(|events| {
        stream::unfold(Some(events), async |events| {
            let mut events = events?;
            let event = events.next().await?;
            let away = match &event {
                Err(watcher::Error::WatchStartFailed(kube::Error::Api(status))) => {
                    status.code > 500
                }
                event => matches!(event, Err(watcher::Error::WatchStartFailed(_))),
            };
            Some((event, (!away).then_some(events)))
        })
    })
}

/// Backs off while `events` fail. The watcher says `Init` before each try at a list, which would
/// count as a success, so that is held back until the list has come.
fn paced<K: Send>(
    events: impl Stream<Item = watcher::Result<Event<K>>> + Send,
) -> impl Stream<Item = watcher::Result<Event<K>>> + Send {
    let mut listing = false;
    let marked = events.filter_map(move |event| {
        let begins = matches!(event, Ok(Event::Init));
        let marked = event.map(|event| (std::mem::replace(&mut listing, begins), event));
        ready((!begins).then_some(marked))
    });
    marked.default_backoff().flat_map(|marked| {
        let init = matches!(marked, Ok((true, _))).then_some(Ok(Event::Init));
        stream::iter(init.into_iter().chain([marked.map(|(_, event)| event)]))
    })
}

fn explain(error: watcher::Error) -> Failure {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => failure(error),
        WatchError(status) => (Some(status.code), status.message),
        error => (None, error.to_string()),
    }
}

impl From<Client> for Environment {
    fn from(client: Client) -> Self {
        Self::new(client)
    }
}

crate::runtime::debug_fields!(Environment, |it| { name: it.name, namespaces: it.namespaces });

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_list_that_keeps_failing_is_tried_ever_more_slowly_and_begins_once() {
        let failure = |_| [Ok(Event::Init), Err(watcher::Error::NoResourceVersion)];
        let list = [Event::Init, Event::InitApply(1), Event::InitApply(2), Event::InitDone].map(Ok);
        let began = Instant::now();
        let events: Vec<_> =
            paced(stream::iter((0..6).flat_map(failure).chain(list))).collect().await;
        assert!(began.elapsed().as_secs() > 30, "{:?}", began.elapsed());
        let seen = format!("{:?}", &events[6..]);
        assert_eq!(seen, "[Ok(Init), Ok(InitApply(1)), Ok(InitApply(2)), Ok(InitDone)]");
    }
}
