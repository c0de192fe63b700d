//! One batch Job for each pod.

mod manifest;

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams, Patch};
use kube_tasks_core::completion::ending_despite_sidecar;
use kube_tasks_core::jobs::{ending, failed_container, holdup, is_active, is_working, obstacle};
use serde_json::{Value, json};

use super::pods::beside;
use super::{Attempt, Outcome, PodExecutor};
use crate::jobs::{JobOutcome, awaits_first_pod, refusal};
use crate::rbac::rule;
use crate::runtime::timeout;
use crate::task::output::output_rule;
use crate::{Error, Handle, Result, names};

/// On the Job and its pods. The value stands for the attempt's key.
const ATTEMPT: &str = "kube-tasks.io/attempt";
/// On a Job that was told to stop, with what it was stuck on.
const STOPPED: &str = "kube-tasks.io/stopped";
/// On a Job that is suspended to stop a sidecar, with the pod whose work succeeded.
const SUCCEEDED: &str = "kube-tasks.io/succeeded";

type MakeSpec = dyn Fn(&Pod) -> JobSpec + Send + Sync;

/// Runs one batch Job for each pod, on that pod's node and with its tolerations.
///
/// The containers get `TARGET_POD_NAME`, `TARGET_POD_IP` and `TARGET_NODE_NAME`. Unless the spec
/// says otherwise the Job makes one try, and the engine decides on retries. A Job that cannot start
/// shows why. One that is cancelled or overdue is stopped, and keeps its slot until its pod has
/// ended. A crash never makes the outcome unknown.
///
/// The containers of the spec decide the result. If a sidecar that a webhook injected outlives
/// them, the Job is stopped: suspended after a success, and failed otherwise.
///
/// A TTL could remove a result before it is seen, so the spec's is ignored. The Jobs go when their
/// task does, or with their pod if the task is in another namespace or there is none.
///
/// The operator needs `get`, `create` and `patch` on `jobs`, `list` on `pods` and `events`, and to
/// keep output, `get` on `pods/log` and `create` and `patch` on `configmaps`.
///
/// ```
/// # fn example(spec: k8s_openapi::api::batch::v1::JobSpec) {
/// use kube_tasks::{RunJob, Work};
///
/// let work = Work::per_pod(RunJob::new(move |_pod| spec.clone()));
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct RunJob {
    spec: Arc<MakeSpec>,
    same_node: bool,
    keeps_output: bool,
}

impl RunJob {
    /// `spec` makes the Job for a pod.
    pub fn new(spec: impl Fn(&Pod) -> JobSpec + Send + Sync + 'static) -> Self {
        Self { spec: Arc::new(spec), same_node: true, keeps_output: true }
    }

    /// Runs on any node that the pod's tolerations, node selector and node affinity allow.
    pub fn on_any_node(self) -> Self {
        Self { same_node: false, ..self }
    }

    /// Keeps none of the output. By default the tail of the first container's log goes to
    /// [`Attempt::stdout`].
    pub fn discard_output(self) -> Self {
        Self { keeps_output: false, ..self }
    }

    /// The result of work that has ended beside an injected sidecar. It is stored on the Job in the
    /// write that stops the sidecar, since the pod that shows it is then deleted.
    async fn despite_sidecar(
        &self,
        attempt: &Attempt,
        job: &Job,
        workers: &[Pod],
        now: Timestamp,
    ) -> Result<Option<Outcome>> {
        if job.annotations().contains_key(SUCCEEDED) {
            return Ok(Some(Outcome::Succeeded));
        }
        // A program that is told to stop may exit with 0, and not have done its work.
        let undisturbed: Vec<_> =
            workers.iter().filter(|it| it.metadata.deletion_timestamp.is_none()).collect();
        let Some(end) = ending_despite_sidecar(job, &undisturbed, now) else { return Ok(None) };
        let Some(worker) = workers.iter().find(|it| it.metadata.name == end.pod) else {
            return Ok(None);
        };
        self.keep_output(job, worker, attempt).await;
        if end.failed {
            let why = failed_container(job, worker).unwrap_or(end.reason);
            amend(attempt, worker, &job.name_any(), stop(&why)).await?;
            return Ok(Some(failed(job, why)));
        }
        let patch =
            json!({"metadata": {"annotations": {SUCCEEDED: end.pod}}, "spec": {"suspend": true}});
        amend(attempt, worker, &job.name_any(), patch).await?;
        Ok(Some(Outcome::Succeeded))
    }

