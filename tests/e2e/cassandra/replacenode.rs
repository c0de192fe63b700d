use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::Datacenter;
use serde_json::json;

use super::scene::{Scene, until_posted};
use super::task::{condition, is_true};

#[tokio::test]
async fn a_rack_is_replaced_pod_by_pod_each_after_the_last_is_ready() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 2), ("r2", 1)]).await;
    let [first, second, other] = &dc.nodes[..] else { panic!() };
    let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": ""});
    let status = json!({"status": {"conditions": [ready], "nodeReplacements": ["earlier"]}});
    let api = Datacenter::api(&scene.namespace);
    api.patch_status("dc1", &Default::default(), &Patch::Merge(status)).await.unwrap();
    let old = futures::future::join_all(dc.nodes.iter().map(|node| scene.identity(node))).await;
    scene.namespace.pod(first.name()).hold_future_unready().await.unwrap();

    let task = scene.task(&dc, "replacenode", json!({"rack": "r1"}));
    let task = task.spec("maxConcurrentPods", 2).submit().await;
    scene.replaced(first, &old[0]).await;
    // Another task's whole life gives the operator time to go wrong.
    scene.task(&dc, "dance", json!({})).submit().await.failed().await;
    let datacenter = scene.read(&dc).await;
    assert_eq!(datacenter["status"]["nodeReplacements"], json!(["earlier", first.name()]));
    assert!(is_true(&datacenter, "Ready") && is_true(&datacenter, "ReplacingNodes"));
    assert!(condition(&datacenter, "ReplacingNodes")["lastTransitionTime"].is_string());
    assert!(task.read().await["status"]["succeeded"].is_null());
    assert_eq!(scene.identity(second).await, old[1]);
    assert_eq!(dc.posted(), [0]);

    scene.namespace.pod(first.name()).release().await.unwrap();
    task.succeeded(2).await;
    scene.replaced(second, &old[1]).await;
    assert_eq!(scene.identity(other).await, old[2]);
    assert_eq!(dc.posted(), [0, 1]);
}

#[tokio::test]
async fn a_node_that_is_dead_or_cannot_drain_is_replaced_all_the_same() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 2)]).await;
    scene.namespace.pod(dc.nodes[0].name()).hold_unready().await.unwrap();
    dc.nodes[1].set_down(true);
    for node in &dc.nodes {
        let old = scene.identity(node).await;
        let task = scene.task(&dc, "replacenode", json!({"pod_name": node.name()})).submit().await;
        task.succeeded(1).await;
        scene.replaced(node, &old).await;
    }
    assert_eq!(dc.posted(), [1]);
}

#[tokio::test]
async fn a_replacement_that_never_gets_ready_keeps_its_volumes_and_stops_the_rest() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 2)]).await;
    let [first, second] = &dc.nodes[..] else { panic!() };
    let (old, spared) = (scene.identity(first).await, scene.identity(second).await);
    scene.namespace.pod(first.name()).hold_future_unready().await.unwrap();
    let task = scene.task(&dc, "replacenode", json!({"rack": "r1"})).spec("retries", 3);
    let hasty = json!({"timeouts": {"attempt": "4s", "grace": "1s", "unknown": "1s"}});
    let task = task.policy(hasty).submit().await;
    let successor = scene.replaced(first, &old).await;
    task.failed().await;
    assert_eq!(scene.identity(first).await, successor);
    assert_eq!(scene.identity(second).await, spared);
}

#[tokio::test]
async fn a_pod_that_is_re_created_during_the_drain_never_passes_for_a_replacement() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 1)]).await;
    let node = &dc.nodes[0];
    let old = scene.identity(node).await;
    node.hold();
    let task = scene.task(&dc, "replacenode", json!({"pod_name": node.name()}));
    let hasty = json!({"timeouts": {"attempt": "8s", "grace": "1s", "unknown": "1s"}});
    let task = task.policy(hasty).submit().await;
    until_posted(&dc, 1).await;
    scene.namespace.api::<Pod>().delete(node.name(), &Default::default()).await.unwrap();
    let again = || async { scene.pod_uid(node).await.filter(|uid| Some(uid) != old[0].as_ref()) };
    eventually("the pod's return on its old volumes", again).await.unwrap();
    node.release();

    let failed = is_true(&task.ended().await, "Failed");
    let claims = scene.identity(node).await.split_off(1);
    assert!(claims.iter().all(Option::is_some), "a claim in use was left half deleted");
    assert!(claims.iter().all(|claim| old.contains(claim) == failed));
}
