use std::net::Ipv4Addr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::kubelet::{Kubelet, is_stale};
use super::rules::Rules;
use super::status;
use crate::{Error, Result, background, eventually};

/// Steers the pods of one name, from [`Namespace::pod`](crate::Namespace::pod).
///
/// Left alone, the simulated node makes each pod Running and Ready at `127.0.0.1`, and removes it as
/// soon as it is deleted. Each call here returns once the API server shows its effect, except
/// those that take its server down: the status lags behind that, as on a real node.
///
/// ```no_run
/// # async fn example(namespace: &kube_tasks_testkit::Namespace) -> kube_tasks_testkit::Result<()> {
/// // An address applies to later pods, so it comes first.
/// namespace.pod("db-0").reserve_address([127, 0, 1, 1].into()).await?;
/// namespace.stateful_set("db", 1).port("admin", 8080).create().await?;
/// namespace.pod("db-0").hold_unready().await?;
/// # Ok(()) }
/// ```
///
/// The node leaves alone a pod whose `nodeName` names another node, so you can write that pod's
/// status yourself.
#[derive(Clone, Debug)]
#[must_use]
pub struct SimulatedPod {
    kubelet: Option<Arc<Kubelet>>,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl SimulatedPod {
    pub(crate) fn new(kubelet: Option<Arc<Kubelet>>, namespace: &str, name: &str) -> Self {
        Self { kubelet, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The name of the pods that it steers.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Waits until a pod of this name is Ready and not being deleted.
    pub async fn ready(&self) -> Result<Pod> {
        self.wait("be Ready", |pod| {
            status::is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
        })
        .await
    }

    /// Keeps the present pod not Ready until it is released. Its replacement is not held.
    pub async fn hold_unready(&self) -> Result<()> {
        let uid = self.wait("exist", |_| true).await?.uid();
        self.steer(|rules| rules.unready = uid).await
    }

    /// Keeps every later pod of this name not Ready until released. The present pod, if there is
    /// one, is not held.
    pub async fn hold_future_unready(&self) -> Result<()> {
        let (kubelet, Self { namespace, name, .. }) = self.detach()?;
        let present =
            background::run(async move { Ok(kubelet.pods(&namespace).get_opt(&name).await?) })
                .await?;
        self.steer(move |rules| {
            rules.future_unready = true;
            rules.exempt = present.and_then(|pod| pod.uid());
        })
        .await
    }

    /// Keeps the present pod as it is after its deletion, until it is released. A deletion with no
    /// grace period does not wait for the node, and so removes it anyway.
    pub async fn linger(&self) -> Result<()> {
        let uid = self.wait("exist", |_| true).await?.uid();
        self.steer(|rules| rules.lingering = uid).await
    }

    /// Gives every later pod of this name the IP `address`. With addresses from `127.0.0.0/8`, the
    /// pods of one StatefulSet can each have a server of their own on the same port.
    pub async fn reserve_address(&self, address: Ipv4Addr) -> Result<()> {
        self.steer(move |rules| rules.address = Some(address)).await
    }

    /// Puts every later pod of this name on the first of these [nodes](crate::Cluster::node) that is not
    /// cordoned or tainted against it. With none left, it stays Pending.
    pub async fn place_on(&self, nodes: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        let nodes = nodes.into_iter().map(Into::into).collect();
        self.steer(move |rules| rules.nodes = Some(nodes)).await
    }

    /// Lifts every hold on this name.
    pub async fn release(&self) -> Result<()> {
        self.steer(|rules| *rules = rules.released()).await
    }

    /// Waits until the pod runs, then ends its containers with `code`. As its `restartPolicy` says,
    /// the pod becomes `Succeeded` or `Failed`, or the containers restart at once.
    pub async fn exit(&self, code: i32) -> Result<()> {
        loop {
            let pod = self.wait("be Running", status::is_running).await?;
            let (kubelet, _) = self.detach()?;
            let status = status::exited(&pod, code, &kubelet.clock(&pod));
            let write = async move { Ok(kubelet.write_status(&pod, status).await) };
            match background::run(write).await? {
                Err(error) if is_stale(&error) => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Sets a label of the present pod, or removes it, so that the pod enters or leaves a selector.
    pub async fn set_label(&self, key: &str, value: Option<&str>) -> Result<()> {
        let (kubelet, Self { namespace, name, .. }) = self.detach()?;
        let patch = Patch::Merge(json!({"metadata": {"labels": {key: value}}}));
        background::run(async move {
            kubelet.pods(&namespace).patch(&name, &PatchParams::default(), &patch).await?;
            Ok(())
        })
        .await
    }

    pub(super) async fn wait(&self, to: &'static str, accept: fn(&Pod) -> bool) -> Result<Pod> {
        let (kubelet, Self { namespace, name, .. }) = self.detach()?;
        background::run(async move {
            let pods = kubelet.pods(&namespace);
            let what = format!("pod {namespace}/{name} to {to}");
            eventually(&what, || async { pods.get(&name).await.ok().filter(accept) }).await
        })
        .await
    }

    pub(super) async fn steer(
        &self,
        change: impl FnOnce(&mut Rules) + Send + 'static,
    ) -> Result<()> {
        let (kubelet, Self { namespace, name, .. }) = self.detach()?;
        background::run(async move {
            change(
                kubelet.rules.write().await.entry((namespace.clone(), name.clone())).or_default(),
            );
            kubelet.catch_up(&namespace, &name).await?;
            Ok(())
        })
        .await
    }

    /// What a background task needs to own.
    pub(super) fn detach(&self) -> Result<(Arc<Kubelet>, Self)> {
        Ok((self.kubelet.clone().ok_or(Error::NoNode)?, self.clone()))
    }
}