    async fn keep_output(&self, job: &Job, worker: &Pod, attempt: &Attempt) {
        // Of the template, since a sidecar may be injected in front.
        let first = job.spec.as_ref().and_then(|it| it.template.spec.as_ref()?.containers.first());
        let Some(first) = first.filter(|_| self.keeps_output) else { return };
        let params = LogParams {
            container: Some(first.name.clone()),
            tail_lines: Some(200),
            limit_bytes: Some(1 << 20),
            ..LogParams::default()
        };
        let (pods, name) = (beside::<Pod>(worker, attempt), worker.name_any());
        // The result must get through even if the kubelet is silent.
        let reading = timeout::api(pods.logs(&name, &params));
        match timeout::within(attempt.call_timeout / 3, reading).await {
            Ok(log) => attempt.stdout(log),
            Err(error) => tracing::debug!(%error, "cannot read the log of {name}"),
        }
    }
}

fn failed(job: &Job, why: String) -> Outcome {
    Outcome::Failed(Error::transient(why).context(job.name_any()))
}

/// A deadline that has passed ends the Job's pods and leaves the Job as a record.
fn stop(why: &str) -> Value {
    json!({"metadata": {"annotations": {STOPPED: why}}, "spec": {"activeDeadlineSeconds": 1}})
}

async fn amend(attempt: &Attempt, pod: &Pod, job: &str, patch: Value) -> Result<()> {
    let (jobs, patch) = (beside::<Job>(pod, attempt), Patch::Merge(patch));
    timeout::api(jobs.patch_metadata(job, &Default::default(), &patch)).await.map(drop)
}

fn handle() -> Handle {
    Handle::new("job").outliving_pod()
}

fn running() -> Outcome {
    Outcome::Running(handle())
}

fn job_name(pod: &Pod, attempt: &Attempt) -> String {
    names::object(&format!("{}.{}", pod.name_any(), attempt.key()))
}

#[async_trait]
impl PodExecutor for RunJob {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let job = manifest::build(self, pod, attempt)?;
        let jobs = beside::<Job>(pod, attempt);
        let creating = async {
            match jobs.create(&Default::default(), &job).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
                created => created.map(drop),
            }
        };
        timeout::api(creating).await.map_err(|error| error.context("cannot create its Job"))?;
        Ok(running())
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, _: &Handle) -> Result<Outcome> {
        let job =
            timeout::api(beside::<Job>(pod, attempt).get_opt(&job_name(pod, attempt))).await?;
        let selector = format!("{ATTEMPT}={}", names::label_value(attempt.key()));
        let (pods, selector) =
            (beside::<Pod>(pod, attempt), ListParams::default().labels(&selector));
        let workers = timeout::api(pods.list(&selector)).await?.items;
        let busy = workers.iter().any(is_active);
        let Some(job) = job else {
            return Ok(if busy { running() } else { Outcome::Lost("its Job was deleted".into()) });
        };
        let now = Timestamp::now();
        if let Some(outcome) = self.despite_sidecar(attempt, &job, &workers, now).await? {
            let is_over = !workers.iter().any(|worker| is_working(&job, worker));
            return Ok(if is_over { outcome } else { running() });
        }
        let Some(ending) = ending(&job, now).filter(|_| !busy) else {
            let stuck = match workers.iter().find_map(obstacle) {
                None if awaits_first_pod(&job) => refusal(attempt.client(), &job).await?,
                stuck => stuck,
            };
            let held = || holdup(&job, &workers, now).map(|holdup| holdup.message);
            let why = stuck.map(|obstacle| obstacle.message).or_else(held);
            return Ok(why.map_or_else(running, |why| Outcome::Stuck(handle(), why)));
        };
        let last = workers.iter().max_by_key(|worker| worker.creation_timestamp());
        if let Some(last) = last {
            self.keep_output(&job, last, attempt).await;
        }
        if ending.outcome == JobOutcome::Succeeded {
            return Ok(Outcome::Succeeded);
        }
        let cause = last.into_iter().chain(&workers).find_map(|it| failed_container(&job, it));
        let why = job.annotations().get(STOPPED).cloned().or(cause);
        Ok(failed(&job, why.unwrap_or(ending.message)))
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let why = match self.poll(pod, attempt, handle).await? {
            Outcome::Running(_) => "it was stopped".to_owned(),
            Outcome::Stuck(_, why) => why,
            over => return Ok(over),
        };
        amend(attempt, pod, &job_name(pod, attempt), stop(&why)).await?;
        Ok(running())
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Ok(match self.poll(pod, attempt, &handle()).await? {
            Outcome::Lost(_) => Outcome::NotStarted("its Job was not created".to_owned()),
            found => found,
        })
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = vec![
            rule("batch", &["jobs"], &["get", "create", "patch"]),
            rule("events.k8s.io", &["events"], &["list"]),
        ];
        if self.keeps_output {
            rules.extend([rule("", &["pods/log"], &["get"]), output_rule()]);
        }
        rules
    }
}

crate::runtime::debug_fields!(RunJob, |it| { same_node: it.same_node });
