//! Puts back the pods that tasks have left out, as a person would who has looked at them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::Count;
use crate::site::{Site, TRAFFIC};

const PREFIX: &str = "left.kube-tasks.io/";
/// Long enough for a task that ignores the record to be caught at it.
const DELAY: Duration = Duration::from_secs(4);

/// When each record was first seen, by its value.
#[derive(Default)]
pub struct LeftOut(BTreeMap<String, Instant>);

impl LeftOut {
    pub async fn put_back(&mut self, site: &Site<'_>, count: &Count) -> Result<()> {
        let leases = site.namespace.api::<Lease>();
        for lease in leases.list(&Default::default()).await? {
            for (key, record) in lease.annotations().iter().filter(|it| it.0.starts_with(PREFIX)) {
                let seen = *self.0.entry(record.clone()).or_insert_with(Instant::now);
                if seen.elapsed() < DELAY || !mend(site, record).await? {
                    continue;
                }
                // Work on the pod may have begun since it was seen to serve.
                let version = lease.resource_version();
                let metadata = json!({"resourceVersion": version, "annotations": {key: null}});
                let patch = Patch::Merge(json!({"metadata": metadata}));
                leases.patch(&lease.name_any(), &Default::default(), &patch).await?;
                count.add();
                break;
            }
        }
        Ok(())
    }
}

/// Undrains the pod, and says whether it serves. One that is gone needs no record, since its
/// workload misses it.
async fn mend(site: &Site<'_>, record: &str) -> Result<bool> {
    let record: Value = serde_json::from_str(record)?;
    let name = record["pod"].as_str().unwrap_or_default();
    let Some(found) = site.namespace.api::<Pod>().get_opt(name).await? else { return Ok(true) };
    let pod = site.namespace.pod(name);
    if found.labels().get(TRAFFIC).is_some_and(|traffic| traffic != "on") {
        pod.set_label(TRAFFIC, Some("on")).await?;
    }
    Ok(pod.serves().await?)
}
