//! Finds out why a Job has no pod, which only its events say.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::events::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::jobs::{Obstacle, ending, is_paused};

use crate::Result;
use crate::runtime::timeout;

/// Whether the Job controller has taken the Job up, and should have made a pod but has not.
pub(crate) fn awaits_first_pod(job: &Job) -> bool {
    let (Some(spec), Some(status)) = (&job.spec, &job.status) else { return false };
    let counts = [status.active, status.succeeded, status.failed, status.terminating];
    status.start_time.as_ref().is_some_and(|start| ending(job, start.0).is_none())
        && counts.iter().all(|count| count.unwrap_or(0) == 0)
        && !is_paused(spec)
}

/// The API server's reason for refusing the Job's pods, such as a quota. It lists events.
pub(crate) async fn refusal(client: &Client, job: &Job) -> Result<Option<Obstacle>> {
    let api = Api::<Event>::namespaced(client.clone(), &job.namespace().unwrap_or_default());
    let fields = format!("regarding.uid={},reason=FailedCreate", job.uid().unwrap_or_default());
    let events = timeout::api(api.list(&ListParams::default().fields(&fields))).await?;
    let latest = events.into_iter().max_by_key(|event| event.deprecated_last_timestamp.clone());
    let since = job.status.as_ref().and_then(|status| status.start_time.as_ref());
    Ok(latest.zip(since).map(|(event, since)| Obstacle {
        reason: "FailedCreate".to_owned(),
        message: event.note.unwrap_or_default(),
        since: since.0,
    }))
}
