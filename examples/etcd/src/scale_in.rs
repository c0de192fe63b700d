//! Shrinks a cluster. Each member leaves it before its pod and its volume go.

use std::num::NonZeroU32;

use k8s_openapi::api::{core::v1::Pod, rbac::v1::PolicyRule};
use kube::ResourceExt;
use kube_tasks::{
    Attempt, Command, Context, Error, Result, ScaleIn, Work, async_trait, http::PodHttp,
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

/// Asks the first member, which stays. etcd itself refuses a removal that would cost the quorum.
async fn remove(http: PodHttp, member: Pod, attempt: Attempt) -> Result<()> {
    let pods = attempt.pods().await?;
    let first = pods.first().ok_or_else(|| Error::terminal("the cluster has no pods"))?;
    let list = http.post(first, "/v3/cluster/member/list").json(&json!({})).send().await?;
    let list: Value = list.error_for_status()?.json()?;
    let mut members = list["members"].as_array().into_iter().flatten();
    if let Some(found) = members.find(|it| it["name"] == member.name_any()) {
        let request =
            http.post(first, "/v3/cluster/member/remove").json(&json!({"ID": found["ID"]}));
        request.send().await?.error_for_status()?;
    }
    Ok(())
}

#[async_trait]
impl Command<EtcdTask> for RemoveMembers {
    type Args = Args;

    async fn work(&self, _: &Context<EtcdTask>, args: Args) -> Result<Work> {
        Ok(self.down_to(args.replicas.get()))
    }

    fn rules(&self) -> Vec<PolicyRule> {
        self.down_to(1).rules()
    }
}
