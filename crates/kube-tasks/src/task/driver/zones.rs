//! The zones of pods. Before Kubernetes 1.35 only their nodes have the label.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;

use crate::Result;
use crate::runtime::lock::lock;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;

/// A node stays in its zone, so this only bounds what is kept of nodes that are gone.
const LIFETIME: Duration = Duration::from_mins(10);
const AT_ONCE: usize = 16;

pub(super) const UNKNOWN: &str = "zones are unknown: the pods have no zone label, and the operator \
                                  may not get nodes, so pods of several zones can be in flight together";

pub(super) struct Zones {
    /// Only the pods that have a zone.
    pub by_pod: BTreeMap<String, String>,
    /// Some pod's node could have told, and may not be read.
    pub forbidden: bool,
}

impl Zones {
    pub fn of(&self, pod: &PackedPod) -> &str {
        self.by_pod.get(pod.name()).map_or("", String::as_str)
    }
}

/// What one controller has read of nodes.
#[derive(Default)]
pub(super) struct NodeZones {
    known: Mutex<Known>,
    has_warned: AtomicBool,
}

#[derive(Default)]
struct Known {
    since: Option<Instant>,
    /// By label and node. Empty if the node lacks the label.
    zones: HashMap<(String, String), String>,
    forbidden: bool,
}

impl NodeZones {
    /// Each pod's `label`, or else its node's.
    pub async fn of(&self, client: &Client, pods: &[&PackedPod], label: &str) -> Result<Zones> {
        let unlabelled = pods.iter().filter(|pod| pod.label(label).is_empty());
        let nodes: BTreeSet<&str> = unlabelled.filter_map(|pod| pod.node.as_deref()).collect();
        let nodes = Vec::from_iter(nodes.into_iter().map(str::to_owned));
        let reads = stream::iter(nodes).map(async |node| {
            let zone = self.of_node(client, &node, label).await?;
            Ok::<_, crate::Error>((node, zone))
        });
        let by_node: HashMap<_, _> = reads.buffer_unordered(AT_ONCE).try_collect().await?;
        let zone = |pod: &PackedPod| match pod.label(label) {
            "" => by_node.get(pod.node.as_deref()?)?.clone().filter(|zone| !zone.is_empty()),
            own => Some(own.to_owned()),
        };
        let by_pod = pods.iter().filter_map(|pod| Some((pod.name().to_owned(), zone(pod)?)));
        Ok(Zones { by_pod: by_pod.collect(), forbidden: by_node.values().any(Option::is_none) })
    }

    /// `None` if nodes may not be read.
    async fn of_node(&self, client: &Client, node: &str, label: &str) -> Result<Option<String>> {
        let key = (label.to_owned(), node.to_owned());
        {
            let mut known = lock(&self.known);
            if known.since.is_none_or(|since| since.elapsed() > LIFETIME) {
                *known = Known { since: Some(Instant::now()), ..Known::default() };
            }
            if known.forbidden || known.zones.contains_key(&key) {
                return Ok(known.zones.get(&key).cloned());
            }
        }
        let nodes = Api::<Node>::all(client.clone());
        let found = timeout::api_unless(&[403], nodes.get_metadata_opt(node)).await?;
        let zone = found.map(|node| node?.labels().get(label).cloned());
        let zone = zone.map(Option::unwrap_or_default);
        let mut known = lock(&self.known);
        known.zones.extend(zone.clone().map(|zone| (key, zone)));
        known.forbidden |= zone.is_none();
        if zone.is_none() && !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("{UNKNOWN}");
        }
        Ok(zone)
    }
}
