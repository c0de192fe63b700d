//! Keeps the Lease of each pool that has members here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::pool::{self, Facts, Member, Record, Standing};
use kube_tasks_core::time::after;
use serde_json::json;

use super::engine::{Engine, live_task};
use super::pools::end_reason;
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{Caches, Subscription};
use crate::runtime::clock::{now, sleep_towards};
use crate::runtime::object::{as_seen, at_version_of, merge};
use crate::runtime::timeout;
use crate::status::Reason;
use crate::store::AnnotationStore;
use crate::{Error, Result, Task};

const RECORD: AnnotationStore<Record> = AnnotationStore::new(pool::KEY);
/// How often a holder that another controller has is looked up.
const VERIFY_INTERVAL: Duration = Duration::from_secs(10);
/// Changes that come within this time share a write.
const DEBOUNCE: Duration = Duration::from_millis(20);

pub(super) async fn run<T: Task>(engine: Arc<Engine<T>>) {
    let caches = Caches::new(engine.environment.clone());
    let api = Api::<Lease>::namespaced(engine.client.clone(), &engine.environment.home);
    let mut keepers: BTreeMap<String, Keeper> = BTreeMap::new();
    loop {
        let (pools, mut wake) = (engine.pools.members(), Vec::new());
        keepers.retain(|name, _| pools.contains_key(name));
        for (name, members) in pools {
            let keeper = keepers.entry(name).or_insert_with_key(|name| Keeper {
                watch: caches.subscribe_to(
                    api.clone(),
                    &pool::lease_name(name),
                    &engine.pools.news,
                ),
                api: api.clone(),
                name: name.clone(),
                lease: None,
                is_current: false,
                is_first: true,
                next_look: Timestamp::MIN,
                backoff: Backoff::default(),
            });
            wake.extend(keeper.tend(&engine, &members).await);
        }
        tokio::select! {
            () = engine.pools.news.notified() => tokio::time::sleep(DEBOUNCE).await,
            () = sleep_towards(wake.into_iter().min()) => {}
        }
    }
}

struct Keeper {
    name: String,
    api: Api<Lease>,
    /// It only says when to read the Lease again.
    watch: Subscription<Lease>,
    lease: Option<ObjectMeta>,
    is_current: bool,
    is_first: bool,
    next_look: Timestamp,
    backoff: Backoff,
}

impl Keeper {
    /// Returns when to look again.
    async fn tend<T: Task>(
        &mut self,
        engine: &Engine<T>,
        members: &BTreeMap<String, Member>,
    ) -> Option<Timestamp> {
        if !self.backoff.is_due() {
            return self.backoff.retry_at();
        }
        let result = self.update(engine, members).await;
        self.backoff.note("keep a pool", &result);
        self.is_current &= result.is_ok();
        if let Some(error) = self.backoff.error() {
            let (lease, namespace) = (pool::lease_name(&self.name), &engine.environment.home);
            let why =
                format!("cannot keep pool {} in Lease {namespace}/{lease}: {error}", self.name);
            // A place that was given stays good.
            let stored = self.record().unwrap_or_default();
            let waiting = members.keys().filter(|uid| !stored.places.contains_key(*uid));
            engine.pools.tell(&self.name, waiting, |_| {
                Some(Standing::Waiting(Reason::ApiError, why.clone()))
            });
        }
        result.unwrap_or(self.backoff.retry_at())
    }

    fn record(&self) -> Result<Record> {
        let Some(lease) = &self.lease else { return Ok(Record::default()) };
        Ok(RECORD.read(lease)?.unwrap_or_default())
    }

