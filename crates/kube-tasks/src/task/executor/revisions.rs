//! Which pods of an `OnDelete` workload are behind its template.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::workload::{REVISION, is_current};

use crate::runtime::object::{controller_of, parse};
use crate::runtime::timeout;
use crate::task::workloads;
use crate::{Error, Result, Target};

/// A workload's controller usually sees a change within these looks, which spares status a wait.
const LOOKS: (usize, Duration) = (10, Duration::from_millis(200));

/// By UID, each workload that has been asked about, with the hash of its current revision.
#[derive(Default)]
pub(super) struct Revisions(HashMap<String, Result<(ObjectMeta, String)>>);

impl Revisions {
    /// Changes with the spec of any workload that has been asked about. The revision alone would
    /// hide a change that was reverted, during which pods were skipped as current.
    pub fn digest(&self) -> String {
        let version =
            |(set, hash): &(ObjectMeta, String)| format!("{hash}/{}", set.generation.unwrap_or(0));
        let mut hashes = Vec::from_iter(self.0.values().flatten().map(version));
        hashes.sort_unstable();
        crate::names::digest(hashes.join(","))
    }

    /// A pod that is missing or leaving is not: its successor gets the current revision.
    pub async fn is_outdated(&mut self, client: &Client, pod: &Pod) -> Result<bool> {
        let owner = controller_of(&pod.metadata).ok_or_else(|| unrollable(pod))?;
        if !self.0.contains_key(&owner.uid) {
            self.0.insert(owner.uid.clone(), current(client, pod, owner).await);
        }
        let known = self.0.get(&owner.uid).ok_or_else(|| unrollable(pod))?;
        let (set, hash) = known.as_ref().map_err(Error::clone)?;
        let stays = pod.metadata.uid.is_some() && pod.metadata.deletion_timestamp.is_none();
        Ok(stays && !is_current(&pod.metadata, set, hash))
    }
}

fn unrollable(pod: &Pod) -> Error {
    Error::terminal(format!("pod {} belongs to no StatefulSet or DaemonSet", pod.name_any()))
}

async fn current(
    client: &Client,
    pod: &Pod,
    owner: &OwnerReference,
) -> Result<(ObjectMeta, String)> {
    if !["StatefulSet", "DaemonSet"].contains(&owner.kind.as_str()) {
        return Err(unrollable(pod));
    }
    let api = workloads::api(client, &pod.namespace().unwrap_or_default(), &owner.kind);
    let name = format!("{} {}", owner.kind, owner.name);
    for _ in 0..LOOKS.0 {
        let set: DynamicObject = timeout::api(api.get(&owner.name)).await?;
        if set.data["spec"]["updateStrategy"]["type"] != "OnDelete" {
            let cure = "set its updateStrategy to OnDelete";
            return Err(Error::terminal(format!("{name} replaces its pods by itself; {cure}")));
        }
        let status = &set.data["status"];
        if status["observedGeneration"].as_i64() >= set.metadata.generation {
            let hash = match status["updateRevision"].as_str() {
                Some(revision) => revision.to_owned(),
                None => latest(client, &parse(&set)?).await?,
            };
            return Ok((set.metadata, hash));
        }
        tokio::time::sleep(LOOKS.1).await;
    }
    Err(Error::no_effect(format!("the controller of {name} has yet to see its last change")))
}

/// A DaemonSet's status has no revision. A rollback gives an old one the highest number.
async fn latest(client: &Client, set: &DaemonSet) -> Result<String> {
    let api =
        Api::<ControllerRevision>::namespaced(client.clone(), &set.namespace().unwrap_or_default());
    let all = timeout::api(api.list(&ListParams::default().labels_from(&set.selector()?))).await?;
    let is_own = |it: &&ControllerRevision| {
        controller_of(&it.metadata).map(|it| &it.uid) == set.metadata.uid.as_ref()
    };
    let latest = all.iter().filter(is_own).max_by_key(|it| it.revision);
    let hash = latest.and_then(|latest| latest.labels().get(REVISION).cloned());
    hash.ok_or_else(|| {
        Error::no_effect(format!("DaemonSet {} has no revision yet", set.name_any()))
    })
}
