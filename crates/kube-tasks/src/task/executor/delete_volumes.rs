use async_trait::async_trait;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;

use super::pods::{expired, require_removable};
use super::{Attempt, Outcome, PodExecutor, successor};
use crate::executors::{Handle, Impact};
use crate::rbac::rule;
use crate::runtime::object::{controller_of, exactly};
use crate::runtime::timeout;
use crate::{Error, Result, Work};

/// How many UIDs fit a handle.
const MOST_CLAIMS: usize = 6;

/// Deletes a StatefulSet's pod **with the claims of its `volumeClaimTemplates`**, and is done when
/// an empty successor is available, as in a [`Restart`](super::Restart). Other claims that it
/// mounts are left alone.
///
/// The UIDs of the pod and of its claims, of which there may be six, are in the ledger before
/// anything is deleted, and only those UIDs are deleted. So no crash or retry harms the successor.
/// A cancel does not stop a replacement that has begun. The operator
/// needs `get` and `delete` on `pods` and `persistentvolumeclaims`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct DeletePodAndVolumes;

impl DeletePodAndVolumes {
    /// Deletes each pod with its volumes.
    pub fn new() -> Self {
        Self
    }

    /// Disruptive work that replaces each pod once. A crash never makes its outcome unknown.
    pub fn work(self) -> Work {
        Work::per_pod(self)
    }
}

/// Those that the StatefulSet makes anew. Any other may be shared, and would not come back.
fn claim_names(pod: &Pod) -> impl Iterator<Item = &String> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(|volume| {
        let name = &volume.persistent_volume_claim.as_ref()?.claim_name;
        (*name == format!("{}-{}", volume.name, pod.name_any())).then_some(name)
    })
}

/// A handle with the UIDs of the pod's claims, separated by commas.
pub(super) async fn record_claims(pod: &Pod, attempt: &Attempt) -> Result<Handle> {
    let claims = attempt.api::<PersistentVolumeClaim>();
    let mut uids = Vec::new();
    for name in claim_names(pod) {
        uids.extend(timeout::api(claims.get(name)).await.map_err(Error::before_effect)?.uid());
    }
    if uids.len() > MOST_CLAIMS {
        return Err(Error::terminal(format!("the pod has over {MOST_CLAIMS} volume claims")));
    }
    Ok(Handle::new(uids.join(",")).outliving_pod())
}

#[async_trait]
impl PodExecutor for DeletePodAndVolumes {
    // This only looks. The deletions are in `poll`, which comes after the handle is stored.
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        require_removable(pod, attempt)?;
        self.validate(pod)?;
        record_claims(pod, attempt).await.map(Outcome::Running)
    }

    async fn poll(&self, cached: &Pod, attempt: &Attempt, recorded: &Handle) -> Result<Outcome> {
        let pods = attempt.api::<Pod>();
        let claims = attempt.api::<PersistentVolumeClaim>();
        let Some(pod) = pods.get_opt(&cached.name_any()).await? else {
            return successor::outcome(cached, attempt, recorded).await;
        };
        let is_old = pod.metadata.uid.as_deref() == attempt.pod_uid();
        let doomed: Vec<&str> = recorded.id().split_terminator(',').collect();
        let mut intact = Vec::new();
        for name in claim_names(&pod) {
            intact.extend(claims.get_opt(name).await?.filter(|claim| {
                let ours = claim.uid().is_some_and(|uid| doomed.contains(&uid.as_str()));
                ours && claim.metadata.deletion_timestamp.is_none()
            }));
        }
        if !is_old && !intact.is_empty() {
            let why = "the pod was re-created on its old volumes, which were left alone";
            return Ok(Outcome::Failed(Error::terminal(why)));
        }
        let staying = is_old && pod.metadata.deletion_timestamp.is_none();
        // Once anything is deleted, there is no way back.
        if let Some(outcome) = expired(attempt).filter(|_| staying && intact.len() == doomed.len())
        {
            return Ok(outcome);
        }
        for claim in intact {
            claims.delete_opt(&claim.name_any(), &exactly(claim.uid())).await?;
        }
        if staying {
            pods.delete_opt(&pod.name_any(), &exactly(pod.uid())).await?;
        }
        successor::outcome(cached, attempt, recorded).await
    }

    async fn recover(&self, _: &Pod, _: &Attempt) -> Result<Outcome> {
        Ok(Outcome::NotStarted("nothing has been deleted".to_owned()))
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        if controller_of(&pod.metadata).is_none_or(|owner| owner.kind != "StatefulSet") {
            return Err(Error::terminal("no StatefulSet would bring the pod and its volumes back"));
        }
        Ok(())
    }

    fn impact(&self) -> Impact {
        Impact::Replaces
    }

    fn rules(&self) -> Vec<PolicyRule> {
        vec![rule("", &["pods", "persistentvolumeclaims"], &["get", "delete"])]
    }
}
