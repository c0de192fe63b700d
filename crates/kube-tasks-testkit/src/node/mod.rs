//! A scheduler and a kubelet that run nothing, but write what real ones would.

mod kubelet;
mod machine;
mod pod;
mod pod_server;
mod rules;
mod scheduler;
mod servers;
mod serving;
mod status;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, Config};

pub(crate) use self::kubelet::Kubelet;
use self::kubelet::Step;
pub use self::machine::SimulatedNode;
pub use self::pod::SimulatedPod;
pub use self::pod_server::{PodServer, ServerProgram};
pub(crate) use self::rules::StartUp;
pub(crate) use self::scheduler::admits;
pub(crate) use self::servers::{Outage, Server, Servers, later};
use crate::Result;
use crate::background::{self, Service};

const ADDRESS: &str = "127.0.0.1";
const RETRY: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(crate) struct Node {
    kubelet: Arc<Kubelet>,
    _service: Service,
}

impl Node {
    pub(crate) async fn start(config: Config) -> Result<Self> {
        background::run(async {
            let client = Client::try_from(config)?;
            let kubelet = Arc::new(Kubelet::new(client.clone()));
            SimulatedNode::register(kubelet.clone(), SimulatedNode::FIRST).await?;
            Ok(Self { _service: Service::spawn(run(client, kubelet.clone()))?, kubelet })
        })
        .await
    }

    pub(crate) fn kubelet(&self) -> Arc<Kubelet> {
        self.kubelet.clone()
    }
}

async fn run(client: Client, kubelet: Arc<Kubelet>) {
    let reconcile = |pod: Arc<Pod>, kubelet: Arc<Kubelet>| async move {
        match kubelet.step(&pod).await {
            // The cache was behind, so an event is on its way.
            Err(error) if kubelet::is_stale(&error) => Ok(Action::await_change()),
            Ok(Step::Idle(Some(pause))) => Ok(Action::requeue(pause)),
            outcome => outcome.map(|_| Action::await_change()),
        }
    };
    Controller::new(Api::all(client), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(16))
        .run(reconcile, |_, _, _| Action::requeue(RETRY), kubelet)
        .for_each(|outcome| async {
            if let Err(error) = outcome {
                tracing::debug!(?error, "the simulated node will retry");
            }
        })
        .await;
}
