use std::ops::Deref;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Cluster, Namespace, Process, eventually};
use serde_json::{Value, json};

use crate::harness::{Installed, install_crds};

const PROGRAM: &str = "coherence-operator";

/// A namespace with a running operator. Its CoherenceJob is called `job`.
pub struct Scene<C = &'static Cluster> {
    pub namespace: Namespace,
    installed: Installed<C>,
    operator: Process,
}

impl Scene {
    pub async fn new() -> Self {
        Self::on(Cluster::shared().await.unwrap()).await
    }
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    pub async fn on(cluster: C) -> Self {
        install_crds(&cluster, PROGRAM).await;
        let namespace = cluster.namespace("coherence").await.unwrap();
        let installed = Installed::new(cluster, &namespace, PROGRAM).await;
        Self { operator: installed.spawn(), installed, namespace }
    }

    /// Kills the operator and starts it with more arguments.
    pub fn restart(&mut self, args: &[&str]) {
        self.operator.kill().unwrap();
        self.operator = self.installed.spawn_with(|command| {
            command.args(args);
        });
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        let gvk = GroupVersionKind::gvk("coherence.oracle.com", "v1", kind);
        let resource = ApiResource::from_gvk_with_plural(&gvk, &kind.to_lowercase());
        Api::namespaced_with(self.namespace.client(), self.namespace.name(), &resource)
    }

    pub async fn create(&self, kind: &str, name: &str, spec: Value) {
        let object = json!({
            "apiVersion": "coherence.oracle.com/v1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        });
        let object = serde_json::from_value(object).unwrap();
        self.api(kind).create(&Default::default(), &object).await.unwrap();
    }

    pub async fn submit(&self, spec: Value) {
        self.create("CoherenceJob", "job", spec).await;
    }

    pub async fn edit(&self, spec: Value) {
        let patch = Patch::Merge(json!({ "spec": spec }));
        self.api("CoherenceJob").patch("job", &Default::default(), &patch).await.unwrap();
    }

    /// Waits for a status of `name` that is about its present spec.
    pub async fn status_of(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let api = self.api("CoherenceJob");
        let look = || async {
            let object = api.get(name).await.unwrap();
            let status = &object.data["status"];
            let generation = &condition(status, status["phase"].as_str()?)["observedGeneration"];
            (generation.as_i64() == object.metadata.generation && holds(status))
                .then(|| status.clone())
        };
        match eventually("", look).await {
            Ok(status) => status,
            Err(_) => {
                panic!("{}\n{}", json!(api.get(name).await.unwrap()), self.operator.log().unwrap())
            }
        }
    }

    pub async fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        self.status_of("job", holds).await
    }

    pub async fn phase(&self, phase: &str) -> Value {
        self.until(|status| status["phase"] == phase).await
    }

    /// Returns once the operator has had a fresh look at the resource.
    pub async fn sync(&self) {
        let quorum = json!([{"deployment": "", "namespace": jiff::Timestamp::now().to_string()}]);
        self.edit(json!({ "startQuorum": quorum })).await;
        self.until(|_| true).await;
    }

    pub async fn job(&self) -> Option<Value> {
        self.namespace.api::<Job>().get_opt("job").await.unwrap().map(|job| json!(job))
    }

    pub async fn until_no_job(&self) {
        let gone = || async { self.job().await.is_none().then_some(()) };
        eventually("the Job's deletion", gone).await.unwrap();
    }

    pub async fn pods(&self) -> Vec<String> {
        let workers = ListParams::default().labels("coherenceComponent=coherencePod");
        let pods = self.namespace.api::<Pod>().list(&workers).await.unwrap();
        pods.iter().map(ResourceExt::name_any).collect()
    }

    pub async fn exit_all(&self, code: i32) {
        for pod in self.pods().await {
            self.namespace.pod(&pod).exit(code).await.unwrap();
        }
    }
}

pub fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
