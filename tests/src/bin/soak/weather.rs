//! What a cluster and its other users do to a StatefulSet, whatever its tasks are doing.

use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::annotations::FROZEN;
use kube_tasks_testkit::eventually;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::Count;
use crate::chaos::pause;
use crate::churn::insist;
use crate::receiver::take_out;
use crate::site::{REPLICAS, Site};

const MOST_REPLICAS: u16 = REPLICAS + 1;

#[derive(Default)]
pub struct Tally {
    pub crashes: Count,
    pub scalings: Count,
    pub evictions: Count,
    pub freezes: Count,
    pub taints: Count,
}

/// Disturbs the set until `end`, and leaves it healthy.
pub async fn disturb(
    site: &Site<'_>,
    set: &str,
    end: Instant,
    mut rng: Rng,
    tally: &Tally,
) -> Result<()> {
    while Instant::now() < end {
        calm(site, set, [0, 0, 1, 3][rng.usize(..4)]).await?;
        if pause(&mut rng, 1000..15_000, end).await {
            // The pod or the API server may be away, and then nothing happens this time.
            let patience = end.min(Instant::now() + Duration::from_secs(10));
            let _ = timeout_at(patience, strike(site, set, &mut rng, tally)).await;
            pause(&mut rng, 1000..14_000, end).await;
        }
    }
    calm(site, set, 0).await
}

async fn strike(site: &Site<'_>, set: &str, rng: &mut Rng, tally: &Tally) -> Result<()> {
    let (pods, name) = (site.namespace.api::<Pod>(), format!("{set}-{}", rng.u16(..REPLICAS)));
    let pod = site.namespace.pod(&name);
    match rng.u8(..8) {
        0 => {
            pod.hold_unready().await?;
            tally.crashes.add();
        }
        // A successor crashes soon after it has become Ready.
        1 => {
            let old = pods.get(&name).await?.uid();
            let replaced = || async { pod.ready().await.ok().filter(|new| new.uid() != old) };
            eventually("a successor", replaced).await?;
            tokio::time::sleep(Duration::from_millis(rng.u64(..1500))).await;
            pod.hold_unready().await?;
            tally.crashes.add();
        }
        2 => {
            if rng.bool() {
                pod.hold_future_unready().await?;
            }
            pods.evict(&name, &Default::default()).await?;
            tally.evictions.add();
        }
        3 => {
            let replicas = [REPLICAS - 2, REPLICAS - 1, MOST_REPLICAS][rng.usize(..3)];
            site.patch("StatefulSet", set, &json!({"spec": {"replicas": replicas}})).await?;
            tally.scalings.add();
        }
        4 | 5 => stumble(site, &name, rng, tally).await?,
        _ => {
            site.patch("StatefulSet", set, &json!({"metadata": {"annotations": {FROZEN: "soak"}}}))
                .await?;
            tally.freezes.add();
        }
    }
    Ok(())
}

/// The pod stops serving for a while, which its status shows late.
pub async fn stumble(site: &Site<'_>, name: &str, rng: &mut Rng, tally: &Tally) -> Result<()> {
    // The checker would take the call for the cause.
    if !site.receiver.is_working_on(name) {
        take_out(&site.namespace.pod(name), rng).await?;
        tally.crashes.add();
    }
    Ok(())
}

/// Undoes every strike.
async fn calm(site: &Site<'_>, set: &str, min_ready_seconds: u8) -> Result<()> {
    let spec = json!({"replicas": REPLICAS, "minReadySeconds": min_ready_seconds});
    let patch = json!({"metadata": {"annotations": {FROZEN: null}}, "spec": spec});
    let undo = async || {
        for ordinal in 0..REPLICAS {
            site.namespace.pod(&format!("{set}-{ordinal}")).release().await?;
        }
        site.patch("StatefulSet", set, &patch).await
    };
    insist(undo).await.context("cannot restore a StatefulSet")
}
