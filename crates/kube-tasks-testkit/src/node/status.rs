//! Pod statuses, as strategic merge patches so that other controllers' conditions stay.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::ADDRESS;

pub(super) fn is_running(pod: &Pod) -> bool {
    phase(pod) == Some("Running")
}

pub(super) fn is_finished(pod: &Pod) -> bool {
    matches!(phase(pod), Some("Succeeded" | "Failed"))
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(super) fn restarts(pod: &Pod) -> i32 {
    let containers =
        pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.map(|container| container.restart_count).max().unwrap_or(0)
}

pub(super) fn running(pod: &Pod, ready: bool, address: Option<Ipv4Addr>, now: &Time) -> Value {
    let mut status = status(pod, "Running", ready, now, |container, old| {
        let state = old.and_then(|old| old.state.as_ref()).filter(|state| state.running.is_some());
        container["state"] =
            state.map_or_else(|| json!({"running": {"startedAt": now}}), |state| json!(state));
    });
    if !is_running(pod) {
        let address = address.map_or_else(|| json!(ADDRESS), |address| json!(address));
        status["podIPs"] = json!([{"ip": address}]);
        status["podIP"] = address;
    }
    status
}

/// The containers exit, and restart at once if the pod's policy says so.
pub(super) fn exited(pod: &Pod, code: i32, now: &Time) -> Value {
    match (pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref()), code) {
        (Some("Never"), _) | (Some("OnFailure"), 0) => finished(pod, code, now),
        _ => restarted(pod, code, is_ready(pod), now),
    }
}

pub(super) fn restarted(pod: &Pod, code: i32, ready: bool, now: &Time) -> Value {
    status(pod, "Running", ready, now, |container, old| {
        container["state"] = json!({"running": {"startedAt": now}});
        container["lastState"] = terminated(old, code, now);
        container["restartCount"] = json!(old.map_or(0, |old| old.restart_count) + 1);
    })
}

/// What a scheduler says of a pod that no node takes, unless it has said so.
pub(super) fn unschedulable(pod: &Pod, now: &Time) -> Option<Value> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let said = conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"));
    let mut condition = condition("PodScheduled", false, now);
    condition["reason"] = json!("Unschedulable");
    condition["message"] = json!("every node has a taint that the pod does not tolerate");
    (!said).then(|| json!({"conditions": [condition]}))
}

pub(super) fn finished(pod: &Pod, code: i32, now: &Time) -> Value {
    status(pod, if code == 0 { "Succeeded" } else { "Failed" }, false, now, |container, old| {
        container["state"] = terminated(old, code, now);
        container["started"] = json!(false);
    })
}

fn status(
    pod: &Pod,
    phase: &str,
    ready: bool,
    now: &Time,
    fill: impl Fn(&mut Value, Option<&ContainerStatus>),
) -> Value {
    let old = pod.status.as_ref();
    let container_status = |container: &Container| {
        let mut statuses = old.into_iter().flat_map(|old| old.container_statuses.iter().flatten());
        let old = statuses.find(|status| status.name == container.name);
        let mut status = old.map_or_else(
            || json!({"name": container.name, "image": container.image, "imageID": "", "restartCount": 0}),
            |old| json!(old),
        );
        status["ready"] = json!(ready);
        status["started"] = json!(true);
        fill(&mut status, old);
        status
    };
    let mut conditions = Vec::new();
    if !is_running(pod) {
        conditions.push(condition("Initialized", true, now));
    }
    if !is_running(pod) || is_ready(pod) != ready {
        conditions
            .extend([condition("ContainersReady", ready, now), condition("Ready", ready, now)]);
    }
    json!({
        "phase": phase,
        "hostIP": ADDRESS,
        "startTime": old.and_then(|old| old.start_time.clone()).unwrap_or_else(|| now.clone()),
        "conditions": conditions,
        "containerStatuses": pod.spec.iter().flat_map(|spec| &spec.containers).map(container_status).collect::<Value>(),
    })
}

fn condition(kind: &str, holds: bool, now: &Time) -> Value {
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
}

fn terminated(old: Option<&ContainerStatus>, code: i32, now: &Time) -> Value {
    let started = old.and_then(|old| old.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    let reason = if code == 0 { "Completed" } else { "Error" };
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}})
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}
