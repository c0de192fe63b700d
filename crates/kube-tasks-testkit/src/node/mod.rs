//! A scheduler and a kubelet that run nothing, but write what real ones would.

mod kubelet;
mod pod;
mod rules;
mod status;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{self, Pod};
use kube::api::PostParams;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, Config};
use serde_json::json;

pub(crate) use self::kubelet::Kubelet;
pub use self::pod::SimulatedPod;
use crate::Result;
use crate::background::{self, Service};

const NAME: &str = "testkit";
const ADDRESS: &str = "127.0.0.1";

#[derive(Debug)]
pub(crate) struct Node {
    kubelet: Arc<Kubelet>,
    _service: Service,
}

impl Node {
    pub(crate) async fn start(config: Config) -> Result<Self> {
        background::run(async {
            let client = Client::try_from(config)?;
            register(client.clone()).await?;
            let kubelet = Arc::new(Kubelet::new(client.clone()));
            Ok(Self { _service: Service::spawn(run(client, kubelet.clone()))?, kubelet })
        })
        .await
    }

    pub(crate) fn kubelet(&self) -> Arc<Kubelet> {
        self.kubelet.clone()
    }
}

async fn register(client: Client) -> kube::Result<v1::Node> {
    let node = json!({
        "metadata": {"name": NAME, "labels": {"kubernetes.io/hostname": NAME}},
        "status": {
            "addresses": [{"type": "InternalIP", "address": ADDRESS}],
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    });
    let node = serde_json::from_value(node).map_err(kube::Error::SerdeError)?;
    Api::all(client).create(&PostParams::default(), &node).await
}

async fn run(client: Client, kubelet: Arc<Kubelet>) {
    let reconcile = |pod: Arc<Pod>, kubelet: Arc<Kubelet>| async move {
        match kubelet.step(&pod).await {
            // The cache was behind, so an event is on its way.
            Err(error) if kubelet::is_stale(&error) => Ok(Action::await_change()),
            outcome => outcome.map(|_| Action::await_change()),
        }
    };
    Controller::new(Api::all(client), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(16))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_millis(200)), kubelet)
        .for_each(|outcome| async {
            if let Err(error) = outcome {
                tracing::debug!(?error, "the simulated node will retry");
            }
        })
        .await;
}
