//! Whether a daemon's node would take it again.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::workload::{Family, repelling_taint};

use crate::runtime::timeout;
use crate::task::target_snapshot::TargetSnapshot;
use crate::task::workloads;
use crate::{Error, Result, Target};

/// A taint does not wake the controller of a DaemonSet, but the mark on its pod does. Nothing shows
/// that it has looked, so it is given this long.
const RECOUNT: Duration = Duration::from_secs(1);

/// Those of `names` that no new pod would replace, each with the reason.
pub(super) async fn barred<G: Target>(
    client: &Client,
    snapshot: &TargetSnapshot<G>,
    names: &[&str],
) -> Result<BTreeMap<String, String>> {
    let (view, mut barred) = (snapshot.view(), BTreeMap::new());
    // By DaemonSet, whether all its pods are misscheduled.
    let mut blind = BTreeMap::new();
    for &name in names {
        let family = view.family(name).filter(|family| family.workload.id.is("DaemonSet"));
        let node = view.by_name.get(name).and_then(|pod| pod.node.as_deref());
        let Some((family, node)) = family.zip(node) else { continue };
        let id = &family.workload.id;
        let mut objects = snapshot.owners.iter().map(|(_, object)| object);
        let Some(set) = objects.find(|it| it.metadata.uid.as_ref() == Some(&id.uid)) else {
            continue;
        };
        let why = match timeout::api_unless(&[403], Api::<Node>::all(client.clone()).get_opt(node))
            .await?
        {
            Some(found) => {
                let taints = found.and_then(|node| node.spec?.taints).unwrap_or_default();
                repelling_taint(&set.data, &taints).map(|taint| {
                    format!("{id} does not tolerate the taint {} of node {node}", taint.key)
                })
            }
            None => {
                if !blind.contains_key(&id.uid) {
                    blind.insert(&id.uid, are_all_misscheduled(client, set, family).await?);
                }
                blind
                    .get(&id.uid)
                    .filter(|all| **all)
                    .map(|_| format!("node {node} no longer takes {id}"))
            }
        };
        barred.extend(why.map(|why| (name.to_owned(), format!("it would not come back: {why}"))));
    }
    Ok(barred)
}

/// Without the right to read nodes, the status only tells how many pods would not come back.
async fn are_all_misscheduled(
    client: &Client,
    set: &DynamicObject,
    family: Family<'_>,
) -> Result<bool> {
    tokio::time::sleep(RECOUNT).await;
    let api = workloads::api(client, &set.namespace().unwrap_or_default(), "DaemonSet");
    let by_name = crate::runtime::object::by_name(&set.name_any());
    let live = timeout::api(api.list(&by_name)).await?.items.pop();
    match live.and_then(|live| live.data["status"]["numberMisscheduled"].as_u64()).unwrap_or(0) {
        0 => Ok(false),
        count if count >= family.members().count() as u64 => Ok(true),
        count => Err(Error::no_effect(format!(
            "{count} of the pods of {} would not come back, and the operator may not get nodes to \
             tell which; install it with --node-zones, or lift the taint",
            family.workload.id
        ))),
    }
}
