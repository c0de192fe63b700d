//! One batch Job for each pod.

mod manifest;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams, Patch};
use kube_tasks_core::jobs::{ending, is_active, obstacle};
use serde_json::json;

use super::pods::beside;
use super::{Attempt, Outcome, PodExecutor};
use crate::jobs::{JobOutcome, awaits_first_pod, refusal};
use crate::{Error, Handle, Result, contain, names};

/// On the Job and its pods. The value stands for the attempt's key.
const ATTEMPT: &str = "kube-tasks.io/attempt";
/// On a Job that was told to stop, with what it was stuck on.
const STOPPED: &str = "kube-tasks.io/stopped";

type MakeSpec = dyn Fn(&Pod) -> JobSpec + Send + Sync;

/// Runs one batch Job for each pod, on that pod's node and with its tolerations.
///
/// The containers get `TARGET_POD_NAME`, `TARGET_POD_IP` and `TARGET_NODE_NAME`. Unless the spec
/// says otherwise the Job makes one try, and the engine decides on retries. A Job that cannot start
/// shows why. One that is cancelled or overdue is stopped, and keeps its slot until its pod has
/// ended. A crash never leaves the work in doubt.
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

    async fn look(&self, pod: &Pod, attempt: &Attempt, job: Option<Job>) -> Result<Outcome> {
        let selector = format!("{ATTEMPT}={}", names::label_value(attempt.key()));
        let (pods, selector) =
            (beside::<Pod>(pod, attempt), ListParams::default().labels(&selector));
        let workers = contain::api(pods.list(&selector)).await?.items;
        let busy = workers.iter().any(is_active);
        let Some(job) = job else {
            return Ok(if busy { running() } else { Outcome::Lost("its Job was deleted".into()) });
        };
        let Some(ending) = ending(&job, Timestamp::now()).filter(|_| !busy) else {
            let stuck = match workers.iter().find_map(obstacle) {
                None if awaits_first_pod(&job) => refusal(attempt.client(), &job).await?,
                stuck => stuck,
            };
            return Ok(stuck.map_or_else(running, |why| Outcome::Stuck(handle(), why.message)));
        };
        if let Some(last) = workers.iter().max_by_key(|worker| worker.creation_timestamp()) {
            self.keep_output(last, attempt).await;
        }
        if ending.outcome == JobOutcome::Succeeded {
            return Ok(Outcome::Succeeded);
        }
        let why =
            job.annotations().get(STOPPED).cloned().or(workers.iter().find_map(failed_container));
        Ok(Outcome::Failed(Error::transient(why.unwrap_or(ending.message)).context(job.name_any())))
    }

    async fn keep_output(&self, worker: &Pod, attempt: &Attempt) {
        let first = worker.spec.as_ref().and_then(|spec| spec.containers.first());
        let Some(first) = first.filter(|_| self.keeps_output) else { return };
        let params = LogParams {
            container: Some(first.name.clone()),
            tail_lines: Some(200),
            limit_bytes: Some(1 << 20),
            ..LogParams::default()
        };
        let (pods, name) = (beside::<Pod>(worker, attempt), worker.name_any());
        // The result must get through even if the kubelet is silent.
        let reading = contain::api(pods.logs(&name, &params));
        match contain::within(attempt.call_timeout / 3, reading).await {
            Ok(log) => attempt.stdout(log),
            Err(error) => tracing::debug!(%error, "cannot read the log of {name}"),
        }
    }
}

fn failed_container(worker: &Pod) -> Option<String> {
    let status = worker.status.as_ref()?;
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    containers.flatten().find_map(|container| {
        let end = container.state.as_ref()?.terminated.as_ref().filter(|end| end.exit_code != 0)?;
        Some(format!("container {} exited with code {}", container.name, end.exit_code))
    })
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

async fn find(pod: &Pod, attempt: &Attempt) -> Result<Option<Job>> {
    contain::api(beside::<Job>(pod, attempt).get_opt(&job_name(pod, attempt))).await
}

#[async_trait]
impl PodExecutor for RunJob {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let job = manifest::build((self.spec)(pod), pod, attempt, self.same_node)?;
        let jobs = beside::<Job>(pod, attempt);
        let creating = async {
            match jobs.create(&Default::default(), &job).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
                created => created.map(drop),
            }
        };
        contain::api(creating).await.map_err(|error| error.context("cannot create its Job"))?;
        Ok(running())
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, _: &Handle) -> Result<Outcome> {
        self.look(pod, attempt, find(pod, attempt).await?).await
    }

    /// A deadline that has passed ends the Job's pods and leaves the Job as a record.
    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let why = match self.poll(pod, attempt, handle).await? {
            Outcome::Running(_) => "it was stopped".to_owned(),
            Outcome::Stuck(_, why) => why,
            over => return Ok(over),
        };
        let patch = Patch::Merge(json!({
            "metadata": {"annotations": {STOPPED: why}},
            "spec": {"activeDeadlineSeconds": 1},
        }));
        let (jobs, name) = (beside::<Job>(pod, attempt), job_name(pod, attempt));
        contain::api(jobs.patch_metadata(&name, &Default::default(), &patch)).await?;
        Ok(running())
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Ok(match self.poll(pod, attempt, &handle()).await? {
            Outcome::Lost(_) => Outcome::NotStarted("its Job was not created".to_owned()),
            found => found,
        })
    }
}

impl fmt::Debug for RunJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunJob").field("same_node", &self.same_node).finish_non_exhaustive()
    }
}
