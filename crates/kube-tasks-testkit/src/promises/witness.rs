//! The checker's own watches, which no fault of the proxy reaches.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use serde_json::Value;

use super::overlap::Pair;
use super::world::{Record, Source};
use super::{Promises, State, workloads};
use crate::eventually_within;
use crate::proxy::lock;

/// How long a reply waits for the watches. It stays below the operator's own timeouts.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_millis(500);

impl Promises {
    /// Begins to watch the target of `task`, if that has disruptive work, and those of `pairs`.
    /// Returns the new sources.
    pub(super) fn watch_targets(&self, task: &Value, pairs: &[Pair]) -> Vec<Source> {
        let mut state = lock(&self.0);
        let history = task["metadata"]["uid"].as_str().and_then(|uid| state.tasks.get(uid));
        let plan = history.and_then(|history| history.active()).map(|run| &run.plan);
        let plan = plan.filter(|plan| plan.jobs().any(|(job, _)| job.is_disruptive()));
        let Some(client) = state.client.clone() else { return Vec::new() };
        let own = plan.into_iter().flat_map(|plan| workloads::sources(&plan.target));
        let sources: BTreeSet<_> = own.chain(pairs.iter().flat_map(Pair::sources)).collect();
        let mut sources = Vec::from_iter(sources);
        sources.retain(|source| !state.world.contains_key(source));
        for source in &sources {
            state.world.insert(source.clone(), Record::default());
            state.spawn(watch(Arc::downgrade(&self.0), client.clone(), source.clone()));
        }
        sources
    }

    /// Waits for the first lists, so that the records begin before the task's first effect.
    pub(super) async fn await_records(&self, sources: &[Source]) {
        for source in sources {
            self.await_record(source, |record| record.whole_since.is_some()).await;
        }
    }

    /// Waits until the records hold all that is stored now, and says whether they do.
    pub(super) async fn catch_up(&self, sources: &[Source]) -> bool {
        let Some(client) = lock(&self.0).client.clone() else { return false };
        for source in sources {
            let (api, all) = (api(client.clone(), source), Default::default());
            let Ok(Ok(list)) = tokio::time::timeout(PATIENCE, api.list(&all)).await else {
                return false;
            };
            let listed = list.metadata.resource_version.as_deref();
            if !self.await_record(source, |record| record.covers(&list.items, listed)).await {
                return false;
            }
        }
        true
    }

    async fn await_record(&self, source: &Source, accept: impl Fn(&Record) -> bool) -> bool {
        let probe = || {
            let accepted = lock(&self.0).world.get(source).is_some_and(&accept);
            std::future::ready(accepted.then_some(()))
        };
        eventually_within(PATIENCE, "a watch", probe).await.is_ok()
    }
}

async fn watch(state: Weak<Mutex<State>>, client: Client, source: Source) {
    let edit = |edit: &dyn Fn(&mut Record)| {
        if let Some(state) = state.upgrade() {
            edit(lock(&state).world.entry(source.clone()).or_default());
        }
    };
    loop {
        let mut events = pin!(watcher::watcher(api(client.clone(), &source), Default::default()));
        while let Some(Ok(event)) = events.next().await {
            edit(&|record| match &event {
                Event::Init => *record = Record::default(),
                Event::InitDone => record.whole_since = Some(Timestamp::now()),
                Event::InitApply(it) | Event::Apply(it) => record.note(it, true, Timestamp::now()),
                Event::Delete(it) => record.note(it, false, Timestamp::now()),
            });
        }
        // Changes that are replayed after an outage would get the wrong time.
        edit(&|record| *record = Record::default());
        tokio::time::sleep(RETRY).await;
    }
}

fn api(client: Client, source: &Source) -> Api<DynamicObject> {
    let Source { namespace, api_version, plural } = source.clone();
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", &api_version));
    let (group, version) = (group.to_owned(), version.to_owned());
    let kind = ApiResource { group, version, api_version, kind: String::new(), plural };
    match namespace {
        Some(namespace) => Api::namespaced_with(client, &namespace, &kind),
        None => Api::all_with(client, &kind),
    }
}
