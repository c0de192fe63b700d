//! Submits random tasks, and does what a person would about them.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch};
use kube_tasks::status::PodState;
use kube_tasks::{Phase, TaskStatus, annotations};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::hooks::Hooks;
use crate::left_out::LeftOut;
use crate::site::{Kind, Site};
use crate::{Count, specs};

const AT_ONCE: usize = 3;
/// How long tasks have to end once the faults have stopped.
const CALM: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Tally {
    pub created: Count,
    pub succeeded: Count,
    pub settled: Count,
    pub cancelled: Count,
    pub deleted: Count,
    pub put_back: Count,
    pub stuck: Count,
}

/// Keeps the site busy until `end`, and returns when all tasks have ended or are stuck.
pub async fn feed(site: &Site<'_>, end: Instant, mut rng: Rng, tally: &Tally, hooks: &Hooks) {
    let mut seen = Seen::default();
    while Instant::now() < end + CALM {
        // The API server may be down, in which case the next round does the same.
        let round = round(site, Instant::now() < end, &mut rng, tally, hooks, &mut seen);
        if matches!(timeout(Duration::from_secs(10), round).await, Ok(Ok(true))) {
            return;
        }
        sleep(Duration::from_millis(300)).await;
    }
    for task in &seen.open {
        eprintln!("stuck: {}", json!(task));
        tally.stuck.add();
    }
    // The cause may be the cluster's and not the operator's.
    let pods = site.namespace.api::<Pod>().list(&Default::default()).await;
    for pod in pods.into_iter().flatten().filter(|pod| !kube_tasks::pods::is_ready(pod)) {
        eprintln!("down: {}", json!(pod));
    }
}

#[derive(Default)]
struct Seen {
    open: Vec<DynamicObject>,
    created: BTreeSet<String>,
    ended: BTreeSet<String>,
    left_out: LeftOut,
}

/// Says whether all is over.
async fn round(
    site: &Site<'_>,
    submits: bool,
    rng: &mut Rng,
    tally: &Tally,
    hooks: &Hooks,
    seen: &mut Seen,
) -> anyhow::Result<bool> {
    let api = site.tasks();
    let tasks = api.list(&Default::default()).await?.items;
    let status = |task: &DynamicObject| {
        serde_json::from_value::<TaskStatus>(task.data["status"].clone()).unwrap_or_default()
    };
    let (ended, open): (Vec<_>, Vec<_>) = tasks.into_iter().partition(|task| {
        status(task).phase.is_some_and(Phase::is_final) && task.finalizers().is_empty()
    });
    for task in ended.iter().chain(&open) {
        if seen.created.insert(task.name_any()) {
            tally.created.add();
        }
    }
    seen.open = open;
    if site.kind == Kind::Chore {
        seen.open.iter().for_each(|task| report_open(hooks, task));
    }
    for task in ended {
        if seen.ended.insert(task.name_any()) && status(&task).phase == Some(Phase::Succeeded) {
            tally.succeeded.add();
        }
        api.delete(&task.name_any(), &Default::default()).await?;
    }
    for task in
        seen.open.iter().filter(|task| !task.annotations().contains_key(annotations::RESOLVE))
    {
        // Calling it failed claims nothing, so every success stays the operator's own claim.
        let unknown = status(task).pods.into_iter().filter(|pod| pod.state == PodState::Unknown);
        let verdicts: Vec<_> = unknown.map(|pod| format!("{}=failed", pod.name)).collect();
        if status(task).phase == Some(Phase::Blocked) && !verdicts.is_empty() {
            let patch =
                json!({"metadata": {"annotations": {annotations::RESOLVE: verdicts.join(",")}}});
            api.patch(&task.name_any(), &Default::default(), &Patch::Merge(patch)).await?;
            tally.settled.add();
        }
    }
    for task in seen.open.iter().filter(|task| submits && status(task).start_time.is_some()) {
        interrupt(site, task, rng, tally, hooks).await?;
    }
    for _ in (seen.open.len()..AT_ONCE).filter(|_| submits) {
        let task = api.create(&Default::default(), &site.task(specs::random(site, rng))).await?;
        if site.kind == Kind::Chore {
            report_open(hooks, &task);
        }
    }
    seen.left_out.put_back(site, &tally.put_back).await?;
    Ok(!submits && seen.open.is_empty())
}

/// Cancels or deletes a few of the tasks that run, above all those that owe a hook.
async fn interrupt(
    site: &Site<'_>,
    task: &DynamicObject,
    rng: &mut Rng,
    tally: &Tally,
    hooks: &Hooks,
) -> anyhow::Result<()> {
    let (api, name) = (site.tasks(), task.name_any());
    match rng.u16(..if site.kind == Kind::Chore { 150 } else { 600 }) {
        0 if !task.annotations().contains_key(annotations::CANCEL) => {
            let patch = json!({"metadata": {"annotations": {annotations::CANCEL: "true"}}});
            api.patch(&name, &Default::default(), &Patch::Merge(patch)).await?;
            tally.cancelled.add();
        }
        1 if task.metadata.deletion_timestamp.is_none() => {
            hooks.deleted(task.uid().unwrap_or_default());
            api.delete(&name, &Default::default()).await?;
            tally.deleted.add();
        }
        _ => {}
    }
    Ok(())
}

/// Tells the book of hooks about a task whose ledger has no end yet.
fn report_open(hooks: &Hooks, task: &DynamicObject) {
    let ledger = task.annotations().get(annotations::LEDGER);
    let ledger = ledger.and_then(|ledger| serde_json::from_str::<Value>(ledger).ok());
    if ledger.is_none_or(|ledger| ledger["end"].is_null()) {
        hooks.is_open(task.uid().unwrap_or_default(), task.name_any());
    }
}
