//! The faults between the operators and the API server.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use kube_tasks_testkit::{Cluster, Fault, Proxy};
use tokio::time::{Instant, Sleep, sleep_until};

use crate::Count;
use crate::hooks::Hooks;
use crate::specs::OUTAGE;

#[derive(Default)]
pub struct Faults {
    pub spoiled: Count,
    pub slow_writes: Count,
    pub restarts: Count,
    pub outages: Count,
    cut_off: AtomicBool,
}

fn delay(rng: &mut Rng, millis: Range<u64>, end: Instant) -> Sleep {
    sleep_until(end.min(Instant::now() + Duration::from_millis(rng.u64(millis))))
}

/// Waits for some of `millis`, and says whether there is time left.
pub async fn pause(rng: &mut Rng, millis: Range<u64>, end: Instant) -> bool {
    delay(rng, millis, end).await;
    Instant::now() < end
}

/// Spoils about one request in twelve until `end`, and makes one write in 250 slow.
pub fn fault_requests(proxy: &Proxy, end: Instant, mut rng: Rng, hooks: Arc<Hooks>) -> Arc<Faults> {
    let shared = Arc::new(Faults::default());
    let faults = shared.clone();
    proxy.intercept(move |request| {
        hooks.overhear(request);
        if Instant::now() >= end {
            return Fault::pass();
        }
        if faults.cut_off.load(Ordering::Relaxed) {
            return Fault::cut();
        }
        // Events go one at a time, so a slow one would keep a warning from being overheard.
        if request.is_write() && request.resource != "events" && rng.u8(..250) == 0 {
            faults.slow_writes.add();
            return slow_write(&mut rng, end);
        }
        let fault = match rng.u8(..72) {
            0 if request.is_write() => Fault::refuse(409),
            1 => Fault::refuse(429),
            2 => Fault::refuse(500),
            3 => Fault::cut(),
            4 => Fault::lose_reply(),
            5 => Fault::pass().before(delay(&mut rng, 0..400, end)),
            _ => return Fault::pass(),
        };
        faults.spoiled.add();
        fault
    });
    shared
}

/// Each takes longer than the engine trusts a live read.
fn slow_write(rng: &mut Rng, end: Instant) -> Fault {
    match rng.u8(..10) {
        // It is applied after its sender has given up.
        0 => Fault::pass().before(delay(rng, 21_000..24_000, end)),
        1..4 => Fault::lose_reply().before(delay(rng, 5500..8000, end)),
        4..7 => Fault::pass().before(delay(rng, 5500..8000, end)),
        _ => Fault::pass().after(delay(rng, 5500..8000, end)),
    }
}

pub async fn disturb_watches(
    proxy: &Proxy,
    end: Instant,
    mut rng: Rng,
    faults: &Faults,
) -> Result<()> {
    const RESOURCES: [&str; 8] = [
        "podtasks",
        "chores",
        "pods",
        "leases",
        "statefulsets",
        "deployments",
        "replicasets",
        "daemonsets",
    ];
    while pause(&mut rng, 1000..5000, end).await {
        let watches = proxy.watches_of(RESOURCES[rng.usize(..RESOURCES.len())]);
        let drops = rng.bool();
        if drops {
            watches.drop_events()
        } else {
            watches.hold()
        }
        // The checker excuses a short lag, so only a long one shows who trusts a cache.
        let lag = if rng.u8(..5) == 0 { 8000..15_000 } else { 200..2000 };
        pause(&mut rng, lag, end).await;
        watches.release();
        // An API server that has lost events says so.
        if drops {
            watches.expire();
        }
        faults.spoiled.add();
        proxy.clear();
    }
    Ok(())
}

pub async fn restart_api_server(
    cluster: &Cluster,
    end: Instant,
    mut rng: Rng,
    faults: &Faults,
) -> Result<()> {
    let mut wait = 15_000..30_000;
    while pause(&mut rng, wait, end).await {
        cluster.restart_api_server().await?;
        faults.restarts.add();
        wait = 45_000..120_000;
    }
    Ok(())
}

/// Takes the API server from all operators, while the cluster goes on without them.
pub async fn cut_off(proxy: &Proxy, end: Instant, mut rng: Rng, faults: &Faults) -> Result<()> {
    let mut wait = 80_000..100_000;
    while pause(&mut rng, wait, end).await {
        faults.cut_off.store(true, Ordering::Relaxed);
        proxy.watches().expire();
        faults.outages.add();
        pause(&mut rng, OUTAGE, end).await;
        faults.cut_off.store(false, Ordering::Relaxed);
        wait = 150_000..300_000;
    }
    Ok(())
}
