use std::collections::BTreeMap;
use std::ops::Deref;

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::api::events::v1::Event;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kube_tasks::{Phase, TaskStatus};
use kube_tasks_testkit::{Cluster, Namespace, Process, eventually};
use serde_json::{Value, json};

use crate::harness::{Installed, Web, install_crds};

pub const PROGRAM: &str = "podtask-operator";

/// A namespace with the operator installed, but not started.
pub struct Scene<C = &'static Cluster> {
    pub namespace: Namespace,
    pub installed: Installed<C>,
    pub tasks: Api<DynamicObject>,
    /// Every simulated pod's port `admin`.
    pub web: Web,
}

impl Scene {
    /// With the StatefulSet `db`.
    pub async fn new(replicas: u16, flags: &[&str]) -> Self {
        let scene = Self::on(Cluster::shared().await.unwrap(), flags).await;
        let set = scene.namespace.stateful_set("db", replicas);
        set.port("admin", scene.web.port).create().await.unwrap();
        scene
    }
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    pub async fn on(cluster: C, flags: &[&str]) -> Self {
        install_crds(&cluster, PROGRAM).await;
        let namespace = cluster.namespace("podtask").await.unwrap();
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTask"));
        let tasks = Api::namespaced_with(namespace.client(), namespace.name(), &resource);
        let installed = Installed::with_flags(cluster, &namespace, PROGRAM, flags).await;
        Self { namespace, installed, tasks, web: Web::start().await }
    }

    pub fn operator_with(&self, args: &[&str]) -> Process {
        self.installed.spawn_with(|command| {
            command.args(args);
        })
    }

    pub fn operator(&self) -> Process {
        self.installed.spawn()
    }

    /// Its target is `db`, unless `spec` says otherwise.
    pub async fn try_submit(&self, name: &str, mut spec: Value) -> kube::Result<DynamicObject> {
        let target = json!({"kind": "StatefulSet", "name": "db"});
        spec.as_object_mut().unwrap().entry("target").or_insert(target);
        let task = json!({"apiVersion": "kube-tasks.io/v1", "kind": "PodTask", "metadata": {"name": name}, "spec": spec});
        self.tasks.create(&Default::default(), &serde_json::from_value(task).unwrap()).await
    }

    pub async fn submit(&self, name: &str, spec: Value) {
        self.try_submit(name, spec).await.unwrap();
    }

    pub async fn until(&self, name: &str, holds: impl Fn(&TaskStatus) -> bool) -> TaskStatus {
        let status = || async { self.tasks.get(name).await.unwrap().data["status"].take() };
        let look = || async { serde_json::from_value(status().await).ok().filter(&holds) };
        match eventually("", look).await {
            Ok(status) => status,
            Err(_) => panic!("{name} stayed at {}", status().await),
        }
    }

    /// Waits for the task to end in `phase`, and returns the final condition's message.
    pub async fn ends(&self, name: &str, phase: Phase) -> String {
        let status = self.until(name, |status| status.phase.is_some_and(Phase::is_final)).await;
        assert_eq!(status.phase, Some(phase), "{status:#?}");
        let type_ =
            if matches!(phase, Phase::Succeeded | Phase::Planned) { "Complete" } else { "Failed" };
        crate::harness::condition(&status, type_).message.clone()
    }

    /// The UID of each pod that is not a Job's or the operator's, by its name.
    pub async fn uids(&self) -> BTreeMap<String, String> {
        let (pods, others) = (
            self.namespace.api::<Pod>(),
            ListParams::default().labels("!job-name,!app.kubernetes.io/name"),
        );
        pods.list(&others)
            .await
            .unwrap()
            .iter()
            .map(|pod| (pod.name_any(), pod.uid().unwrap()))
            .collect()
    }

    /// Creates or replaces the Secret `db`, whose key `token` has `value`.
    pub async fn set_secret(&self, value: &str) {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"token": value}});
        let (secrets, params) = (self.namespace.api::<Secret>(), PatchParams::apply("test"));
        secrets.patch("db", &params, &Patch::Apply(secret)).await.unwrap();
    }

    /// All that somebody without the right to read Secrets can see of the tasks.
    pub async fn traces(&self, operator: &Process) -> String {
        let (events, all) = (self.namespace.api::<Event>(), ListParams::default());
        let (tasks, events) =
            (self.tasks.list(&all).await.unwrap(), events.list(&all).await.unwrap());
        json!([tasks.items, events.items, operator.log().unwrap()]).to_string()
    }

    pub async fn run(&self, name: &str, spec: Value, phase: Phase) -> String {
        self.submit(name, spec).await;
        self.ends(name, phase).await
    }
}

pub fn get(path: &str) -> Value {
    json!({"http": {"port": "admin", "path": path}})
}
