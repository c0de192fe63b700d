//! Operations that a node carries out: as a job if it can, and else within one call.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::http::{ErrorKind, PodHttp, Request};
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, Work, async_trait};
use serde_json::{Value, json};

use crate::crd::{Args, given};
use crate::management_api::{has_feature, is_drained};

/// Cleanup and rebuild can take days on a large node.
const LONGEST_JOB: Duration = Duration::from_hours(72);
/// After this long a node answers 500, and carries on with the work.
const NODE_PATIENCE: Duration = Duration::from_secs(30);
/// Longer, because a call that waits behind another is carried out even if we have hung up.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const DRAINED: &str = "the node is drained or has stopped gossip, and must be restarted";

/// One operation of the Management API. Paths follow `/api/`.
#[derive(Clone, Copy)]
pub struct Operation {
    pub feature: &'static str,
    /// The call for a node that has the feature.
    pub new: &'static str,
    /// The blocking call for one that has not.
    pub old: Option<&'static str>,
    pub input: Input,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Keyspace,
    KeyspaceWithoutJobs,
    Scrub,
    Compaction,
    SourceDatacenter,
    NewToken,
    Nothing,
}

impl Operation {
    pub fn work(self, http: PodHttp, args: Args) -> Work {
        Work::per_pod(Call { http, operation: self, args }).attempt_timeout(LONGEST_JOB)
    }
}

struct Call {
    http: PodHttp,
    operation: Operation,
    args: Args,
}

impl Call {
    fn with_input<'a>(&self, request: Request<'a>, pod: &Pod) -> Request<'a> {
        let (args, input) = (&self.args, self.operation.input);
        let keyspace = given(&args.keyspace_name);
        let tables = args.tables.as_ref().filter(|tables| !tables.is_empty());
        let mut body = json!({"keyspace_name": keyspace.unwrap_or_default(), "tables": tables});
        let optional = match input {
            Input::Nothing => return request,
            Input::SourceDatacenter => {
                return request.query("src_dc", given(&args.source_datacenter).unwrap_or_default());
            }
            Input::NewToken => {
                let token = args.new_tokens.as_ref().and_then(|tokens| tokens.get(&pod.name_any()));
                return request.query("newToken", token.map_or("", String::as_str));
            }
            Input::Keyspace | Input::KeyspaceWithoutJobs => {
                body = json!({});
                let jobs = args.jobs.filter(|&jobs| jobs >= 0 && input == Input::Keyspace);
                let jobs = jobs.map(|jobs| jobs.to_string());
                json!({"jobs": jobs, "keyspace_name": keyspace, "tables": tables})
            }
            Input::Scrub => json!({
                "disable_snapshot": args.no_snapshot == Some(true),
                "skip_corrupted": args.skip_corrupted == Some(true),
                "check_data": args.no_validate != Some(true),
                "reinsert_overflowed_ttl": false,
                "jobs": args.jobs.unwrap_or(-1),
            }),
            Input::Compaction => json!({
                "split_output": args.split_output.filter(|&split| split),
                "start_token": given(&args.start_token),
                "end_token": given(&args.end_token),
            }),
        };
        json_patch::merge(&mut body, &optional);
        request.json(&body)
    }

    /// Whether the node has the operation's feature, if it can work at all.
    async fn look(&self, pod: &Pod) -> Result<bool> {
        let has_feature = has_feature(&self.http, pod, self.operation.feature).await?;
        if is_drained(&self.http, pod).await? {
            return Err(Error::possible_effect(DRAINED));
        }
        Ok(has_feature)
    }

    /// What the node's word that it has done the work is worth.
    async fn confirm(&self, pod: &Pod) -> Result<Outcome> {
        Ok(if is_drained(&self.http, pod).await? {
            Outcome::Unknown(format!("the work may not have been done: {DRAINED}"))
        } else {
            Outcome::Succeeded
        })
    }
}

#[async_trait]
impl PodExecutor for Call {
    async fn start(&self, pod: &Pod, _: &Attempt) -> Result<Outcome> {
        let Operation { feature, new, old, input } = self.operation;
        // With `submits`, the node answers with the id of a job.
        let (path, submits) = match (self.look(pod).await, old) {
            (Ok(true), _) => (new, input != Input::Nothing),
            (Ok(false), Some(old)) => (old, false),
            (Ok(false), None) => {
                return Err(Error::terminal(format!("the node lacks the feature {feature}")));
            }
            (Err(error), _) if error.kind() == kube_tasks::error::ErrorKind::Terminal => {
                return Err(error);
            }
            (Err(error), _) => return Ok(Outcome::NotStarted(error.to_string())),
        };
        let request = self.with_input(self.http.post(pod, format!("/api/{path}")), pod);
        let began = Instant::now();
        let reply = match request.timeout(CALL_TIMEOUT).send().await {
            Err(error) if !error.may_have_arrived() => {
                return Ok(Outcome::NotStarted(error.to_string()));
            }
            Err(error) if error.kind() == ErrorKind::Timeout => Err(error),
            reply => reply?.error_for_status(),
        };
        let job = match reply {
            // The node goes on with a call that timed out, so a retry would queue a second run.
            Err(error)
                if error.kind() == ErrorKind::Timeout || began.elapsed() >= NODE_PATIENCE =>
            {
                let class = if submits { Error::unknown } else { Error::terminal };
                return Err(class(error).timed_out());
            }
            Err(error) if !submits => return Err(Error::terminal(error)),
            reply => reply?.text()?,
        };
        match job.trim() {
            // A cleanup of a system keyspace is done at once, with no job.
            job if submits && job != "OK" => Ok(Outcome::Running(Handle::new(job))),
            _ => self.confirm(pod).await.or_else(|error| Ok(Outcome::Unknown(error.to_string()))),
        }
    }

    async fn poll(&self, pod: &Pod, _: &Attempt, job: &Handle) -> Result<Outcome> {
        let request = self.http.get(pod, "/api/v0/ops/executor/job").query("job_id", job.id());
        let reply = request.send().await?;
        if reply.status() == 404 {
            return Ok(Outcome::Unknown(format!("the node has forgotten job {}", job.id())));
        }
        let details: Value = reply.error_for_status()?.json()?;
        let error = details["error"].as_str().unwrap_or("the job failed");
        match details["status"].as_str() {
            Some("WAITING") => Ok(Outcome::Running(job.clone())),
            Some("COMPLETED") => self.confirm(pod).await,
            Some("ERROR") => Ok(Outcome::Failed(Error::possible_effect(error))),
            other => Err(Error::unknown(format!("job {} has the status {other:?}", job.id()))),
        }
    }
}
