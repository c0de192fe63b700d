//! Reads the progress that either version of cass-operator left on a task.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks::executors::Handle;
use kube_tasks::status::Inherited;
use kube_tasks::{Recalled, annotations};
use serde::Deserialize;

use crate::crd::{CassandraTask, PodStatus, given};

pub const STATUS_LABEL: &str = "control.k8ssandra.io/status";

/// The pod annotation that cass-operator used before v1.29.
#[derive(Deserialize)]
struct OldRecord {
    id: Option<String>,
    status: Option<String>,
    handler: Option<String>,
    retries: Option<u32>,
}

impl From<OldRecord> for PodStatus {
    fn from(old: OldRecord) -> Self {
        Self {
            status: given(&old.status).unwrap_or("RUNNING").to_owned(),
            // The id of a blocking call is only the pod's index.
            job_id: old.id.filter(|_| old.handler.as_deref() == Some("management-api")),
            retries: old.retries,
            ..Self::default()
        }
    }
}

/// What cass-operator's label says of a task whose status says less, as after a restore.
pub fn recall(metadata: &ObjectMeta, from_status: Recalled) -> Option<Recalled> {
    let created = metadata.creation_timestamp.as_ref()?.0;
    // This operator sets the label too, and then the ledger knows more.
    let is_ours =
        metadata.annotations.as_ref().is_some_and(|it| it.contains_key(annotations::LEDGER));
    match (metadata.labels.as_ref()?.get(STATUS_LABEL)?.as_str(), from_status) {
        // How it ended is not known, so nothing may build on it.
        ("completed", Recalled::Fresh | Recalled::Foreign { .. }) if !is_ours => {
            Some(Recalled::ended(created, false))
        }
        ("active", Recalled::Fresh) => Some(Recalled::foreign(created)),
        _ => None,
    }
}

pub fn inherit(task: &CassandraTask, pod: &Pod) -> Option<Inherited> {
    let command = task.spec.jobs.as_ref()?.first()?.command.as_str();
    let Some(started) = task.status.as_ref().and_then(|status| status.start_time.as_ref()) else {
        // Its progress is lost, so any pod may have had its turn.
        return matches!(command, "replacenode" | "move" | "rebuild").then_some(Inherited::Unknown);
    };
    // A replaced pod takes its annotation with it, and may be gone before any status is written.
    let is_younger = pod.metadata.creation_timestamp.as_ref() >= Some(started);
    let may_be_successor = command == "replacenode" && is_younger;
    recorded(task, command, pod).or(may_be_successor.then_some(Inherited::Unknown))
}

fn recorded(task: &CassandraTask, command: &str, pod: &Pod) -> Option<Inherited> {
    let record = match task.status.as_ref()?.pod_statuses.get(&pod.name_any()) {
        Some(record) => record.clone(),
        None => {
            let old =
                pod.annotations().get(&format!("control.k8ssandra.io/job-{}", task.uid()?))?;
            let Ok(old) = serde_json::from_str::<OldRecord>(old) else {
                return Some(Inherited::Unknown);
            };
            old.into()
        }
    };
    let untouched = record.job_id.is_none() && record.retries.unwrap_or(0) == 0;
    Some(match (record.status.as_str(), command, given(&record.job_id)) {
        ("COMPLETED", ..) => Inherited::Succeeded,
        ("ERROR", ..) => Inherited::Failed(record.error.unwrap_or("it failed before".into())),
        ("WAITING", ..) if untouched => return None,
        // The pod may already be the replacement, whose volumes must not go.
        (_, "replacenode", _) => Inherited::Unknown,
        (_, "tsreload", _) | (_, _, None) => Inherited::Interrupted,
        (_, _, Some(job)) => Inherited::Running(Handle::new(job)),
    })
}
