//! A restart follows the Deployment's strategy.

use std::time::{Duration, Instant};

use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{throughout, with};

async fn the_new_pod_comes_first(replicas: usize, spec: Value) {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", replicas).spec(spec).gated().create().await;
    let _operator = scene.operator();
    scene.start("t", with(web.restart(), json!({"settle": "3s"}))).await;
    let old = async || {
        let serving = web.serving().await;
        assert!(serving.len() >= replicas, "only {serving:?} serve");
        serving.iter().filter(|pod| web.first.contains(pod)).count()
    };
    for done in 0..replicas {
        web.until_new(done + 1).await;
        throughout(1, async || assert_eq!(old().await, replicas - done)).await;
        let started = Instant::now();
        web.let_in().await;
        let one_less = || async { (old().await < replicas - done).then_some(()) };
        eventually("an old pod to go", one_less).await.unwrap();
        // Kubernetes rounds its times down to the second.
        assert!(started.elapsed() >= Duration::from_secs(2), "the new pod had not settled");
    }
    scene.ends("t", Phase::Succeeded).await;
    assert!(web.until_up(replicas).await.iter().all(|pod| !web.first.contains(pod)));
}

#[tokio::test]
async fn the_only_pod_of_a_deployment_serves_until_its_successor_has_settled() {
    the_new_pod_comes_first(1, json!({})).await;
}

#[tokio::test]
async fn a_deployment_that_lets_no_pod_be_down_has_none_down_in_a_restart() {
    let strategy = json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}});
    the_new_pod_comes_first(2, json!({ "strategy": strategy })).await;
}

#[tokio::test]
async fn a_budget_that_keeps_the_only_pod_up_does_not_stall_its_restart() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 1).create().await;
    scene.add_budget("web", json!({"minAvailable": 1})).await;
    let _operator = scene.operator();
    scene.start("t", web.restart()).await;
    scene.ends("t", Phase::Succeeded).await;
    assert_ne!(web.until_up(1).await, web.first);
}

#[tokio::test]
async fn a_restart_of_a_deployment_whose_pods_must_not_overlap_is_refused() {
    let scene = Scene::empty(&[]).await;
    let recreate = json!({"strategy": {"type": "Recreate"}});
    let web = scene.workload("Deployment", "web", 1).spec(recreate).create().await;
    let _operator = scene.operator();
    scene.start("t", web.restart()).await;
    let message = scene.fails("t", "InvalidSpec").await;
    assert!(message.contains("Recreate"), "{message}");
    assert_eq!(web.serving().await, web.first);
}

#[tokio::test]
async fn the_pods_of_an_adopted_replica_set_are_the_deployments_whatever_its_name() {
    let scene = Scene::empty(&[]).await;
    // As a Deployment of another name would have left it.
    let labels = json!({"app": "web", "kind": "Deployment", "pod-template-hash": "5d8f7c9b64"});
    let spec =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let legacy = scene.workload("ReplicaSet", "legacy", 0).spec(spec).create().await;
    let labelled = kube::api::Patch::Merge(json!({"metadata": {"labels": labels}}));
    legacy.api.patch("legacy", &Default::default(), &labelled).await.unwrap();
    // Once the controllers act on this, they know the labels too.
    legacy.edit(json!({"replicas": 2})).await;
    let web = scene.workload("Deployment", "web", 2).create().await;
    assert!(web.first.iter().all(|pod| pod.starts_with("legacy-")), "{:?}", web.first);

    let _operator = scene.operator();
    scene.start("call", json!({"target": web.target, "jobs": [get("/work")]})).await;
    scene.ends("call", Phase::Succeeded).await;
    assert_eq!(scene.web.calls(), Vec::from_iter(web.first.iter().map(|it| format!("{it} /work"))));
    scene.start("restart", web.restart()).await;
    scene.ends("restart", Phase::Succeeded).await;
    assert!(web.until_up(2).await.iter().all(|pod| !web.first.contains(pod)));
}
