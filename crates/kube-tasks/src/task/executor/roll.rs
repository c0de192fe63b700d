use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::{Client, Resource, ResourceExt};
use kube_tasks_core::ledger::Goal;
use kube_tasks_core::planner::draft::Needy;
use kube_tasks_core::workload::Successor;

use super::revisions::Revisions;
use super::{Attempt, AttemptTarget, Outcome, PodExecutor, Restart, successor};
use crate::executors::{Handle, Impact};
use crate::rbac::rule;
use crate::task::selection::{Selection, excuse, nothing_needed};
use crate::{Error, Guard, Result, Work};

/// Brings the pods of an `OnDelete` StatefulSet or DaemonSet to its current revision.
///
/// The job takes the pods that are outdated when its task starts, and skips one that is current by
/// its turn. If there are none, it succeeds at once. Outdated pods that are not Ready go first, and are
/// deleted. The others are evicted, as in a [`Restart`].
///
/// The job looks again at its end. If the template has changed meanwhile, another pass takes the pods
/// that are outdated by then, as the job `NAME-pass-2`. After three passes the task fails.
///
/// A successor that does not become available holds the roll, so a bad revision costs one pod. If
/// the template then changes, that pod fails at once, and the next roll replaces it first.
///
/// All this holds for a whole sequence that has the roll among its steps. On a DaemonSet the
/// successor has another name, so there the roll has to be the last step.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// # use kube_tasks::{Attempt, Roll, Work};
/// # let drain = |_: Pod, _: Attempt| async { Ok(()) };
/// let work = Work::per_pod(drain).repeatable().then(Roll::new().work());
/// ```
///
/// In a sequence, a pod that becomes current after its first step is not replaced. It still gets
/// the later steps, and counts as succeeded. Your steps, guards, gate and chooser also get pods
/// that are not Ready. In an `OrderedReady` set, a pod waits while a lower one is down.
///
/// A successor counts as bad once it has crashed or has not been Ready for two minutes. A pod that
/// is left out and is not outdated holds the next roll. A run with no outdated pod succeeds even
/// while it is paused, queued or outside its window, since a change would give it a new key.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Roll {
    deletes: bool,
}

impl Roll {
    /// Evicts the pods that are Ready.
    pub fn new() -> Self {
        Self::default()
    }

    /// Deletes every pod by its UID, and has the whole job [pass
    /// PodDisruptionBudgets](Work::ignore_disruption_budgets). `maxUnavailable` still applies.
    pub fn by_deletion(self) -> Self {
        Self { deletes: true }
    }

    /// Disruptive work that replaces each outdated pod. A crash never makes its outcome unknown.
    pub fn work(self) -> Work {
        Work::per_pod(Replacement(self)).repair().selecting(Arc::new(Outdated))
    }

    /// A key for [the run](crate::runs::DesiredRun) that rolls `workload`. It is new after each
    /// change of the spec, even one that goes back to an earlier revision. That includes a change
    /// of `replicas`, which starts a new roll over the pods that are still outdated, with new
    /// canaries.
    pub fn key(workload: &impl Resource) -> String {
        let uid = workload.uid().unwrap_or_default();
        format!("{uid}/{}", workload.meta().generation.unwrap_or(0))
    }

    /// The same for one run that rolls several workloads, in any order. It is also new when one is added
    /// or removed.
    pub fn key_of_all<'a, K: Resource + 'a>(workloads: impl IntoIterator<Item = &'a K>) -> String {
        let keys: BTreeSet<String> = workloads.into_iter().map(Self::key).collect();
        crate::names::digest(Vec::from_iter(keys).join(","))
    }
}

struct Outdated;

#[async_trait]
impl Selection for Outdated {
    async fn pods(&self, client: &Client, target: &AttemptTarget) -> Result<Needy> {
        let mut revisions = Revisions::default();
        let mut look = async || {
            let mut outdated = nothing_needed(Goal::Revision(String::new()));
            for pod in (target.pods)().await? {
                let answer = revisions.is_outdated(client, &pod).await;
                if excuse(&mut outdated, pod.name_any(), answer)? == Some(true) {
                    outdated.pods.insert(pod.name_any());
                }
            }
            Ok::<_, Error>(Needy { goal: Goal::Revision(revisions.digest()), ..outdated })
        };
        // Until its controller has seen a change, a workload makes old pods. So the list that counts
        // is the one after the revisions are known.
        look().await?;
        look().await
    }

    async fn guard(&self, pod: &Pod, attempt: &Attempt) -> Result<Guard> {
        Ok(if pod.metadata.uid.is_none() || pod.metadata.deletion_timestamp.is_some() {
            Guard::skip("it is being replaced already")
        } else if Revisions::default().is_outdated(attempt.client(), pod).await? {
            Guard::go()
        } else {
            Guard::skip("it has the current revision")
        })
    }
}

struct Replacement(Roll);

#[async_trait]
impl PodExecutor for Replacement {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        // An earlier step may have prepared the pod, so the later ones have to run all the same.
        let stays =
            pod.uid().as_deref() == attempt.pod_uid() && pod.metadata.deletion_timestamp.is_none();
        let outdated = async { Revisions::default().is_outdated(attempt.client(), pod).await };
        if stays && !outdated.await.map_err(Error::before_effect)? {
            return Ok(Outcome::Succeeded);
        }
        let restart = if self.0.deletes { Restart::new().by_deletion() } else { Restart::new() };
        restart.start(pod, attempt).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let outcome = Restart::new().poll(pod, attempt, handle).await?;
        let exists =
            matches!(attempt.successor, Some(Successor::Unavailable | Successor::Renamed(_)));
        // A successor that is stuck is not waited for if it is outdated itself by now.
        if let Outcome::Stuck(_, why) = &outcome
            && exists
            && let Ok(Some(successor)) = successor::pod(pod, attempt).await
            && let Ok(true) = Revisions::default().is_outdated(attempt.client(), &successor).await
        {
            return Ok(Outcome::Failed(Error::terminal(format!(
                "{why}; the template has changed since"
            ))));
        }
        Ok(outcome)
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Restart::new().recover(pod, attempt).await
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        Restart::new().validate(pod)
    }

    fn impact(&self) -> Impact {
        Impact::Restarts
    }

    fn ignores_disruption_budgets(&self) -> bool {
        self.0.deletes
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = vec![
            rule("", &["pods"], &["get", "delete"]),
            rule("apps", &["statefulsets", "daemonsets"], &["get"]),
            rule("apps", &["controllerrevisions"], &["list"]),
        ];
        rules.extend((!self.0.deletes).then(|| rule("", &["pods/eviction"], &["create"])));
        rules
    }
}
