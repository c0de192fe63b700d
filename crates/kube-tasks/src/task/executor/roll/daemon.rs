//! Replaces a DaemonSet's pod. Its successor has another name, and is known by its node.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks_core::planner::Successor;

use super::unless_overtaken;
use crate::error::Kind;
use crate::runtime::object::controller_of;
use crate::task::executor::pods::{beside, expired, is_leaving};
use crate::task::executor::restart::remove;
use crate::task::executor::successor::waiting;
use crate::task::target::ready_since;
use crate::{Attempt, Error, Handle, Outcome, Restart, Result, Target};

/// `SET/NODE`, if the pod is a DaemonSet's. It is stored before the pod is told to go.
pub(super) fn handle(pod: &Pod) -> Option<Handle> {
    let set = controller_of(&pod.metadata).filter(|owner| owner.kind == "DaemonSet")?;
    Some(Handle::new(format!("{}/{}", set.name, node_of(pod)?)).outliving_pod())
}

pub(super) fn is_daemon(pod: &Pod, attempt: &Attempt) -> bool {
    handle(pod).is_some() || matches!(attempt.successor, Some(Successor::Never(_)))
}

/// Until a pod is scheduled, only its affinity names its node.
fn node_of(pod: &Pod) -> Option<&String> {
    let spec = pod.spec.as_ref()?;
    spec.node_name.as_ref().or_else(|| {
        let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
        let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
        required
            .node_selector_terms
            .first()?
            .match_fields
            .as_ref()?
            .first()?
            .values
            .as_ref()?
            .first()
    })
}

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    handle: &'a Handle,
    set: &'a str,
    node: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(handle: &'a Handle) -> Option<Self> {
        handle.id().split_once('/').map(|(set, node)| Self { handle, set, node })
    }

    pub async fn replace(
        &self,
        restart: &Restart,
        old: &Pod,
        attempt: &Attempt,
    ) -> Result<Outcome> {
        if is_leaving(old, attempt).await? {
            return self.await_successor(old, attempt).await;
        }
        if let Some(outcome) = expired(attempt) {
            return Ok(outcome);
        }
        match remove(restart, old, attempt).await {
            Ok(Outcome::Running(_)) => Ok(Outcome::Running(self.handle.clone())),
            Err(error) if error.kind == Kind::Terminal => Ok(Outcome::Failed(error)),
            refused => refused,
        }
    }

    async fn await_successor(&self, old: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let (Self { handle, node, .. }, now) = (*self, Timestamp::now());
        let Some(set) = beside::<DaemonSet>(old, attempt).get_opt(self.set).await? else {
            return Ok(Outcome::Failed(Error::terminal("the DaemonSet was deleted")));
        };
        let own = ListParams::default().labels_from(&set.selector()?);
        let mut pods = beside::<Pod>(old, attempt).list(&own).await?.items;
        pods.retain(|pod| set.owns(&pod.metadata));
        let on_node = || pods.iter().filter(|pod| node_of(pod).is_some_and(|it| it == node));
        let Some(new) = on_node().find(|pod| pod.uid().as_deref() != attempt.pod_uid()) else {
            return Ok(match on_node().next() {
                Some(old) => waiting(&Successor::NotYet, old, attempt, handle),
                None if Some(pods.len()) >= set.expected_pods() => {
                    Outcome::Skipped(format!("its DaemonSet wants no pod on {node} any more"))
                }
                None => waiting(&Successor::Missing { behind: None }, old, attempt, handle),
            });
        };
        let available = ready_since(new).and_then(|at| set.available_at(&new.metadata, at));
        if available.is_some_and(|at| at <= now) {
            return Ok(Outcome::Succeeded);
        }
        Ok(unless_overtaken(waiting(&Successor::Unavailable, new, attempt, handle), new, attempt)
            .await)
    }
}
