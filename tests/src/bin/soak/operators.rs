//! The operator processes that are killed.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use kube_tasks_testkit::{Process, Signal};
use tokio::time::{Instant, sleep};

use crate::Count;
use crate::chaos::pause;
use crate::site::Site;
use crate::specs::OUTAGE;

pub struct Replicas<'a> {
    site: &'a Site<'a>,
    wanted: usize,
    running: Vec<Process>,
}

impl<'a> Replicas<'a> {
    /// Several elect a leader.
    pub fn new(site: &'a Site<'a>, wanted: usize) -> Self {
        Self { site, wanted, running: Vec::new() }
    }

    /// Kills one after each `interval` of milliseconds, and now and then keeps all of them down.
    pub async fn kill(
        &mut self,
        interval: Range<u64>,
        end: Instant,
        mut rng: Rng,
        on_kill: impl Fn(),
        outages: &Count,
    ) -> Result<()> {
        let mut next_outage = Instant::now() + Duration::from_secs(rng.u64(15..25));
        self.revive()?;
        while pause(&mut rng, interval.clone(), end).await {
            let victim = self.running.remove(rng.usize(..self.running.len()));
            if victim.try_wait()?.is_none() && rng.u8(..4) == 0 {
                victim.signal(Signal::Term)?;
                // As a kubelet does, when the grace period is over.
                let _ = tokio::time::timeout(Duration::from_secs(5), victim.wait()).await;
            }
            drop(victim);
            on_kill();
            if Instant::now() >= next_outage {
                self.running.clear();
                outages.add();
                pause(&mut rng, OUTAGE, end).await;
                next_outage = Instant::now() + Duration::from_secs(rng.u64(120..240));
            }
            self.revive()?;
        }
        Ok(())
    }

    pub async fn keep_alive(&mut self) -> Result<()> {
        loop {
            self.revive()?;
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Does the kubelet's part, also for replicas that have lost their Lease and exited.
    fn revive(&mut self) -> Result<()> {
        self.running.retain(|replica| matches!(replica.try_wait(), Ok(None)));
        while self.running.len() < self.wanted {
            self.running.push(self.site.operator(self.wanted > 1)?);
        }
        Ok(())
    }
}
