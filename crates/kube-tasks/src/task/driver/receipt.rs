//! The operator's note to its successors that it has admitted a run's work.
//!
//! An owner may want other work by the time that a new process finds a run in mid-pod. The note is a
//! ControllerRevision, which none of Kubernetes' roles for users can write. An owner has one for each
//! name of a run, so that no earlier run can be revived.

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::api::DynamicObject;
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::ledger::Plan;
use kube_tasks_core::runs;
use serde_json::json;

use super::task_handle::TaskHandle;
use crate::runtime::object::upsert;
use crate::runtime::timeout;
use crate::{Error, Result, Task, names};

const SEAL: &str = "kube-tasks.io/admitted";

/// Stands for this work in this Lease.
pub(super) fn seal(lease: &DynamicObject, plan: &Plan) -> String {
    names::digest(json!([lease.uid(), lease.data["spec"]["key"], plan.work()]).to_string())
}

fn place<T: Task>(task: &TaskHandle<T>) -> (Api<ControllerRevision>, String) {
    let (lease, spec) = (task.object(), &task.object().data["spec"]);
    let run = json!([lease.labels().get(runs::LABEL), spec["owner"]["name"], spec["name"]]);
    let api = Api::namespaced(task.engine.client.clone(), &task.state.id.namespace);
    (api, format!("kube-tasks-run-{}", names::digest(run.to_string())))
}

/// `None` if there is none, or the operator may not read it.
pub(super) async fn read<T: Task>(task: &TaskHandle<T>) -> Result<Option<String>> {
    let (api, name) = place(task);
    let found = timeout::api_unless(&[403, 404], api.get_metadata(&name)).await?;
    Ok(found.and_then(|found| found.annotations().get(SEAL).cloned()))
}

pub(super) async fn write<T: Task>(task: &TaskHandle<T>, plan: &Plan, seal: &str) -> Result<()> {
    let (api, name) = place(task);
    let mut owners = vec![json!(task.object().owner_ref(&task.engine.resource))];
    // A deletion in the foreground would take it before the run's cleanup, but for a second owner.
    let workload =
        plan.workloads.first().filter(|_| plan.target.key.namespace == task.state.id.namespace);
    owners.extend(workload.map(|workload| json!(workload.id)));
    let receipt: ControllerRevision = serde_json::from_value(json!({
        "metadata": {"name": name, "annotations": {SEAL: seal}, "ownerReferences": owners},
        "data": {},
        "revision": 0,
    }))?;
    let written = timeout::api_unless(&[403], upsert(&api, &receipt)).await;
    if written.map_err(Error::no_effect)?.is_none() {
        tracing::warn!(
            "without rights on controllerrevisions, this run stops in mid-pod if the operator \
             restarts and its owner then wants other work"
        );
    }
    Ok(())
}
