//! Syncs every Job when it or a pod of it changes, and when its time comes.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DynamicObject;
use kube::runtime::reflector::{self, ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::{Courier, record};
use crate::error::Kind;
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::lock::lock;
use crate::runtime::object::{JOB_NAME_LABEL, JOB_UID_LABEL};
use crate::runtime::reconcile::{self, Action, Change, Reconciler, trigger};
use crate::{ControllerError, Environment, Result};

/// The wall clock may jump.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);
const AFTER_API_FAILURE: Duration = Duration::from_secs(2);

pub(super) async fn run(courier: Courier, environment: Environment) -> Result<(), ControllerError> {
    let (courier, environment) = (Arc::new(courier), &environment);
    let scopes = environment.apis().into_iter().zip(environment.apis()).map(|(jobs, pods)| {
        let (store, writer) = reflector::store();
        let (courier, pods_seen) = (courier.clone(), Arc::new(Mutex::default()));
        let scope =
            Scope { courier, environment: environment.clone(), jobs: store, pods: pods_seen };
        let triggers = [scope.triggers(writer, jobs, pods)];
        reconcile::run(environment, triggers, move |name| Worker { scope: scope.clone(), name })
    });
    futures::future::try_join_all(scopes).await.map(drop)
}

/// The caches of one namespace, or of all.
#[derive(Clone)]
struct Scope {
    courier: Arc<Courier>,
    environment: Environment,
    jobs: Store<Job>,
    pods: Arc<Mutex<Pods>>,
}

impl Scope {
    /// Fills the caches, and names each Job that changes or has a pod that does.
    fn triggers(
        &self,
        mut writer: Writer<Job>,
        jobs: Api<Job>,
        pods: Api<Pod>,
    ) -> BoxStream<'static, Change<DynamicObject>> {
        let (store, cache) = (self.jobs.clone(), self.pods.clone());
        // All Jobs, since one that loses its labels may still have our finalizer.
        let jobs = self.environment.watch(jobs, watcher::Config::default()).map(move |event| {
            let Ok(event) = event else { return Vec::new() };
            writer.apply_watcher_event(&event);
            match event {
                Event::Apply(job) => return vec![ObjectRef::from_obj(&job)],
                Event::Delete(job) => drop(lock(&cache).deleted.remove(&ObjectRef::from_obj(&job))),
                Event::InitDone => {
                    lock(&cache).deleted.retain(|job, _| store.get(job).is_some());
                    return store.state().iter().map(|job| ObjectRef::from_obj(&**job)).collect();
                }
                Event::Init | Event::InitApply(_) => {}
            }
            Vec::new()
        });
        let (store, cache) = (self.jobs.clone(), self.pods.clone());
        let pods = self.environment.watch(pods, watcher::Config::default().labels(JOB_UID_LABEL));
        let pods =
            pods.filter_map(move |it| ready(it.ok().and_then(|it| lock(&cache).take(it, &store))));
        stream::select(jobs.flat_map(stream::iter), pods)
            .map(|job| trigger(job.namespace, job.name))
            .boxed()
    }
}

/// Any number run at once, so that a hung receiver holds up no other Job.
struct Worker {
    scope: Scope,
    name: watch::Receiver<DynamicObject>,
}

impl Reconciler for Worker {
    const DOING: &str = "report the Job";
    const DELAYS: Delays =
        Delays { free_failures: 0, first: AFTER_API_FAILURE, longest: AFTER_API_FAILURE };

    async fn reconcile(&mut self, _: &mut Backoff) -> Result<Action> {
        let Scope { courier, environment, jobs, pods } = &self.scope;
        let (namespace, name) = (self.name.borrow().namespace(), self.name.borrow().name_any());
        let name = ObjectRef::new(&name).within(&namespace.unwrap_or_default());
        let Some(job) = jobs.get(&name) else { return Ok(Action::Forget) };
        let pods = lock(pods).of(&name);
        match courier.sync(environment.clone(), &job, &pods).await {
            Err(error) if error.kind == Kind::Terminal => {
                tracing::warn!(%error, "cannot {}", Self::DOING);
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
