//! The `job` step.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use kube::Api;
use kube::api::PostParams;
use kube::core::Request;
use kube_tasks::executors::{Handle, RunJob};
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, async_trait};
use serde_json::{Value, json};

use super::crd::JobAction;
use super::secrets::Vault;

/// A Job whose log may have the values of the task's Secrets in it.
pub struct JobCall {
    pub job: RunJob,
    pub vault: Vault,
}

#[async_trait]
impl PodExecutor for JobCall {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.job.start(pod, &self.vault.blanking(attempt).await?).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.job.poll(pod, &self.vault.blanking(attempt).await?, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.job.cancel(pod, &self.vault.blanking(attempt).await?, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.job.recover(pod, &self.vault.blanking(attempt).await?).await
    }
}

pub fn executor(action: JobAction) -> Result<RunJob> {
    has_unknown_fields(&action)?;
    let job = RunJob::from_json(move |_| json!({"template": action.template}));
    Ok(if action.any_node == Some(true) { job.on_any_node() } else { job })
}

/// The CRD takes any object as a template. Only the API server can tell a misspelt field from one
/// that is newer than this program, so a dry run asks it before any job of the task starts.
pub async fn check_fields(jobs: Api<Job>, action: &JobAction) -> Result<()> {
    if !has_unknown_fields(action)? {
        return Ok(());
    }
    let job =
        json!({"metadata": {"generateName": "check-"}, "spec": {"template": action.template}});
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let mut request = Request::new(jobs.resource_url()).create(&params, job.to_string().into())?;
    *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
    match jobs.into_client().request::<Value>(request).await {
        // Any other complaint may be about what is added for each pod.
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
            let unknown = status.message.split_once("strict decoding error: ");
            let refuse = |(_, why): (_, &str)| Error::terminal(why.replace("\"spec.", "\"job."));
            unknown.map(refuse).map_or(Ok(()), Err)
        }
        answer => Ok(answer.map(drop)?),
    }
}

/// An error if the template is malformed.
fn has_unknown_fields(action: &JobAction) -> Result<bool> {
    let (written, mut has_unknown) = (Value::from(action.template.clone()), false);
    let mut note = |_: serde_ignored::Path<'_>| has_unknown = true;
    let template: PodTemplateSpec =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(written, &mut note))
            .map_err(|it| Error::terminal(format!("job.template.{}: {}", it.path(), it.inner())))?;
    // An unknown field is often why the list is missing, and is the better complaint.
    if !has_unknown && template.spec.is_none_or(|pod| pod.containers.is_empty()) {
        return Err(Error::terminal("job.template.spec.containers: the list is empty"));
    }
    Ok(has_unknown)
}
