//! Waiting for the pod that takes the place of one that was told to go.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube_tasks_core::pods::trouble;
use kube_tasks_core::time::between;
use kube_tasks_core::workload::Successor;

use super::pods::staying;
use super::{Attempt, Outcome, PodExecutor};
use crate::executors::{Handle, Impact};
use crate::pods::is_ready;
use crate::rbac::rule;
use crate::task::target::ready_since;
use crate::{Error, Result};

/// How long a pod may take to go, to come or to become Ready before status remarks on it.
pub(super) const PATIENCE: Duration = Duration::from_mins(2);

/// Follows an executor that makes its pod go with the wait for the successor.
pub(crate) struct AwaitSuccessor(pub Arc<dyn PodExecutor>);

/// The handle once the executor has succeeded.
const AWAITED: &str = "~successor";

fn go_on(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Succeeded => Outcome::Running(Handle::new(AWAITED).outliving_pod()),
        Outcome::Running(handle) => Outcome::Running(handle.outliving_pod()),
        Outcome::Stuck(handle, why) => Outcome::Stuck(handle.outliving_pod(), why),
        over => over,
    }
}

/// Work that takes its pod with it often cannot say so.
async fn unless_lost(outcome: Outcome, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
    let worked = matches!(outcome, Outcome::Unknown(_)) && staying(pod, attempt).await?.is_none();
    Ok(go_on(if worked { Outcome::Succeeded } else { outcome }))
}

#[async_trait]
impl PodExecutor for AwaitSuccessor {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.start(pod, attempt).await.map(go_on)
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        if handle.id() == AWAITED {
            return outcome(pod, attempt, handle).await;
        }
        // A poll of a pod that is gone fails for good.
        let gone = attempt.successor.as_ref().is_some_and(|it| *it != Successor::NotYet);
        match self.0.poll(pod, attempt, handle).await {
            Err(error) if gone => {
                unless_lost(Outcome::Unknown(error.to_string()), pod, attempt).await
            }
            polled => unless_lost(polled?, pod, attempt).await,
        }
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        if handle.id() == AWAITED {
            return outcome(pod, attempt, handle).await;
        }
        unless_lost(self.0.cancel(pod, attempt, handle).await?, pod, attempt).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        unless_lost(self.0.recover(pod, attempt).await?, pod, attempt).await
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        self.0.validate(pod)
    }

    async fn check(&self, pod: &Pod, client: &kube::Client) -> Result<()> {
        self.0.check(pod, client).await
    }

    fn impact(&self) -> Impact {
        Some(self.0.impact()).filter(|&it| it >= Impact::Restarts).unwrap_or(Impact::Replaces)
    }

    fn ignores_disruption_budgets(&self) -> bool {
        self.0.ignores_disruption_budgets()
    }

    fn rules(&self) -> Vec<PolicyRule> {
        [self.0.rules(), vec![rule("", &["pods"], &["get"])]].concat()
    }
}

/// How the replacement of the attempt's pod stands. `pod` is the cached one of that name.
pub(super) async fn outcome(pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
    let successor = attempt.successor.as_ref().unwrap_or(&Successor::NotYet);
    let renamed = match successor {
        Successor::Never(why) => return Ok(Outcome::Skipped(why.clone())),
        Successor::Available if is_unchanged(pod, attempt).await? => return Ok(Outcome::Succeeded),
        Successor::Replaced(_) | Successor::Renamed(_) => self::pod(pod, attempt).await?,
        _ => None,
    };
    if matches!(successor, Successor::Replaced(_)) && renamed.as_ref().is_some_and(is_ready) {
        return Ok(Outcome::Succeeded);
    }
    Ok(waiting(successor, renamed.as_ref().unwrap_or(pod), attempt, handle))
}

/// The successor of the attempt's pod. `cached` is the pod of the old name.
pub(super) async fn pod(cached: &Pod, attempt: &Attempt) -> Result<Option<Pod>> {
    match &attempt.successor {
        Some(Successor::Renamed(name) | Successor::Replaced(name)) => {
            Ok(attempt.api::<Pod>().get_opt(name).await?)
        }
        _ => Ok(Some(cached.clone())),
    }
}

/// The outcome while `pod` is not the available successor.
fn waiting(successor: &Successor, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Outcome {
    let (state, unusual) = describe(successor, pod, attempt.began, Timestamp::now());
    if attempt.deadline() <= Timestamp::now() {
        Outcome::Failed(Error::terminal(state))
    } else if unusual {
        Outcome::Stuck(handle.clone(), state)
    } else {
        Outcome::Running(handle.clone())
    }
}

/// A cache that lags shows a pod as available that has crashed since.
async fn is_unchanged(pod: &Pod, attempt: &Attempt) -> Result<bool> {
    let live = attempt.api::<Pod>().get_opt(&pod.name_any()).await?;
    Ok(live.is_some_and(|live| live.uid() == pod.uid() && ready_since(&live) == ready_since(pod)))
}

/// What the replacement waits for, and whether that is worth showing.
fn describe(successor: &Successor, pod: &Pod, began: Timestamp, now: Timestamp) -> (String, bool) {
    let long = |since: Option<&Time>| between(since.map_or(began, |time| time.0), now) > PATIENCE;
    let mut containers = pod.status.iter().flat_map(|s| s.container_statuses.iter().flatten());
    let trouble = trouble(pod).map(|why| format!("its successor does not run: {why}"));
    let (state, unusual) = match successor {
        Successor::NotYet => {
            ("it is still shutting down", long(pod.metadata.deletion_timestamp.as_ref()))
        }
        Successor::Missing { behind: Some(first) } => {
            return (format!("its StatefulSet does not create it while {first} is down"), true);
        }
        Successor::Outnumbered(why) => return (why.clone(), true),
        Successor::Missing { behind: None } => ("its successor has not been created", long(None)),
        _ if let Some(trouble) = &trouble => (trouble.as_str(), true),
        _ if containers.any(|container| container.restart_count > 0) => {
            ("its successor has crashed, and is not available", true)
        }
        _ if ready_since(pod).is_some() => ("its successor is Ready, but not available", false),
        _ => ("its successor is not Ready", long(pod.metadata.creation_timestamp.as_ref())),
    };
    match successor {
        Successor::Renamed(name) => (format!("{state} ({name})"), unusual),
        _ => (state.to_owned(), unusual),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_replacement_says_what_it_waits_for() {
        let (mut pod, now) = (Pod::default(), Timestamp::now());
        let long_ago = now - PATIENCE * 2;
        let shown = |successor, pod: &Pod, began| {
            let (state, unusual) = describe(&successor, pod, began, now);
            unusual.then_some(state)
        };
        pod.metadata.creation_timestamp = Some(Time(long_ago));
        pod.metadata.deletion_timestamp = Some(Time(now));
        assert_eq!(shown(Successor::NotYet, &pod, long_ago), None);
        assert_eq!(shown(Successor::Unavailable, &pod, now).unwrap(), "its successor is not Ready");
        pod.metadata.deletion_timestamp = Some(Time(long_ago));
        assert!(shown(Successor::NotYet, &pod, long_ago).unwrap().contains("shutting down"));

        let missing = || Successor::Missing { behind: None };
        assert_eq!(shown(missing(), &Pod::default(), now), None);
        assert!(shown(missing(), &Pod::default(), long_ago).unwrap().contains("not been created"));
    }
}
