//! What a test does to the server in a pod.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::servers::Server;
use super::{SimulatedPod, status};
use crate::{Result, background};

impl SimulatedPod {
    /// Whether a pod of this name really serves, whatever its status says. One that is held unready
    /// or is being deleted does not.
    pub async fn serves(&self) -> Result<bool> {
        let (kubelet, Self { namespace, name, .. }) = self.detach()?;
        background::run(async move {
            let Some(pod) = kubelet.pods(&namespace).get_opt(&name).await? else {
                return Ok(false);
            };
            let held = kubelet.rules.read().await.get(&(namespace, name)).cloned();
            let server = kubelet.servers.get(&pod.uid().unwrap_or_default());
            Ok(status::is_running(&pod)
                && pod.metadata.deletion_timestamp.is_none()
                && held.is_none_or(|rules| rules.allow_ready(&pod))
                && server.is_none_or(|server| server.serves(Timestamp::now())))
        })
        .await
    }

    /// The present pod stops serving at once. It stays Ready until its readiness probe has failed,
    /// which takes `periodSeconds` times `failureThreshold`, and for good if it has no probe.
    pub async fn stop_serving(&self) -> Result<()> {
        self.stop_serving_for(Duration::MAX).await
    }

    /// Like [`stop_serving`](Self::stop_serving), but it serves again by itself after `length`.
    pub async fn stop_serving_for(&self, length: Duration) -> Result<()> {
        self.change_server(|server, _, now| server.stop(now, length)).await
    }

    /// The present pod serves at once, even if it was still starting up.
    pub async fn serve_again(&self) -> Result<()> {
        self.change_server(|server, _, now| server.resume(now)).await?;
        self.steer(|_| {}).await
    }

    /// The present pod's containers die at once, and this returns while it is still Ready. Half a
    /// second later the node restarts them: `restartCount` rises, Ready drops, and `start_up` begins.
    pub async fn restart_in_place(&self, start_up: Duration) -> Result<()> {
        self.change_server(|server, pod, now| server.crash(pod, now, start_up)).await
    }

    /// Every later pod of this name serves only `start_up` after its containers run. With a
    /// readiness probe it is Ready then, and without one it is Ready at once.
    pub async fn start_up_time(&self, start_up: Duration) -> Result<()> {
        self.steer(move |rules| rules.start_up = Some(start_up)).await
    }

    async fn change_server(&self, change: impl FnOnce(&mut Server, &Pod, Timestamp)) -> Result<()> {
        let pod = self.wait("be Running", status::is_running).await?;
        let (kubelet, Self { namespace, name, .. }) = self.detach()?;
        let uid = pod.uid().unwrap_or_default();
        kubelet.servers.change(&uid, |server| change(server, &pod, Timestamp::now()));
        background::detach(kubelet.follow(namespace, name))
    }
}
