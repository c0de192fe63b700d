//! Takes the nodes of a shard that has no slots out of the cluster, and shrinks its set to nothing.

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::runs::Run;
use kube_tasks::*;
use serde::{Deserialize, Serialize};

use crate::objects::SHARD_LABEL;
use crate::server::Servers;
use crate::{Context, Valkey};

#[derive(Serialize, Deserialize)]
pub struct Args {
    pub set: String,
}

pub fn command() -> impl Command<Run<Valkey>> {
    // Only the rights of this work are read.
    let nothing = Work::per_pod(|_: Pod, _: Attempt| async { Ok(()) });
    work.with_rules(ScaleIn::to(0).delete_claims().work(nothing).rules())
}

async fn work(cx: Context, args: Args) -> Result<Work> {
    let db = &Servers::of(&cx).await?;
    let forget = Work::per_pod(with_state(db, forget)).named("forget").repeatable();
    let forget = forget.retry(RetryPolicy::default().with_retries(8));
    Ok(ScaleIn::to(0).of(args.set).delete_claims().work(forget).shard_label(SHARD_LABEL))
}

async fn forget(db: Servers, pod: Pod, attempt: Attempt) -> Result<()> {
    let (leaver, nodes) = (db.node(&pod).await?, db.nodes(&attempt.pods().await?).await?);
    if nodes.iter().any(|it| it.own.leads() && (it.id == leaver.id || leaver.follows(it))) {
        return Err(Error::terminal("its shard still has slots"));
    }
    // A soft reset keeps the ID, which a repeat needs.
    leaver.cluster(("RESET", "SOFT")).await?;
    for node in nodes.iter().filter(|it| it.id != leaver.id && it.topology.contains_key(&leaver.id))
    {
        // A replica cannot forget its primary, and it leaves next anyway.
        let args = if node.follows(&leaver) { ("RESET", "SOFT") } else { ("FORGET", &*leaver.id) };
        // Another node may have passed the word on.
        if let Err(error) = node.cluster(args).await
            && db.node(&node.pod).await?.topology.contains_key(&leaver.id)
        {
            return Err(error);
        }
    }
    // The others ban that ID for a minute, and the shard may be wanted again before then.
    leaver.cluster(("RESET", "HARD")).await
}
