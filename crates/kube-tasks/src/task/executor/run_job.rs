//! One batch Job for each pod.

mod manifest;
mod witness;

use crate::task::output::Piece;
use futures::AsyncReadExt;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams};
use kube_tasks_core::completion::ending_despite_sidecar;
use kube_tasks_core::jobs::{
    Doubt, JobOutcome, cause, doubt, holdup, is_active, is_working, obstacle, proven_ending,
};
use kube_tasks_core::ledger::Scope;
use serde_json::{Value, json};

use super::{Attempt, Outcome, PodExecutor};
use crate::error::ErrorKind;
use crate::executors::Handle;
use crate::jobs::{awaits_first_pod, refusal};
use crate::rbac::rule;
use crate::runtime::object::merge;
use crate::runtime::{strict, timeout};
use crate::{Error, Result, Work, names, text};

/// On the Job and its pods. The value stands for the attempt's key.
const ATTEMPT: &str = "kube-tasks.io/attempt";
/// On a Job that was told to stop, with what it was stuck on.
const STOPPED: &str = "kube-tasks.io/stopped";
/// On a Job whose work succeeded, with the pod that showed it.
const SUCCEEDED: &str = "kube-tasks.io/succeeded";
/// On a Job whose work failed, with the cause.
const FAILED: &str = "kube-tasks.io/failed";
const CAUSE_BYTES: usize = 1024;

type MakeSpec = dyn Fn(&Pod) -> Value + Send + Sync;

/// Runs one batch Job for each pod, on that pod's node and with its tolerations.
///
/// The containers get `TARGET_POD_NAME`, `TARGET_POD_IP` and `TARGET_NODE_NAME`. Unless the spec
/// says otherwise the Job makes one try, and the engine decides on retries. A Job that cannot start
/// shows why. One that is cancelled or overdue is stopped, and keeps its slot until its pod has
/// ended.
///
/// The containers of the spec decide the result. An exit with 0 after the pod was evicted or
/// deleted is a failure, and the outcome is unknown if the pod went before its end was seen. The Job
/// is then suspended, which stops a sidecar that a webhook injected and keeps a restored copy of the
/// Job from running.
///
/// A TTL could remove a result before it is seen, so the spec's is ignored. The Jobs go when their
/// task does, or with their pod if the task is in another namespace or there is none.
///
/// The operator needs `get`, `create` and `patch` on `jobs`, `list` on `pods` and `events`, and to
/// keep output, `get` on `pods/log`.
///
/// | The pod also has | What happens |
/// |---|---|
/// | A sidecar that a webhook injected | The work ends with the spec's containers. Suspending the Job ends the sidecar. If the operator is down until the Job's own deadline, it counts as failed. |
/// | A native sidecar | Kubernetes stops it, and its exit code is ignored |
/// | No sidecar, but the spec's first container ends while another still runs | `RunJob` waits for both, and the task shows `WorkStuck`. The same happens for a Job of several completions with an injected sidecar. |
#[derive(Clone)]
#[must_use]
pub struct RunJob {
    spec: Arc<MakeSpec>,
    same_node: bool,
    keeps_output: bool,
    witness: witness::Witness,
}

impl RunJob {
    /// `spec` makes the Job for a pod.
    pub fn new(spec: impl Fn(&Pod) -> JobSpec + Send + Sync + 'static) -> Self {
        Self::from_json(move |pod| json!(spec(pod)))
    }

    /// Like [`new`](Self::new), for a spec that a person wrote. It may have fields that the cluster
    /// knows and your version of `k8s-openapi` does not. The API server refuses any others.
    pub fn from_json(spec: impl Fn(&Pod) -> Value + Send + Sync + 'static) -> Self {
        let spec = Arc::new(spec);
        Self { spec, same_node: true, keeps_output: true, witness: Default::default() }
    }

    /// Work that runs one Job for the whole target, as on the volumes of a set that is stopped. The target
    /// need have no pod. The Job gets no placement and no variables but those of `spec`.
    pub fn once(spec: JobSpec) -> Work {
        Work::new(Scope::Target, Self::new(move |_| spec.clone()))
    }

    /// Runs on any node that the pod's tolerations, node selector and node affinity allow.
    pub fn on_any_node(self) -> Self {
        Self { same_node: false, ..self }
    }

