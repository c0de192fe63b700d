//! Shrinks a cluster. Each member leaves it before its pod and its volume go.

use std::num::NonZeroU32;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::http::PodHttp;
use kube_tasks::*;
use serde_json::{Value, json};

use crate::{EtcdTask, ask};

#[derive(Clone, serde::Deserialize)]
struct Args {
    replicas: NonZeroU32,
}

pub fn command(http: &PodHttp) -> impl Command<EtcdTask> + use<> {
    let work =
        async |http, _: Context<EtcdTask>, args: Args| Ok(down_to(&http, args.replicas.get()));
    let command = with_state(http, work).with_gate(with_state(http, has_a_leader));
    command.with_rules(down_to(http, 1).rules())
}

fn down_to(http: &PodHttp, replicas: u32) -> Work {
    let remove = Work::per_pod(with_state(http, remove)).named("remove").repeatable();
    // A member that is dead can be removed too.
    ScaleIn::to(replicas).delete_claims().work(remove.repair())
}

async fn members(http: &PodHttp, asked: &Pod) -> Result<Vec<Value>> {
    let mut list = ask(http, asked, "/v3/cluster/member/list", json!({})).await?;
    Ok(serde_json::from_value(list["members"].take())?)
}

/// Asks the first member, which stays. etcd itself refuses a removal that would cost the quorum.
async fn remove(http: PodHttp, member: Pod, attempt: Attempt) -> Result<()> {
    let pods = attempt.pods().await?;
    let first = pods.first().ok_or_else(|| Error::terminal("the cluster has no pods"))?;
    let all = members(&http, first).await?;
    if let Some(found) = all.iter().find(|it| it["name"] == member.name_any()) {
        ask(&http, first, "/v3/cluster/member/remove", json!({"ID": found["ID"]})).await?;
    }
    Ok(())
}

async fn has_a_leader(
    http: PodHttp,
    cx: Context<EtcdTask>,
    _: Args,
    _: Option<Pod>,
) -> Result<Gate> {
    let first = cx.pods().next().unwrap_or_default();
    let status = ask(&http, &first, "/v3/maintenance/status", json!({})).await?;
    // After the leader's removal the others go on naming it, until their election.
    let led = members(&http, &first).await?.iter().any(|it| it["ID"] == status["leader"]);
    Ok(if led { Gate::open() } else { Gate::wait("the cluster has no leader") })
}
