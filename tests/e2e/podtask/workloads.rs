//! Workloads that lose pods, or are deleted and made anew.

use std::ops::Deref;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::{Api, ResourceExt};
use kube_tasks::{Phase, annotations};
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, get};
use crate::harness::waits_for;

/// The workload `web` of this kind, whose status the test can wait on.
pub struct Web<'a, C> {
    scene: &'a Scene<C>,
    api: Api<DynamicObject>,
    pub target: Value,
}

impl<'a, C: Deref<Target = Cluster>> Web<'a, C> {
    pub async fn create(scene: &'a Scene<C>, kind: &str, replicas: Value) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
        let api = Api::namespaced_with(scene.namespace.client(), scene.namespace.name(), &resource);
        let (labels, port) = (json!({"app": "web"}), scene.web.port);
        let container = json!({
            "name": "web", "image": "web", "ports": [{"name": "admin", "containerPort": port}],
            "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 1},
        });
        let spec = json!({
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        });
        let workload = DynamicObject::new("web", &resource).data(json!({ "spec": spec }));
        api.create(&Default::default(), &workload).await.unwrap();
        Self { scene, api, target: json!({"kind": kind, "name": "web"}) }
    }

    /// Waits until it has `count` pods and they are Ready, and returns their names in order.
    pub async fn pods(&self, count: usize) -> Vec<String> {
        let (api, own) =
            (self.scene.namespace.api::<Pod>(), ListParams::default().labels("app=web"));
        let ready = || async {
            let pods = api.list(&own).await.unwrap().items;
            (pods.len() == count && pods.iter().all(kube_tasks::pods::is_ready)).then_some(pods)
        };
        eventually("the pods", ready).await.unwrap().iter().map(Pod::name_any).collect()
    }

    async fn delete_pod(&self, name: &str) {
        let at_once = DeleteParams::default().grace_period(0);
        self.scene.namespace.api::<Pod>().delete(name, &at_once).await.unwrap();
    }

    pub async fn edit(&self, spec: Value) {
        let patch = Patch::Merge(json!({ "spec": spec }));
        self.api.patch("web", &Default::default(), &patch).await.unwrap();
    }

    async fn disrupt(&self, name: &str) {
        let mut job = get("/drain");
        job["disruptive"] = json!(true);
        self.scene.submit(name, json!({"target": self.target, "jobs": [job]})).await;
    }
}

pub async fn forbid_new_pods(scene: &Scene<impl Deref<Target = Cluster>>) {
    forbid_new_pods_in(&scene.namespace).await;
}

pub async fn forbid_new_pods_in(namespace: &Namespace) {
    let quota = json!({"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}});
    let quotas = namespace.api::<ResourceQuota>();
    quotas.create(&Default::default(), &serde_json::from_value(quota).unwrap()).await.unwrap();
    let trial = json!({"metadata": {"name": "trial"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let (pods, trial) = (namespace.api::<Pod>(), serde_json::from_value(trial).unwrap());
    let dry = kube::api::PostParams { dry_run: true, ..Default::default() };
    eventually("the quota", || async { pods.create(&dry, &trial).await.err() }).await.unwrap();
}

pub async fn held_back(scene: &Scene<impl Deref<Target = Cluster>>, task: &str) -> String {
    scene.until(task, |status| waits_for(status, "PodsUnavailable")).await.waiting.unwrap().message
}

#[tokio::test]
async fn a_pod_that_a_deployment_cannot_replace_spends_the_budget() {
    let scene = Scene::new(0, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(3)).await;
    let pods = web.pods(3).await;
    forbid_new_pods(&scene).await;
    web.delete_pod(&pods[0]).await;
    let _operator = scene.operator();
    web.disrupt("t").await;
    assert!(held_back(&scene, "t").await.contains("1 missing pod"));
    assert_eq!(scene.web.lines(), [""; 0]);
}

#[tokio::test]
async fn a_pod_that_a_daemon_set_lacks_spends_the_budget() {
    // Nodes belong to no namespace, so a second one would disturb the tests of a shared cluster.
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    let scene = Scene::on(&cluster, &[]).await;
    let web = Web::create(&scene, "DaemonSet", Value::Null).await;
    web.pods(1).await;
    forbid_new_pods(&scene).await;
    let nodes = Api::<k8s_openapi::api::core::v1::Node>::all(scene.namespace.client());
    let node = serde_json::from_value(json!({"metadata": {"name": "second"}})).unwrap();
    nodes.create(&Default::default(), &node).await.unwrap();
    let wanted = || async {
        (web.api.get("web").await.unwrap().data["status"]["desiredNumberScheduled"] == 2)
            .then_some(())
    };
    eventually("the second node to count", wanted).await.unwrap();
    let _operator = scene.operator();
    web.disrupt("t").await;
    assert!(held_back(&scene, "t").await.contains("1 missing pod"));
    assert_eq!(scene.web.lines(), [""; 0]);
}

#[tokio::test]
async fn a_deployments_min_ready_seconds_and_its_own_rollout_hold_disruptive_work() {
    let scene = Scene::new(0, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(2)).await;
    web.pods(2).await;
    web.edit(json!({"minReadySeconds": 500})).await;
    let _operator = scene.operator();
    web.disrupt("t").await;
    held_back(&scene, "t").await;

    web.edit(json!({"template": {"metadata": {"annotations": {"restarted": "now"}}}})).await;
    let rolling = |wait: &kube_tasks::status::WaitStatus| wait.message.contains("rolling");
    scene.until("t", |status| status.waiting.iter().any(rolling)).await;
    assert_eq!(scene.web.lines(), [""; 0]);
}

#[tokio::test]
async fn a_deployments_pod_that_goes_before_its_turn_is_skipped_and_its_replacement_is_named() {
    let scene = Scene::new(0, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(2)).await;
    let before = web.pods(2).await;
    let _operator = scene.operator();
    let spec = json!({"target": web.target, "jobs": [get("/")], "pauseBetweenPods": "1h"});
    scene.submit("t", spec).await;
    scene.until("t", |status| waits_for(status, "PauseBetweenPods")).await;
    let ledger = scene.tasks.get("t").await.unwrap().annotations()[annotations::LEDGER].clone();
    let second =
        before.iter().max_by_key(|pod| ledger.find(pod.rsplit('-').next().unwrap())).unwrap();
    web.delete_pod(second).await;
    let replacement = web.pods(2).await.into_iter().find(|pod| !before.contains(pod)).unwrap();

    let resume = Patch::Merge(json!({"spec": {"pauseBetweenPods": null}}));
    scene.tasks.patch("t", &Default::default(), &resume).await.unwrap();
    let message = scene.ends("t", Phase::Succeeded).await;
    assert_eq!(message, format!("1 succeeded, 1 skipped; not covered: {second}, {replacement}"));
}

#[tokio::test]
async fn a_task_outlives_its_target_unless_it_asks_to_be_owned() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    scene.run("kept", json!({"jobs": [get("/")]}), Phase::Succeeded).await;
    assert_eq!(scene.tasks.get("kept").await.unwrap().owner_references(), []);
    scene.run("owned", json!({"jobs": [get("/")], "ownedByTarget": true}), Phase::Succeeded).await;

    scene.namespace.api::<StatefulSet>().delete("db", &Default::default()).await.unwrap();
    let collected =
        || async { scene.tasks.get_opt("owned").await.unwrap().is_none().then_some(()) };
    eventually("the garbage collector", collected).await.unwrap();
    scene.ends("kept", Phase::Succeeded).await;
}
