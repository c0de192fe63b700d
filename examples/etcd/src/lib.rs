//! An operator that defragments etcd: one member at a time, the leader last, and only while every
//! member is healthy. It also shrinks a cluster.

mod scale_in;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::http::PodHttp;
use kube_tasks::operator::Operator;
use kube_tasks::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Maintenance on an etcd cluster.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "etcd.kube-tasks.io", version = "v1", kind = "EtcdTask", namespaced)]
#[kube(status = "TaskStatus", doc = "Maintenance on an etcd cluster")]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Progress","type":"string","jsonPath":".status.progress"}"#)]
pub struct EtcdTaskSpec {
    /// The members' StatefulSet. Their container needs a port named `client`.
    pub cluster: String,
    /// The jobs and their policy.
    #[serde(flatten)]
    pub task: TaskSpec,
}

impl Task for EtcdTask {
    type Target = StatefulSet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::named(&self.spec.cluster)
    }
    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.task.jobs.clone()
    }
    fn policy(&self) -> Policy {
        self.spec.task.policy.clone()
    }
}

/// A call that should answer at once.
async fn ask(http: &PodHttp, member: &Pod, path: &str, body: Value) -> Result<Value> {
    let request = http.post(member, path).json(&body).timeout(Duration::from_secs(5));
    Ok(request.send().await?.error_for_status()?.json()?)
}

/// What a member says of itself. It is an error if it has no leader.
async fn status(http: &PodHttp, member: &Pod) -> Result<Value> {
    let status = ask(http, member, "/v3/maintenance/status", json!({})).await?;
    if status["leader"].as_str().is_none_or(|leader| leader == "0") {
        return Err(Error::no_effect("it has no leader"));
    }
    Ok(status)
}

async fn defragment(http: PodHttp, member: Pod, _: Attempt) -> Result<()> {
    let request = http.post(&member, "/v3/maintenance/defragment").json(&json!({}));
    request.timeout(Duration::from_mins(30)).send().await?.error_for_status()?;
    Ok(())
}

/// Asked before each member, so the leader goes last even if that role moves during the run.
async fn leader_last(http: PodHttp, members: Candidates) -> Result<Candidates> {
    let mut leads = BTreeMap::new();
    for member in members.ranked() {
        let status = status(&http, &member).await;
        leads.insert(member.name_any(), status.map(|it| it["leader"] == it["header"]["member_id"]));
    }
    let answer = |member: &Pod| leads.get(&member.name_any());
    Ok(members
        .put_last(|member| matches!(answer(member), Some(Ok(true))), "it is the leader")
        .defer(|member| Some(format!("it is not healthy: {}", answer(member)?.as_ref().err()?))))
}

/// An alarm is no obstacle: defragmenting is the cure for a full database.
async fn all_healthy(http: PodHttp, cx: Context<EtcdTask>, (): (), _: Option<Pod>) -> Result<Gate> {
    for member in cx.pods() {
        if let Err(error) = status(&http, &member).await {
            return Ok(Gate::wait(format!("{} is not healthy: {error}", member.name_any())));
        }
    }
    Ok(Gate::open())
}

/// Runs the operator.
pub fn main() -> ExitCode {
    let http = &PodHttp::new("client");
    // A member serves no requests while it is defragmented.
    let defrag = Work::per_pod(with_state(http, defragment)).repeatable().disruptive();
    // The gate asks every member, which is better proof than Ready.
    let defrag = defrag.settle(Duration::ZERO).max_in_flight(1);
    let defrag = defrag.choose_with(with_state(http, leader_last));
    let controller = Controller::new()
        .command("defrag", defrag.with_gate(with_state(http, all_healthy)))
        .command("scale-in", scale_in::command(http));
    Operator::new("etcd-operator").crd(EtcdTask::crd()).controller(controller).main()
}
