//! Moves slots until each shard that is wanted has an even share, and the others have none.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::runs::Run;
use kube_tasks::*;
use serde::{Deserialize, Serialize};

use crate::join::join;
use crate::objects::{MEMBERS, shard_of};
use crate::server::{Node, Servers};
use crate::topology::{SLOTS, share};
use crate::{Context, Valkey};

/// How many slots move at once, and so between two checkpoints.
const BATCH: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Args {
    pub shards: u16,
}

/// The servers know where each slot is. Only the checkpoint knows how many there were to move.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    total: usize,
    left: usize,
}

pub fn command() -> impl Command<Run<Valkey>> {
    work.with_gate(all_answer)
}

async fn work(cx: Context, args: Args) -> Result<Work> {
    let state = &(Servers::of(&cx).await?, args.shards);
    let join = Work::once(with_state(state, join)).named("join").repeatable();
    let join = join.attempt_timeout(Duration::from_secs(90));
    let rebalance = Work::once(with_state(state, rebalance)).named("rebalance").resumable();
    let rebalance = rebalance.attempt_timeout(Duration::from_secs(3600));
    Ok(join.then(rebalance).retry(RetryPolicy::default().with_retries(8)))
}

async fn all_answer(cx: Context, args: Args, _: Option<Pod>) -> Result<Gate> {
    let nodes = Servers::of(&cx).await?.nodes(&Vec::from_iter(cx.pods())).await?;
    let wanted = nodes.iter().filter(|it| shard_of(&it.pod).is_some_and(|n| n < args.shards));
    let is_whole = wanted.count() == usize::from(args.shards) * usize::from(MEMBERS);
    Ok(if is_whole { Gate::open() } else { Gate::wait("a shard lacks a pod") })
}

async fn rebalance((db, shards): (Servers, u16), attempt: Attempt) -> Result<()> {
    let mut total = attempt.last_checkpoint()?.map_or(0, |it: Checkpoint| it.total);
    loop {
        let pods = attempt.pods().await?;
        let primaries = attempt.until("the nodes to agree", || at_rest(&db, &pods)).await?;
        if primaries.iter().map(|node| node.own.slot_count()).sum::<usize>() != SLOTS {
            return Err(Error::possible_effect("some slots belong to none of the pods"));
        }
        let due = |node: &Node| share(shard_of(&node.pod).unwrap_or(shards), shards).len();
        let excess = |node: &Node| node.own.slot_count().saturating_sub(due(node));
        let room = |node: &Node| due(node).saturating_sub(node.own.slot_count());

        let left = primaries.iter().map(excess).sum();
        total = total.max(left);
        attempt.progress((total - left) as u64, total as u64);
        attempt.checkpoint(&Checkpoint { total, left })?;

        let Some(from) = primaries.iter().find(|it| excess(it) > 0) else { return Ok(()) };
        let to = primaries.iter().find(|it| room(it) > 0);
        let (Some(to), Some(last)) = (to, from.own.slots.last()) else {
            return Err(Error::possible_effect("a shard has no primary to take its slots"));
        };
        let count = BATCH.min(excess(from)).min(room(to)).min(last.len());
        migrate(from, to, last.end - count..last.end, &attempt).await?;
    }
}

/// The primaries, once all nodes agree on the slots and none is moving any. A crash may have left a
/// move running.
async fn at_rest(db: &Servers, pods: &[Pod]) -> Result<Option<Vec<Node>>> {
    let mut nodes = db.nodes(pods).await?;
    for node in &nodes {
        let knows = |it: &Node| node.topology.get(&it.id).is_some_and(|e| e.slots == it.own.slots);
        if !nodes.iter().all(knows) || !moves(node).await?.iter().all(has_ended) {
            return Ok(None);
        }
    }
    nodes.retain(|node| node.own.follows.is_none());
    Ok(Some(nodes))
}

/// Valkey moves the range as a whole or not at all, so no failure leaves a slot half moved.
async fn migrate(from: &Node, to: &Node, slots: Range<usize>, attempt: &Attempt) -> Result<()> {
    from.cluster(("MIGRATESLOTS", "SLOTSRANGE", slots.start, slots.end - 1, "NODE", &to.id))
        .await?;
    let ended = || async { Ok(moves(from).await?.into_iter().next().filter(has_ended)) };
    let end = attempt.until("slots to move", ended).await?;
    if field(&end, "state") == "success" {
        return Ok(());
    }
    let (from, to, why) = (from.pod.name_any(), to.pod.name_any(), field(&end, "message"));
    Err(Error::possible_effect(format!("cannot move slots from {from} to {to}: {why}")))
}

type Move = HashMap<String, String>;

/// Newest first.
async fn moves(node: &Node) -> Result<Vec<Move>> {
    node.ask("CLUSTER", "GETSLOTMIGRATIONS").await
}

fn field<'a>(it: &'a Move, name: &str) -> &'a str {
    it.get(name).map_or("", String::as_str)
}

fn has_ended(it: &Move) -> bool {
    matches!(field(it, "state"), "success" | "failed" | "cancelled")
}
