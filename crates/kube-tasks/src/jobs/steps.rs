//! The requests and the hook call behind each step of a plan.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use kube_tasks_core::event::Notice;
use kube_tasks_core::jobs::{Execution, JobAction, JobStatus, ending};
use serde_json::Value;

use super::engine::HOOK_TIMEOUT;
use super::manifest::{FINALIZER, Manifest, OWNER_LABEL, Stamp};
use super::observed::Observed;
use super::{JobContext, JobOwner, JobState};
use crate::runtime::object::{as_seen, controller_of};
use crate::runtime::timeout;
use crate::{Error, Result};

/// Fixed, so that an operator that is renamed still owns its fields.
pub(super) const FIELD_MANAGER: &str = "kube-tasks";

/// What a step came to.
pub(super) enum Effect {
    /// The Job as it is now, or its absence.
    Job(Option<Box<Job>>),
    Reported(Execution),
    /// The step failed, and is known to have had no effect.
    Refused(Error),
    Failed(Error),
}

/// One name, and all that its steps need.
pub(super) struct Subject<'a, O, D> {
    pub owner: &'a O,
    pub reference: &'a OwnerReference,
    pub context: &'a JobContext<D>,
    pub observed: &'a Observed,
    pub name: &'a str,
    pub manifest: Option<&'a Manifest>,
    pub live: Option<&'a Arc<Job>>,
}

pub(super) fn is_ours(job: &Job, owner: &OwnerReference) -> bool {
    controller_of(&job.metadata).is_some_and(|controller| controller.uid == owner.uid)
        && job.labels().get(OWNER_LABEL) == Some(&owner.uid)
        && Stamp::of(job).is_some()
}

impl<O: JobOwner<D>, D: Send + Sync + 'static> Subject<'_, O, D> {
    /// Takes the step, or only looks at the Job if there is none.
    pub async fn take(&self, step: Option<&JobAction>) -> Effect {
        let Some(step) = step else { return self.look().await };
        match (step, self.manifest, self.live) {
            (JobAction::Report(run), ..) => self.report(run).await,
            (JobAction::Create { attempt }, Some(manifest), _) => {
                self.apply("Create", manifest.creation(self.reference, *attempt)).await
            }
            (JobAction::Update, Some(manifest), Some(live)) => {
                self.apply("Update", manifest.update(self.reference, live)).await
            }
            (JobAction::Release { ttl }, _, Some(live)) => {
                let mut patch = FINALIZER.remove(&live.metadata);
                if let Some(ttl) = ttl {
                    patch["spec"]["ttlSecondsAfterFinished"] = (*ttl).into();
                }
                // A restore drops the status, and Kubernetes would then run it again.
                if ending(live, jiff::Timestamp::now()).is_some() {
                    patch["spec"]["suspend"] = true.into();
                }
                self.write("Release", self.merge(patch)).await
            }
            (JobAction::Delete, _, Some(live)) => {
                // With the version, a Job that has just ended is not deleted as a running one.
                let (api, preconditions) = (self.api(), as_seen(&live.metadata).preconditions);
                let params = DeleteParams { preconditions, ..DeleteParams::foreground() };
                self.write("Delete", async { Ok(api.delete(self.name, &params).await?.left()) })
                    .await
            }
            _ => self.look().await,
        }
    }

    /// Reads the Job live, and adopts it if it is not ours and may be.
    async fn look(&self) -> Effect {
        let job = match timeout::api(self.api().get_opt(self.name)).await {
            Ok(job) => job,
            Err(error) => return Effect::Failed(error.context("cannot read it")),
        };
        match (job, self.manifest) {
            (Some(job), _) if is_ours(&job, self.reference) => Effect::Job(Some(job.into())),
            (Some(job), Some(manifest)) => match manifest.adoption(self.reference, &job) {
                Err(why) => Effect::Refused(Error::terminal(why)),
                Ok(patch) => match self.adopt(patch).await {
                    Ok(job) => Effect::Job(job.map(Box::new)),
                    Err(error) => Effect::Failed(error.context("cannot adopt it")),
                },
            },
            _ => Effect::Job(None),
        }
    }

