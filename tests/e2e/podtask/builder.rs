//! Workloads of any kind, whose pods have a readiness probe and the port `admin`.

use std::ops::Deref;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::scene::Scene;
use super::story::with;

pub struct Workload<'a, C> {
    scene: &'a Scene<C>,
    pub api: Api<DynamicObject>,
    object: DynamicObject,
    replicas: usize,
    pub target: Value,
    /// The names of the pods that it began with, in order.
    pub first: Vec<String>,
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    /// Its pods have the labels `app=<name>` and `kind=<kind>`.
    pub fn workload(&self, kind: &str, name: &str, replicas: usize) -> Workload<'_, C> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
        let labels = json!({"app": name, "kind": kind});
        let container = json!({
            "name": "main",
            "image": "main",
            "ports": [{"name": "admin", "containerPort": self.web.port}],
            "readinessProbe": {"tcpSocket": {"port": "admin"}, "periodSeconds": 1, "failureThreshold": 1},
        });
        let mut spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        });
        if kind != "DaemonSet" {
            spec["replicas"] = json!(replicas);
        }
        if kind == "StatefulSet" {
            spec["podManagementPolicy"] = json!("Parallel");
        }
        Workload {
            scene: self,
            api: Api::default_namespaced_with(self.namespace.client(), &resource),
            object: DynamicObject::new(name, &resource).data(json!({ "spec": spec })),
            replicas,
            target: json!({"kind": kind, "name": name}),
            first: Vec::new(),
        }
    }

    /// Has the calls to a running pod, and to later ones of its name, noted under that name.
    pub async fn give_address(&self, pod: &str) {
        let address = self.web.address_for(pod).await;
        self.namespace.pod(pod).reserve_address(address).await.unwrap();
        self.patch_pod_status(pod, json!({"podIP": address, "podIPs": [{"ip": address}]})).await;
    }
}

impl<C: Deref<Target = Cluster>> Workload<'_, C> {
    pub fn spec(mut self, more: Value) -> Self {
        self.object.data = with(self.object.data, json!({ "spec": more }));
        self
    }

    /// A label of the template that the workload's own selector does not ask for.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.spec(json!({"template": {"metadata": {"labels": {key: value}}}}))
    }

    pub fn container(mut self, more: Value) -> Self {
        let container = &mut self.object.data["spec"]["template"]["spec"]["containers"][0];
        *container = with(container.take(), more);
        self
    }

    pub fn on_delete(self) -> Self {
        self.spec(json!({"updateStrategy": {"type": "OnDelete"}}))
    }

    /// Later pods start only when they are [let in](Self::let_in), whatever their names are.
    pub fn gated(self) -> Self {
        self.spec(
            json!({"template": {"spec": {"schedulingGates": [{"name": "example.com/test"}]}}}),
        )
    }

    /// Returns once its pods are Ready, each at an address of its own.
    pub async fn create(self) -> Self {
        let this = self.create_as_it_is().await;
        for pod in &this.first {
            this.scene.give_address(pod).await;
        }
        this
    }

    /// For a real node, which gives out addresses itself.
    pub async fn create_as_it_is(mut self) -> Self {
        self.api.create(&Default::default(), &self.object).await.unwrap();
        self.first = self.until_up(self.replicas).await;
        self
    }

    /// Lets pods in until there are just `count`, all Ready, and returns their names.
    pub async fn until_up(&self, count: usize) -> Vec<String> {
        let are_up = || async {
            self.let_in().await;
            let pods = self.pods().await;
            (pods.len() == count && pods.iter().all(kube_tasks::pods::is_ready)).then_some(pods)
        };
        eventually("the pods", are_up).await.unwrap().iter().map(Pod::name_any).collect()
    }

    pub async fn let_in(&self) {
        for pod in self.pods().await {
            if pod.spec.as_ref().unwrap().scheduling_gates.is_some() {
                let open = json!({"spec": {"schedulingGates": null}});
                self.scene.patch_pod(&pod.name_any(), open).await;
            }
        }
    }

    pub async fn pods(&self) -> Vec<Pod> {
        let kind = self.target["kind"].as_str().unwrap();
        let own = format!("app={},kind={kind}", self.object.name_any());
        self.scene.pods().list(&ListParams::default().labels(&own)).await.unwrap().items
    }

    /// The pods that a Service would send requests to.
    pub async fn serving(&self) -> Vec<String> {
        let pods = self.pods().await;
        let serves = |pod: &&Pod| {
            kube_tasks::pods::is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
        };
        pods.iter().filter(serves).map(Pod::name_any).collect()
    }

    /// Waits until `count` pods have other names than the first ones.
    pub async fn until_new(&self, count: usize) {
        let enough = || async {
            let pods = self.pods().await;
            let new = pods.iter().filter(|pod| !self.first.contains(&pod.name_any()));
            (new.count() >= count).then_some(())
        };
        eventually("a new pod", enough).await.unwrap();
    }

    /// Merges `spec` into its own, and waits until its controller has seen that.
    pub async fn edit(&self, spec: Value) {
        let (name, patch) = (self.object.name_any(), Patch::Merge(json!({ "spec": spec })));
        let edited = self.api.patch(&name, &Default::default(), &patch).await.unwrap();
        self.until(|status| status["observedGeneration"].as_i64() >= edited.metadata.generation)
            .await;
    }

    pub async fn revise(&self) {
        self.edit(json!({"template": {"metadata": {"annotations": {"revision": "2"}}}})).await;
    }

    pub async fn until(&self, holds: impl Fn(&Value) -> bool) {
        let name = self.object.name_any();
        let look =
            || async { holds(&self.api.get(&name).await.unwrap().data["status"]).then_some(()) };
        eventually("the workload's status", look).await.unwrap();
    }

    pub fn restart(&self) -> Value {
        json!({"target": self.target, "jobs": [{"restart": {}}]})
    }
}
