//! An operator that defragments etcd: one member at a time, the leader last, and only while every
//! member is healthy. It also shrinks a cluster.

mod scale_in;

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::choosers::Chooser;
use kube_tasks::{
    Attempt, Candidates, Command, Context, Controller, Error, Gate, Policy, Result, TargetRef,
    Task, TaskJob, TaskSpec, TaskStatus, Work, async_trait, http::PodHttp, operator::Operator,
};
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

#[derive(Clone)]
struct Defrag(PodHttp);

const DEFRAG_TIMEOUT: Duration = Duration::from_mins(30);

impl Defrag {
    /// What a member says of itself. It is an error if it has no leader.
    async fn status(&self, member: &Pod) -> Result<Value> {
        let reply = self.0.post(member, "/v3/maintenance/status").json(&json!({})).send().await?;
        let status: Value = reply.error_for_status()?.json()?;
        if status["leader"].as_str().is_none_or(|leader| leader == "0") {
            return Err(Error::possible_effect("it has no leader"));
        }
        Ok(status)
    }
}

/// Asked before each member, so the leader goes last even if that role moves during the run.
#[async_trait]
impl Chooser for Defrag {
    async fn choose(&self, members: Candidates) -> Result<Candidates> {
        let mut leads = BTreeMap::new();
        for member in members.ranked() {
            let status = self.status(&member).await;
            leads.insert(
                member.name_any(),
                status.map(|it| it["leader"] == it["header"]["member_id"]),
            );
        }
        let answer = |member: &Pod| leads.get(&member.name_any());
        Ok(members
            .put_last(|member| matches!(answer(member), Some(Ok(true))), "it is the leader")
            .defer(|member| {
                Some(format!("it is not healthy: {}", answer(member)?.as_ref().err()?))
            }))
    }
}

#[async_trait]
impl Command<EtcdTask> for Defrag {
    type Args = ();

    async fn work(&self, _: &Context<EtcdTask>, (): ()) -> Result<Work> {
        let http = self.0.clone();
        let defrag = move |member: Pod, _: Attempt| {
            let http = http.clone();
            async move {
                let request = http.post(&member, "/v3/maintenance/defragment").json(&json!({}));
                request.timeout(DEFRAG_TIMEOUT).send().await?.error_for_status()?;
                Ok(())
            }
        };
        // A member serves no requests while it is defragmented.
        let work = Work::per_pod(defrag).repeatable().disruptive().max_in_flight(1);
        // The gate asks every member, which is better proof than Ready.
        Ok(work.settle(Duration::ZERO).choose_with(self.clone()))
    }

    async fn gate(&self, cx: &Context<EtcdTask>, (): &(), _: Option<&Pod>) -> Result<Gate> {
        // An alarm is no obstacle: defragmenting is the cure for a full database.
        for member in cx.pods() {
            if let Err(error) = self.status(&member).await {
                return Ok(Gate::wait(format!("{} is not healthy: {error}", member.name_any())));
            }
        }
        Ok(Gate::open())
    }
}

/// Runs the operator.
pub fn main() -> ExitCode {
    let http = match PodHttp::builder().port("client").timeout(Duration::from_secs(5)).build() {
        Ok(http) => http,
        Err(error) => {
            eprintln!("etcd-operator: {error}");
            return ExitCode::FAILURE;
        }
    };
    let controller = Controller::<EtcdTask>::new()
        .command("defrag", Defrag(http.clone()))
        .command("scale-in", scale_in::RemoveMembers(http));
    Operator::new("etcd-operator").crd(EtcdTask::crd()).controller(controller).main()
}
