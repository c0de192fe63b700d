//! Copies the replica that lags least onto its own volume, and verifies the copy.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::runs::Run;
use kube_tasks::*;
use serde::{Deserialize, Serialize};

use crate::server::Servers;

pub const RESULT: ValueKey<Backup> = ValueKey::per_task("backup").max_bytes(512);

/// A base backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Backup {
    /// The pod whose volume has it.
    pub pod: String,
    /// Its directory on that volume.
    pub directory: String,
    /// The position in the WAL at which it is consistent.
    pub lsn: String,
}

pub async fn command(cx: Context<Run>, (): ()) -> Result<Work> {
    let (db, uid) = (&Servers::of(&cx).await?, cx.task().uid().unwrap_or_default());
    // Only letters, digits and dashes get into the shell.
    let directory = names::object(&format!("backup-{}-{uid}", cx.task().key()));
    // A repeat waits for a try that a crash has left running.
    let locked = |command: &str| {
        let line = format!("cd .. && export D={directory} && (flock 9 && {command}) 9>lock");
        Work::per_pod(with_state(&(db.clone(), line), shell))
    };
    let copy = locked("rm -rf $D && pg_basebackup --pgdata=$D --checkpoint=fast").named("copy");
    let verify = locked("pg_verifybackup $D").named("verify").on_failure(locked("rm -rf $D"));
    let record = Work::per_pod(with_state(&(db.clone(), directory), record)).named("record");
    let work = copy.then(verify).then(record).stores(RESULT).repeatable();
    Ok(work.retry(RetryPolicy::never()).on_one_pod().choose_with(with_state(db, least_lag)))
}

async fn shell((db, line): (Servers, String), pod: Pod, _: Attempt) -> Result<()> {
    db.shell(&pod, &line).await
}

async fn least_lag(db: Servers, pods: Candidates) -> Result<Candidates> {
    let survey = db.survey(Vec::from_iter(pods.ranked())).await;
    let state = |pod: &Pod| survey.get(&pod.name_any())?.as_ref().ok().filter(|it| it.streams);
    let pods = pods.sort_by_key(|pod| std::cmp::Reverse(state(pod).map(|state| state.replayed)));
    Ok(pods.defer(|pod| state(pod).is_none().then(|| "it is no streaming replica".to_owned())))
}

async fn record((db, directory): (Servers, String), pod: Pod, attempt: Attempt) -> Result<()> {
    let query = "SELECT pg_read_file($1)::json -> 'WAL-Ranges' -> -1 ->> 'End-LSN'";
    let manifest = format!("../{directory}/backup_manifest");
    let lsn = db.connect(&pod).await?.query_one(query, &[&manifest]).await?.try_get(0)?;
    attempt.set_value(RESULT, &Backup { pod: pod.name_any(), directory, lsn })
}
