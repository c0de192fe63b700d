//! In each shard, replaces the replica, fails over to it, and replaces the old primary. A node drain gets
//! the same failover.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::pods::is_ready;
use kube_tasks::runs::Run;
use kube_tasks::*;

use crate::objects::SHARD_LABEL;
use crate::server::{Node, Servers};
use crate::{Context, Valkey};

/// Valkey gives a failover up after five seconds, and tells nobody.
const FAILOVER: Duration = Duration::from_secs(7);

pub fn command() -> impl Command<Run<Valkey>> {
    work.with_gate(shard_is_in_sync).with_rules(Roll::new().work().rules())
}

pub fn for_drain() -> impl Command<Run<Valkey>, Args = ()> {
    let work = async |cx: Context, (): ()| Ok(failover(&Servers::of(&cx).await?));
    work.with_gate(has_an_heir)
}

async fn work(cx: Context, (): ()) -> Result<Work> {
    let db = &Servers::of(&cx).await?;
    let replace = Roll::new().work().named("replace").guard(with_state(db, still_a_replica));
    Ok(failover(db).then(replace).choose_with(with_state(db, primary_last)))
}

fn failover(db: &Servers) -> Work {
    let work = Work::per_pod(with_state(db, fail_over)).named("fail over").repeatable();
    let work = work.retry(RetryPolicy::default().with_retries(8)).shard_label(SHARD_LABEL);
    // The gate asks the servers, which is better proof than a wait.
    work.settle(Duration::ZERO)
}

async fn has_an_heir(cx: Context, (): (), next: Option<Pod>) -> Result<Gate> {
    if let Some(pod) = next.clone().filter(|_| cx.shard_pods().all(|pod| cx.is_draining(&pod)))
        && leads(Servers::of(&cx).await?, pod).await?
    {
        return Ok(Gate::wait("its replica is on a node that is being drained"));
    }
    shard_is_in_sync(cx, (), next).await
}

async fn shard_is_in_sync(cx: Context, (): (), next: Option<Pod>) -> Result<Gate> {
    // A pod that is broken serves nobody, and may be what the other waits for.
    if next.as_ref().is_some_and(|pod| !is_ready(pod)) {
        return Ok(Gate::open());
    }
    let nodes = Servers::of(&cx).await?.nodes(&Vec::from_iter(cx.shard_pods())).await?;
    let alone = nodes.iter().find(|node| node.own.leads() && heir(&nodes, node).is_none());
    Ok(alone.map_or_else(Gate::open, |primary| Gate::wait(lacks_heir(&primary.pod))))
}

fn heir<'a>(nodes: &'a [Node], primary: &Node) -> Option<&'a Node> {
    nodes.iter().find(|node| node.follows(primary) && node.streams)
}

fn lacks_heir(primary: &Pod) -> String {
    format!("no replica streams from {}", primary.name_any())
}

async fn primary_last(db: Servers, pods: Candidates) -> Result<Candidates> {
    let primaries = db.names_where(Vec::from_iter(pods.ranked()), |node| node.own.leads()).await;
    Ok(pods.put_last(|pod| primaries.contains(&pod.name_any()), "it is the primary"))
}

/// A pod that is not Ready and does not answer leads nobody.
pub async fn leads(db: Servers, pod: Pod) -> Result<bool> {
    let leads = db.node(&pod).await.map(|node| node.own.leads());
    leads.or_else(|error| if is_ready(&pod) { Err(error) } else { Ok(false) })
}

async fn still_a_replica(db: Servers, pod: Pod, _: Attempt) -> Result<Guard> {
    Ok(if leads(db, pod).await? { Guard::start_over("it is the primary") } else { Guard::go() })
}

/// The primary holds its clients until the replica has caught up, so no write is lost.
async fn fail_over(db: Servers, pod: Pod, attempt: Attempt) -> Result<Outcome> {
    if !leads(db.clone(), pod.clone()).await? {
        return Ok(Outcome::Succeeded);
    }
    let nodes = db.nodes(&attempt.shard_pods().await?).await?;
    let Some(heir) = heir(&nodes, &db.node(&pod).await?) else {
        return Ok(Outcome::NotStarted(lacks_heir(&pod)));
    };
    heir.cluster("FAILOVER").await?;
    let follows = || async { Ok(db.node(&pod).await?.follows(heir).then_some(Outcome::Succeeded)) };
    let outcome = tokio::time::timeout(FAILOVER, attempt.until("the failover", follows)).await;
    outcome.map_err(|_| Error::possible_effect("the replica has not taken over"))?
}
