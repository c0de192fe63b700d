//! Carries out the decisions for one Job, until there is only waiting left.

use std::borrow::Cow;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::Selector;
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::completion::{
    Answer, Delivery, DeliveryAction, Ending, Facts, Verdict, decide, ending,
};
use kube_tasks_core::time::{after, between};
use serde_json::Value;

use super::record::{self, FINALIZER};
use super::{CompletionReport, Courier, announce};
use crate::error::ErrorKind;
use crate::runtime::object::{as_seen, merge};
use crate::runtime::{panics, timeout};
use crate::{Environment, Error, Result};

/// Ends a pass whose writes keep meeting conflicts, or keep being undone.
const MAX_STEPS: usize = 12;
/// An answer that no pass has stored by then is of a Job that has gone.
const ANSWER_LIFETIME: Duration = Duration::from_hours(24);

/// Whether the pass is over, and when the next is due.
type Flow = ControlFlow<Option<Timestamp>>;

struct Pass<'a> {
    courier: &'a Courier,
    environment: &'a Environment,
    uid: String,
    job: Cow<'a, Job>,
    pods: Vec<Cow<'a, Pod>>,
    has_live_pods: bool,
}

/// Returns how long it is until the next pass is due.
pub(super) async fn sync(
    courier: &Courier,
    environment: &Environment,
    job: &Job,
    pods: &[Pod],
) -> Result<Option<Duration>> {
    let (uid, job) = (job.uid().unwrap_or_default(), Cow::Borrowed(job));
    let pods = pods.iter().filter(|pod| is_of(pod, &uid)).map(Cow::Borrowed).collect();
    let mut pass = Pass { courier, environment, uid, job, pods, has_live_pods: false };
    for _ in 0..MAX_STEPS {
        if let Break(wake) = pass.step().await? {
            return Ok(wake.map(|wake| between(Timestamp::now(), wake)));
        }
    }
    Ok(Some(Duration::from_secs(1)))
}

