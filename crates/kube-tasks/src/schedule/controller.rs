//! Looks at each schedule when it or a task of it changes, and when its tick comes.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::future::ready;
use std::marker::PhantomData;
use std::time::Duration;

use futures::stream::{self, FuturesUnordered};
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, ResourceExt};
use kube_tasks_core::time::between;
use tracing::Instrument;

use super::pass::Pass;
use super::{Schedule, children};
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::events::{self, Events};
use crate::runtime::timeout;
use crate::{ControllerError, Environment};

const PASSES_AT_ONCE: usize = 16;
/// The wall clock may jump.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);
const LOOK_FOR_CRD: Duration = Duration::from_secs(30);

/// A schedule's namespace and name.
type Key = (String, String);

/// Creates the tasks of every schedule of one kind. It idles while that CRD is not installed.
///
/// ```no_run
/// # async fn example<Routine: kube_tasks::schedule::Schedule>() -> kube_tasks::Result<()> {
/// use kube_tasks::schedule::ScheduleController;
///
/// ScheduleController::<Routine>::new().run(kube::Client::try_default().await?).await?;
/// # Ok(()) }
/// ```
#[must_use = "a controller does nothing until it is run"]
pub struct ScheduleController<S>(PhantomData<fn(S)>);

impl<S: Schedule> ScheduleController<S> {
    /// A controller for schedules of kind `S`.
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// Runs until a shutdown or until it is dropped, which is safe at any moment.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), ControllerError> {
        let environment = environment.into();
        environment.until_shutdown(Self::watch(&environment)).await
    }

    async fn watch(environment: &Environment) -> Result<(), ControllerError> {
        let schedules = environment.dynamic_apis(&ApiResource::erase::<S>(&()));
        let tasks = environment.dynamic_apis(&ApiResource::erase::<S::Task>(&()));
        if let Some(api) = schedules.first() {
            until_served(api).await;
        }
        let scopes = schedules.into_iter().zip(tasks);
        let changes = scopes.map(|(schedules, tasks)| {
            stream::select(edits(environment, schedules), endings::<S>(environment, tasks)).boxed()
        });
        let (events, publisher) = events::channel(environment);
        tokio::join!(publisher, Self::serve(environment, events, stream::select_all(changes)));
        Err(ControllerError::crashed("the watch of schedules has ended"))
    }

    async fn serve(
        environment: &Environment,
        events: Events,
        mut changes: impl Stream<Item = Key> + Unpin,
    ) {
        let mut due = HashMap::<Key, Timestamp>::new();
        let mut failures = HashMap::<Key, Backoff>::new();
        let (mut busy, mut passes) = (HashSet::new(), FuturesUnordered::new());
        let visit = |key: Key, is_retry| {
            let span = tracing::info_span!("schedule", namespace = key.0, name = key.1);
            let (client, events) = (environment.client(), &events);
            let visit = async move {
                let pass = Pass { client, events, namespace: &key.0, name: &key.1, is_retry };
                let mut wake = None;
                let result = pass.run::<S>(&mut wake).await;
                (key, wake, result)
            };
            visit.instrument(span)
        };
        loop {
            let idle = due.iter().filter(|(key, _)| !busy.contains(*key));
            let first = idle.min_by_key(|(_, at)| **at).filter(|_| busy.len() < PASSES_AT_ONCE);
            let wait = first.map_or(LONGEST_SLEEP, |(_, at)| between(Timestamp::now(), *at));
            if let Some(key) = first.filter(|_| wait.is_zero()).map(|(key, _)| key.clone()) {
                due.remove(&key);
                busy.insert(key.clone());
                let is_retry = failures.contains_key(&key);
                passes.push(visit(key, is_retry));
                continue;
            }
            tokio::select! {
                changed = changes.next() => {
                    let Some(key) = changed else { return };
                    due.insert(key, Timestamp::UNIX_EPOCH);
                }
                Some((key, wake, result)) = passes.next() => {
                    busy.remove(&key);
                    let mut backoff = failures.remove(&key).unwrap_or(Backoff::new(Delays::RECONCILE));
                    let retry = result.err().and_then(|error| {
                        backoff.fail("serve a schedule", &error);
                        failures.entry(key.clone()).or_insert(backoff).retry_at()
                    });
                    if let Some(next) = wake.into_iter().chain(retry).min() {
                        due.entry(key).or_insert(next);
                    }
                }
                () = tokio::time::sleep(wait.min(LONGEST_SLEEP)) => {}
            }
        }
    }
}

async fn until_served(api: &Api<DynamicObject>) {
    let is_absent = async || {
        let one = ListParams::default().limit(1);
        let reply = tokio::time::timeout(timeout::API_TIMEOUT, api.list_metadata(&one)).await;
        matches!(reply, Ok(Err(kube::Error::Api(status))) if status.code == 404)
    };
    let mut told = false;
    while is_absent().await {
        if !std::mem::replace(&mut told, true) {
            tracing::info!("{} is not served until its CRD is installed", api.resource_url());
        }
        tokio::time::sleep(LOOK_FOR_CRD).await;
    }
}

fn edits(
    environment: &Environment,
    api: Api<DynamicObject>,
) -> impl Stream<Item = Key> + Send + use<> {
    environment.watch(api, Config::default()).filter_map(|event| {
        ready(match event {
            Ok(Event::Apply(it) | Event::InitApply(it) | Event::Delete(it)) => {
                it.namespace().zip(it.metadata.name)
            }
            _ => None,
        })
    })
}

/// The schedules whose tasks end, go or await their release. Mere progress is left out.
fn endings<S: Schedule>(
    environment: &Environment,
    api: Api<DynamicObject>,
) -> impl Stream<Item = Key> + Send + use<S> {
    let key = |task: &DynamicObject| task.namespace().zip(children::schedule_of::<S>(task));
    let matters = |task: &DynamicObject| {
        children::FINALIZER.is_on(&task.metadata) || children::outcome::<S::Task>(task).is_some()
    };
    environment.watch(api, Config::default().labels(children::LABEL)).filter_map(move |event| {
        ready(match event {
            Ok(Event::InitApply(task) | Event::Delete(task)) => key(&task),
            Ok(Event::Apply(task)) if matters(&task) => key(&task),
            _ => None,
        })
    })
}

impl<S: Schedule> Default for ScheduleController<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> fmt::Debug for ScheduleController<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScheduleController").finish_non_exhaustive()
    }
}
