use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::rules::{Rules, StartUp};
use super::servers::{Server, Servers};
use super::{RETRY, SimulatedNode, scheduler, status};
use crate::proxy::lock;

/// The exit code of a process that dies of SIGTERM.
const TERMINATED: i32 = 143;

/// Moves the pods of all simulated nodes along. Call it only on the background runtime, which owns
/// its connections.
pub(crate) struct Kubelet {
    client: Client,
    /// By namespace and name. A step holds the lock until its write is done, so that no write
    /// follows a rule that has since changed.
    pub(super) rules: RwLock<HashMap<(String, String), Rules>>,
    /// The last that applies to a pod counts.
    pub(crate) start_ups: Mutex<Vec<StartUp>>,
    /// The simulated nodes, each with the seconds by which its clock is ahead.
    pub(super) clocks: Mutex<BTreeMap<String, i64>>,
    pub(crate) servers: Servers,
}

pub(super) enum Step {
    Wrote,
    /// Nothing is to be written before the pod changes, or this time has passed.
    Idle(Option<Duration>),
}

impl Kubelet {
    pub(super) fn new(client: Client) -> Self {
        let (rules, start_ups, clocks, servers) = Default::default();
        Self { client, rules, start_ups, clocks, servers }
    }

    pub(super) fn pods(&self, namespace: &str) -> Api<Pod> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub(super) fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    /// The time on the pod's node.
    pub(super) fn clock(&self, pod: &Pod) -> Time {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        let seconds = node.and_then(|node| lock(&self.clocks).get(node).copied());
        let now = Timestamp::now();
        Time(now.checked_add(SignedDuration::from_secs(seconds.unwrap_or(0))).unwrap_or(now))
    }

    /// Makes the pod's next write, if one is due.
    pub(super) async fn step(&self, pod: &Pod) -> kube::Result<Step> {
        let key = (pod.namespace().unwrap_or_default(), pod.name_any());
        let all_rules = self.rules.read().await;
        let rules = all_rules.get(&key).cloned().unwrap_or_default();
        let Some(spec) = &pod.spec else { return Ok(Step::Idle(None)) };
        let deleted = pod.metadata.deletion_timestamp.is_some();
        let gated = spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty());

        match spec.node_name.as_ref().map(|node| lock(&self.clocks).contains_key(node)) {
            None if !deleted && !gated => self.bind(pod, rules).await,
            Some(true) if deleted && rules.allow_deletion(pod) => self.finish_deletion(pod).await,
            Some(true) if !status::is_finished(pod) => self.run(pod, &rules).await,
            _ => Ok(Step::Idle(None)),
        }
    }

    /// Makes every write that is due, and says when the next may be. It is for what a test has
    /// changed, which raises no watch event.
    pub(super) async fn catch_up(
        &self,
        namespace: &str,
        name: &str,
    ) -> kube::Result<Option<Duration>> {
        while let Some(pod) = self.pods(namespace).get_opt(name).await? {
            match self.step(&pod).await {
                Ok(Step::Idle(next)) => return Ok(next),
                Err(error) if !is_stale(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Catches up until time alone changes nothing more, or the cluster is gone.
    pub(super) async fn follow(self: Arc<Self>, namespace: String, name: String) {
        let weak = Arc::downgrade(&self);
        drop(self);
        let mut pause = Some(Duration::ZERO);
        while let Some(length) = pause {
            tokio::time::sleep(length).await;
            let Some(this) = weak.upgrade() else { return };
            pause = this.catch_up(&namespace, &name).await.unwrap_or(Some(RETRY));
        }
    }

    async fn run(&self, pod: &Pod, rules: &Rules) -> kube::Result<Step> {
        let (now, clock) = (Timestamp::now(), self.clock(pod));
        let by_label =
            || lock(&self.start_ups).iter().rfind(|it| it.applies_to(pod)).map(|it| it.time);
        let new = Server::new(pod, now, rules.start_up.or_else(by_label).unwrap_or_default());
        let server = self.servers.start(&pod.uid().unwrap_or_default(), new);
        let ready = rules.allow_ready(pod) && server.seems_ready(pod, now);
        let status = if server.is_due_to_restart(pod, now) {
            status::restarted(pod, TERMINATED, false, &clock)
        } else if !status::is_running(pod) || status::is_ready(pod) != ready {
            status::running(pod, ready, rules.address, &clock)
        } else {
            return Ok(Step::Idle(server.next_change(now)));
        };
        self.write_status(pod, status).await?;
        Ok(Step::Wrote)
    }

    async fn bind(&self, pod: &Pod, rules: Rules) -> kube::Result<Step> {
        let mut nodes: Vec<_> = lock(&self.clocks).keys().cloned().collect();
        nodes.sort_by_key(|node| node != SimulatedNode::FIRST);
        let Some(node) =
            scheduler::choose(&self.nodes(), rules.nodes.unwrap_or(nodes), pod).await?
        else {
            if let Some(status) = status::unschedulable(pod, &self.clock(pod)) {
                self.write_status(pod, status).await?;
            }
            return Ok(Step::Idle(Some(RETRY)));
        };
        let name = pod.name_any();
        let binding =
            json!({"metadata": {"name": name, "uid": pod.uid()}, "target": {"name": node}});
        self.api_of(pod)
            .create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
            .await?;
        Ok(Step::Wrote)
    }

    async fn finish_deletion(&self, pod: &Pod) -> kube::Result<Step> {
        // A finalizer's owner, such as the Job controller, waits to see how the pod ended.
        if !pod.finalizers().is_empty() && !status::is_finished(pod) {
            self.write_status(pod, status::finished(pod, TERMINATED, &self.clock(pod))).await?;
        } else if pod.metadata.deletion_grace_period_seconds != Some(0)
            || pod.finalizers().is_empty()
        {
            // An API server that dies during a delete can leave the pod behind with no grace.
            let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(this_pod);
            self.api_of(pod).delete(&pod.name_any(), &params).await?;
        } else {
            return Ok(Step::Idle(None));
        }
        Ok(Step::Wrote)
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