    /// An owner that is being deleted adopts nothing: it may be orphaning its Jobs, and garbage
    /// collection would then delete this one.
    async fn adopt(&self, patch: Value) -> Result<Option<Job>> {
        let owners = self.context.api::<O>();
        let live = timeout::api(owners.get_metadata(&self.reference.name)).await?.metadata;
        if live.uid.as_ref() != Some(&self.reference.uid) || live.deletion_timestamp.is_some() {
            return Err(Error::terminal("the owner is being deleted"));
        }
        timeout::api(self.merge(patch)).await
    }

    async fn report(&self, run: &Execution) -> Effect {
        let Some(end) = run.end.clone() else { return Effect::Reported(run.clone()) };
        let Execution { name, key, attempt, .. } = run.clone();
        let (state, reason, message) = (end.state(), Some(end.reason), end.message);
        let status = JobStatus { name, key, attempt, state, reason, message, error: None };
        let result = self.observed.view(status, self.live.filter(|job| Stamp::is_on(job, run)));
        let hook = async { self.owner.on_result(self.context, &result).await };
        if let Err(error) = timeout::within(HOOK_TIMEOUT, hook).await {
            return Effect::Refused(error.context("cannot hand over its result"));
        }
        if result.state != JobState::Succeeded {
            let message = format!("Job {}: {}: {}", self.name, result.reason, result.message);
            self.context.warn(&format!("Job{:?}", result.state), message);
        }
        Effect::Reported(run.clone())
    }

    async fn apply(&self, verb: &str, job: Job) -> Effect {
        let (api, patch) = (self.api(), Patch::Apply(job));
        let params = PatchParams::apply(FIELD_MANAGER).force().validation_strict();
        self.write(verb, async { api.patch(self.name, &params, &patch).await.map(Some) }).await
    }

    async fn merge(&self, patch: Value) -> kube::Result<Option<Job>> {
        self.api().patch(self.name, &PatchParams::default(), &Patch::Merge(patch)).await.map(Some)
    }

    async fn write(
        &self,
        verb: &str,
        request: impl Future<Output = kube::Result<Option<Job>>>,
    ) -> Effect {
        let reply: Result<_> = timeout::api(async { Ok(request.await) }).await;
        let (error, effect): (_, fn(Error) -> Effect) = match reply {
            Ok(Ok(job)) => {
                if verb != "Release" {
                    let message = format!("{verb}d Job {}", self.name);
                    self.publish(job.as_ref(), Notice::normal(format!("Job{verb}d"), message));
                }
                return Effect::Job(job.map(Box::new));
            }
            // It is not as it was seen.
            Ok(Err(kube::Error::Api(status)))
                if status.code == 409 || (status.code == 404 && self.live.is_some()) =>
            {
                return self.look().await;
            }
            Ok(Err(kube::Error::Api(status))) if status.code < 500 => {
                (Error::terminal(&status.message), Effect::Refused)
            }
            Ok(Err(error)) => (error.into(), Effect::Failed),
            Err(error) => (error, Effect::Failed),
        };
        let error = error.context(format!("cannot {} it", verb.to_lowercase()));
        self.publish(None, Notice::warning(format!("{verb}JobFailed"), error.to_string()));
        effect(error)
    }

    fn publish(&self, job: Option<&Job>, notice: Notice) {
        let mut regarding = ObjectRef::<Job>::new(self.name).within(self.context.namespace());
        regarding.extra.uid = job.or(self.live.map(Arc::as_ref)).and_then(Job::uid);
        self.context.engine.events.publish(regarding.into(), notice);
    }

    fn api(&self) -> Api<Job> {
        self.context.api()
    }
}
