//! What happens to Deployments, DaemonSets and nodes, whatever their tasks are doing.

use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks::annotations::FROZEN;
use kube_tasks_testkit::{SimulatedNode, eventually};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use crate::chaos::pause;
use crate::site::{Site, Workload};
use crate::weather::{Tally, stumble};

const TAINT: &str = "soak";

/// Disturbs the workload until `end`, and leaves it healthy.
pub async fn disturb(
    site: &Site<'_>,
    workload: Workload,
    end: Instant,
    mut rng: Rng,
    tally: &Tally,
) -> Result<()> {
    let spec = workload.replicas.map_or(json!({}), |replicas| json!({"replicas": replicas}));
    let calm = json!({"metadata": {"annotations": {FROZEN: null}}, "spec": spec});
    while pause(&mut rng, 3000..20_000, end).await {
        // The pod or the API server may be away, and then nothing happens this time.
        let patience = end.min(Instant::now() + Duration::from_secs(10));
        let _ = timeout_at(patience, strike(site, workload, &mut rng, tally)).await;
        pause(&mut rng, 1000..10_000, end).await;
        insist(async || site.patch(workload.kind, workload.name, &calm).await).await?;
    }
    Ok(())
}

async fn strike(site: &Site<'_>, workload: Workload, rng: &mut Rng, tally: &Tally) -> Result<()> {
    let (pods, Workload { kind, name, replicas }) = (site.namespace.api::<Pod>(), workload);
    let own = pods.list(&ListParams::default().labels(&format!("app={name}"))).await?.items;
    let pod = rng.choice(own).context("no pod")?.name_any();
    match (rng.u8(..5), replicas) {
        (0, _) => {
            pods.evict(&pod, &Default::default()).await?;
            tally.evictions.add();
        }
        (1, _) => {
            site.patch(kind, name, &json!({"metadata": {"annotations": {FROZEN: "soak"}}})).await?;
            tally.freezes.add();
        }
        (2, Some(replicas)) => {
            let replicas = if rng.bool() { replicas + 1 } else { replicas - 1 };
            site.patch(kind, name, &json!({"spec": {"replicas": replicas}})).await?;
            tally.scalings.add();
        }
        _ => stumble(site, &pod, rng, tally).await?,
    }
    Ok(())
}

/// Taints the node now and then until `end`, and leaves it open.
pub async fn taint(node: &SimulatedNode, end: Instant, mut rng: Rng, tally: &Tally) -> Result<()> {
    while pause(&mut rng, 5000..40_000, end).await {
        insist(async || Ok(node.taint(TAINT).await?)).await?;
        tally.taints.add();
        pause(&mut rng, 5000..25_000, end).await;
        insist(async || Ok(node.untaint(TAINT).await?)).await?;
    }
    Ok(())
}

/// Tries until the API server is there.
pub async fn insist(write: impl AsyncFn() -> Result<()>) -> Result<()> {
    let written = || async { timeout(Duration::from_secs(10), write()).await.ok()?.ok() };
    Ok(eventually("the API server", written).await?)
}
