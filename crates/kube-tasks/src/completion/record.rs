//! A delivery as it is kept on its Job.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks_core::completion::{DELIVERY, Delivery, FINALIZER, REDELIVER, State};
use serde_json::{Value, json};

use crate::runtime::object::has_finalizer;
use crate::{AnnotationStore, Error, Result};

static STORE: AnnotationStore<Delivery> = AnnotationStore::new("kube-tasks.io/completion");

pub(super) fn read(job: &Job) -> Result<Option<Delivery>> {
    let stored = STORE.read(&job.metadata)?;
    Ok(stored.filter(|delivery| Some(&delivery.job) == job.metadata.uid.as_ref()))
}

/// The merge patch that stores `next` with all that follows from it, if `job` is still current.
pub(super) fn patch(
    job: &Job,
    stored: Option<&Delivery>,
    next: &Delivery,
    delivered_labels: &[(String, String)],
) -> Result<Value> {
    let mut encoded = ObjectMeta::default();
    STORE.attach(&mut encoded, next)?;
    // The API server lets no finalizer be added during a deletion.
    let may_hold = is_held(job) || job.metadata.deletion_timestamp.is_none();
    let mut patch = hold(job, may_hold && next.state == State::Pending)?;
    let metadata = &mut patch["metadata"];
    metadata["annotations"] = json!(encoded.annotations);
    metadata["annotations"][REDELIVER] = Value::Null;
    metadata["labels"] = json!({DELIVERY: next.state.label()});
    for (key, value) in delivered_labels.iter().filter(|_| next.state == State::Delivered) {
        metadata["labels"][key] = json!(value);
    }

    // Each only once, so as not to fight an owner that puts the field back.
    let ttl = job.spec.as_ref().and_then(|spec| spec.ttl_seconds_after_finished);
    match (stored.and_then(|stored| stored.ttl), next.ttl) {
        (None, Some(_)) => patch["spec"] = json!({"ttlSecondsAfterFinished": null}),
        (Some(kept), None) => {
            patch["spec"] = json!({"ttlSecondsAfterFinished": ttl.unwrap_or(kept)})
        }
        _ => {}
    }
    Ok(patch)
}

/// The merge patch that adds or removes our finalizer, if `job` is still current.
pub(super) fn hold(job: &Job, is_held: bool) -> Result<Value> {
    let version = job.resource_version();
    let version = version.ok_or_else(|| Error::terminal("the Job has no resourceVersion"))?;
    let others = job.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER);
    let finalizers: Vec<_> = others.chain(is_held.then_some(FINALIZER)).collect();
    Ok(json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}}))
}

pub(super) fn is_held(job: &Job) -> bool {
    has_finalizer(&job.metadata, FINALIZER)
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&STORE, "kube-tasks.io/completion", "completion");
}
