//! The pods that tasks have left out of service, as the claims' Leases record them.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};

use super::session::Session;
use crate::kubectl::failure::Result;

const CLAIMS: &str = "kube-tasks.io/claim=true";
const LEASE_PREFIX: &str = "kube-tasks-";
const KEY_PREFIX: &str = "left.kube-tasks.io/";

/// One annotation. Its key may shorten the pod's name, so only its value says which pod it is.
#[derive(Serialize, Deserialize)]
pub struct LeftOut {
    pub pod: String,
    #[serde(default)]
    pub by: String,
    #[serde(default)]
    pub why: String,
    pub since: Option<Timestamp>,
    #[serde(skip_deserializing)]
    pub lease: String,
    #[serde(skip)]
    pub key: String,
}

pub fn leases(session: &Session) -> Api<DynamicObject> {
    session.api(&ApiResource::erase::<Lease>(&()))
}

/// Ordered by pod. One pod can be on several Leases.
pub async fn all(session: &Session) -> Result<Vec<LeftOut>> {
    let claims = session.call(leases(session).list(&ListParams::default().labels(CLAIMS))).await?;
    let mut all = Vec::new();
    for lease in claims.iter().filter(|lease| lease.name_any().starts_with(LEASE_PREFIX)) {
        let records = lease.annotations().iter().filter(|(key, _)| key.starts_with(KEY_PREFIX));
        all.extend(records.filter_map(|(key, value)| {
            let record = serde_json::from_str(value).ok()?;
            Some(LeftOut { lease: lease.name_any(), key: key.clone(), ..record })
        }));
    }
    all.sort_by(|a, b| a.pod.cmp(&b.pod));
    Ok(all)
}
