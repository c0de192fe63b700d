//! The command of the run: the author's steps, and then the move, on the pods that hold a drain.

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::{Client, ResourceExt};
use kube_tasks_core::ledger::Goal;
use kube_tasks_core::planner::draft::Needy;

use super::Roles;
use super::owners::{Key, Owners};
use super::relocate::{Relocate, draining, release};
use crate::pods::is_ready;
use crate::rbac::rule;
use crate::runs::Run;
use crate::runtime::lock::lock;
use crate::status::Counts;
use crate::task::executor::AttemptTarget;
use crate::task::selection::{Selection, nothing_needed};
use crate::{
    Attempt, Command, Context, Error, Gate, Guard, PodExecutor, Restart, Result, Target, Work,
    with_state,
};

pub(crate) struct HandOver<C> {
    pub steps: C,
    pub owners: Arc<Owners>,
}

/// Finds the owner anew at each call, since a run may resume before the reconciler has spoken.
#[derive(Clone)]
pub(super) struct Lookup {
    owners: Arc<Owners>,
    key: Key,
}

impl Lookup {
    pub fn owner(&self) -> Result<Arc<super::owners::Owner>> {
        self.owners
            .get(&self.key)
            .ok_or_else(|| Error::no_effect("the owner's reconciler has yet to ask for a hold"))
    }

    pub fn roles(&self) -> Result<Option<Roles>> {
        Ok(lock(&self.owner()?.wish).hold.roles.clone())
    }

    pub fn is_labelled(&self, pod: &Pod) -> Result<bool> {
        let Some(Roles::Label(key, value)) = self.roles()? else { return Ok(false) };
        Ok(pod.labels().get(&key) == Some(&value))
    }

    /// Whether a pod on `node` that has had its steps is known to need them again.
    pub async fn leads(&self, pod: &Pod, node: &str) -> Result<bool> {
        if let Some(Roles::Asked(needs_hand_over)) = self.roles()? {
            return needs_hand_over(pod.clone()).await;
        }
        let (owner, uid) = (self.owner()?, pod.uid().unwrap_or_default());
        Ok(self.is_labelled(pod)? && lock(&owner.memory).moves.was_unlabelled(node, &uid))
    }
}

#[async_trait]
impl<G: Target, C: Command<Run<G>, Args = ()>> Command<Run<G>> for HandOver<C> {
    type Args = ();

    async fn work(&self, cx: &Context<Run<G>>, (): ()) -> Result<Work> {
        let key = (cx.task().namespace().unwrap_or_default(), cx.task().owner().to_owned());
        let (lookup, steps) =
            (Lookup { owners: self.owners.clone(), key }, self.steps.work(cx, ()).await?);
        if let Ok(owner) = lookup.owner() {
            lock(&owner.memory).moves.is_repeatable = steps.is_repeatable();
        }
        let guarded = |step: Work| step.guard(with_state(&lookup, has_handed_over));
        let release =
            Work::per_pod(with_state(&lookup, release)).named("release").repeatable().disruptive();
        let relocate = Work::per_pod(Relocate(lookup.clone())).named("move").repair();
        Ok(steps.then(guarded(release)).then(guarded(relocate)).selecting(Arc::new(lookup)))
    }

    async fn validate(&self, cx: &Context<Run<G>>, (): &()) -> Result<()> {
        self.steps.validate(cx, &()).await
    }

    async fn gate(&self, cx: &Context<Run<G>>, (): &(), next: Option<&Pod>) -> Result<Gate> {
        self.steps.gate(cx, &(), next).await
    }

    async fn before(&self, cx: &Context<Run<G>>, (): &()) -> Result<()> {
        self.steps.before(cx, &()).await
    }

    async fn after(&self, cx: &Context<Run<G>>, (): &(), pods: Counts) -> Result<()> {
        self.steps.after(cx, &(), pods).await
    }

    fn has_hooks(&self) -> bool {
        self.steps.has_hooks()
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let budgets = ["list", "watch", "create", "update", "patch", "delete"];
        let own = vec![
            rule("policy", &["poddisruptionbudgets"], &budgets),
            rule("", &["persistentvolumeclaims"], &["get"]),
            rule("", &["persistentvolumes"], &["get"]),
            rule("", &["nodes"], &["list", "watch"]),
        ];
        [self.steps.rules(), Restart::new().rules(), own].concat()
    }
}

async fn has_handed_over(lookup: Lookup, pod: Pod, attempt: Attempt) -> Result<Guard> {
    let Some(node) = draining(&pod, &attempt) else { return Ok(Guard::go()) };
    // Unlike a broken pod's silence, this error must not let the step go.
    lookup.owner()?;
    match lookup.leads(&pod, node).await {
        Ok(true) => Ok(Guard::start_over("it still needs a hand-over")),
        Err(error) if is_ready(&pod) => Err(error),
        _ => Ok(Guard::go()),
    }
}

#[async_trait]
impl Selection for Lookup {
    async fn pods(&self, _: &Client, _: &AttemptTarget) -> Result<Needy> {
        Ok(Needy { pods: lock(&self.owner()?.memory).moves.plan(), ..nothing_needed(Goal::Drain) })
    }

    async fn guard(&self, pod: &Pod, attempt: &Attempt) -> Result<Guard> {
        Ok(if pod.metadata.deletion_timestamp.is_some() {
            Guard::skip("it is being replaced already")
        } else if let Some(node) = draining(pod, attempt) {
            if let Ok(owner) = self.owner() {
                lock(&owner.memory).moves.note_beginning(node, &pod.uid().unwrap_or_default());
            }
            Guard::go()
        } else {
            Guard::skip("it is on no node that is being drained")
        })
    }
}
