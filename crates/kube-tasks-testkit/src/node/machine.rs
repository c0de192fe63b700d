use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::PostParams;
use serde_json::json;

use super::ADDRESS;
use super::kubelet::Kubelet;
use crate::proxy::lock;
use crate::{Result, background};

/// Steers one simulated node, from [`Cluster::node`](crate::Cluster::node).
///
/// Nodes serve every namespace, so use a cluster of your own.
///
/// ```no_run
/// # async fn example(cluster: &kube_tasks_testkit::Cluster) -> kube_tasks_testkit::Result<()> {
/// let node = cluster.node("second").await?;
/// node.taint("maintenance").await?;
/// node.shift_clock(-180);
/// # Ok(()) }
/// ```
///
/// A DaemonSet's pod goes to the node that its affinity names. Any other pod goes to the first node
/// whose taints and cordon it tolerates: `testkit`, and then the others by name, unless
/// `pod.place_on(nodes)` has given it a list of its own. If there is none, it is `Unschedulable`
/// until `untaint(key)`.
#[derive(Clone, Debug)]
pub struct SimulatedNode {
    kubelet: Arc<Kubelet>,
    name: String,
}

impl SimulatedNode {
    /// The name of the node that is there from the start.
    pub const FIRST: &str = "testkit";

    pub(crate) async fn register(kubelet: Arc<Kubelet>, name: &str) -> Result<Self> {
        let node = json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "status": {
                "addresses": [{"type": "InternalIP", "address": ADDRESS}],
                "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
            },
        });
        let node: Node = serde_json::from_value(node).map_err(kube::Error::SerdeError)?;
        // Its daemons may come as soon as the object does.
        lock(&kubelet.clocks).entry(name.to_owned()).or_default();
        let nodes = kubelet.nodes();
        let create = async move { Ok(nodes.create(&PostParams::default(), &node).await) };
        match background::run(create).await? {
            Err(error) if !is_conflict(&error) => Err(error.into()),
            _ => Ok(Self { kubelet, name: name.to_owned() }),
        }
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds a `NoSchedule` taint. The pods that are there stay.
    pub async fn taint(&self, key: &str) -> Result<()> {
        let taint = Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() };
        self.replace_taint(key.to_owned(), Some(taint)).await
    }

    /// Removes the taints with this key.
    pub async fn untaint(&self, key: &str) -> Result<()> {
        self.replace_taint(key.to_owned(), None).await
    }

    /// The times that it writes from now on are this far ahead of the true time, or behind it.
    pub fn shift_clock(&self, seconds: i64) {
        lock(&self.kubelet.clocks).insert(self.name.clone(), seconds);
    }

    async fn replace_taint(&self, key: String, taint: Option<Taint>) -> Result<()> {
        let (nodes, name) = (self.kubelet.nodes(), self.name.clone());
        background::run(async move {
            loop {
                let mut node = nodes.get(&name).await?;
                let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
                taints.retain(|old| old.key != key);
                taints.extend(taint.clone());
                match nodes.replace(&name, &PostParams::default(), &node).await {
                    Err(error) if is_conflict(&error) => {}
                    outcome => return Ok(outcome.map(drop)?),
                }
            }
        })
        .await
    }
}

fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}