    /// Work that runs a Job beside each pod.
    pub fn work(self) -> Work {
        Work::per_pod(self)
    }

    /// Keeps none of the output. By default the tail of the first container's log goes to
    /// [`Attempt::stdout`].
    pub fn discard_output(self) -> Self {
        Self { keeps_output: false, ..self }
    }

    /// `None` if there is neither a Job nor a pod of it that runs.
    async fn look(&self, pod: &Pod, attempt: &Attempt) -> Result<Option<Outcome>> {
        let selector = format!("{ATTEMPT}={}", names::label_value(attempt.key()));
        let outcome = self.judge(pod, attempt, &selector).await?;
        if !matches!(outcome, Some(Outcome::Running(_) | Outcome::Stuck(..))) {
            self.witness.forget(&selector);
        }
        Ok(outcome)
    }

    async fn judge(&self, pod: &Pod, attempt: &Attempt, selector: &str) -> Result<Option<Outcome>> {
        let job = timeout::api(attempt.api::<Job>().get_opt(&job_name(pod, attempt))).await?;
        let pods = attempt.api::<Pod>();
        let listed = timeout::api(pods.list(&ListParams::default().labels(selector))).await?;
        self.witness.note(selector, &listed);
        let mut workers = Vec::from_iter(&listed.items);
        let swept = match job.as_ref().and_then(|job| doubt(job, &workers)) {
            Some(Doubt::Unseen) => self.witness.recall(&pods, selector).await,
            _ => None,
        };
        workers.extend(&swept);
        let busy = workers.iter().copied().any(is_active);
        let Some(job) = job else { return Ok(busy.then(running)) };
        let now = Timestamp::now();
        if let Some(outcome) = self.despite_sidecar(pod, attempt, &job, &workers, now).await? {
            let is_over = !workers.iter().any(|worker| is_working(&job, worker));
            return Ok(Some(if is_over { outcome } else { running() }));
        }
        let Some(ending) = proven_ending(&job, &workers, true, now).filter(|_| !busy) else {
            let stuck = match workers.iter().copied().find_map(obstacle) {
                None if awaits_first_pod(&job) => refusal(attempt.client(), &job).await?,
                stuck => stuck,
            };
            let held = || holdup(&job, workers, now).map(|holdup| holdup.message);
            let why = stuck.map(|obstacle| obstacle.message).or_else(held);
            return Ok(Some(why.map_or_else(running, |why| Outcome::Stuck(handle(), why))));
        };
        let last = workers.iter().max_by_key(|worker| worker.creation_timestamp());
        if let Some(last) = last {
            self.keep_output(&job, last, attempt).await;
        }
        let verdict = match ending.outcome {
            JobOutcome::Succeeded => Ok(last.map(|it| it.name_any()).unwrap_or_default()),
            JobOutcome::Unknown => return Ok(Some(Outcome::Unknown(ending.message))),
            _ => {
                let stopped = job.annotations().get(STOPPED).cloned();
                Err(stopped.or_else(|| cause(&job, &workers)).unwrap_or(ending.message))
            }
        };
        match amend(attempt, pod, seal(&verdict)).await {
            // A webhook that refuses the write must not hold back the result.
            Err(error) if error.kind == ErrorKind::Terminal => {
                let name = job.name_any();
                tracing::warn!(error = error.to_string(), "cannot suspend the Job {name}");
            }
            written => written?,
        }
        Ok(Some(outcome(&job, verdict)))
    }

    /// The result that the Job carries, or that of work which has ended beside an injected sidecar.
    async fn despite_sidecar(
        &self,
        pod: &Pod,
        attempt: &Attempt,
        job: &Job,
        workers: &[&Pod],
        now: Timestamp,
    ) -> Result<Option<Outcome>> {
        let sealed = |key| job.annotations().get(key).cloned();
        if let Some(verdict) = sealed(SUCCEEDED).map(Ok).or(sealed(FAILED).map(Err)) {
            return Ok(Some(outcome(job, verdict)));
        }
        // A program that is told to stop may exit with 0, and not have done its work.
        let mut undisturbed = workers.to_vec();
        undisturbed.retain(|it| it.metadata.deletion_timestamp.is_none());
        let Some(end) = ending_despite_sidecar(job, &undisturbed, now) else { return Ok(None) };
        let Some(worker) = workers.iter().find(|it| it.metadata.name == end.pod) else {
            return Ok(None);
        };
        self.keep_output(job, worker, attempt).await;
        let verdict = if end.failed {
            Err(cause(job, &[worker]).unwrap_or(end.reason))
        } else {
            Ok(worker.name_any())
        };
        amend(attempt, pod, seal(&verdict)).await?;
        Ok(Some(outcome(job, verdict)))
    }

