//! Looks at each schedule when it or a task of it changes, and when its tick comes.

use std::future::ready;
use std::marker::PhantomData;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::children::Name;
use super::index::Index;
use super::pass::Pass;
use super::{Schedule, children};
use crate::Environment;
use crate::error::StdError;
use crate::runtime::reconcile::{self, Change};
use crate::runtime::{events, timeout};

const LOOK_FOR_CRD: Duration = Duration::from_secs(30);

/// Creates the tasks of every schedule of one kind. It idles while that CRD is not installed.
#[derive(educe::Educe)]
#[educe(Default(bound(S: Schedule)))]
#[must_use = "a controller does nothing until it is run"]
pub struct ScheduleController<S>(PhantomData<fn(S)>);

impl<S: Schedule> ScheduleController<S> {
    /// A controller for schedules of kind `S`.
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// Runs until a shutdown or until it is dropped, which is safe at any moment.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let environment = environment.into();
        environment.until_shutdown(Self::watch(&environment)).await
    }

    async fn watch(environment: &Environment) -> Result<(), StdError> {
        let schedules = environment.dynamic_apis(&ApiResource::erase::<S>(&()));
        let tasks = environment.dynamic_apis(&ApiResource::erase::<S::Task>(&()));
        if let Some(api) = schedules.first() {
            until_served(api).await;
        }
        let indexes: Vec<_> = tasks.iter().map(|_| watch::Sender::new(Index::default())).collect();
        let scopes = schedules.into_iter().zip(tasks).zip(indexes.clone());
        let triggers = scopes.map(|((schedules, tasks), index)| {
            triggers::<S>(environment, schedules, tasks, index).boxed()
        });
        let triggers = [stream::select_all(triggers)];
        let (events, publisher) = events::channel(environment);
        let new = move |of: watch::Receiver<DynamicObject>| {
            let scope = environment.watch_of(&of.borrow().namespace().unwrap_or_default());
            // An index that nothing fills is never trusted.
            let index = scope.and_then(|scope| indexes.get(scope)).cloned().unwrap_or_default();
            Pass::<S>::new(environment, &events, of, index.subscribe())
        };
        tokio::join!(publisher, reconcile::run(environment, triggers, new)).1
    }
}

async fn until_served(api: &Api<DynamicObject>) {
    let (one, mut told) = (ListParams::default().limit(1), false);
    while matches!(timeout::api_unless(&[404], api.list_metadata(&one)).await, Ok(None)) {
        if !std::mem::replace(&mut told, true) {
            tracing::info!("{} is not served until its CRD is installed", api.resource_url());
        }
        tokio::time::sleep(LOOK_FOR_CRD).await;
    }
}

/// Fills `index`, and names each schedule that changes or whose tasks call for a look. A deleted
/// schedule is named too, since its tasks must still be released.
fn triggers<S: Schedule>(
    environment: &Environment,
    schedules: Api<DynamicObject>,
    tasks: Api<DynamicObject>,
    index: watch::Sender<Index>,
) -> impl Stream<Item = Change<DynamicObject>> + Send + use<S> {
    let edits = environment.watch(schedules, Config::default()).filter_map(|event| {
        ready(match event {
            Ok(Event::Apply(it) | Event::InitApply(it) | Event::Delete(it)) => {
                Some((it.namespace().unwrap_or_default(), it.name_any()))
            }
            _ => None,
        })
    });
    let tasks = environment.watch(tasks, Config::default().labels(children::LABEL));
    let endings = tasks.flat_map(move |change| {
        let mut named = Vec::new();
        index.send_modify(|index| named = index.apply::<S>(change));
        stream::iter(named)
    });
    stream::select(edits, endings).map(|(namespace, name): Name| {
        let schedule = DynamicObject::new(&name, &ApiResource::erase::<S>(&()));
        Ok(Event::Apply(schedule.within(&namespace)))
    })
}

crate::runtime::debug_fields!(ScheduleController<S>, |_| {});
