//! Brings evicted pods back at once and Ready, in place of a StatefulSet controller and a kubelet.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Context, Result};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use kube_tasks_testkit::{Fault, Proxy};

use crate::fleet::{AT_ONCE, Fleet};

/// How often each pod has been replaced.
#[derive(Default)]
pub struct Successors(Mutex<HashMap<String, usize>>);

impl Successors {
    /// Serves the evictions that pass through `proxy` from now on, and ends only with an error.
    pub fn serve(&self, fleet: &Fleet, proxy: &Proxy) -> impl Future<Output = Result<()>> {
        let (evicted, names) = mpsc::unbounded();
        proxy.intercept(move |request| {
            if request.subresource.as_deref() != Some("eviction") {
                return Fault::pass();
            }
            let (evicted, name) = (evicted.clone(), request.name.clone());
            Fault::pass().after(async move { drop(evicted.unbounded_send(name)) })
        });
        names.map(Ok).try_for_each_concurrent(AT_ONCE, move |name| self.replace(fleet, name))
    }

    pub fn of(&self, pod: &str) -> usize {
        self.0.lock().map_or(0, |counts| counts.get(pod).copied().unwrap_or(0))
    }

    async fn replace(&self, fleet: &Fleet, name: Option<String>) -> Result<()> {
        let name = name.context("an eviction names no pod")?;
        let template = fleet.templates.get(&name).context("an unrelated pod was evicted")?;
        match template.create(&fleet.pods).await {
            // The eviction was refused.
            Err(kube::Error::Api(status)) if status.code == 409 => return Ok(()),
            created => created?,
        }
        if let Ok(mut counts) = self.0.lock() {
            *counts.entry(name).or_default() += 1;
        }
        Ok(template.make_ready(&fleet.pods).await?)
    }
}
