//! The least that an operator could do: the node calls, and two small writes for each pod.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams, Patch};
use kube::runtime::watcher::{Event, watcher};
use kube::{Api, Client, ResourceExt};
use kube_tasks::http::PodHttp;
use serde_json::{Value, json};

use crate::case::{CLEANUP, Kind, PORT};

/// The variable that makes the benchmark's own binary the floor.
pub const ROLE: &str = "KUBE_TASKS_BENCH_FLOOR";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub async fn serve() -> Result<()> {
    let client = Client::try_default().await?;
    let tasks = Api::default_namespaced_with(client.clone(), &Kind::CassandraTask.resource());
    let mut events = pin!(watcher(tasks.clone(), Default::default()));
    let mut done = Vec::new();
    while let Some(event) = events.try_next().await? {
        if let Event::Apply(task) | Event::InitApply(task) = event
            && !done.contains(&ResourceExt::uid(&task))
        {
            clean_up(&client, &tasks, &task).await?;
            done.push(task.uid());
        }
    }
    Ok(())
}

async fn clean_up(client: &Client, tasks: &Api<DynamicObject>, task: &DynamicObject) -> Result<()> {
    let (name, spec) = (task.name_any(), &task.data["spec"]);
    let datacenter = spec["datacenter"]["name"].as_str().context("no datacenter")?;
    let in_flight = spec["maxConcurrentPods"].as_u64().context("no maxConcurrentPods")?;
    let members =
        ListParams::default().labels(&format!("cassandra.datastax.com/datacenter={datacenter}"));
    let pods = Api::<Pod>::default_namespaced(client.clone()).list(&members).await?.items;
    let http = PodHttp::builder().port(PORT).build()?;
    let note = async |text: String| {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {"progress": text}}}));
        tasks.patch_metadata(&name, &Default::default(), &patch).await.map(drop)
    };
    let clean = async |pod: &Pod| -> Result<()> {
        note(pod.name_any()).await?;
        http.get(pod, "/api/v0/metadata/versions/features").send().await?;
        let state = || http.get(pod, "/api/v0/metadata/endpoints").send();
        state().await?;
        let job = http.post(pod, CLEANUP).json(&json!({})).send().await?.text()?;
        note(job.clone()).await?;
        let poll = || http.get(pod, "/api/v0/ops/executor/job").query("job_id", &job).send();
        while poll().await?.json::<Value>()?["status"] == "WAITING" {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        state().await?;
        Ok(())
    };
    let cleaned = stream::iter(&pods).map(&clean).buffer_unordered(in_flight.try_into()?);
    cleaned.try_collect::<()>().await?;
    let now = format!("{:.0}", jiff::Timestamp::now());
    let end = Patch::Merge(json!({"status": {"completionTime": now, "succeeded": pods.len()}}));
    tasks.patch_status(&name, &Default::default(), &end).await?;
    Ok(())
}
