use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;
use kube::api::{DeleteParams, EvictParams, PostParams};
use kube::core::{Request, Status};
use kube_tasks_core::workload::is_retired;

use super::pods::{expired, require_controller, require_removable, staying};
use super::{Attempt, Outcome, PodExecutor, successor, surge};
use crate::error::ErrorKind;
use crate::executors::{Handle, Impact};
use crate::pods::is_ready;
use crate::rbac::rule;
use crate::runtime::object::exactly;
use crate::runtime::send_once::unrepeatable;
use crate::runtime::timeout;
use crate::{Error, Result, Work};

/// Restarts a pod through the Eviction API, and is done when its successor is available: Ready for
/// the workload's `minReadySeconds`.
///
/// The pod needs a controller that brings it back. If the successor gets another name, as in a
/// Deployment or a DaemonSet, no later step or job can be about that pod.
///
/// A Deployment's strategy is followed. Where that lets no pod be down, as by default with up to three
/// replicas, the new pod comes first, and the old one is evicted once that has settled. The strategy
/// `Recreate` and a DaemonSet's `maxSurge` are refused. A daemon that its node would not take again
/// is skipped.
///
/// In a [repair](Work::repair), a pod that is not Ready is deleted, since a budget may refuse just that.
///
/// Only the pod that was there at the first try can be evicted, and if somebody else replaces it,
/// that counts as its restart. A refusal by a PodDisruptionBudget or an admission webhook shows as
/// a wait. A successor that is not available by the attempt's deadline fails the pod, and is left
/// alone. A pod that is removed by a scale-down meanwhile is skipped. The operator needs `get`,
/// `patch` and `delete` on `pods`, and `create` on `pods/eviction`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Restart {
    deletes: bool,
}

impl Restart {
    /// Evicts each pod.
    pub fn new() -> Self {
        Self::default()
    }

    /// Deletes the pod by its UID instead of evicting it. No step of the job then waits for a
    /// PodDisruptionBudget unless it evicts, so one that allows no eviction cannot keep a broken pod
    /// from being replaced. `maxUnavailable` still applies.
    pub fn by_deletion(self) -> Self {
        Self { deletes: true }
    }

    /// Disruptive work that restarts each pod once. A crash never makes its outcome unknown.
    pub fn work(self) -> Work {
        Work::per_pod(self)
    }
}

/// The handle while the old pod waits for its successor.
const RETIRED: &str = "retired";

fn evicted() -> Outcome {
    Outcome::Running(Handle::new("evicted").outliving_pod())
}

fn retired() -> Handle {
    Handle::new(RETIRED).outliving_pod()
}

/// Whether admission control turned the eviction away. Only the text says so, since a webhook
/// chooses its own status code.
fn is_denial(message: &str) -> bool {
    ["admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy"]
        .iter()
        .any(|source| message.contains(source))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Removal {
    Eviction,
    /// Only asks whether anything but a budget would refuse the eviction.
    Trial,
    Deletion,
}

impl Restart {
    async fn remove(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let removal = async {
            // A budget may refuse the very pod that is broken.
            if self.deletes || attempt.never_evicts || (attempt.repairs && !is_ready(pod)) {
                return request(Removal::Deletion, pod, attempt).await;
            } else if !attempt.has_room {
                return request(Removal::Eviction, pod, attempt).await;
            }
            // The pod has its room in the budget already, and an eviction would ask for more.
            match request(Removal::Trial, pod, attempt).await.map_err(Error::before_effect)? {
                Outcome::Running(_) => request(Removal::Deletion, pod, attempt).await,
                refused => Ok(refused),
            }
        };
        timeout::within(attempt.call_timeout, removal).await
    }

    /// Removes the old pod once its successor has settled. If the restart is to `stop` or has run out
    /// of time, its ReplicaSet gets it back.
    async fn relieve(&self, pod: &Pod, attempt: &Attempt, stop: bool) -> Result<Outcome> {
        let Some(live) = staying(pod, attempt).await? else { return Ok(evicted()) };
        let outcome = match successor::outcome(pod, attempt, &retired()).await? {
            // Without a place, it is one pod too many.
            Outcome::Succeeded | Outcome::Skipped(_) => match self.remove(pod, attempt).await {
                Ok(Outcome::NotStarted(why)) => Outcome::Stuck(retired(), why),
                Ok(removed) => return Ok(removed),
                Err(error) if error.kind == ErrorKind::Terminal => Outcome::Failed(error),
                Err(error) => Outcome::Stuck(retired(), format!("it cannot be evicted: {error}")),
            },
            outcome => outcome,
        };
        let why = match outcome {
            Outcome::Failed(error) => error.to_string(),
            Outcome::Stuck(_, why) if stop => why,
            Outcome::Running(_) if stop => "its successor was not available yet".to_owned(),
            going_on => return Ok(going_on),
        };
        if is_retired(&live) && !surge::hand_back(&live, attempt).await? {
            return Err(Error::no_effect("the pod has just changed"));
        }
        Ok(Outcome::Failed(Error::terminal(format!("{why}; the old pod was kept"))))
    }
}

/// Sent once: kube would otherwise retry a budget's refusal for minutes.
async fn request(removal: Removal, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
    let pods = Request::new(attempt.api::<Pod>().resource_url());
    let (name, options) = (pod.name_any(), exactly(attempt.pod_uid().map(str::to_owned)));
    let request = if removal == Removal::Deletion {
        pods.delete(&name, &options)
    } else {
        let dry_run = removal == Removal::Trial;
        let delete_options = Some(DeleteParams { dry_run, ..options });
        let post_options = PostParams { dry_run, ..PostParams::default() };
        pods.evict(&name, &EvictParams { delete_options, post_options })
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
    if removal == Removal::Trial && causes.clone().any(|cause| cause.reason == "DisruptionBudget") {
        return Ok(evicted());
    }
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
        let Some(live) = staying(pod, attempt).await.map_err(Error::before_effect)? else {
            return Ok(evicted());
        };
        if is_retired(&live) {
            return Ok(Outcome::Running(retired()));
        } else if let Some(outcome) = expired(attempt) {
            return Ok(outcome);
        } else if !attempt.new_first {
            return self.remove(pod, attempt).await;
        }
        Ok(if surge::retire(&live, attempt).await? {
            Outcome::Running(retired())
        } else {
            Outcome::NotStarted("the pod has just changed".to_owned())
        })
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        if handle.id() == RETIRED {
            return self.relieve(pod, attempt, false).await;
        }
        successor::outcome(pod, attempt, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        if handle.id() == RETIRED {
            return self.relieve(pod, attempt, true).await;
        }
        self.poll(pod, attempt, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Ok(match staying(pod, attempt).await? {
            None => evicted(),
            Some(live) if is_retired(&live) => Outcome::Running(retired()),
            Some(_) => Outcome::NotStarted("the pod was not evicted".to_owned()),
        })
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        require_controller(pod)
    }

    fn ignores_disruption_budgets(&self) -> bool {
        self.deletes
    }

    fn impact(&self) -> Impact {
        Impact::Restarts
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let evicts = (!self.deletes).then(|| rule("", &["pods/eviction"], &["create"]));
        [rule("", &["pods"], &["get", "patch", "delete"])].into_iter().chain(evicts).collect()
    }
}
