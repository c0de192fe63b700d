//! The health gate of a PodTask.

use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use kube_tasks::{Context, Error, Exec, Gate, Result};

use super::crd::{GatePods, PodTask};
use super::http::HttpCall;

const TIMEOUT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

pub enum Check {
    Exec(Exec),
    Http(HttpCall),
}

impl Check {
    pub async fn ask(&self, cx: &Context<PodTask>, which: GatePods, next: Option<&Pod>) -> Gate {
        let is_next = |pod: &Pod| next.is_some_and(|next| next.metadata.name == pod.metadata.name);
        let mut checks = Vec::new();
        for pod in cx.pods() {
            if matches!(
                (which, is_next(pod)),
                (GatePods::All, _) | (GatePods::Next, true) | (GatePods::Others, false)
            ) {
                let failed = |error| format!("{} fails the gate: {error}", pod.name_any());
                checks.push(self.on(cx.client(), pod).map(move |result| result.map_err(failed)));
            }
        }
        // In order, so that the message stays the same while the cluster does.
        let verdict = futures::stream::iter(checks).buffered(AT_ONCE).try_collect().boxed().await;
        verdict.map_or_else(Gate::wait, |()| Gate::open())
    }

    async fn on(&self, client: &Client, pod: &Pod) -> Result<()> {
        if pod.metadata.uid.is_none() {
            return Err(Error::transient("it does not exist"));
        }
        match self {
            Self::Http(call) => {
                Ok(call.send(pod, None, TIMEOUT).await?.error_for_status().map(drop)?)
            }
            Self::Exec(exec) => match exec.run(client, pod, TIMEOUT).await?.code {
                0 => Ok(()),
                code => Err(Error::transient(format!("exit code {code}"))),
            },
        }
    }
}
