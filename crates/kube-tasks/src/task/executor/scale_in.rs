mod lowering;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use kube_tasks_core::format;
use kube_tasks_core::ledger::Goal;
use kube_tasks_core::planner::draft::Needy;
use kube_tasks_core::workload::{ordinals, split_name};

use self::lowering::{Lowering, Membership, UnlessLowered};
use super::AttemptTarget;
use crate::runtime::object::by_name;
use crate::runtime::timeout;
use crate::task::selection::{Selection, excuse, nothing_needed};
use crate::task::workloads::{self, STATEFUL_SET};
use crate::{Attempt, Candidates, Error, Guard, Result, Work};

/// Shrinks a StatefulSet one pod at a time, from the highest ordinal down.
///
/// For each pod it runs your decommission, lowers `replicas` by one, and waits for the pod to go.
/// An `OrderedReady` set removes no pod while a lower one is down, so no decommission begins then.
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
///
/// A pod whose decommission has begun is removed even if the owner has changed its mind meanwhile.
/// For a run, use the owner's generation as the key. The number of replicas needs
/// [`recurring`](crate::runs::DesiredRun::recurring), since the same number may be wanted again
/// later.
#[derive(Clone, Debug)]
#[must_use]
pub struct ScaleIn {
    replicas: u32,
    set: Option<String>,
    deletes_claims: bool,
}

impl ScaleIn {
    /// Leaves this many pods in the StatefulSet.
    pub fn to(replicas: u32) -> Self {
        Self { replicas, set: None, deletes_claims: false }
    }

    /// Names the StatefulSet. A target that has several needs this, and the task fails without it.
    pub fn of(self, set: impl Into<String>) -> Self {
        Self { set: Some(set.into()), ..self }
    }

    /// Once the set has let a pod go, also **deletes the claims of its `volumeClaimTemplates`**, of which there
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
    let ordinal = |pod: &Pod| split_name(&pod.name_any()).map(|(_, ordinal)| ordinal);
    let highest = pods.pending.iter().filter_map(|it| Some(split_name(it.name())?.1)).max();
    let why = |pod: &Pod| (ordinal(pod) < highest).then(|| "higher ordinals go first".to_owned());
    Ok(pods.sort_by_key(|pod| Reverse(ordinal(pod))).defer(why))
}

#[async_trait]
impl Selection for ScaleIn {
    async fn pods(&self, client: &Client, target: &AttemptTarget) -> Result<Needy> {
        let (mut sets, mut surplus) = (BTreeSet::new(), nothing_needed(Goal::Size));
        for pod in (target.pods)().await? {
            let set = split_name(&pod.name_any()).map(|(set, _)| set.to_owned());
            if set.as_ref().is_some_and(|set| sets.contains(set))
                || (self.set.is_some() && set != self.set)
            {
                continue;
            }
            let member = Membership::read(client, &pod).await;
            if let Some(Membership { wanted, .. }) = excuse(&mut surplus, pod.name_any(), member)? {
                let set = set.unwrap_or_default();
                let ordinals = wanted.start.saturating_add(self.replicas)..wanted.end;
                surplus.pods.extend(ordinals.map(|ordinal| format!("{set}-{ordinal}")));
                sets.insert(set);
            }
        }
        if sets.len() > 1 {
            let why = format!(
                "the target has the StatefulSets {}; name the one to shrink with ScaleIn::of",
                format::list(sets)
            );
            return Err(Error::terminal(why).once_due());
        }
        // A set that has shrunk to nothing has no pod to be found by.
        if let Some(set) = self.set.as_ref().filter(|_| sets.is_empty()) {
            let api =
                workloads::api(client, target.api.namespace().unwrap_or_default(), STATEFUL_SET);
            let found = timeout::api(api.list(&by_name(set))).await?;
            if found.iter().all(|set| !ordinals(&set.data).is_empty()) {
                return Err(
                    Error::terminal(format!("the target has no StatefulSet {set}")).once_due()
                );
            }
        }
        Ok(surplus)
    }

    /// A person may have skipped a higher pod, or scaled the set.
    async fn guard(&self, pod: &Pod, attempt: &Attempt) -> Result<Guard> {
        let member = Membership::read(attempt.client(), pod).await?;
        if !member.is_wanted() {
            return Ok(Guard::skip("the set has shrunk already"));
        }
        let obstacle = match member.obstacle() {
            None => member.awaited(attempt).await?,
            obstacle => obstacle,
        };
        Ok(obstacle.map_or_else(Guard::go, Guard::wait))
    }
}
