use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;
use kube::api::EvictParams;
use kube::core::{Request, Status};

use super::pods::{beside, exactly, expired, is_leaving, require_removable};
use super::{Attempt, Outcome, PodExecutor, successor};
use crate::rbac::rule;
use crate::runtime::send_once::unrepeatable;
use crate::runtime::timeout;
use crate::{Error, Handle, Impact, Result, Work};

/// Restarts a pod through the Eviction API, and is done when its successor is available: Ready for
/// the workload's `minReadySeconds`.
///
/// The pod needs a controller that brings it back. If the successor gets another name, as in a
/// Deployment or a DaemonSet, no later step or job can be about that pod.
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
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Restart {
    deletes: bool,
}

impl Restart {
    /// The executor, to wrap or to put into a [`Choose`](super::Choose).
    pub fn new() -> Self {
        Self::default()
    }

    /// Deletes the pod by its UID instead of evicting it. PodDisruptionBudgets then do not apply, so
    /// one that allows no eviction cannot keep a broken pod from being replaced. `maxUnavailable`
    /// still does. The operator needs `delete` on `pods`.
    pub fn by_deletion(self) -> Self {
        Self { deletes: true }
    }

    /// Disruptive work that restarts each pod once. A crash never makes its outcome unknown.
    pub fn work() -> Work {
        Work::per_pod(Self::new())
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

/// Sent once: kube would otherwise retry a budget's refusal for minutes.
async fn remove(restart: &Restart, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
    let pods = Request::new(beside::<Pod>(pod, attempt).resource_url());
    let (name, options) = (pod.name_any(), exactly(attempt.pod_uid().map(str::to_owned)));
    let request = match restart.deletes {
        true => pods.delete(&name, &options),
        false => {
            pods.evict(&name, &EvictParams { delete_options: Some(options), ..Default::default() })
        }
    };
    let (head, body) = request.map_err(Error::terminal)?.into_parts();
    let body = unrepeatable(body.into()).await.map_err(Error::terminal)?;
    let response = attempt.client().send(http::Request::from_parts(head, body)).await;
    let response = response.map_err(|error| Error::of_kube(&error))?;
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
        require_removable(pod, attempt)?;
        // An eviction with a stale UID is refused, yet spends the disruption budget.
        if is_leaving(pod, attempt).await.map_err(Error::before_effect)? {
            return Ok(evicted());
        }
        if let Some(outcome) = expired(attempt) {
            return Ok(outcome);
        }
        timeout::within(attempt.call_timeout, remove(self, pod, attempt)).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        successor::outcome(pod, attempt, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let untouched = || Outcome::NotStarted("the pod was not evicted".to_owned());
        Ok(if is_leaving(pod, attempt).await? { evicted() } else { untouched() })
    }

    fn impact(&self) -> Impact {
        Impact::Restarts
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let (resource, verb) =
            if self.deletes { ("pods", "delete") } else { ("pods/eviction", "create") };
        vec![rule("", &["pods"], &["get"]), rule("", &[resource], &[verb])]
    }
}
