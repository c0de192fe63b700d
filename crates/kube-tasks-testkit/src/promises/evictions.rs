//! Counts, after each eviction, the evicted pods of its target that are still down.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use kube_tasks_core::ledger::Run;

use super::{Promise, Promises};
use crate::Request;
use crate::proxy::lock;

/// What an eviction must be held against.
struct Budget {
    task: String,
    most: usize,
    /// The names and the old UIDs of the other pods that running tasks have evicted.
    earlier: Vec<(String, String)>,
}

pub(super) async fn check(promises: Promises, client: Option<Client>, request: Request) {
    let Some((client, namespace)) = client.zip(request.namespace.as_ref()) else { return };
    let Some(Budget { task, most, earlier }) = note(&promises, &request) else { return };
    let (pods, mut down) = (Api::<Pod>::namespaced(client, namespace), BTreeSet::new());
    for (name, old_uid) in earlier {
        let is_back = |pod: &Pod| pod.metadata.uid.as_ref() != Some(&old_uid) && is_ready(pod);
        if pods.get_opt(&name).await.is_ok_and(|pod| !pod.as_ref().is_some_and(is_back)) {
            down.insert(name);
        }
    }
    let message = || format!("{task}: it evicted a pod while {down:?} were down");
    lock(&promises.0).require(Promise::LimitsHold, down.len() < most, message);
}

fn note(promises: &Promises, request: &Request) -> Option<Budget> {
    let name =
        request.name.as_ref().filter(|_| request.subresource.as_deref() == Some("eviction"))?;
    let uid = request.body["deleteOptions"]["preconditions"]["uid"].as_str()?;
    let works_on_it =
        |run: &Run| run.slots.values().any(|slot| slot.pod_uid.as_deref() == Some(uid));
    let mut state = lock(&promises.0);
    let disrupts =
        |run: &Run| run.plan.job(run.job()).is_some_and(|(job, _)| job.disruptive && !job.repair);
    let history = state
        .tasks
        .values_mut()
        .find(|task| task.active().is_some_and(|run| works_on_it(run) && disrupts(run)))?;
    history.evicted.insert(name.clone(), uid.to_owned());
    let (task, run) = (history.name.clone(), history.active()?);
    let (target, pods) = (run.plan.target.uid.clone(), run.states.as_slice().len());
    let most = history.rules.as_ref()?.max_unavailable.of(pods);
    let beside = state
        .tasks
        .values()
        .filter(|other| other.active().is_some_and(|run| run.plan.target.uid == target));
    let earlier = beside.flat_map(|other| other.evicted.clone()).filter(|(other, _)| other != name);
    Some(Budget { task, most, earlier: earlier.collect() })
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
