use std::collections::HashMap;
use std::fmt;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{NAME, rules::Rules, status};

/// The exit code of a process that dies of SIGTERM.
const TERMINATED: i32 = 143;

/// Moves pods along. Call it only on the background runtime, which owns its connections.
pub(crate) struct Kubelet {
    client: Client,
    /// By namespace and name. A step holds the lock until its write is done, so that no write
    /// follows a rule that has since changed.
    pub(super) rules: RwLock<HashMap<(String, String), Rules>>,
}

impl Kubelet {
    pub(super) fn new(client: Client) -> Self {
        Self { client, rules: RwLock::default() }
    }

    pub(super) fn pods(&self, namespace: &str) -> Api<Pod> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Makes the pod's next write, and says whether there was one.
    pub(super) async fn step(&self, pod: &Pod) -> kube::Result<bool> {
        let key = (pod.namespace().unwrap_or_default(), pod.name_any());
        let all_rules = self.rules.read().await;
        let rules = all_rules.get(&key).cloned().unwrap_or_default();
        let Some(spec) = &pod.spec else { return Ok(false) };
        let deleted = pod.metadata.deletion_timestamp.is_some();
        let gated = spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty());
        let ready = rules.allow_ready(pod);

        match spec.node_name.as_deref() {
            None if !deleted && !gated => self.bind(pod).await?,
            Some(NAME) if deleted && rules.allow_deletion(pod) => {
                return self.finish_deletion(pod).await;
            }
            Some(NAME) if status::is_finished(pod) => return Ok(false),
            Some(NAME) if !status::is_running(pod) || status::is_ready(pod) != ready => {
                self.write_status(pod, status::running(pod, ready, rules.address)).await?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn bind(&self, pod: &Pod) -> kube::Result<()> {
        let name = pod.name_any();
        let binding =
            json!({"metadata": {"name": name, "uid": pod.uid()}, "target": {"name": NAME}});
        self.api_of(pod)
            .create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
            .await?;
        Ok(())
    }

    async fn finish_deletion(&self, pod: &Pod) -> kube::Result<bool> {
        // A finalizer's owner, such as the Job controller, waits to see how the pod ended.
        if !pod.finalizers().is_empty() && !status::is_finished(pod) {
            self.write_status(pod, status::finished(pod, TERMINATED)).await?;
        } else if pod.metadata.deletion_grace_period_seconds != Some(0)
            || pod.finalizers().is_empty()
        {
            // An API server that dies during a delete can leave the pod behind with no grace.
            let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(this_pod);
            self.api_of(pod).delete(&pod.name_any(), &params).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(super) async fn write_status(&self, pod: &Pod, status: Value) -> kube::Result<()> {
        let patch =
            json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
        self.api_of(pod)
            .patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(patch))
            .await?;
        Ok(())
    }

    fn api_of(&self, pod: &Pod) -> Api<Pod> {
        self.pods(&pod.namespace().unwrap_or_default())
    }
}

impl fmt::Debug for Kubelet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubelet").finish_non_exhaustive()
    }
}

/// Whether a write failed because the pod has changed or gone since it was read.
pub(super) fn is_stale(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}
