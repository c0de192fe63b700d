//! Where an owner's record is kept: on the owner, and as a spare in a Lease that the owner owns.
//!
//! The one on the owner is written first, under the owner's version, and so fences stale syncs. The
//! spare outlives `kubectl replace`, which erases annotations or takes them back.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube_tasks_core::jobs::Record;

use super::steps::FIELD_MANAGER;
use crate::Result;
use crate::runtime::timeout;
use crate::store::AnnotationStore;

pub(super) const KEY: &str = "kube-tasks.io/jobs";
pub(super) static RECORD: AnnotationStore<Record> = AnnotationStore::new(KEY);
/// A restored owner has a new UID, so its old spare would only be left lying about.
const NO_BACKUP: &str = "velero.io/exclude-from-backup";

fn name(owner: &OwnerReference) -> String {
    format!("kube-tasks-jobs-{}", owner.uid)
}

pub(super) async fn read_spare(api: &Api<Lease>, owner: &OwnerReference) -> Result<Option<Record>> {
    let lease = timeout::api(api.get_opt(&name(owner))).await;
    let lease = lease.map_err(|error| error.context("cannot read the spare record of Jobs"))?;
    // One that is unreadable is written anew.
    Ok(lease.and_then(|lease| RECORD.read(&lease.metadata).ok()?))
}

pub(super) async fn write_spare(
    api: &Api<Lease>,
    owner: &OwnerReference,
    record: &Record,
) -> Result<()> {
    let unblocking = OwnerReference { block_owner_deletion: None, ..owner.clone() };
    let mut metadata = ObjectMeta {
        name: Some(name(owner)),
        labels: Some([(NO_BACKUP.to_owned(), "true".to_owned())].into()),
        owner_references: Some(vec![unblocking]),
        ..ObjectMeta::default()
    };
    RECORD.attach(&mut metadata, record)?;
    let (name, params) = (name(owner), PatchParams::apply(FIELD_MANAGER).force());
    let patch = Patch::Apply(Lease { metadata, spec: None });
    let written = timeout::api(api.patch(&name, &params, &patch)).await;
    written.map(drop).map_err(|error| error.context("cannot store the spare record of Jobs"))
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&RECORD, "kube-tasks.io/jobs", "jobs");
}
