//! Saves a snapshot of each shard onto the volume of one of its pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::runs::RunReport;
use kube_tasks::status::ShardStatus;
use kube_tasks::*;
use redis::InfoDict;
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::objects::SHARD_LABEL;
use crate::server::{Node, Servers};

const SNAPSHOT: ValueKey<Snapshot> = ValueKey::per_shard("snapshot").max_bytes(256);

/// An RDB file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Snapshot {
    /// The pod whose volume has it.
    pub pod: String,
    /// Its name on that volume.
    pub file: String,
}

/// One shard's part of a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ShardBackup {
    /// The shard's number.
    pub shard: String,
    /// What was saved.
    pub snapshot: Option<Snapshot>,
    /// Why nothing was, or what the shard waits for.
    pub message: Option<String>,
}

pub fn results(report: &RunReport) -> Vec<ShardBackup> {
    let result = |it: &ShardStatus| ShardBackup {
        shard: it.name.clone(),
        snapshot: report.shard_value(SNAPSHOT, &it.name),
        message: it.message.clone(),
    };
    report.status.shards.iter().map(result).collect()
}

pub async fn command(cx: Context, (): ()) -> Result<Work> {
    let db = &Servers::of(&cx).await?;
    let file = format!("{}.rdb", names::object(&format!("backup-{}", cx.task().key())));
    let save = Work::per_pod(with_state(&(db.clone(), file), save)).stores(SNAPSHOT).repeatable();
    let save = save.guard(with_state(db, has_the_data)).shard_label(SHARD_LABEL);
    Ok(save.on_one_pod().choose_with(with_state(db, replica_first)))
}

/// Spares the primary the fork.
async fn replica_first(db: Servers, pods: Candidates) -> Result<Candidates> {
    let replicas = db.names_where(Vec::from_iter(pods.ranked()), |node| node.streams).await;
    Ok(pods.sort_by_key(|pod| !replicas.contains(&pod.name_any())))
}

async fn has_the_data(db: Servers, pod: Pod, _: Attempt) -> Result<Guard> {
    Ok(match db.node(&pod).await {
        Ok(node) if node.streams || node.own.leads() => Guard::go(),
        Ok(_) => Guard::skip("it neither has slots nor streams"),
        Err(error) => Guard::skip(error.to_string()),
    })
}

async fn save((db, file): (Servers, String), pod: Pod, attempt: Attempt) -> Result<()> {
    let node = db.node(&pod).await?;
    // A crash may have left a save running.
    attempt.until("an earlier save", || last_save(&node)).await?;
    // The fork keeps the name, and the server has its own back before anything else can use it.
    let mut commands = redis::pipe();
    commands.cmd("CONFIG").arg(&["SET", "dbfilename", &file]).cmd("BGSAVE");
    commands.cmd("CONFIG").arg(&["SET", "dbfilename", "dump.rdb"]);
    commands.exec_async(&mut node.connection.clone()).await?;
    if attempt.until("the save", || last_save(&node)).await? != "ok" {
        return Err(Error::possible_effect(format!("cannot write {file}; see the pod's log")));
    }
    attempt.set_value(SNAPSHOT, &Snapshot { pod: pod.name_any(), file })
}

/// How the last save has ended, once the server is free to fork.
async fn last_save(node: &Node) -> Result<Option<String>> {
    let info: InfoDict = node.ask("INFO", "persistence").await?;
    let forks = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress"];
    let is_free = forks.iter().all(|field| info.get(field) == Some(0));
    Ok(info.get("rdb_last_bgsave_status").filter(|_| is_free))
}