    async fn keep_output(&self, job: &Job, worker: &Pod, attempt: &Attempt) {
        // Of the template, since a sidecar may be injected in front.
        let first = job.spec.as_ref().and_then(|it| it.template.spec.as_ref()?.containers.first());
        let Some(first) = first.filter(|_| self.keeps_output && attempt.output.is_some()) else {
            return;
        };
        let params = LogParams { container: Some(first.name.clone()), ..LogParams::default() };
        let (pods, name) = (attempt.api::<Pod>(), worker.name_any());
        let reading = async {
            let mut log = std::pin::pin!(pods.log_stream(&name, &params).await?);
            attempt.print(Piece::Rewind);
            let mut chunk = vec![0; 32 << 10];
            while let length @ 1.. = log.read(&mut chunk).await? {
                attempt.stdout(&chunk[..length]);
            }
            Ok(())
        };
        // The result must get through even if the kubelet is silent.
        if let Err(error) = timeout::within(attempt.call_timeout / 3, reading).await {
            tracing::debug!(error = error.to_string(), "cannot read the log of {name}");
            attempt.print(Piece::Lost);
        }
    }
}

/// The pod that succeeded, or the cause of the failure.
type Verdict = std::result::Result<String, String>;

fn outcome(job: &Job, verdict: Verdict) -> Outcome {
    let failed = |why| Outcome::Failed(Error::possible_effect(why).context(job.name_any()));
    verdict.map_or_else(failed, |_| Outcome::Succeeded)
}

/// Stores the result on the Job, since the pod that shows it may go. Suspending the Job stops a
/// sidecar, and keeps it from running again if it is restored without its status.
fn seal(verdict: &Verdict) -> Value {
    let annotations = match verdict {
        Ok(pod) => json!({SUCCEEDED: pod}),
        Err(why) => json!({FAILED: text::cut(why, CAUSE_BYTES)}),
    };
    json!({"metadata": {"annotations": annotations}, "spec": {"suspend": true}})
}

/// A deadline that has passed ends the Job's pods and leaves the Job as a record.
fn stop(why: &str) -> Value {
    json!({"metadata": {"annotations": {STOPPED: why}}, "spec": {"activeDeadlineSeconds": 1}})
}

async fn amend(attempt: &Attempt, pod: &Pod, patch: Value) -> Result<()> {
    timeout::api(merge(&attempt.api::<Job>(), &job_name(pod, attempt), patch)).await.map(drop)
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
        let jobs = attempt.api::<Job>();
        let creating = async {
            match strict::create(&jobs, &job).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
                created => created.map(drop),
            }
        };
        timeout::api(creating).await.map_err(|error| error.context("cannot create its Job"))?;
        Ok(running())
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, _: &Handle) -> Result<Outcome> {
        let found = self.look(pod, attempt).await?;
        Ok(found.unwrap_or_else(|| Outcome::Unknown("its Job was deleted".to_owned())))
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let why = match self.poll(pod, attempt, handle).await? {
            Outcome::Running(_) => "it was stopped".to_owned(),
            Outcome::Stuck(_, why) => why,
            over => return Ok(over),
        };
        amend(attempt, pod, stop(&why)).await?;
        Ok(running())
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let found = self.look(pod, attempt).await?;
        Ok(found.unwrap_or_else(|| Outcome::NotStarted("its Job was not created".to_owned())))
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = vec![
            rule("batch", &["jobs"], &["get", "create", "patch"]),
            rule("events.k8s.io", &["events"], &["list"]),
        ];
        if self.keeps_output {
            rules.push(rule("", &["pods/log"], &["get"]));
        }
        rules
    }
}

crate::runtime::debug_fields!(RunJob, |it| { same_node: it.same_node });
