//! Takes our finalizer off Jobs that have no owner left to record their result.

use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::Instant;

use super::manifest::{FINALIZER, OWNER_LABEL};
use crate::runtime::backoff::Backoff;
use crate::runtime::object::{controller_of, merge};
use crate::runtime::reconcile::{self, Action, Reconciler};
use crate::runtime::timeout;
use crate::{Environment, Result};

/// The time before and between checks, which lets a living owner's sync come first.
const PERIOD: Duration = Duration::from_secs(2);
/// How long a deleted Job waits for a living owner that is malformed, or that nobody syncs any more.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) async fn run(environment: Environment, owners: ApiResource) {
    let only_suspects = |event: Event<PartialObjectMeta<Job>>| match event {
        Event::Apply(job) | Event::InitApply(job) if !is_suspect(&job.metadata, &owners) => {
            Event::Delete(job)
        }
        event => event,
    };
    let watch = |api| environment.watch(api, Config::default().labels(OWNER_LABEL));
    let watches = environment.apis().into_iter().map(|api| watch(api).map_ok(only_suspects));
    let new = |job| {
        let (client, owners) = (environment.client().clone(), owners.clone());
        Suspect { client, owners, job, since: Instant::now() }
    };
    if let Err(error) = reconcile::run(&environment, watches.collect::<Vec<_>>(), new).await {
        tracing::error!(error = error.to_string(), "Jobs without an owner are no longer released");
    }
}

fn is_suspect(job: &ObjectMeta, owners: &ApiResource) -> bool {
    FINALIZER.is_on(job)
        && controller_of(job).is_none_or(|owner| {
            let group = owner.api_version.rsplit_once('/').map_or("", |(group, _)| group);
            job.deletion_timestamp.is_some() && owner.kind == owners.kind && group == owners.group
        })
}

/// A Job that may have no owner left.
struct Suspect {
    client: Client,
    owners: ApiResource,
    job: watch::Receiver<PartialObjectMeta<Job>>,
    since: Instant,
}

impl Reconciler for Suspect {
    const DOING: &str = "release a Job";
    const DEBOUNCE: Duration = PERIOD;
    const AT_ONCE: usize = 1;

    async fn reconcile(&mut self, _: &mut Backoff) -> Result<Action> {
        let job = self.job.borrow().metadata.clone();
        if self.since.elapsed() >= PERIOD
            && let Err(error) = self.release(&job).await
        {
            tracing::debug!(error = error.to_string(), "cannot {}", Self::DOING);
        }
        Ok(Action::Requeue(Duration::ZERO))
    }
}

impl Suspect {
    /// Releases the Job if it has waited too long, or its owner is gone or going.
    async fn release(&self, job: &ObjectMeta) -> Result<()> {
        let (Some(namespace), Some(name)) = (&job.namespace, &job.name) else { return Ok(()) };
        if let Some(owner) = controller_of(job).filter(|_| self.since.elapsed() <= PATIENCE) {
            let api =
                Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &self.owners);
            let live = timeout::api(api.get_metadata_opt(&owner.name)).await?.map(|it| it.metadata);
            let same = live.filter(|live| live.uid.as_ref() == Some(&owner.uid));
            if same.is_some_and(|live| live.deletion_timestamp.is_none()) {
                return Ok(());
            }
        }
        let jobs = Api::<Job>::namespaced(self.client.clone(), namespace);
        timeout::api(merge(&jobs, name, FINALIZER.remove(job))).await.map(drop)
    }
}
