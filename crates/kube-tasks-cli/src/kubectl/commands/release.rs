//! `release`

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kube_tasks::annotations::CANCEL;
use kube_tasks_core::format;
use kube_tasks_core::well_known::{FINALIZER, TICK_FINALIZER};
use serde_json::json;

use crate::kubectl::cluster::find::{self, Namespaces};
use crate::kubectl::cluster::session::{FIELD_MANAGER, Session};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::snapshot::TaskSnapshot;

const TRIES: usize = 5;

/// `tasks` is `KIND` or `KIND/NAME`. The tasks of other kinds may have operators that still run.
pub async fn release(session: &Session, tasks: &str, namespaces: Namespaces) -> Result<()> {
    let mut tasks = if tasks.contains('/') {
        vec![find::one(session, tasks).await?]
    } else {
        find::all(session, Some(tasks), namespaces, None).await?.0
    };
    tasks.retain(|task| task.object.finalizers().iter().any(|name| is_ours(name)));
    if tasks.is_empty() {
        session.say("No task is held by its operator");
    }
    let mut held = Vec::new();
    for task in tasks {
        let (name, namespace) = (task.reference(), task.object.namespace().unwrap_or_default());
        let task = match free(session, task).await {
            Ok(task) => task,
            Err(failure) => {
                held.push(format!("{name} in {namespace} is not released: {failure}"));
                continue;
            }
        };
        let pods = task.progress().pods();
        let open: Vec<_> =
            pods.iter().filter(|pod| pod.since.is_some()).map(|pod| pod.name).collect();
        let warning = (!open.is_empty()).then(|| {
            format!("; work may go on, and nothing will be cleaned up, on {}", format::list(open))
        });
        session.say(format!("{name} in {namespace} released{}", warning.unwrap_or_default()));
        session.show(&task.object)?;
    }
    if held.is_empty() { Ok(()) } else { fail(held.join("; ")) }
}

fn is_ours(finalizer: &str) -> bool {
    [FINALIZER, TICK_FINALIZER].contains(&finalizer)
}

/// Returns the task as it was just before. It is abandoned too, or a later operator would resume it.
async fn free(session: &Session, mut task: TaskSnapshot) -> Result<TaskSnapshot> {
    let (name, namespace) = (task.object.name_any(), task.object.namespace().unwrap_or_default());
    let api = Api::<DynamicObject>::namespaced_with(session.client.clone(), &namespace, &task.kind);
    let params =
        PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
    for _ in 0..TRIES {
        let others: Vec<_> =
            task.object.finalizers().iter().filter(|name| !is_ours(name)).collect();
        let mut metadata =
            json!({"resourceVersion": task.object.resource_version(), "finalizers": others});
        if task.end.is_none() {
            metadata["annotations"] = json!({CANCEL: "abandon"});
        }
        match session
            .call(api.patch(&name, &params, &Patch::Merge(json!({"metadata": metadata}))))
            .await
        {
            Err(failure) if failure.code == Some(409) => {}
            Err(failure) if failure.code != Some(404) => return Err(failure),
            _ => return Ok(task),
        }
        match session.call(api.get_opt(&name)).await?.filter(|live| live.uid() == task.object.uid())
        {
            Some(live) => task = TaskSnapshot::new(&task.kind, live),
            None => return Ok(task),
        }
    }
    fail("it keeps changing, so its operator still runs; cancel it instead")
}