impl Pass<'_> {
    async fn step(&mut self) -> Result<Flow> {
        let (stored, container) = match self.read() {
            Ok(Some(read)) => read,
            Ok(None) => return self.let_go().await,
            Err(error) => {
                if self.courier.note_warning(&self.uid) {
                    announce::blocked(self.environment, &self.job, &error).await;
                }
                self.release_time().ok_or(error)?;
                return self.let_go().await;
            }
        };
        let (now, stored) = (Timestamp::now(), stored.as_ref());
        let pods: Vec<&Pod> = self.pods.iter().map(AsRef::as_ref).collect();
        let ending = ending(&self.job, &pods, container.as_deref(), now);
        let is_recorded = stored.is_some_and(|stored| stored.completion.is_some());
        if matches!(ending, Ending::Ended(_)) && !is_recorded && !self.has_live_pods {
            // The recorded result never changes, and cached pods may lag behind their Job.
            return self.list_pods().await.map(Continue);
        }
        let earlier = self.courier.mirror.as_ref().map(|it| it.read(pods)).unwrap_or_default();
        let answer = self.courier.answers().get(&self.uid).cloned();
        let facts = Facts { now, job: &self.job, stored, ending, earlier, answer: answer.as_ref() };
        match decide(&self.courier.rules, facts) {
            DeliveryAction::Store(next) => self.store(stored, &next).await,
            DeliveryAction::Send(next) => self.send(stored, &next).await,
            DeliveryAction::Delete => self.delete().await,
            // This Job may be older than the attempt that was answered.
            DeliveryAction::Wait(_) if answer.is_some() && matches!(self.job, Cow::Borrowed(_)) => {
                self.reload().await
            }
            DeliveryAction::Wait(wake) => {
                if answer.is_some() {
                    self.courier.answers().remove(&self.uid);
                }
                self.mirror(stored).await;
                Ok(Break(wake))
            }
        }
    }

    /// The record and the followed container, if the Job is ours.
    fn read(&self) -> Result<Option<(Option<Delivery>, Option<String>)>> {
        let (reporter, job) = (&self.courier.reporter, &*self.job);
        let container = panics::catch(|| reporter.wants(job).then(|| reporter.container(job)))?;
        container.map(|container| Ok((record::read(job)?, container))).transpose()
    }

    fn release_time(&self) -> Option<Timestamp> {
        let deleted = self.job.metadata.deletion_timestamp.as_ref()?;
        FINALIZER.is_on(&self.job.metadata).then(|| after(deleted.0, self.courier.rules.hold))
    }

    /// Releases a deleted Job that we cannot or may no longer report, once its hold is over.
    async fn let_go(&mut self) -> Result<Flow> {
        let release = self.release_time();
        if release.is_none_or(|release| release > Timestamp::now()) {
            return Ok(Break(release));
        }
        if !self.patch(FINALIZER.remove(record::versioned(&self.job)?)).await? {
            return self.reload().await;
        }
        announce::released(self.environment, &self.job).await;
        Ok(Break(None))
    }

    async fn store(&mut self, stored: Option<&Delivery>, next: &Delivery) -> Result<Flow> {
        if !self.write(stored, next).await? {
            return self.reload().await;
        }
        announce::change(self.environment, &self.job, stored, next).await;
        // Without its last finalizer a deleted Job is gone, and the reply need not show the patch.
        let is_deleted = self.job.metadata.deletion_timestamp.is_some();
        Ok(if is_deleted { self.reload().await? } else { Continue(()) })
    }

    /// Records the attempt, and only then makes it.
    async fn send(&mut self, stored: Option<&Delivery>, next: &Delivery) -> Result<Flow> {
        if !self.write(stored, next).await? {
            return self.reload().await;
        }
        tokio::join!(
            announce::change(self.environment, &self.job, stored, next),
            self.attempt(next)
        );
        Ok(Continue(()))
    }

    /// Whether it was applied.
    async fn write(&mut self, stored: Option<&Delivery>, next: &Delivery) -> Result<bool> {
        let applied =
            self.patch(record::patch(&self.job, stored, next, &self.courier.labels)?).await?;
        if applied {
            self.courier.answers().remove(&self.uid);
        }
        Ok(applied)
    }

    async fn attempt(&self, delivery: &Delivery) {
        let Some(completion) = &delivery.completion else { return };
        let report = CompletionReport { job: &self.job, completion, key: &self.uid };
        let call = async { self.courier.reporter.report(report).await };
        let verdict = match timeout::within(self.courier.rules.timeout, call).await {
            Ok(()) => Verdict::Acknowledged,
            Err(error) if error.kind == ErrorKind::Terminal => Verdict::Hopeless(error.to_string()),
            Err(error) => Verdict::Failed(error.to_string()),
        };
        let (attempted_at, ended_at) = (delivery.attempted_at, Timestamp::now());
        let mut answers = self.courier.answers();
        answers.retain(|_, old| between(old.ended_at, ended_at) < ANSWER_LIFETIME);
        answers.insert(self.uid.clone(), Answer { attempted_at, ended_at, verdict });
    }

    /// Whether it was applied.
    async fn patch(&mut self, patch: Value) -> Result<bool> {
        let (jobs, name) = (self.api::<Job>(), self.job.name_any());
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let patched = self.courier.request(jobs.patch(&name, &params, &patch)).await?;
        Ok(patched.map(|job| self.job = Cow::Owned(job)).is_some())
    }

    async fn delete(&mut self) -> Result<Flow> {
        let (jobs, name) = (self.api::<Job>(), self.job.name_any());

        match self.courier.request(jobs.delete(&name, &as_seen(&self.job.metadata))).await? {
            Some(_) => Ok(Break(None)),
            None => self.reload().await,
        }
    }

    async fn reload(&mut self) -> Result<Flow> {
        let live = self.courier.request(self.api::<Job>().get(&self.job.name_any())).await?;
        let Some(live) = live.filter(|live| live.metadata.uid.as_ref() == Some(&self.uid)) else {
            self.courier.answers().remove(&self.uid);
            return Ok(Break(None));
        };
        self.job = Cow::Owned(live);
        self.has_live_pods = false;
        Ok(Continue(()))
    }

    /// Keeps the last known state of any pod that has gone.
    async fn list_pods(&mut self) -> Result<()> {
        let selector = self.job.spec.as_ref().and_then(|spec| spec.selector.clone());
        let selector = selector.ok_or_else(|| Error::terminal("the Job has no selector"))?;
        let params = ListParams::default().labels_from(&Selector::try_from(selector)?);
        let live = self.courier.request(self.api::<Pod>().list(&params)).await?;
        let live = live.map(|list| list.items).unwrap_or_default();
        self.pods.retain(|old| live.iter().all(|pod| pod.metadata.uid != old.metadata.uid));
        self.pods.extend(live.into_iter().filter(|pod| is_of(pod, &self.uid)).map(Cow::Owned));
        self.has_live_pods = true;
        Ok(())
    }

    /// A failure is only logged, since the Job holds the truth.
    async fn mirror(&self, delivery: Option<&Delivery>) {
        let (Some(mirror), Some(delivery)) = (&self.courier.mirror, delivery) else { return };
        let pods = self.api::<Pod>();
        for pod in &self.pods {
            let Some(patch) = mirror.patch(pod, delivery) else { continue };
            let name = pod.name_any();
            if let Err(error) = self.courier.request(merge(&pods, &name, patch)).await {
                tracing::warn!(error = error.to_string(), pod = name, "cannot annotate the pod");
            }
        }
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        let namespace = self.job.namespace().unwrap_or_default();
        Api::namespaced(self.environment.client().clone(), &namespace)
    }
}

fn is_of(pod: &Pod, job_uid: &str) -> bool {
    pod.owner_references().iter().any(|owner| owner.uid == job_uid)
}
