//! Submits random tasks, and does what a person would about them.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch};
use kube_tasks::{Phase, PodState, TaskStatus, annotations};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::Count;
use crate::site::{SETS, Site};

const AT_ONCE: usize = 4;
/// How long tasks have to end once the faults have stopped.
const CALM: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Tally {
    pub created: Count,
    pub succeeded: Count,
    pub settled: Count,
    pub stuck: Count,
}

/// Keeps the site busy until `end`, and returns when all tasks have ended or are stuck.
pub async fn feed(site: &Site<'_>, end: Instant, mut rng: Rng, tally: &Tally) {
    let mut seen = Seen::default();
    while Instant::now() < end + CALM {
        // The API server may be down, in which case the next round does the same.
        let round = round(site, Instant::now() < end, &mut rng, tally, &mut seen);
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
    for pod in pods.into_iter().flatten().filter(|pod| !kube_tasks::is_available(pod)) {
        eprintln!("down: {}", json!(pod));
    }
}

#[derive(Default)]
struct Seen {
    open: Vec<DynamicObject>,
    created: BTreeSet<String>,
    ended: BTreeSet<String>,
}

/// Says whether all is over.
async fn round(
    site: &Site<'_>,
    submits: bool,
    rng: &mut Rng,
    tally: &Tally,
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
    for _ in (seen.open.len()..AT_ONCE).filter(|_| submits) {
        api.create(&Default::default(), &serde_json::from_value(random_task(rng))?).await?;
    }
    Ok(!submits && seen.open.is_empty())
}

fn random_task(rng: &mut Rng) -> Value {
    let call = |rng: &mut Rng| json!({"http": {"port": "admin", "method": "POST"}, "repeatable": rng.bool()});
    let job = |rng: &mut Rng| match rng.u8(..6) {
        0 => json!({"steps": [call(rng), {"restart": {}}, call(rng)]}),
        1 => json!({"steps": [call(rng), call(rng)]}),
        _ => call(rng),
    };
    let jobs: Vec<_> = (0..rng.u8(1..3)).map(|_| job(rng)).collect();
    json!({
        "apiVersion": "kube-tasks.io/v1",
        "kind": "PodTask",
        "metadata": {"generateName": "soak-"},
        "spec": {
            "target": {"kind": "StatefulSet", "name": SETS[rng.usize(..SETS.len())]},
            "jobs": jobs,
            "gate": (rng.u8(..4) == 0).then(|| json!({"http": {"port": "admin"}, "pods": "Next"})),
            "concurrencyPolicy": if rng.bool() { "Allow" } else { "Forbid" },
            "maxInFlight": rng.u8(1..4),
            "maxUnavailable": rng.u8(1..3),
            "stopAfterFailures": rng.u8(..2),
            "retryDelay": "100ms",
            "timeouts": {"grace": "5s"},
        },
    })
}
