//! Shrinks a cluster. Each member leaves it before its pod and its volume go.

use std::num::NonZeroU32;

use k8s_openapi::api::{core::v1::Pod, rbac::v1::PolicyRule};
use kube::ResourceExt;
use kube_tasks::{
    Attempt, Command, Context, Error, Gate, Result, ScaleIn, Work, async_trait, http::PodHttp,
};
use serde_json::{Value, json};

use crate::EtcdTask;

pub struct RemoveMembers(pub PodHttp);

#[derive(serde::Deserialize)]
pub struct Args {
    replicas: NonZeroU32,
}

impl RemoveMembers {
    fn down_to(&self, replicas: u32) -> Work {
        let http = self.0.clone();
        let remove = Work::per_pod(move |member, attempt| remove(http.clone(), member, attempt));
        // A member that is dead can be removed too.
        ScaleIn::to(replicas).delete_claims().work(remove.named("remove").repeatable().repair())
    }
}

async fn call(http: &PodHttp, member: &Pod, path: &str, body: Value) -> Result<Value> {
    Ok(http.post(member, path).json(&body).send().await?.error_for_status()?.json()?)
}

async fn members(http: &PodHttp, asked: &Pod) -> Result<Vec<Value>> {
    let mut list = call(http, asked, "/v3/cluster/member/list", json!({})).await?;
    Ok(serde_json::from_value(list["members"].take())?)
}

/// Asks the first member, which stays. etcd itself refuses a removal that would cost the quorum.
async fn remove(http: PodHttp, member: Pod, attempt: Attempt) -> Result<()> {
    let pods = attempt.pods().await?;
    let first = pods.first().ok_or_else(|| Error::terminal("the cluster has no pods"))?;
    let all = members(&http, first).await?;
    if let Some(found) = all.iter().find(|it| it["name"] == member.name_any()) {
        call(&http, first, "/v3/cluster/member/remove", json!({"ID": found["ID"]})).await?;
    }
    Ok(())
}

#[async_trait]
impl Command<EtcdTask> for RemoveMembers {
    type Args = Args;

    async fn work(&self, _: &Context<EtcdTask>, args: Args) -> Result<Work> {
        Ok(self.down_to(args.replicas.get()))
    }

    async fn gate(&self, cx: &Context<EtcdTask>, _: &Args, _: Option<&Pod>) -> Result<Gate> {
        let first = cx.pods().next().unwrap_or_default();
        let status = call(&self.0, &first, "/v3/maintenance/status", json!({})).await?;
        // After the leader's removal the others go on naming it, until their election.
        let led = members(&self.0, &first).await?.iter().any(|it| it["ID"] == status["leader"]);
        Ok(if led { Gate::open() } else { Gate::wait("the cluster has no leader") })
    }

    fn rules(&self) -> Vec<PolicyRule> {
        self.down_to(1).rules()
    }
}
