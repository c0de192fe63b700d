//! A successor with another name owes the proof in the place of its pod.

use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{disrupt, has_ended, only, throughout, with};

#[tokio::test]
async fn a_last_successor_that_closes_the_gate_fails_the_task() {
    let trials = ["Deployment", "DaemonSet"].map(async |kind| {
        let scene = Scene::empty(&[]).await;
        let web = scene.workload(kind, "web", 1).gated().create().await;
        let _operator = scene.operator();
        let more = json!({"gate": get("/health"), "timeouts": {"pod": "3s"}});
        scene.submit("t", with(web.restart(), more)).await;
        web.until_new(1).await;
        scene.web.fail("/health");
        web.let_in().await;
        scene.fails("t", "GateTimeout").await;
    });
    futures::future::join_all(trials).await;
}

#[tokio::test]
async fn a_successor_that_closes_the_gate_holds_a_node_drain_and_later_work() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 4).create().await;
    let budgets = scene.add_budget("web", json!({"maxUnavailable": 1})).await;
    // New pods have no address of their own.
    scene.web.fail("any /health");
    let _operator = scene.operator();
    let job = only(&web.first[0], json!({"restart": {}}));
    scene.submit("t", json!({"target": web.target, "jobs": [job], "gate": get("/health")})).await;
    scene.waits("t", "GateClosed", "").await;
    let new = web.until_up(4).await.into_iter().find(|it| !web.first.contains(it)).unwrap();
    let counted = || async {
        let status = json!(budgets.get("quorum").await.unwrap().status);
        status["disruptedPods"][&new].is_string().then_some(())
    };
    eventually("the budget to count the successor", counted).await.unwrap();
    assert_eq!(scene.try_eviction(Cluster::shared().await.unwrap(), &web.first[1]).await, 429);

    scene.patch("t", json!({"spec": {"timeouts": {"pod": "1s"}}})).await;
    scene.fails("t", "GateTimeout").await;
    let job = only(&web.first[1], disrupt("/kill"));
    scene.submit("u", json!({"target": web.target, "jobs": [job]})).await;
    scene.waits("u", "PodLeftOut", &format!("put-back {new}")).await;
}

#[tokio::test]
async fn a_cancel_while_a_successor_settles_is_no_success() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("DaemonSet", "web", 1).create().await;
    let _operator = scene.operator();
    let more = json!({"settle": "10m", "timeouts": {"grace": "1s"}});
    scene.submit("t", with(web.restart(), more)).await;
    scene.waits("t", "Settling", "").await;
    scene.cancel("t", "true").await;
    scene.ends("t", Phase::Cancelled).await;
}

#[tokio::test]
async fn a_successor_that_was_not_there_at_the_cancel_still_has_to_settle() {
    let scene = Scene::empty(&[]).await;
    // With four replicas, the old pod goes first.
    let web = scene.workload("Deployment", "web", 4);
    let web = web.container(json!({"readinessProbe": Value::Null})).gated().create().await;
    let _operator = scene.operator();
    scene.submit("t", with(web.restart(), json!({"timeouts": {"grace": "1s"}}))).await;
    web.until_new(1).await;
    scene.cancel("t", "true").await;
    scene.until("t", has_ended).await;
    let job = only(&web.serving().await[0], disrupt("/kill"));
    scene.submit("u", json!({"target": web.target, "jobs": [job]})).await;
    web.until_up(4).await;
    scene.waits("u", "PodLeftOut", "once it has settled").await;
    throughout(3, async || assert_eq!(scene.web.calls(), [""; 0])).await;
}
