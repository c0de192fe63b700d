use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::EvictParams;
use kube::core::{Request, Status};
use kube_tasks_core::time::between;

use super::pods::{beside, exactly, require_stateful_set};
use super::{Attempt, Outcome, PodExecutor};
use crate::send_once::unrepeatable;
use crate::{Error, Handle, Result, Work, contain, is_available};

const PATIENCE: Duration = Duration::from_mins(2);

/// Restarts a StatefulSet's pod through the Eviction API, and is done when its successor is Ready.
///
/// Only the pod whose UID was recorded can be evicted. PodDisruptionBudgets apply, and a refusal
/// shows as a wait. A successor that is not Ready by the attempt's deadline fails the pod, and is
/// left alone. The operator needs `get` on `pods` and `create` on `pods/eviction`.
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
    /// Disruptive work that restarts each pod once. A crash never leaves it in doubt.
    pub fn work() -> Work {
        Work::per_pod(Self).disruptive()
    }
}

fn handle() -> Handle {
    Handle::new("evicted").outliving_pod()
}

fn evicted() -> Outcome {
    Outcome::Running(handle())
}

/// What status should say of a restart that takes unusually long.
fn delay(pod: &Pod, replaced: bool) -> Option<&'static str> {
    let (since, why) = match replaced {
        false => (&pod.metadata.deletion_timestamp, "it is still there after its grace period"),
        true => (&pod.metadata.creation_timestamp, "its successor is not Ready yet"),
    };
    (between(since.as_ref()?.0, Timestamp::now()) > PATIENCE).then_some(why)
}

/// Whether the recorded pod is gone or going, by a live read.
async fn is_leaving(pod: &Pod, attempt: &Attempt) -> Result<bool> {
    let live = contain::api(beside::<Pod>(pod, attempt).get_metadata_opt(&pod.name_any())).await?;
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
        contain::within(attempt.call_timeout, evict(pod, attempt)).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, _: &Handle) -> Result<Outcome> {
        let replaced = pod.metadata.uid.as_deref() != attempt.pod_uid();
        Ok(match (replaced, Timestamp::now() < attempt.deadline()) {
            (true, _) if is_available(pod) => Outcome::Succeeded,
            (_, true) => delay(pod, replaced)
                .map_or_else(evicted, |why| Outcome::Stuck(handle(), why.into())),
            (true, false) => Outcome::Failed(Error::terminal("its successor is not Ready")),
            (false, false) => Outcome::Failed(Error::terminal("it is still shutting down")),
        })
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let untouched = || Outcome::NotStarted("the pod was not evicted".to_owned());
        Ok(if is_leaving(pod, attempt).await? { evicted() } else { untouched() })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn only_a_slow_restart_says_what_it_waits_for() {
        let (mut pod, now) = (Pod::default(), Timestamp::now());
        pod.metadata.creation_timestamp = Some(Time(now - PATIENCE * 2));
        pod.metadata.deletion_timestamp = Some(Time(now));
        assert_eq!(
            (delay(&pod, false), delay(&pod, true)),
            (None, Some("its successor is not Ready yet"))
        );
        pod.metadata.deletion_timestamp = pod.metadata.creation_timestamp.clone();
        assert!(delay(&pod, false).is_some_and(|why| why.contains("grace period")));
    }
}
