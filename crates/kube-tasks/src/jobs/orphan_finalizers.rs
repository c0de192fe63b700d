//! Takes our finalizer off Jobs that have no owner left to record their result.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, Patch};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use tokio::time::{Instant, MissedTickBehavior};

use super::manifest::{FINALIZER, OWNER_LABEL};
use crate::runtime::object::controller_of;
use crate::runtime::timeout;
use crate::{Environment, Result};

/// Long enough for a living owner's sync to come first.
const PERIOD: Duration = Duration::from_secs(2);
/// How long a deleted Job waits for a living owner that is malformed, or that nobody syncs any more.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) async fn run(environment: Environment, owners: ApiResource) {
    let apis = environment.apis::<PartialObjectMeta<Job>>().into_iter();
    futures::future::join_all(apis.map(|api| patrol(&environment, api, &owners))).await;
}

async fn patrol(environment: &Environment, api: Api<PartialObjectMeta<Job>>, owners: &ApiResource) {
    let mut events = environment.watch(api, Config::default().labels(OWNER_LABEL)).boxed();
    let mut suspects = HashMap::<_, (ObjectMeta, Instant)>::new();
    // Those of before a new list, which must not start their wait again.
    let mut earlier = HashMap::new();
    let mut ticks = tokio::time::interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Ok(Event::Init) => earlier.extend(suspects.drain()),
                Ok(Event::InitDone) => earlier.clear(),
                Ok(Event::Apply(job) | Event::InitApply(job)) if is_suspect(&job.metadata, owners) => {
                    let known = suspects.get(&job.metadata.uid).or(earlier.get(&job.metadata.uid));
                    let since = known.map_or_else(Instant::now, |&(_, at)| at);
                    suspects.insert(job.metadata.uid.clone(), (job.metadata, since));
                }
                Ok(Event::Apply(job) | Event::Delete(job)) => drop(suspects.remove(&job.metadata.uid)),
                _ => {}
            },
            _ = ticks.tick(), if !suspects.is_empty() => {
                for (job, since) in suspects.values() {
                    let overdue = since.elapsed() > PATIENCE;
                    if let Err(error) = release(environment.client(), job, owners, overdue).await {
                        tracing::debug!(%error, job.name, "cannot release a Job");
                    }
                }
                ticks.reset();
            }
        }
    }
}

fn is_suspect(job: &ObjectMeta, owners: &ApiResource) -> bool {
    FINALIZER.is_on(job)
        && controller_of(job).is_none_or(|owner| {
            let group = owner.api_version.rsplit_once('/').map_or("", |(group, _)| group);
            job.deletion_timestamp.is_some() && owner.kind == owners.kind && group == owners.group
        })
}

/// Releases the Job if it is overdue, or its owner is gone or going.
async fn release(
    client: &Client,
    job: &ObjectMeta,
    owners: &ApiResource,
    overdue: bool,
) -> Result<()> {
    let (Some(namespace), Some(name)) = (&job.namespace, &job.name) else { return Ok(()) };
    if let Some(owner) = controller_of(job).filter(|_| !overdue) {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, owners);
        let live = timeout::api(api.get_metadata_opt(&owner.name)).await?.map(|live| live.metadata);
        let same = live.filter(|live| live.uid.as_ref() == Some(&owner.uid));
        if same.is_some_and(|live| live.deletion_timestamp.is_none()) {
            return Ok(());
        }
    }
    let jobs = Api::<Job>::namespaced(client.clone(), namespace);
    let patch = Patch::Merge(FINALIZER.remove(job));
    timeout::api(jobs.patch_metadata(name, &Default::default(), &patch)).await.map(drop)
}
