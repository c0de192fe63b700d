use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Cluster, Namespace, Process, Proxy, eventually};
use kube_tasks_tests::cassandra::{Datacenter, Layout, Node};
use serde_json::{Value, json};

use super::crds;
use super::task::Draft;
use crate::harness::{Installed, example};

pub const PROGRAM: &str = "cassandra-operator";
pub const VOLUMES: [&str; 2] = ["server-data", "commit-log"];

/// A namespace in which the operator is installed.
pub struct Scene {
    pub cluster: &'static Cluster,
    pub namespace: Namespace,
    installed: Installed,
}

impl Scene {
    pub async fn new() -> Self {
        let cluster = Cluster::shared().await.unwrap();
        crds::install(cluster).await;
        let namespace = cluster.namespace("cassandra").await.unwrap();
        let installed = Installed::new(cluster, &namespace, PROGRAM).await;
        Self { cluster, namespace, installed }
    }

    /// With one datacenter and a running operator.
    pub async fn running(racks: &[(&str, usize)]) -> (Self, Datacenter, Process) {
        let scene = Self::new().await;
        let operator = scene.operator();
        let dc = scene.datacenter("dc1", racks).await;
        (scene, dc, operator)
    }

    pub fn operator(&self) -> Process {
        self.installed.spawn()
    }

    pub fn operator_behind(&self, proxy: &Proxy) -> Process {
        let mut command = example(self.cluster, PROGRAM);
        command.env("KUBECONFIG", proxy.kubeconfig()).args(["-n", self.namespace.name()]);
        let log = self.cluster.dir().join(format!("{}-proxied.log", self.namespace.name()));
        Process::spawn(&mut command, log).unwrap()
    }

    pub async fn create(&self, layout: Layout<'_>) -> Datacenter {
        Datacenter::create(&self.namespace, layout).await.unwrap()
    }

    pub async fn datacenter(&self, name: &str, racks: &[(&str, usize)]) -> Datacenter {
        self.create(Layout { name, racks, ..Layout::default() }).await
    }

    pub async fn datacenter_with_volumes(&self, name: &str, racks: &[(&str, usize)]) -> Datacenter {
        self.create(Layout { name, racks, volumes: &VOLUMES, ..Layout::default() }).await
    }

    pub async fn read(&self, dc: &Datacenter) -> Value {
        json!(Datacenter::api(&self.namespace).get(&dc.name).await.unwrap())
    }

    pub async fn patch(&self, dc: &Datacenter, patch: Value) {
        let api = Datacenter::api(&self.namespace);
        api.patch(&dc.name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub fn tasks(&self) -> Api<DynamicObject> {
        let kind = GroupVersionKind::gvk("control.k8ssandra.io", "v1alpha1", "CassandraTask");
        Api::default_namespaced_with(self.namespace.client(), &ApiResource::from_gvk(&kind))
    }

    /// A task with one job. Names ascend, since they order the tasks of one second in the queue.
    pub fn task(&self, dc: &Datacenter, command: &str, args: Value) -> Draft {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let manifest = json!({
            "apiVersion": "control.k8ssandra.io/v1alpha1",
            "kind": "CassandraTask",
            "metadata": {"name": format!("task-{:04}", COUNT.fetch_add(1, Ordering::Relaxed))},
            "spec": {
                "datacenter": {"name": dc.name, "namespace": self.namespace.name()},
                "jobs": [{"name": "job", "command": command, "args": args}],
            },
        });
        Draft::new(self.tasks(), manifest).policy(json!({}))
    }

    pub async fn pod_uid(&self, node: &Node) -> Option<String> {
        self.namespace.api::<Pod>().get_opt(node.name()).await.unwrap()?.uid()
    }

    pub async fn pod_uids(&self, dc: &Datacenter) -> Vec<Option<String>> {
        futures::future::join_all(dc.nodes.iter().map(|node| self.pod_uid(node))).await
    }

    /// The UIDs of a node's pod and claims. `None` for one that is gone or being deleted.
    pub async fn identity(&self, node: &Node) -> Vec<Option<String>> {
        let pod = self.namespace.api::<Pod>().get_opt(node.name()).await.unwrap();
        let mut objects = vec![pod.map(|pod| pod.metadata)];
        for volume in VOLUMES {
            let claims = self.namespace.api::<PersistentVolumeClaim>();
            let claim = claims.get_opt(&format!("{volume}-{}", node.name())).await.unwrap();
            objects.push(claim.map(|claim| claim.metadata));
        }
        objects.into_iter().map(|it| it.filter(|it| it.deletion_timestamp.is_none())?.uid).collect()
    }

    /// Waits until the pod and all its claims are new, and returns their identity.
    pub async fn replaced(&self, node: &Node, old: &[Option<String>]) -> Vec<Option<String>> {
        let renewed = || async {
            let new = self.identity(node).await;
            new.iter().all(|uid| uid.is_some() && !old.contains(uid)).then_some(new)
        };
        eventually(&format!("a new {} on new volumes", node.name()), renewed).await.unwrap()
    }
}

pub async fn until_posted(dc: &Datacenter, count: usize) {
    let enough = || async { (dc.posted().len() >= count).then_some(()) };
    eventually(&format!("POST number {count}"), enough).await.unwrap();
}

/// Waits for two more polls, between which the operator has had its chance to do something else.
pub async fn until_polled_again(node: &Node) {
    let wanted = node.polls().len() + 2;
    let enough = || async { (node.polls().len() >= wanted).then_some(()) };
    eventually("two more polls", enough).await.unwrap();
}

/// Waits for one more request of any kind.
pub async fn until_asked_again(node: &Node) {
    let before = node.requests().len();
    let asked = || async { (node.requests().len() > before).then_some(()) };
    eventually("another request", asked).await.unwrap();
}
