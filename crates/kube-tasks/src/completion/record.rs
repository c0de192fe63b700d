//! A delivery as it is kept on its Job.

use k8s_openapi::api::batch::v1::Job;
use kube::api::ObjectMeta;
use kube_tasks_core::completion::{self, DELIVERY, Delivery, REDELIVER, State};
use serde_json::{Value, json};

use crate::runtime::finalizers::Finalizer;
use crate::store::AnnotationStore;
use crate::{Error, Result};

/// Keeps a Job until its completion is delivered or given up.
pub(super) const FINALIZER: Finalizer = Finalizer(completion::FINALIZER);
const KEY: &str = "kube-tasks.io/completion";
static STORE: AnnotationStore<Delivery> = AnnotationStore::new(KEY);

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
    let seen = versioned(job)?;
    let is_needed = next.state == State::Pending && FINALIZER.can_be_on(seen);
    let mut patch = if is_needed { FINALIZER.add(seen) } else { FINALIZER.remove(seen) };
    let metadata = &mut patch["metadata"];
    metadata["annotations"] = json!({KEY: STORE.encode(next)?, REDELIVER: null});
    metadata["labels"] = json!({DELIVERY: next.state.label()});
    for (key, value) in delivered_labels.iter().filter(|_| next.state == State::Delivered) {
        metadata["labels"][key] = json!(value);
    }

    // The TTL is taken off once and put back once, so as not to fight an owner that sets it.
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

/// The Job's metadata, if a write can be made conditional on it.
pub(super) fn versioned(job: &Job) -> Result<&ObjectMeta> {
    let metadata = Some(&job.metadata).filter(|it| it.resource_version.is_some());
    metadata.ok_or_else(|| Error::terminal("the Job has no resourceVersion"))
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&STORE, "kube-tasks.io/completion", "completion");
}
