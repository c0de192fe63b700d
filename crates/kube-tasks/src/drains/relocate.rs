//! The last step of a hand-over: a restart, unless the pod would not leave its node by that.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{Api, ResourceExt};

use super::Roles;
use super::command::Lookup;
use crate::executors::{Handle, Impact};
use crate::runtime::lock::lock;
use crate::runtime::timeout;
use crate::{Attempt, Error, Outcome, PodExecutor, Restart, Result};

const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) struct Relocate(pub Lookup);

impl Relocate {
    async fn removes(&self, pod: &Pod, attempt: &Attempt) -> Result<bool> {
        let Some(node) = attempt.nodes.as_ref().and_then(|nodes| nodes.draining(pod)) else {
            return Ok(false);
        };
        let is_labelled = matches!(self.0.roles()?, Some(Roles::Label(key, value)) if pod.labels().get(&key) == Some(&value));
        let (is_pinned, uid) =
            (is_pinned(pod, node, attempt).await?, pod.uid().unwrap_or_default());
        Ok(lock(&self.0.owner()?.memory).moves.removes(node, &uid, is_pinned, is_labelled))
    }
}

#[async_trait]
impl PodExecutor for Relocate {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let stays =
            pod.uid().as_deref() == attempt.pod_uid() && pod.metadata.deletion_timestamp.is_none();
        if stays && !self.removes(pod, attempt).await.map_err(Error::before_effect)? {
            return Ok(Outcome::Succeeded);
        }
        Restart::new().start(pod, attempt).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        Restart::new().poll(pod, attempt, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        Restart::new().cancel(pod, attempt, handle).await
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
}

/// Whether the pod or one of its volumes asks for this very node.
async fn is_pinned(pod: &Pod, node: &str, attempt: &Attempt) -> Result<bool> {
    let Some(spec) = &pod.spec else { return Ok(false) };
    let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
    let required =
        affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let mut selector = spec.node_selector.iter().flatten();
    if selector.any(|(key, value)| key == HOSTNAME || value == node)
        || required.is_some_and(|it| names_only(it, node))
    {
        return Ok(true);
    }
    let (claims, volumes) = (
        attempt.api::<PersistentVolumeClaim>(),
        Api::<PersistentVolume>::all(attempt.client().clone()),
    );
    for source in spec.volumes.iter().flatten().filter_map(|it| it.persistent_volume_claim.as_ref())
    {
        let claim = timeout::api(claims.get_opt(&source.claim_name)).await?;
        let Some(name) = claim.and_then(|claim| claim.spec?.volume_name) else { continue };
        let volume = timeout::api(volumes.get_opt(&name)).await?;
        let required = volume.and_then(|volume| volume.spec?.node_affinity?.required);
        if required.is_some_and(|it| names_only(&it, node)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Drivers of local volumes have keys of their own, with the node's name as the value.
fn names_only(selector: &NodeSelector, node: &str) -> bool {
    selector.node_selector_terms.iter().all(|term| {
        let mut all = term.match_expressions.iter().chain(&term.match_fields).flatten();
        all.any(|it| it.operator == "In" && matches!(it.values.as_deref(), Some([only]) if only == node || it.key == HOSTNAME))
    })
}
