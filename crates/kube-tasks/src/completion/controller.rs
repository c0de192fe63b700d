//! Syncs every Job when it or a pod of it changes, and when its time comes.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{TryStreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::{Courier, record};
use crate::error::{ErrorKind, StdError};
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::clock::LONGEST_SLEEP;
use crate::runtime::lock::lock;
use crate::runtime::object::{JOB_NAME_LABEL, JOB_UID_LABEL};
use crate::runtime::reconcile::{self, Action, Reconciler};
use crate::{Environment, Result};

/// Serves one namespace, or all of them.
pub(super) async fn serve(
    courier: &Arc<Courier>,
    environment: &Environment,
    jobs: Api<Job>,
    pods: Api<Pod>,
) -> Result<(), StdError> {
    let (store, mut writer) = reflector::store();
    let cache = Arc::new(Mutex::new(Pods::default()));
    // All Jobs, since one that loses its labels may still have our finalizer.
    let jobs = environment.watch(jobs, watcher::Config::default()).inspect_ok(|event| {
        writer.apply_watcher_event(event);
        match event {
            // At once, or a pod's event could pass on an older state from before the list.
            Event::InitApply(job) => writer.apply_watcher_event(&Event::Apply(job.clone())),
            Event::Delete(job) => drop(lock(&cache).deleted.remove(&ObjectRef::from_obj(job))),
            Event::InitDone => lock(&cache).deleted.retain(|job, _| store.get(job).is_some()),
            _ => {}
        }
    });
    let pods = environment.watch(pods, watcher::Config::default().labels(JOB_UID_LABEL));
    // A change of a pod counts as a change of its Job.
    let pods = pods.try_filter_map(|event| {
        let job = lock(&cache).take(event, &store).and_then(|job| store.get(&job));
        ready(Ok(job.map(|job| Event::Apply(Job::clone(&job)))))
    });
    let new = |job| {
        let (courier, environment) = (courier.clone(), environment.clone());
        Worker { courier, environment, pods: cache.clone(), job }
    };
    reconcile::run(environment, [stream::select(jobs, pods)], new).await
}

/// Any number run at once, so that a hung receiver holds up no other Job.
struct Worker {
    courier: Arc<Courier>,
    environment: Environment,
    pods: Arc<Mutex<Pods>>,
    job: watch::Receiver<Job>,
}

impl Reconciler for Worker {
    const DOING: &str = "report the Job";
    const DELAYS: Delays = Delays::constant(Duration::from_secs(2));

    async fn reconcile(&mut self, _: &mut Backoff) -> Result<Action> {
        let job = self.job.borrow().clone();
        let pods = lock(&self.pods).of(&ObjectRef::from_obj(&job));
        match self.courier.sync(self.environment.clone(), &job, &pods).await {
            Err(error) if error.kind == ErrorKind::Terminal => {
                tracing::warn!(error = error.to_string(), "cannot {}", Self::DOING);
                Ok(Action::Requeue(LONGEST_SLEEP))
            }
            wait => Ok(wait?.map_or(Action::Forget, |it| Action::Requeue(it.min(LONGEST_SLEEP)))),
        }
    }
}

#[derive(Default)]
struct Pods {
    live: HashMap<ObjectRef<Job>, BTreeMap<String, Pod>>,
    /// The last state of a Job's latest deleted pod, which may be all there is of its result.
    deleted: HashMap<ObjectRef<Job>, Pod>,
}

impl Pods {
    /// Returns the Job that the event concerns.
    fn take(&mut self, event: Event<Pod>, jobs: &Store<Job>) -> Option<ObjectRef<Job>> {
        let (mut pod, is_deleted) = match event {
            Event::Apply(pod) | Event::InitApply(pod) => (pod, false),
            Event::Delete(pod) => (pod, true),
            // Harmless, since the pods are listed live before a result is recorded.
            Event::Init => {
                self.live.clear();
                return None;
            }
            Event::InitDone => return None,
        };
        pod.spec = None;
        // By label, since an orphaned pod has lost its owner reference by the time it goes.
        let name = pod.labels().get(JOB_NAME_LABEL)?;
        let job = ObjectRef::new(name).within(&pod.namespace()?);
        let pods = self.live.entry(job.clone()).or_default();
        // The kubelet's final delete overwrites when the pod was told to stop.
        let earlier = pods.get(&pod.name_any()).map(|earlier| &earlier.metadata);
        if let Some(told) =
            earlier.filter(|it| it.uid == pod.metadata.uid && it.deletion_timestamp.is_some())
        {
            pod.metadata.deletion_timestamp.clone_from(&told.deletion_timestamp);
            pod.metadata.deletion_grace_period_seconds = told.deletion_grace_period_seconds;
        }
        if !is_deleted {
            pods.insert(pod.name_any(), pod);
            return Some(job);
        }
        pods.remove(&pod.name_any());
        if pods.is_empty() {
            self.live.remove(&job);
        }
        if jobs.get(&job).is_some_and(|job| record::FINALIZER.is_on(&job.metadata)) {
            self.deleted.insert(job.clone(), pod);
        }
        Some(job)
    }

    fn of(&self, job: &ObjectRef<Job>) -> Vec<Pod> {
        let live = self.live.get(job).into_iter().flat_map(BTreeMap::values);
        live.chain(self.deleted.get(job)).cloned().collect()
    }
}
