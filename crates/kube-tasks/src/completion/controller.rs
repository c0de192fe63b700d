//! Syncs every Job when it or a pod of it changes, and when its time comes.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};

use super::{Courier, record};
use crate::error::Kind;
use crate::runtime::lock::lock;
use crate::runtime::object::{JOB_NAME_LABEL, JOB_UID_LABEL};
use crate::{ControllerError, Environment};

/// The wall clock may jump.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);
const AFTER_API_FAILURE: Duration = Duration::from_secs(2);

pub(super) async fn run(
    courier: &Courier,
    environment: &Environment,
) -> Result<(), ControllerError> {
    let scopes = environment.apis().into_iter().zip(environment.apis());
    let scopes = scopes.map(|(jobs, pods)| serve(courier, environment, jobs, pods).boxed());
    futures::future::select_all(scopes).await;
    Err(ControllerError::crashed("the watch of Jobs has ended"))
}

async fn serve(courier: &Courier, environment: &Environment, jobs: Api<Job>, pods: Api<Pod>) {
    let (store, mut writer) = reflector::store();
    let cache = Mutex::new(Pods::default());
    let cache = || lock(&cache);

    // All Jobs, since one that loses its labels may still have our finalizer.
    let jobs = environment.watch(jobs, watcher::Config::default()).map(|event| {
        let Ok(event) = event else { return Vec::new() };
        writer.apply_watcher_event(&event);
        match event {
            Event::Apply(job) => return vec![ObjectRef::from_obj(&job)],
            Event::Delete(job) => drop(cache().deleted.remove(&ObjectRef::from_obj(&job))),
            Event::InitDone => {
                cache().deleted.retain(|job, _| store.get(job).is_some());
                return store.state().iter().map(|job| ObjectRef::from_obj(&**job)).collect();
            }
            Event::Init | Event::InitApply(_) => {}
        }
        Vec::new()
    });
    let pods = environment.watch(pods, watcher::Config::default().labels(JOB_UID_LABEL));
    let pods = pods.filter_map(|event| ready(event.ok().and_then(|it| cache().take(it, &store))));
    let due = stream::select(jobs.flat_map(stream::iter), pods).map(Ok::<_, Infallible>);

    let sync = |job: Arc<Job>, _| {
        let pods = cache().of(&ObjectRef::from_obj(&*job));
        async move { Ok::<_, Infallible>(reconcile(courier, environment, &job, &pods).await) }
            .boxed()
    };
    let never = |_, error: &Infallible, _| match *error {};
    // Without a limit on concurrency, so that a hung receiver holds up no other Job.
    let passes = applier(sync, never, Arc::new(()), store.clone(), due, Config::default());
    passes.for_each(|_| ready(())).await;
}

async fn reconcile(
    courier: &Courier,
    environment: &Environment,
    job: &Job,
    pods: &[Pod],
) -> Action {
    match courier.sync(environment.clone(), job, pods).await {
        Ok(None) => Action::await_change(),
        Ok(Some(wait)) => Action::requeue(wait.min(LONGEST_SLEEP)),
        Err(error) => {
            let (namespace, job) = (job.namespace(), job.name_any());
            tracing::warn!(%error, namespace, job, "cannot report the Job");
            let is_lasting = error.kind == Kind::Terminal;
            Action::requeue(if is_lasting { LONGEST_SLEEP } else { AFTER_API_FAILURE })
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
            // Harmless, since no decision rests on a pod's absence from here.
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
