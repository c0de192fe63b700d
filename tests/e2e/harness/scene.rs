use std::ops::Deref;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, CustomResourceExt, ResourceExt};
use kube_tasks::{Controller, Phase, TaskStatus, Work, annotations, conditions};
use kube_tasks_testkit::{Cluster, Namespace, Proxy, eventually};
use serde_json::{Value, json};

use super::{Chore, Fleet, Operator, Receiver};

/// A namespace with the fleet `db`, and a proxy for the operators that a test starts.
pub struct Scene<C = &'static Cluster> {
    pub cluster: C,
    pub namespace: Namespace,
    pub proxy: Proxy,
    pub receiver: Receiver,
    tasks: Api<DynamicObject>,
}

impl Scene {
    /// With one StatefulSet, `db`.
    pub async fn new(replicas: u16) -> Self {
        let scene = Self::empty().await;
        scene.add_set("db", replicas, "a").await;
        scene
    }

    pub async fn empty() -> Self {
        Self::on(Cluster::shared().await.unwrap()).await
    }
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    pub async fn on(cluster: C) -> Self {
        super::logs::capture();
        cluster.install_crd(Chore::crd()).await.unwrap();
        cluster.install_crd(Fleet::crd()).await.unwrap();
        cluster.install_crd(kube_tasks::status::output_crd()).await.unwrap();
        let namespace = cluster.namespace("engine").await.unwrap();
        let resource = ApiResource::erase::<Chore>(&());
        let tasks = Api::namespaced_with(namespace.client(), namespace.name(), &resource);
        let proxy = cluster.proxy().await.unwrap();
        let scene = Self { cluster, namespace, proxy, receiver: Receiver::default(), tasks };
        scene.add_fleet("db").await;
        scene
    }

    pub async fn add_fleet(&self, name: &str) {
        self.namespace.api().create(&Default::default(), &Fleet::named(name)).await.unwrap();
    }

    pub async fn add_set(&self, name: &str, replicas: u16, rack: &str) {
        let set = self.namespace.stateful_set(name, replicas);
        set.label("fleet", "db").label("rack", rack).create().await.unwrap();
    }

    /// Pods `db-0` and on that no node ever runs, for tests that need very many.
    pub async fn add_idle_pods(&self, count: usize) {
        let pods = self.namespace.api::<Pod>();
        let create = async |ordinal| {
            let pod = json!({
                "metadata": {"name": format!("db-{ordinal}"), "labels": {"fleet": "db"}},
                "spec": {"nodeName": "nowhere", "containers": [{"name": "db", "image": "db"}]},
            });
            pods.create(&Default::default(), &serde_json::from_value(pod).unwrap()).await.map(drop)
        };
        let created = futures::stream::iter(0..count).map(create).buffer_unordered(8);
        created.try_collect::<()>().await.unwrap();
    }

    /// Deletes a pod and waits until its successor is Ready.
    pub async fn replace_pod(&self, name: &str) {
        let pods = self.namespace.api::<Pod>();
        let old = pods.get(name).await.unwrap().uid();
        pods.delete(name, &Default::default()).await.unwrap();
        let successor =
            || async { pods.get_opt(name).await.unwrap().filter(|pod| pod.uid() != old) };
        eventually("a successor", successor).await.unwrap();
        self.namespace.pod(name).ready().await.unwrap();
    }

    pub fn start(&self, controller: Controller<Chore>) -> Operator {
        Operator::start(controller, self.namespace.name(), self.proxy.config())
    }

    /// An operator whose only command is `work`.
    pub fn run(&self, work: Work) -> Operator {
        self.start(Controller::new().command("work", work))
    }

    /// Creates a task that runs `work` on `db`, as far as `spec` does not say otherwise.
    pub async fn submit(&self, name: &str, spec: Value) {
        self.submit_annotated(name, spec, json!({})).await;
    }

