//! Three nodes for one test, and the real `kubectl drain`.

use std::process::Stdio;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{EvictParams, ListParams, PostParams};
use kube_tasks_testkit::{Cluster, Namespace, SimulatedNode};
use tokio::process::Child;
use tokio::sync::OnceCell;

/// A DaemonSet would get a pod on each node, so these tests share a cluster of their own.
pub async fn cluster_with_machines() -> &'static Cluster {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    let start =
        async || Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    CLUSTER.get_or_init(start).await
}

pub struct Machines {
    cluster: &'static Cluster,
    pub nodes: Vec<SimulatedNode>,
}

/// A `kubectl drain` under way.
pub struct Drain(Child);

impl Machines {
    /// The pod at `n` goes to node `n % 3`, or to the next that takes it.
    pub async fn new(namespace: &Namespace, pods: &[impl AsRef<str>]) -> Self {
        let (cluster, mut nodes) = (cluster_with_machines().await, Vec::new());
        for n in 0..3 {
            nodes.push(cluster.node(&format!("{}-{n}", namespace.name())).await.unwrap());
        }
        for (n, pod) in pods.iter().enumerate() {
            let order = nodes.iter().cycle().skip(n).take(3).map(SimulatedNode::name);
            namespace.pod(pod.as_ref()).place_on(order).await.unwrap();
        }
        Self { cluster, nodes }
    }

    /// `verb` is `cordon` or `uncordon`.
    pub async fn kubectl(&self, verb: &str, node: usize) {
        let output = self.cluster.kubectl().args([verb, self.nodes[node].name()]).output().await;
        assert!(output.unwrap().status.success());
    }

    pub fn drain(&self, node: usize) -> Drain {
        let mut kubectl = self.cluster.kubectl();
        kubectl.args(["drain", self.nodes[node].name(), "--timeout=150s"]);
        Drain(kubectl.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub async fn pods_on(&self, node: usize) -> Vec<String> {
        let on_node =
            ListParams::default().fields(&format!("spec.nodeName={}", self.nodes[node].name()));
        let pods = kube::Api::<Pod>::all(self.cluster.client().unwrap()).list(&on_node).await;
        pods.unwrap().iter().map(ResourceExt::name_any).collect()
    }

    /// As Karpenter drains: it taints the node, and evicts until no pod is left.
    pub async fn drain_by_taint(&self, namespace: &Namespace, node: usize) {
        self.nodes[node].taint("karpenter.sh/disrupted").await.unwrap();
        let is_empty = || async {
            let pods = self.pods_on(node).await;
            for pod in &pods {
                self.evicts(namespace, pod, false).await;
            }
            pods.is_empty().then_some(())
        };
        let limit = std::time::Duration::from_secs(150);
        kube_tasks_testkit::eventually_within(limit, "an empty node", is_empty).await.unwrap();
    }

    /// Asks the API server once.
    pub async fn evicts(&self, namespace: &Namespace, pod: &str, dry_run: bool) -> bool {
        let mut config = self.cluster.config();
        config.default_retry = false;
        let pods = kube::Api::<Pod>::namespaced(config.try_into().unwrap(), namespace.name());
        let post_options = PostParams { dry_run, ..PostParams::default() };
        match pods.evict(pod, &EvictParams { delete_options: None, post_options }).await {
            Ok(_) => true,
            Err(kube::Error::Api(status)) if [404, 429].contains(&status.code) => false,
            Err(error) => panic!("{pod}: {error}"),
        }
    }
}

impl Drain {
    pub async fn ends(self) -> anyhow::Result<()> {
        let output = self.0.wait_with_output().await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        anyhow::ensure!(output.status.success(), "{}", errors.lines().last().unwrap_or_default());
        Ok(())
    }
}
