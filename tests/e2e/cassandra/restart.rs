use k8s_openapi::api::apps::v1::StatefulSet;
use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::Node;
use serde_json::{Value, json};

use super::scene::Scene;
use super::task::is_true;

pub const STAMP: &str = "control.k8ssandra.io/restartedAt";

pub async fn stamp(scene: &Scene, set: &str) -> Value {
    let set = json!(scene.namespace.api::<StatefulSet>().get(set).await.unwrap());
    set["spec"]["template"]["metadata"]["annotations"][STAMP].clone()
}

async fn successor(scene: &Scene, node: &Node, old: &Option<String>) -> Option<String> {
    let new = || async { scene.pod_uid(node).await.filter(|uid| Some(uid) != old.as_ref()) };
    Some(eventually(&format!("a new {}", node.name()), new).await.unwrap())
}

#[tokio::test]
async fn racks_roll_one_after_another_and_once_despite_a_kill() {
    let (scene, dc, operator) = Scene::running(&[("r1", 2), ("r2", 1)]).await;
    let old = scene.pod_uids(&dc).await;
    let first = scene.namespace.pod(dc.nodes[1].name());
    first.hold_future_unready().await.unwrap();
    let task = scene.task(&dc, "restart", json!({"pod_name": "ignored"})).submit().await;
    task.until(|task| is_true(task, "Running")).await;
    let rolled = successor(&scene, &dc.nodes[1], &old[1]).await;
    operator.kill().unwrap();
    assert_eq!(scene.pod_uids(&dc).await, [&old[0], &rolled, &old[2]].map(Clone::clone));
    assert!(stamp(&scene, &dc.sets[1]).await.is_null());

    let _operator = scene.operator();
    first.release().await.unwrap();
    let ended = task.succeeded(3).await;
    for set in &dc.sets {
        assert_eq!(stamp(&scene, set).await, ended["status"]["startTime"]);
    }
    let new = scene.pod_uids(&dc).await;
    assert!(new.iter().all(|uid| !old.contains(uid)));
    assert_eq!(new[1], rolled);
    assert!(dc.nodes.iter().all(|node| node.requests().is_empty()));
}

#[tokio::test]
async fn a_fast_restart_waits_for_the_other_racks_then_takes_its_own_down_at_once() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2), ("r2", 1)]).await;
    let old = scene.pod_uids(&dc).await;
    let pods: Vec<_> = dc.nodes.iter().map(|node| scene.namespace.pod(node.name())).collect();
    pods[0].hold_future_unready().await.unwrap();
    pods[1].hold_future_unready().await.unwrap();
    pods[2].hold_unready().await.unwrap();
    let task = scene.task(&dc, "restart", json!({"rack": "r1", "fast": true})).submit().await;
    let blames_other_rack = |task: &Value| {
        is_true(task, "Waiting") && task["status"]["conditions"].to_string().contains("r2-sts")
    };
    task.until(blames_other_rack).await;
    assert!(stamp(&scene, &dc.sets[0]).await.is_null());

    pods[2].release().await.unwrap();
    let new = [
        successor(&scene, &dc.nodes[0], &old[0]).await,
        successor(&scene, &dc.nodes[1], &old[1]).await,
        old[2].clone(),
    ];
    pods[0].release().await.unwrap();
    pods[1].release().await.unwrap();
    task.succeeded(2).await;
    assert_eq!(scene.pod_uids(&dc).await, new);
}

#[tokio::test]
async fn force_restarts_a_rack_while_another_is_down() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1), ("r2", 1)]).await;
    let old = scene.pod_uids(&dc).await;
    scene.namespace.pod(dc.nodes[1].name()).hold_unready().await.unwrap();
    let task = scene.task(&dc, "restart", json!({"rack": "r1", "force": true})).submit().await;
    task.succeeded(1).await;
    let new = scene.pod_uids(&dc).await;
    assert!(new[0] != old[0] && new[1] == old[1]);
}

#[tokio::test]
async fn a_rack_that_never_comes_back_fails_the_task_and_spares_the_next() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1), ("r2", 1)]).await;
    scene.namespace.pod(dc.nodes[0].name()).hold_future_unready().await.unwrap();
    let hasty = json!({"timeouts": {"attempt": "1s", "grace": "1s"}});
    // Without the check on other racks, only the failure can keep the next one up.
    let task = scene.task(&dc, "restart", json!({"force": true})).policy(hasty).submit().await;
    task.counted(0, 1).await;
    assert!(stamp(&scene, &dc.sets[1]).await.is_null());
}
