//! The kills, the faults and the restarts.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use kube_tasks_testkit::{Cluster, Fault, Process, Proxy, Signal};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Count;
use crate::site::Site;

/// Waits for some of `millis`, and says whether there is time left.
async fn pause(rng: &mut Rng, millis: Range<u64>, end: Instant) -> bool {
    sleep_until(end.min(Instant::now() + Duration::from_millis(rng.u64(millis)))).await;
    Instant::now() < end
}

/// Spoils about one request in twelve.
pub fn fault_requests(proxy: &Proxy, mut rng: Rng) -> Arc<Count> {
    let faults = Arc::new(Count::default());
    let count = faults.clone();
    proxy.intercept(move |request| {
        let fault = match rng.u8(..72) {
            0 if request.is_write() => Fault::refuse(409),
            1 => Fault::refuse(429),
            2 => Fault::refuse(500),
            3 => Fault::cut(),
            4 => Fault::lose_reply(),
            5 => Fault::pass().before(sleep(Duration::from_millis(rng.u64(..400)))),
            _ => return Fault::pass(),
        };
        count.add();
        fault
    });
    faults
}

pub async fn disturb_watches(
    proxy: &Proxy,
    end: Instant,
    mut rng: Rng,
    faults: &Count,
) -> Result<()> {
    while pause(&mut rng, 1000..5000, end).await {
        let watches =
            proxy.watches_of(["podtasks", "pods", "leases", "statefulsets"][rng.usize(..4)]);
        let drops = rng.bool();
        if drops {
            watches.drop_events()
        } else {
            watches.hold()
        }
        pause(&mut rng, 200..2000, end).await;
        watches.release();
        // An API server that has lost events says so.
        if drops {
            watches.expire();
        }
        faults.add();
        proxy.clear();
    }
    Ok(())
}

pub async fn restart_api_server(
    cluster: &Cluster,
    end: Instant,
    mut rng: Rng,
    restarts: &Count,
) -> Result<()> {
    let mut wait = 15_000..30_000;
    while pause(&mut rng, wait, end).await {
        cluster.restart_api_server().await?;
        restarts.add();
        wait = 45_000..120_000;
    }
    Ok(())
}

/// Returns the two replicas as they are at the end.
pub async fn kill_replicas(
    site: &Site<'_>,
    end: Instant,
    mut rng: Rng,
    kills: &Count,
) -> Result<Vec<Process>> {
    let mut replicas = vec![site.operator(true)?, site.operator(true)?];
    while pause(&mut rng, 1500..6000, end).await {
        let victim = replicas.remove(rng.usize(..replicas.len()));
        kills.add();
        if victim.try_wait()?.is_none() && rng.u8(..4) == 0 {
            victim.signal(Signal::Term)?;
            victim.wait().await?;
        }
        drop(victim);
        replicas.push(site.operator(true)?);
        revive(site, &mut replicas)?;
    }
    Ok(replicas)
}

/// Does the kubelet's part for replicas that have lost their Lease and exited.
pub async fn keep_alive(site: &Site<'_>, mut replicas: Vec<Process>) -> Result<()> {
    loop {
        revive(site, &mut replicas)?;
        sleep(Duration::from_millis(500)).await;
    }
}

fn revive(site: &Site<'_>, replicas: &mut [Process]) -> Result<()> {
    for replica in replicas {
        if replica.try_wait()?.is_some() {
            *replica = site.operator(true)?;
        }
    }
    Ok(())
}