    pub async fn submit_annotated(&self, name: &str, spec: Value, annotations: Value) {
        let mut task = json!({
            "apiVersion": "test.kube-tasks.io/v1",
            "kind": "Chore",
            "metadata": {"name": name, "annotations": annotations},
            "spec": {"fleet": "db", "jobs": [{"command": "work"}]},
        });
        task["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let task = serde_json::from_value(task).unwrap();
        self.tasks.create(&Default::default(), &task).await.unwrap();
    }

    pub async fn task(&self, name: &str) -> DynamicObject {
        self.tasks.get(name).await.unwrap()
    }

    pub async fn ledger(&self, name: &str) -> String {
        self.task(name).await.annotations()[annotations::LEDGER].clone()
    }

    pub async fn patch(&self, name: &str, patch: Value) {
        self.tasks.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// A `null` removes the annotation.
    pub async fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) {
        self.patch(name, json!({"metadata": {"annotations": {key: value.into()}}})).await;
    }

    pub async fn delete(&self, name: &str) {
        self.tasks.delete(name, &Default::default()).await.unwrap();
    }

    pub async fn until_gone(&self, name: &str) {
        let gone = || async { self.tasks.get_opt(name).await.unwrap().is_none().then_some(()) };
        eventually("the task's deletion", gone).await.unwrap();
    }

    pub async fn status(&self, name: &str) -> TaskStatus {
        serde_json::from_value(self.task(name).await.data["status"].take()).unwrap_or_default()
    }

    pub async fn until(&self, name: &str, holds: impl Fn(&TaskStatus) -> bool) -> TaskStatus {
        match eventually("", || async { Some(self.status(name).await).filter(&holds) }).await {
            Ok(status) => status,
            Err(_) => panic!("{name} stayed at {}", json!(self.task(name).await)),
        }
    }

    /// Waits until the task waits for `reason`, and returns the message.
    pub async fn until_waiting(&self, name: &str, reason: &str) -> String {
        self.until(name, |status| waits_for(status, reason)).await.waiting.unwrap().message
    }

    pub async fn ended(&self, name: &str) -> TaskStatus {
        self.until(name, |status| status.phase.is_some_and(Phase::is_final)).await
    }

    pub async fn succeeded(&self, name: &str) -> TaskStatus {
        let status = self.ended(name).await;
        assert_eq!(status.phase, Some(Phase::Succeeded), "{status:#?}");
        assert!(conditions::is_true(&status.conditions, "Complete"));
        assert!(!conditions::is_true(&status.conditions, "Failed"));
        status
    }

    /// Waits for the task to fail for `reason`, and returns the message.
    pub async fn failed(&self, name: &str, reason: &str) -> String {
        let status = self.ended(name).await;
        let failed = condition(&status, "Failed");
        assert_eq!(
            (failed.status.as_str(), failed.reason.as_str()),
            ("True", reason),
            "{status:#?}"
        );
        assert!(!conditions::is_true(&status.conditions, "Complete"));
        failed.message.clone()
    }

    /// Waits until the operator has made its last write for an ended task.
    pub async fn settled(&self, name: &str) {
        self.ended(name).await;
        let released = || async { self.task(name).await.finalizers().is_empty().then_some(()) };
        eventually("the finalizer's removal", released).await.unwrap();
    }

    /// Returns once the operator has seen all that was done before, by having it refuse a task.
    pub async fn sync(&self) {
        let name = format!("sync-{}", jiff::Timestamp::now().as_nanosecond());
        self.submit(&name, json!({"jobs": []})).await;
        self.failed(&name, "InvalidSpec").await;
    }

    pub async fn event(&self, task: &str, reason: &str) -> Event {
        let wanted = |event: &Event| {
            event.reason.as_deref() == Some(reason)
                && event.regarding.as_ref().unwrap().name.as_deref() == Some(task)
        };
        let api = self.namespace.api::<Event>();
        let found =
            || async { api.list(&Default::default()).await.unwrap().into_iter().find(wanted) };
        eventually(&format!("the event {reason}"), found).await.unwrap()
    }
}

pub fn condition<'a>(status: &'a TaskStatus, type_: &str) -> &'a Condition {
    conditions::find(&status.conditions, type_).unwrap_or_else(|| panic!("no {type_}: {status:#?}"))
}

pub fn waits_for(status: &TaskStatus, reason: &str) -> bool {
    status.waiting.as_ref().is_some_and(|wait| wait.reason == reason)
}
