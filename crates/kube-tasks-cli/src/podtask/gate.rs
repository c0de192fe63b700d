//! The health gate of a PodTask.

use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use kube_tasks::{Context, Error, Exec, Gate, PodExecutor, Result};

use super::crd::{GatePods, PodTask};
use super::http::HttpCall;
use super::secrets::ExecCall;

const TIMEOUT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

pub enum Check {
    Exec(ExecCall),
    Http(HttpCall),
}

/// A check with its Secrets, which are read once for all pods.
enum Probe<'a> {
    Exec(Exec),
    Http(&'a HttpCall, Vec<(&'a str, String)>),
}

impl Check {
    /// Refuses a check that no pod could answer.
    pub fn validate(&self, cx: &Context<PodTask>) -> Result<()> {
        let mut verdict = Ok(());
        for pod in cx.pods().filter(|pod| pod.metadata.uid.is_some()) {
            verdict = match self {
                Self::Exec(call) => call.validate(&pod),
                Self::Http(call) => call.validate(&pod),
            };
            if verdict.is_ok() {
                break;
            }
        }
        verdict.map_err(|error| error.context("gate"))
    }

    pub async fn ask(
        &self,
        cx: &Context<PodTask>,
        which: GatePods,
        next: Option<&Pod>,
    ) -> Result<Gate> {
        let probe = &match self {
            Self::Exec(call) => Probe::Exec(call.resolve().await?),
            Self::Http(call) => Probe::Http(call, call.secret_headers().await?),
        };
        let next = next.map(Pod::name_any);
        let others = cx.pods().filter(|pod| pod.metadata.name != next);
        let pods: Box<dyn Iterator<Item = Pod> + Send> = match which {
            GatePods::All => Box::new(cx.pods()),
            GatePods::Next => Box::new(next.iter().filter_map(|name| cx.pod(name))),
            GatePods::Others => Box::new(others),
        };
        let checks = pods.map(|pod| async move {
            let failed = |error| format!("{} fails the gate: {error}", pod.name_any());
            probe.on(cx.client(), &pod).await.map_err(failed)
        });
        // In order, so that the message stays the same while the cluster does.
        let verdict = futures::stream::iter(checks).buffered(AT_ONCE).try_collect().boxed().await;
        let open = if matches!(which, GatePods::All) { Gate::open_to_all() } else { Gate::open() };
        Ok(verdict.map_or_else(Gate::wait, |()| open))
    }
}

impl Probe<'_> {
    async fn on(&self, client: &Client, pod: &Pod) -> Result<()> {
        if pod.metadata.uid.is_none() {
            return Err(Error::transient("it does not exist"));
        }
        match self {
            Self::Http(call, headers) => {
                let response = call.send(pod, headers, None, TIMEOUT).await?;
                let response = if headers.is_empty() { response } else { response.without_body() };
                Ok(response.error_for_status().map(drop)?)
            }
            Self::Exec(exec) => exec.run(client, pod, TIMEOUT).await?.error_for_status().map(drop),
        }
    }
}
