//! What a PodTask asks its pods: the health gate, and their roles.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use kube_tasks::executors::{Exec, ExecOutput, Secrets};
use kube_tasks::{Context, Error, Gate, PodExecutor, Result};

use super::crd::{GatePods, PodTask};
use super::http::{HttpCall, Resolved};
use super::secrets::ExecCall;

const TIMEOUT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

pub enum Check {
    Exec(Box<ExecCall>),
    Http(Box<HttpCall>),
}

/// A check with its Secrets, which are read once for all pods.
enum Probe<'a> {
    Exec((Exec, Secrets)),
    Http(&'a HttpCall, Resolved),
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
        verdict
    }

    pub fn into_question(
        self,
    ) -> impl Fn(Pod, Client) -> BoxFuture<'static, Result<bool>> + Send + Sync {
        let check = Arc::new(self);
        move |pod, client| {
            let check = check.clone();
            async move {
                match &*check {
                    Self::Exec(call) => run(&call.resolve().await?, &client, &pod).await?.answer(),
                    Self::Http(call) => call.ask(&pod, TIMEOUT).await,
                }
            }
            .boxed()
        }
    }

    /// Only the shard in question is asked, so that a sick one holds no other.
    pub async fn ask(
        &self,
        cx: &Context<PodTask>,
        which: GatePods,
        next: Option<&Pod>,
    ) -> Result<Gate> {
        let probe = &match self {
            Self::Exec(call) => Probe::Exec(call.resolve().await?),
            Self::Http(call) => Probe::Http(call, call.resolve().await?),
        };
        let next = next.map(Pod::name_any);
        let others = cx.shard_pods().filter(|pod| pod.metadata.name != next);
        let pods: Box<dyn Iterator<Item = Pod> + Send> = match which {
            GatePods::All => Box::new(cx.shard_pods()),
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
            return Err(Error::possible_effect("it does not exist"));
        }
        match self {
            Self::Http(call, resolved) => call.send(pod, resolved, None, TIMEOUT).await,
            Self::Exec(exec) => run(exec, client, pod).await?.error_for_status().map(drop),
        }
    }
}

async fn run((exec, secrets): &(Exec, Secrets), client: &Client, pod: &Pod) -> Result<ExecOutput> {
    let mut output = exec.run(client, pod, TIMEOUT).await?;
    for stream in [&mut output.stdout, &mut output.stderr] {
        *stream = secrets.blank(stream);
    }
    Ok(output)
}
