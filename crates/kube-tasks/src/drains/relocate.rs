//! The steps that follow a hand-over. They take the pod off its node, unless it would come back there.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{Api, ResourceExt};
use kube_tasks_core::drain::Leaver;
use kube_tasks_core::time::after;
use serde_json::json;

use super::command::Lookup;
use crate::executors::{Handle, Impact};
use crate::pods::is_ready;
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::runtime::object::{controller_of, merge};
use crate::runtime::timeout;
use crate::task::executor::pods::staying;
use crate::{Attempt, Error, Outcome, PodExecutor, Restart, Result};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// The label of a pod that is in no budget. Its value is the Unix time at which that ends.
pub(crate) const RELEASED: &str = "kube-tasks.io/released";
/// kubectl tries an eviction every five seconds, and the cluster autoscaler every ten.
const OFFER: Duration = Duration::from_secs(12);
/// How long a pod on offer may take to say whether it leads again.
const ANSWER: Duration = Duration::from_secs(2);

/// Lets the drain evict the pod. Drains evict by name until that works, so one that found the pod
/// replaced would evict its successor too.
pub(super) async fn release(lookup: Lookup, pod: Pod, attempt: Attempt) -> Result<()> {
    let keeps_name = controller_of(&pod.metadata).is_some_and(|it| it.kind != "ReplicaSet");
    let Some(node) = draining(&pod, &attempt).filter(|_| keeps_name) else { return Ok(()) };
    if !removes(&lookup, &pod, node, &attempt).await.map_err(Error::before_effect)? {
        return Ok(());
    }
    lock(&lookup.owner()?.memory).moves.note_removal(node, &pod.uid().unwrap_or_default());
    let label = async |value: Option<String>| {
        let patch = json!({"metadata": {"uid": pod.uid(), "labels": {RELEASED: value}}});
        // The last two say that the pod is another by now.
        timeout::api_unless(&[404, 409, 422], merge(&attempt.api::<Pod>(), &pod.name_any(), patch))
            .await
    };
    let until = after(now(), OFFER);
    label(Some((until.as_second() + 1).to_string())).await?;
    let is_over = || async {
        let Some(metadata) = staying(&pod, &attempt).await?.filter(|_| now() < until) else {
            return Ok(Some(()));
        };
        // The next step's guard then starts over.
        let live = Pod { metadata, ..pod.clone() };
        let leads = timeout::within(ANSWER, lookup.leads(&live, node)).await;
        Ok(matches!(leads, Ok(true)).then_some(()))
    };
    let waited = attempt.until("the drain's eviction", is_over).await;
    label(None).await?;
    waited
}

pub(super) fn draining<'p>(pod: &'p Pod, attempt: &Attempt) -> Option<&'p str> {
    attempt.nodes.as_ref()?.draining(pod)
}

async fn removes(lookup: &Lookup, pod: &Pod, node: &str, attempt: &Attempt) -> Result<bool> {
    let leaver = Leaver {
        is_pinned: is_pinned(pod, node, attempt).await?,
        is_labelled: lookup.is_labelled(pod)?,
        is_broken: !is_ready(pod),
    };
    Ok(lock(&lookup.owner()?.memory).moves.removes(node, &pod.uid().unwrap_or_default(), leaver))
}

/// Restarts a pod that no drain has taken.
pub(super) struct Relocate(pub Lookup);

#[async_trait]
impl PodExecutor for Relocate {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        if staying(pod, attempt).await.map_err(Error::before_effect)?.is_some() {
            let Some(node) = draining(pod, attempt) else { return Ok(Outcome::Succeeded) };
            let removes =
                removes(&self.0, pod, node, attempt).await.map_err(Error::before_effect)?;
            let (owner, uid) = (self.0.owner()?, pod.uid().unwrap_or_default());
            if !removes {
                lock(&owner.memory).moves.note_stay(node, &uid);
                return Ok(Outcome::Succeeded);
            }
            lock(&owner.memory).moves.note_removal(node, &uid);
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
    let claims = attempt.api::<PersistentVolumeClaim>();
    let volumes = Api::<PersistentVolume>::all(attempt.client().clone());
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
