//! A task kind with hooks, which a PodTask does not have, and its operator.

use std::process::ExitCode;

use anyhow::Context as _;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::http::UrlHttp;
use kube_tasks::operator::Operator;
use kube_tasks::status::Counts;
use kube_tasks::{
    Attempt, Command, Context, Controller, Policy, Restart, Result, TargetRef, Task, TaskJob,
    TaskSpec, TaskStatus, Work, async_trait,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::receiver::{DISRUPT, KEY_HEADER};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "soak.kube-tasks.io", version = "v1", kind = "Chore", namespaced)]
#[kube(status = "TaskStatus", schema = "disabled")]
pub struct ChoreSpec {
    set: String,
    /// The receiver's.
    port: u16,
    #[serde(flatten)]
    task: TaskSpec,
}

impl Task for Chore {
    type Target = StatefulSet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::named(&self.spec.set)
    }

    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.task.jobs.clone()
    }

    fn policy(&self) -> Policy {
        self.spec.task.policy.clone()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    Call { repeatable: bool },
    Restart,
}

/// What each step calls. A disruptive job does not count the steps after its restart as disruptive.
pub fn with_paths(steps: &[Step], disruptive: bool) -> impl Iterator<Item = (Step, &'static str)> {
    let restart = steps.iter().position(|step| matches!(step, Step::Restart));
    let disrupts = move |index| disruptive && restart.is_none_or(|restart| index < restart);
    steps
        .iter()
        .enumerate()
        .map(move |(at, &step)| (step, if disrupts(at) { DISRUPT } else { "/" }))
}

#[derive(Deserialize)]
struct Args {
    /// The job's index, which a hook is not told otherwise.
    job: usize,
    steps: Vec<Step>,
    disruptive: bool,
    repair: bool,
}

struct Steps(UrlHttp);

impl Steps {
    fn step(&self, port: u16, path: &'static str, step: Step) -> Work {
        let Step::Call { repeatable } = step else { return Restart::new().work() };
        let http = self.0.clone();
        let work = Work::per_pod(move |_: Pod, attempt: Attempt| {
            let http = http.clone();
            async move {
                let request = http.post(format!("http://127.0.0.1:{port}{path}"));
                request.header(KEY_HEADER, attempt.key()).send().await?.error_for_status()?;
                Ok(())
            }
        });
        if repeatable { work.repeatable() } else { work }
    }

    async fn hook(&self, hook: &str, chore: &Chore, args: &Args) -> Result<()> {
        let (port, uid) = (chore.spec.port, chore.uid().unwrap_or_default());
        let url = format!("http://127.0.0.1:{port}/{hook}/{uid}/{}", args.job);
        self.0.post(url).send().await?.error_for_status()?;
        Ok(())
    }
}

#[async_trait]
impl Command<Chore> for Steps {
    type Args = Args;

    async fn work(&self, cx: &Context<Chore>, args: Args) -> Result<Work> {
        let steps = with_paths(&args.steps, args.disruptive);
        let steps = steps.map(|(step, path)| self.step(cx.task().spec.port, path, step));
        let work = steps.reduce(Work::then).ok_or(kube_tasks::Error::terminal("no steps"))?;
        let work = if args.disruptive { work.disruptive() } else { work };
        Ok(if args.repair { work.repair() } else { work })
    }

    async fn before(&self, cx: &Context<Chore>, args: &Args) -> Result<()> {
        self.hook("before", cx.task(), args).await
    }

    async fn after(&self, cx: &Context<Chore>, args: &Args, _: Counts) -> Result<()> {
        self.hook("after", cx.task(), args).await
    }
}

/// With a schema that takes anything.
pub fn crd() -> anyhow::Result<CustomResourceDefinition> {
    let mut crd = Chore::crd();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = crd.spec.versions.first_mut().context("the CRD has no version")?;
    version.schema = Some(serde_json::from_value(json!({"openAPIV3Schema": schema}))?);
    Ok(crd)
}

pub fn operator() -> ExitCode {
    let controller = Controller::<Chore>::new().command("steps", Steps(UrlHttp::new()));
    Operator::new("chore-operator").controller(controller).main()
}
