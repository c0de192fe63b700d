mod lowering;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};

use self::lowering::{Lowering, Membership, UnlessLowered, split};
use super::AttemptTarget;
use crate::task::selection::Selection;
use crate::{Candidates, Guard, Result, Work};

/// Shrinks a StatefulSet one pod at a time, from the highest ordinal down.
///
/// For each pod it runs your decommission, lowers `replicas` by one, and waits for the pod to go.
/// The first failure stops it. If the set is small enough already, it succeeds at once. It never
/// raises `replicas`; [`RunReport::replicas`](crate::runs::RunReport::replicas) tells a reconciler
/// when it may.
///
/// The decommission counts as disruptive. Give it an `on_failure` to take the pod back into service:
/// that runs after a failure or a cancel before the lowering, and not once the set has shrunk.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// # use kube_tasks::{Attempt, ScaleIn, Work};
/// # let leave = |_: Pod, _: Attempt| async { Ok(()) };
/// # let rejoin = leave;
/// let decommission = Work::per_pod(leave).repeatable().on_failure(Work::per_pod(rejoin));
/// let work = ScaleIn::to(3).delete_claims().work(decommission);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ScaleIn {
    replicas: u32,
    deletes_claims: bool,
}

impl ScaleIn {
    /// Leaves this many pods in each of the target's StatefulSets.
    pub fn to(replicas: u32) -> Self {
        Self { replicas, deletes_claims: false }
    }

    /// Once a pod is gone, also **deletes the claims of its `volumeClaimTemplates`**, of which there
    /// may be six. Their UIDs are in the ledger before the lowering, and only those are deleted.
    pub fn delete_claims(self) -> Self {
        Self { deletes_claims: true, ..self }
    }

    /// The whole job, which begins with `decommission` on each pod.
    pub fn work(self, decommission: Work) -> Work {
        let lowering = Work::per_pod(Lowering { deletes_claims: self.deletes_claims });
        let work = decommission
            .disruptive()
            .wrap_on_failure(UnlessLowered)
            .then(lowering.named("scale in"));
        work.max_in_flight(1).stop_on_failure().choose_with(highest_first).selecting(Arc::new(self))
    }
}

async fn highest_first(pods: Candidates) -> Result<Candidates> {
    let ordinal = |pod: &Pod| split(&pod.name_any()).map(|(_, ordinal)| ordinal);
    let highest = pods.pending.iter().filter_map(|it| Some(split(it.name())?.1)).max();
    let why = |pod: &Pod| (ordinal(pod) < highest).then(|| "higher ordinals go first".to_owned());
    Ok(pods.sort_by_key(|pod| Reverse(ordinal(pod))).defer(why))
}

#[async_trait]
impl Selection for ScaleIn {
    async fn pods(&self, client: &Client, target: &AttemptTarget) -> Result<BTreeSet<String>> {
        let (mut sets, mut surplus) = (BTreeSet::new(), BTreeSet::new());
        for pod in (target.pods)().await? {
            if sets.insert(split(&pod.name_any()).map(|(set, _)| set.to_owned())) {
                let Membership { set, wanted, .. } = Membership::read(client, &pod).await?;
                let ordinals = wanted.start.saturating_add(self.replicas)..wanted.end;
                surplus.extend(ordinals.map(|ordinal| format!("{}-{ordinal}", set.name_any())));
            }
        }
        Ok(surplus)
    }

    /// A person may have skipped a higher pod, or scaled the set.
    async fn guard(&self, client: &Client, pod: &Pod) -> Result<Guard> {
        let member = Membership::read(client, pod).await?;
        Ok(match member.obstacle() {
            _ if !member.is_wanted() => Guard::skip("the set has shrunk already"),
            Some(why) => Guard::wait(why),
            None => Guard::go(),
        })
    }
}
