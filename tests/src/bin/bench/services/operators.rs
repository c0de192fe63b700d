//! The smallest operator on each interface of the library.

use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube::runtime::controller::Action;
use kube::{Api, Client, CustomResource, ResourceExt};
use kube_tasks::agent::{Agent, AgentController, AgentReport};
use kube_tasks::completion::{CompletionReport, Courier, Reporter};
use kube_tasks::drains::Hold;
use kube_tasks::jobs::{DesiredJob, JobContext, JobOwner, JobState, JobSync};
use kube_tasks::runs::{DesiredRun, Reconciler, Run, TaskSync};
use kube_tasks::{Attempt, Controller, Phase, Result, Work, async_trait};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Interface;

/// An owner. Its `status.done` says for which key the work is done.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(schema = "disabled", status = "Value")]
pub struct WidgetSpec {
    pub key: String,
}

pub async fn serve(interface: Interface, size: usize) -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let nothing = || Work::per_pod(async |_: Pod, _: Attempt| Ok(()));
    match interface {
        Interface::Runs => {
            let (runs, engine) =
                TaskSync::new(Controller::<Run>::new().command("touch", nothing()));
            tokio::try_join!(engine.run(client.clone()), Reconciler::new(runs, ask).run(client))?;
        }
        Interface::Drains => {
            let (runs, engine) = TaskSync::new(Controller::<Run>::new().on_drain(nothing()));
            tokio::try_join!(engine.run(client.clone()), Reconciler::new(runs, hold).run(client))?;
        }
        Interface::Jobs => own_jobs(client).await,
        Interface::Courier => Courier::new(Nobody).run(client).await?,
        Interface::Agent => {
            let replica =
                |number| AgentController::new(Nobody, format!("r{number}")).run(client.clone());
            futures::future::try_join_all((0..size).map(replica)).await?;
        }
    }
    Ok(())
}

async fn note_done(widget: &Widget, key: &str, client: Client) -> Result<()> {
    if widget.status.as_ref().is_none_or(|status| status["done"] != key) {
        let (api, patch) =
            (Api::<Widget>::default_namespaced(client), json!({"status": {"done": key}}));
        api.patch_status(&widget.name_any(), &Default::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

async fn ask(widget: Arc<Widget>, runs: TaskSync<Widget>, client: Client) -> Result<Action> {
    let report = runs.sync(&widget, DesiredRun::new("touch", &widget.spec.key).job("touch")).await;
    if report.phase() == Phase::Succeeded {
        note_done(&widget, &widget.spec.key, client).await?;
    }
    Ok(report.action())
}

async fn hold(widget: Arc<Widget>, runs: TaskSync<Widget>, client: Client) -> Result<Action> {
    let report = runs.hold(&widget, Hold::labelled("cassandra.datastax.com/node-state", "Started"));
    if report.since().is_some() {
        note_done(&widget, &widget.spec.key, client).await?;
    }
    Ok(Action::await_change())
}

pub fn job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "work", "image": "work"}]});
    json!({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
}

#[async_trait]
impl JobOwner for Widget {
    async fn jobs(&self, _: &JobContext) -> Result<Vec<DesiredJob>> {
        Ok(vec![DesiredJob::new(
            serde_json::from_value(job(&format!("{}-{}", self.name_any(), self.spec.key)))?,
            &self.spec.key,
        )])
    }
}

async fn own_jobs(client: Client) {
    let jobs = JobSync::<Widget>::new(client.clone());
    let owners =
        jobs.wake(kube::runtime::Controller::new(Api::all(client.clone()), Default::default()));
    let reconcile = async |widget: Arc<Widget>, shared: Arc<(JobSync<Widget>, Client)>| {
        let (report, key) = (shared.0.sync(&widget).await, &widget.spec.key);
        if report.jobs.iter().any(|job| job.state == JobState::Succeeded && job.key == *key) {
            // One that fails shows as a trial that is stuck.
            _ = note_done(&widget, key, shared.1.clone()).await;
        }
        Ok::<_, Infallible>(report.action())
    };
    let results = owners.run(reconcile, |_, _, _| Action::await_change(), Arc::new((jobs, client)));
    results.for_each(async |_| {}).await;
}

/// Does nothing, at once.
struct Nobody;

#[async_trait]
impl Reporter for Nobody {
    fn wants(&self, _: &Job) -> bool {
        true
    }

    async fn report(&self, _: CompletionReport<'_>) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Agent for Nobody {
    type Resource = Widget;
    const RESULTS: &[&str] = &["results"];
    const ERRORS: &str = "errors";

    async fn run(&self, widget: Widget) -> Result<AgentReport> {
        Ok(AgentReport::new().with("results", widget.spec.key))
    }
}
