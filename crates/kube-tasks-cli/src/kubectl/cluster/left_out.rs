//! The pods that tasks have left out of service, as the claims' Leases record them.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use kube_tasks_core::claim::{LEFT_LABEL, Left};
use serde::Serialize;

use super::session::Session;
use crate::kubectl::failure::Result;

/// One annotation. Its key may shorten the pod's name, so only its value says which pod it is.
#[derive(Serialize)]
pub struct LeftOut {
    pub pod: String,
    pub by: String,
    pub why: String,
    pub since: Timestamp,
    pub lease: String,
    #[serde(skip)]
    pub key: String,
}

pub fn leases(session: &Session) -> Api<DynamicObject> {
    session.api(&ApiResource::erase::<Lease>(&()))
}

/// Ordered by pod. One pod can be on several Leases.
pub async fn all(session: &Session) -> Result<Vec<LeftOut>> {
    let labelled = ListParams::default().labels(LEFT_LABEL);
    let mut all = Vec::new();
    for lease in session.call(leases(session).list(&labelled)).await? {
        for (key, Left { pod, by, why, since, .. }) in Left::all_in(lease.annotations()) {
            all.push(LeftOut { pod, by, why, since, lease: lease.name_any(), key: key.to_owned() });
        }
    }
    all.sort_by(|a, b| a.pod.cmp(&b.pod));
    Ok(all)
}
