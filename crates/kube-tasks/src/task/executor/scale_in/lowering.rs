//! Takes the last pod off a StatefulSet.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::time::between;
use kube_tasks_core::workload::{is_ordered, ordinals, split_name};
use serde_json::json;

use crate::executors::{Handle, Impact};
use crate::pods::is_ready;
use crate::rbac::rule;
use crate::runtime::object::{at_version_of, controller_of, exactly, merge};
use crate::runtime::timeout;
use crate::task::executor::delete_volumes::record_claims;
use crate::task::executor::pods::expired;
use crate::task::executor::successor::PATIENCE;
use crate::task::workloads::{self, STATEFUL_SET};
use crate::{Attempt, Error, Outcome, PodExecutor, Result};

/// A pod's place in its StatefulSet, by a live read. The pod need not exist.
pub(super) struct Membership {
    pub set: DynamicObject,
    pub wanted: Range<u32>,
    ordinal: u32,
}

impl Membership {
    pub async fn read(client: &Client, pod: &Pod) -> Result<Self> {
        let name = pod.name_any();
        let of_a_set = controller_of(&pod.metadata).is_none_or(|owner| owner.kind == "StatefulSet");
        let Some((set, ordinal)) = split_name(&name).filter(|_| of_a_set) else {
            return Err(Error::terminal(format!("pod {name} belongs to no StatefulSet")));
        };
        let sets = workloads::api(client, &pod.namespace().unwrap_or_default(), STATEFUL_SET);
        let set = timeout::api(sets.get(set)).await?;
        let wanted = ordinals(&set.data);
        Ok(Self { set, wanted, ordinal })
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.contains(&self.ordinal)
    }

    /// Why one replica less would remove another pod.
    pub fn obstacle(&self) -> Option<String> {
        let last = self.wanted.end.saturating_sub(1);
        (last > self.ordinal).then(|| format!("{}-{last} has to go first", self.set.name_any()))
    }

    /// Why the set would not remove the pod, even with one replica less.
    pub async fn awaited(&self, attempt: &Attempt) -> Result<Option<String>> {
        if !is_ordered(&self.set.data) {
            return Ok(None);
        }
        let is_lower = |pod: &Pod| {
            let name = pod.name_any();
            split_name(&name).is_some_and(|(set, n)| set == self.set.name_any() && n < self.ordinal)
        };
        let down = attempt.pods().await?.into_iter().find(|pod| is_lower(pod) && !is_ready(pod));
        Ok(down.map(|down| {
            let down = down.name_any();
            format!("its StatefulSet is OrderedReady, and would not remove it while {down} is down")
        }))
    }

    fn claim_names(&self) -> impl Iterator<Item = String> {
        let templates =
            self.set.data["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
        let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
        names.map(|name| format!("{name}-{}-{}", self.set.name_any(), self.ordinal))
    }
}

/// `start` only looks. The effects are in `poll`, which comes after the handle is stored.
pub(super) struct Lowering {
    pub deletes_claims: bool,
}

async fn lower(member: &Membership, attempt: &Attempt) -> Result<Option<Outcome>> {
    if let Some(why) = member.obstacle() {
        return Ok(Some(Outcome::Failed(Error::terminal(format!("the set has grown, so {why}")))));
    }
    if let Some(outcome) = expired(attempt) {
        return Ok(Some(outcome));
    }
    let replicas = member.ordinal - member.wanted.start;
    let patch = at_version_of(&member.set.metadata, json!({"spec": {"replicas": replicas}}));
    let sets: Api<StatefulSet> = attempt.api();
    // After a conflict the next poll reads the set again.
    timeout::api_unless(&[409], merge(&sets, &member.set.name_any(), patch)).await?;
    Ok(None)
}

async fn await_removal(
    member: &Membership,
    pod: &Pod,
    attempt: &Attempt,
    recorded: &Handle,
) -> Result<Outcome> {
    // Kubernetes keeps a claim until its pod is gone, which this attempt may not live to see.
    let (claims, doomed) = (attempt.api::<PersistentVolumeClaim>(), recorded.id());
    for name in member.claim_names().filter(|_| !doomed.is_empty()) {
        let claim = claims.get_metadata_opt(&name).await?.map(|claim| claim.metadata);
        let uid =
            claim.filter(|claim| claim.deletion_timestamp.is_none()).and_then(|claim| claim.uid);
        if doomed.split(',').any(|it| Some(it) == uid.as_deref()) {
            claims.delete_opt(&name, &exactly(uid)).await?;
        }
    }
    if attempt.api::<Pod>().get_metadata_opt(&pod.name_any()).await?.is_some() {
        let (why, now) =
            ("the set has shrunk, but the pod is still there".to_owned(), Timestamp::now());
        return Ok(if attempt.deadline() <= now {
            Outcome::Failed(Error::terminal(why))
        } else if between(attempt.began, now) > PATIENCE {
            Outcome::Stuck(recorded.clone(), why)
        } else {
            Outcome::Running(recorded.clone())
        });
    }
    Ok(Outcome::Succeeded)
}

#[async_trait]
impl PodExecutor for Lowering {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Ok(Outcome::Running(if self.deletes_claims {
            record_claims(pod, attempt).await?
        } else {
            Handle::new("").outliving_pod()
        }))
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, recorded: &Handle) -> Result<Outcome> {
        let member = Membership::read(attempt.client(), pod).await?;
        if !member.is_wanted() {
            return await_removal(&member, pod, attempt, recorded).await;
        }
        Ok(lower(&member, attempt).await?.unwrap_or_else(|| Outcome::Running(recorded.clone())))
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, recorded: &Handle) -> Result<Outcome> {
        let member = Membership::read(attempt.client(), pod).await?;
        if member.is_wanted() {
            return Ok(Outcome::Failed(Error::terminal("stopped before the set was lowered")));
        }
        await_removal(&member, pod, attempt, recorded).await
    }

    async fn recover(&self, _: &Pod, _: &Attempt) -> Result<Outcome> {
        Ok(Outcome::NotStarted("the set was not lowered".to_owned()))
    }

    fn impact(&self) -> Impact {
        Impact::Disrupts
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let claims = rule("", &["persistentvolumeclaims"], &["get", "delete"]);
        let always =
            [rule("", &["pods"], &["get"]), rule("apps", &["statefulsets"], &["get", "patch"])];
        always.into_iter().chain(self.deletes_claims.then_some(claims)).collect()
    }
}

/// Cleanup that would take a pod back into service, which is wrong once its set has let it go.
pub(super) struct UnlessLowered(pub Arc<dyn PodExecutor>);

#[async_trait]
impl PodExecutor for UnlessLowered {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        if Membership::read(attempt.client(), pod).await.map_err(Error::before_effect)?.is_wanted()
        {
            return self.0.start(pod, attempt).await;
        }
        Ok(Outcome::Skipped("the set has shrunk".to_owned()))
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.poll(pod, attempt, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.cancel(pod, attempt, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.recover(pod, attempt).await
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        self.0.validate(pod)
    }

    fn rules(&self) -> Vec<PolicyRule> {
        self.0.rules()
    }
}
