use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::EvictParams;
use kube::core::{Request, Status};
use kube_tasks_core::planner::Impact;

use super::pods::{beside, exactly, expired, require_stateful_set};
use super::{Attempt, Outcome, PodExecutor, successor};
use crate::runtime::send_once::unrepeatable;
use crate::runtime::timeout;
use crate::{Error, Handle, Result, Work};

/// Restarts a StatefulSet's pod through the Eviction API, and is done when its successor is
/// available: Ready for the set's `minReadySeconds`.
///
/// Only the pod that was there at the first try can be evicted, and if somebody else replaces it,
/// that counts as its restart. A refusal by a PodDisruptionBudget or an admission webhook shows as
/// a wait. A successor that is not available by the attempt's deadline fails the pod, and is left
/// alone. A pod that is removed by a scale-down meanwhile is skipped. The operator needs `get` on
/// `pods` and `create` on `pods/eviction`.
///
/// ```
/// # fn example<T: kube_tasks::Task>() {
/// use kube_tasks::{Controller, Restart};
///
/// let controller = Controller::<T>::new().command("restart", Restart::work());
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restart;

impl Restart {
    /// Disruptive work that restarts each pod once. A crash never makes its outcome unknown.
    pub fn work() -> Work {
        Work::per_pod(Self).with_impact(Impact::Evicts)
    }
}

fn evicted() -> Outcome {
    Outcome::Running(Handle::new("evicted").outliving_pod())
}

/// Whether admission control turned the eviction away. Only the text says so, since a webhook
/// chooses its own status code.
fn is_denial(message: &str) -> bool {
    ["admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy"]
        .iter()
        .any(|source| message.contains(source))
}

/// Whether the recorded pod is gone or going, by a live read.
async fn is_leaving(pod: &Pod, attempt: &Attempt) -> Result<bool> {
    let live = timeout::api(beside::<Pod>(pod, attempt).get_metadata_opt(&pod.name_any())).await?;
    Ok(live.is_none_or(|live| {
        live.metadata.uid.as_deref() != attempt.pod_uid()
            || live.metadata.deletion_timestamp.is_some()
    }))
}

/// Sent once: kube would otherwise retry a budget's refusal for minutes.
async fn evict(pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
    let options = exactly(attempt.pod_uid().map(str::to_owned));
    let params = EvictParams { delete_options: Some(options), ..EvictParams::default() };
    let request =
        Request::new(beside::<Pod>(pod, attempt).resource_url()).evict(&pod.name_any(), &params);
    let (head, body) = request.map_err(Error::terminal)?.into_parts();
    let body = unrepeatable(body.into()).await.map_err(Error::terminal)?;
    let response = attempt.client().send(http::Request::from_parts(head, body)).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(evicted());
    }
    let reply = response.into_body().collect_bytes().await?;
    let status =
        serde_json::from_slice(&reply).unwrap_or_else(|_| Status::failure(code.as_str(), ""));
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let why = causes.fold(status.message.clone(), |why, cause| format!("{why} {}", cause.message));
    match code.as_u16() {
        // The next start's live read tells a pod that has gone from a busy budget.
        404 | 409 | 429 => Ok(Outcome::NotStarted(why)),
        _ if is_denial(&why) => Ok(Outcome::NotStarted(why)),
        // The API server calls this mistake of the user's an internal error.
        500 if why.contains("more than one PodDisruptionBudget") => Err(Error::terminal(why)),
        code => Err(kube::Error::Api(status.with_code(code).boxed()).into()),
    }
}

#[async_trait]
impl PodExecutor for Restart {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        require_stateful_set(pod)?;
        // An eviction with a stale UID is refused, yet spends the disruption budget.
        if is_leaving(pod, attempt).await.map_err(Error::before_effect)? {
            return Ok(evicted());
        }
        if let Some(outcome) = expired(attempt) {
            return Ok(outcome);
        }
        timeout::within(attempt.call_timeout, evict(pod, attempt)).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        successor::outcome(pod, attempt, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let untouched = || Outcome::NotStarted("the pod was not evicted".to_owned());
        Ok(if is_leaving(pod, attempt).await? { evicted() } else { untouched() })
    }
}
