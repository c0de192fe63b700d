//! What the syncs of all owners of one kind share.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use tokio::task::JoinSet;

use super::manifest::OWNER_LABEL;
use super::orphan_finalizers;
use crate::runtime::backoff::Delays;
use crate::runtime::cache::{Caches, NotReady};
use crate::runtime::events::{self, Events};
use crate::runtime::timeout;
use crate::runtime::turnstile::Turnstile;
use crate::{Environment, Error, Result};

pub(super) const HOOK_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const DELAYS: Delays = Delays { first: Duration::from_millis(500), ..Delays::RECONCILE };

pub(super) struct Engine<D> {
    pub environment: Environment,
    pub data: D,
    pub events: Events,
    pub jobs: Caches<Job>,
    pub pods: Caches<Pod>,
    pub others: Caches<DynamicObject>,
    pub syncs: Turnstile,
    background: JoinSet<()>,
}

impl<D> Engine<D> {
    pub fn start(environment: Environment, owners: ApiResource, data: D) -> Arc<Self> {
        let mut engine = Self::new(environment.clone(), data);
        engine.background.spawn(orphan_finalizers::run(environment, owners));
        Arc::new(engine)
    }

    /// One that only serves hooks.
    pub fn new(environment: Environment, data: D) -> Self {
        let (events, publisher) = events::channel(&environment);
        let mut background = JoinSet::new();
        background.spawn(publisher);
        Self {
            jobs: Caches::grouping(environment.clone(), OWNER_LABEL),
            pods: Caches::grouping(environment.clone(), OWNER_LABEL)
                .remembering(kube_tasks_core::jobs::has_exited_undisturbed),
            others: Caches::new(environment.clone()),
            syncs: Turnstile::default(),
            environment,
            data,
            events,
            background,
        }
    }
}

/// Reads a cache once its first list is in.
pub(super) async fn loaded<V>(read: impl Fn() -> Result<V, NotReady>) -> Result<V> {
    let poll = async {
        loop {
            match read() {
                Ok(value) => return Ok(value),
                Err(NotReady::Failed(why)) => return Err(Error::possible_effect(why)),
                Err(NotReady::Loading) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout::within(timeout::API_TIMEOUT, poll).await
}
