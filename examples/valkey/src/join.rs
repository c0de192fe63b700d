//! Makes one cluster of the nodes, with a primary and a replica in each shard.

use kube::ResourceExt;
use kube_tasks::pods::pod_address;
use kube_tasks::{Attempt, Result};

use crate::objects::shard_of;
use crate::server::{Node, Servers};
use crate::topology::share;

pub async fn join((db, shards): (Servers, u16), attempt: Attempt) -> Result<()> {
    let pods = attempt.pods().await?;
    let nodes = db.nodes(&pods).await?;
    // Before any node meets another, so that a repeat still sees a cluster that is new.
    if nodes.iter().all(|node| node.topology.len() == 1) {
        for node in nodes.iter().filter(|it| !it.own.leads() && primary_for(&nodes, it).is_none()) {
            let slots = share(shard_of(&node.pod).unwrap_or(shards), shards);
            if !slots.is_empty() {
                node.cluster(("ADDSLOTSRANGE", slots.start, slots.end - 1)).await?;
            }
        }
    }

    for (node, stranger) in strangers(&nodes) {
        let address = pod_address(&stranger.pod, "valkey")?;
        node.cluster(("MEET", address.ip().to_string(), address.port())).await?;
    }
    let met = || async { Ok(Some(db.nodes(&pods).await?).filter(|all| strangers(all).is_empty())) };
    let nodes = attempt.until("the nodes to meet", met).await?;

    for node in &nodes {
        if let Some(primary) = primary_for(&nodes, node) {
            node.cluster(("REPLICATE", &primary.id)).await?;
        }
    }
    Ok(())
}

/// Each node with each that it does not know.
fn strangers(nodes: &[Node]) -> Vec<(&Node, &Node)> {
    let pairs = nodes.iter().flat_map(|node| nodes.iter().map(move |other| (node, other)));
    pairs.filter(|(node, other)| !node.topology.contains_key(&other.id)).collect()
}

/// Of two primaries in one shard, the one with the slots stays, or else the first.
fn primary_for<'a>(nodes: &'a [Node], node: &Node) -> Option<&'a Node> {
    let is_peer = |it: &&Node| it.own.follows.is_none() && shard_of(&it.pod) == shard_of(&node.pod);
    let best = nodes.iter().filter(is_peer).min_by_key(|it| (!it.own.leads(), it.pod.name_any()));
    best.filter(|best| best.id != node.id && node.own.follows.is_none() && !node.own.leads())
}
