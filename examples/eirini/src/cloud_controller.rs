//! Which Jobs are tasks, and the callback that the Cloud Controller expects for each.

use std::path::PathBuf;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube_tasks::completion::{Completion, CompletionReport, HttpReporter, Reporter};
use kube_tasks::http::{Tls, UrlHttp};
use kube_tasks::{Error, Result, async_trait};
use serde_json::{Value, json};

pub const CERTS_DIR: &str = "/etc/cf-api/certs";
pub const COMPLETED: &str = "cloudfoundry.org/task_completed";
pub const COUNTER: &str = "cloudfoundry.org/task_completion_report_counter";
pub const ACKED: &str = "cloudfoundry.org/cc_acked_task_completion";
const SOURCE_TYPE: &str = "cloudfoundry.org/source_type";
const GUID: &str = "cloudfoundry.org/guid";
const CALLBACK: &str = "cloudfoundry.org/completion_callback";
const CONTAINER: &str = "cloudfoundry.org/opi-task-container-name";

pub struct CloudController(HttpReporter);

impl CloudController {
    pub fn new(use_tls: bool) -> Result<Self> {
        let http = if use_tls { mutual_tls()? } else { UrlHttp::new() };
        Ok(Self(HttpReporter::new(http, |job| annotation(job, CALLBACK)).body(callback)))
    }
}

#[async_trait]
impl Reporter for CloudController {
    fn wants(&self, job: &Job) -> bool {
        // The Job of a `Task` resource is reported by that resource's controller.
        job.labels().get(SOURCE_TYPE).is_some_and(|source| source == "TASK")
            && job.owner_references().iter().all(|owner| owner.kind != "Task")
    }

    fn container(&self, job: &Job) -> Option<String> {
        annotation(job, CONTAINER)
    }

    async fn report(&self, report: CompletionReport<'_>) -> Result<()> {
        // Eirini cancels a task by deleting its Job, and sends that callback itself.
        let is_cancelled = report.completion.reason == Completion::JOB_DELETED;
        if is_cancelled || annotation(report.job, CALLBACK).is_none_or(|url| url.is_empty()) {
            return Ok(());
        }
        self.0.report(report).await
    }
}

fn callback(CompletionReport { job, completion, .. }: CompletionReport<'_>) -> Result<Value> {
    let guid = annotation(job, GUID).or_else(|| job.labels().get(GUID).cloned());
    let guid = guid.ok_or_else(|| Error::terminal(format!("the Job has no annotation {GUID}")))?;
    let reason = if completion.failed { completion.reason.as_str() } else { "" };
    Ok(json!({"task_guid": guid, "failed": completion.failed, "failure_reason": reason}))
}

/// Upstream reads the pod's. Eirini puts the same on the Job, which outlives the pod.
fn annotation(job: &Job, key: &str) -> Option<String> {
    let of_pod = || job.spec.as_ref()?.template.metadata.as_ref()?.annotations.as_ref()?.get(key);
    job.annotations().get(key).or_else(of_pod).cloned()
}

fn mutual_tls() -> Result<UrlHttp> {
    let dir = std::env::var_os("CC_CERTS_DIR").filter(|dir| !dir.is_empty());
    let dir = dir.map_or_else(|| CERTS_DIR.into(), PathBuf::from);
    let read = |name: &str| {
        let path = dir.join(name);
        std::fs::read(&path).map_err(|error| Error::terminal(error).context(path.display()))
    };
    let tls = Tls::with_ca(read("tls.ca")?).identity(read("tls.crt")?, read("tls.key")?);
    UrlHttp::with_tls(&tls).map_err(|error| Error::terminal(error).context(dir.display()))
}