    async fn update<T: Task>(
        &mut self,
        engine: &Engine<T>,
        members: &BTreeMap<String, Member>,
    ) -> Result<Option<Timestamp>> {
        let name = pool::lease_name(&self.name);
        if self.watch.take_change() {
            let seen = self.watch.get(&name).ok().flatten().and_then(|it| it.resource_version());
            let known = self.lease.as_ref().and_then(|it| it.resource_version.clone());
            self.is_current &= seen == known;
        }
        if !self.is_current {
            self.lease =
                timeout::api(self.api.get_metadata_opt(&name)).await?.map(|it| it.metadata);
            self.is_current = true;
        }
        let (stored, pool, controller) = (self.record()?, self.name.clone(), engine.name());
        let annotations = self.lease.as_ref().and_then(|lease| lease.annotations.as_ref());
        let resume = annotations.is_some_and(|all| all.contains_key(pool::RESUME));
        let (namespace, mut over) = (&engine.environment.home, BTreeMap::new());
        let strangers = stored.places.values().filter(|it| !members.contains_key(&it.task.uid));
        if self.next_look <= now() {
            for place in strangers {
                self.next_look = after(now(), VERIFY_INTERVAL);
                let end = look_up(engine, &place.task).await;
                over.extend(end.map(|end| (place.task.uid.clone(), end)));
            }
        }

        let facts = Facts {
            now: now(),
            pool: &pool,
            namespace,
            controller: &controller,
            members,
            over: &over,
            resume,
            is_first: self.is_first,
        };
        let decision = pool::decide(&stored, &facts);
        self.store(&stored, decision.record.as_ref(), resume).await?;
        self.is_first = false;
        let standings = pool::standings(&decision.record.unwrap_or_default(), &facts);
        engine.pools.tell(&pool, members.keys(), |uid| standings.get(uid).cloned());
        engine.pools.prune(&pool, members);
        let look = (!decision.verify.is_empty()).then_some(self.next_look);
        Ok(decision.wake.into_iter().chain(look).min())
    }

    /// Each write is conditional on the Lease as it was read.
    async fn store(
        &mut self,
        stored: &Record,
        record: Option<&Record>,
        resume: bool,
    ) -> Result<()> {
        let name = pool::lease_name(&self.name);
        self.lease = match (&self.lease, record) {
            (None, None) => None,
            (Some(_), Some(record)) if record == stored && !resume => return Ok(()),
            (Some(lease), None) => {
                timeout::api(self.api.delete(&name, &as_seen(lease))).await?;
                None
            }
            (Some(lease), Some(record)) => {
                let annotations = json!({pool::KEY: RECORD.encode(record)?, pool::RESUME: null});
                let patch = at_version_of(lease, json!({"metadata": {"annotations": annotations}}));
                Some(timeout::api(merge(&self.api, &name, patch)).await?)
            }
            (None, Some(record)) => {
                if let Err(error) = delete_expired(&self.api).await {
                    tracing::warn!(%error, "cannot delete the Leases of old pools");
                }
                let labels = Some([(pool::KEY.to_owned(), self.name.clone())].into());
                let mut metadata = ObjectMeta { name: Some(name), labels, ..ObjectMeta::default() };
                RECORD.attach(&mut metadata, record)?;
                let lease = Lease { metadata, spec: None };
                Some(timeout::api(self.api.create(&Default::default(), &lease)).await?.metadata)
            }
        };
        (self.record()? == record.cloned().unwrap_or_default())
            .then_some(())
            .ok_or_else(|| Error::terminal("its record did not stick"))
    }
}

/// Nothing watches a pool that has no member, so each new pool clears such Leases away.
async fn delete_expired(api: &Api<Lease>) -> Result<()> {
    let pools = ListParams::default().labels(pool::KEY);
    for lease in timeout::api(api.list_metadata(&pools)).await? {
        if RECORD.read(&lease.metadata).ok().flatten().is_some_and(|it| it.is_expired(now())) {
            timeout::api(api.delete(&lease.name_any(), &as_seen(&lease.metadata))).await?;
        }
    }
    Ok(())
}

/// How a holder has ended, if it is over. One that is deleted has no reason.
async fn look_up<T: Task>(engine: &Engine<T>, task: &TaskId) -> Option<Option<Reason>> {
    match live_task(engine.client.clone(), task).await.ok()? {
        Some(live) => end_reason(&live).map(Some),
        None => Some(None),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stored_records_open() {
        crate::store::golden::assert_opens(&super::RECORD, "kube-tasks.io/pool", "pool");
    }
}
