//! Turns a user's spec into the Job of one attempt on one pod.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec,
};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use kube_tasks_core::jobs::replacement_policy;
use kube_tasks_core::ledger::Scope;
use serde_json::{Value, json};

use super::{ATTEMPT, RunJob, job_name};
use crate::runtime::malformed;
use crate::runtime::object::controller_of;
use crate::{Attempt, Error, Result, names};

/// The Job's own deadline is for when the operator is down, so it comes after the attempt's.
const DEADLINE_MARGIN_SECONDS: i64 = 60;

pub(super) fn build(executor: &RunJob, pod: &Pod, attempt: &Attempt) -> Result<Value> {
    let written = (executor.spec)(pod);
    let mut spec: JobSpec = malformed::parse(&written)
        .map_err(|error| Error::terminal(error).context("the Job's spec is malformed"))?;
    if spec.completions == Some(0) {
        return Err(Error::terminal("the Job's completions is 0, so it would run nothing"));
    }
    let understood = json!(spec);
    let label = (ATTEMPT.to_owned(), names::label_value(attempt.key()));
    let metadata = spec.template.metadata.get_or_insert_default();
    metadata.labels.get_or_insert_default().extend([label.clone()]);

    let worker = spec.template.spec.get_or_insert_default();
    worker.restart_policy.get_or_insert_with(|| "Never".to_owned());
    let has_pod = attempt.scope != Scope::Target;
    if has_pod {
        place(worker, pod, executor.same_node)?;
    }

    spec.backoff_limit.get_or_insert(0);
    spec.pod_replacement_policy = Some(replacement_policy(&spec).to_owned());
    spec.ttl_seconds_after_finished = None;
    let left = attempt.deadline().duration_since(Timestamp::now()).as_secs().max(0);
    spec.active_deadline_seconds.get_or_insert(left + DEADLINE_MARGIN_SECONDS);

    let metadata = ObjectMeta {
        name: Some(job_name(pod, attempt)),
        labels: Some([label].into()),
        owner_references: attempt.owner.clone().or(pod.owner_ref(&())).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let mut job = json!(Job { metadata, spec: Some(spec), status: None });
    keep_unknown(&written, &understood, &mut job["spec"]);
    if has_pod {
        describe_target(&mut job["spec"]["template"]["spec"], pod);
    }
    Ok(job)
}

/// Puts back the fields that were `written` and not `understood`, for the API server to judge.
fn keep_unknown(written: &Value, understood: &Value, built: &mut Value) {
    match (written, built) {
        (Value::Object(written), Value::Object(built)) => {
            for (key, value) in written.iter().filter(|(_, value)| !value.is_null()) {
                match (understood.get(key), built.get_mut(key)) {
                    (None, _) => drop(built.insert(key.clone(), value.clone())),
                    (Some(understood), Some(built)) => keep_unknown(value, understood, built),
                    (Some(_), None) => {}
                }
            }
        }
        (Value::Array(written), Value::Array(built)) => {
            for (index, (value, built)) in written.iter().zip(built).enumerate() {
                keep_unknown(value, &understood[index], built);
            }
        }
        _ => {}
    }
}

/// The pod's anti-affinity is left out, since it usually forbids the very node that it runs on.
fn place(worker: &mut PodSpec, pod: &Pod, same_node: bool) -> Result<()> {
    let target =
        pod.spec.as_ref().ok_or_else(|| Error::no_effect("the pod is gone").for_lack_of_pod())?;
    let is_daemon = controller_of(&pod.metadata).is_some_and(|owner| owner.kind == "DaemonSet");
    let tolerations = worker.tolerations.get_or_insert_default();
    tolerations.extend(target.tolerations.iter().flatten().cloned());
    let affinity = &mut worker.affinity.get_or_insert_default().node_affinity;
    if !same_node {
        let mut inherited = target.affinity.clone().and_then(|it| it.node_affinity);
        // A DaemonSet replaces what its template requires with the name of one node.
        if let Some(inherited) = inherited.as_mut().filter(|_| is_daemon) {
            inherited.required_during_scheduling_ignored_during_execution = None;
        }
        *affinity = affinity.take().or(inherited);
        worker.node_selector = worker.node_selector.take().or(target.node_selector.clone());
        return Ok(());
    }
    // `nodeName` would bypass the scheduler, which says why a pod does not fit.
    let node = target.node_name.clone().ok_or_else(|| Error::no_effect("the pod has no node"))?;
    let is_node = NodeSelectorRequirement {
        key: "metadata.name".to_owned(),
        operator: "In".to_owned(),
        values: Some(vec![node]),
    };
    let term = NodeSelectorTerm { match_fields: Some(vec![is_node]), match_expressions: None };
    affinity.get_or_insert_default().required_during_scheduling_ignored_during_execution =
        Some(NodeSelector { node_selector_terms: vec![term] });
    Ok(())
}

fn describe_target(worker: &mut Value, pod: &Pod) {
    let facts = [
        ("TARGET_POD_NAME", Some(pod.name_any())),
        ("TARGET_POD_IP", pod.status.as_ref().and_then(|status| status.pod_ip.clone())),
        ("TARGET_NODE_NAME", pod.spec.as_ref().and_then(|spec| spec.node_name.clone())),
    ];
    let facts = facts.map(|(name, value)| json!({"name": name, "value": value}));
    for list in ["containers", "initContainers"] {
        for container in worker.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            // First, so that the container's own variables can refer to them.
            let own = container["env"].as_array().into_iter().flatten();
            container["env"] = facts.iter().chain(own).cloned().collect();
        }
    }
}
