use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::Patch;
use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::{Datacenter, Layout};
use serde_json::json;

use super::scene::{Scene, until_posted};
use super::task::{condition, is_true, pod_error};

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

async fn is_refused_untouched(scene: &Scene, dc: &Datacenter, pod: &str, cause: &str) {
    let task = scene.task(dc, "replacenode", json!({"pod_name": pod}));
    let hasty = json!({"timeouts": {"attempt": "10s", "grace": "1s", "unknown": "1s"}});
    let task = task.policy(hasty).submit().await.counted(0, 1).await;
    assert!(pod_error(&task, pod).contains(cause), "{task}");
    is_untouched(scene, dc, pod).await;
}

async fn is_untouched(scene: &Scene, dc: &Datacenter, pod: &str) {
    assert!(scene.read(dc).await["status"]["nodeReplacements"].is_null());
    assert!(dc.posted().is_empty());
    let pod = scene.namespace.api::<Pod>().get(pod).await.unwrap();
    assert!(pod.metadata.deletion_timestamp.is_none());
}

#[tokio::test]
async fn a_pod_of_no_stateful_set_is_neither_marked_nor_drained() {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let set = scene.namespace.api::<StatefulSet>().get(&dc.sets[0]).await.unwrap();
    let mut stray = json!(set.spec.unwrap().template);
    stray["metadata"]["name"] = "stray".into();
    let stray: Pod = serde_json::from_value(stray).unwrap();
    scene.namespace.api().create(&Default::default(), &stray).await.unwrap();
    let pods = scene.namespace.api::<Pod>();
    let ready =
        || async { is_true(&json!(pods.get("stray").await.unwrap()), "Ready").then_some(()) };
    eventually("the stray pod", ready).await.unwrap();
    let _operator = scene.operator();
    let task = scene.task(&dc, "replacenode", json!({"pod_name": "stray"})).submit().await;
    assert!(task.counted(0, 1).await.to_string().contains("no StatefulSet"));
    is_untouched(&scene, &dc, "stray").await;
}

#[tokio::test]
async fn a_pod_whose_stateful_set_is_being_deleted_is_neither_marked_nor_drained() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let sets = scene.namespace.api::<StatefulSet>();
    let held = Patch::Merge(json!({"metadata": {"finalizers": ["example.com/held"]}}));
    sets.patch(&dc.sets[0], &Default::default(), &held).await.unwrap();
    sets.delete(&dc.sets[0], &Default::default()).await.unwrap();
    let pod = dc.nodes[0].name();
    let task = scene.task(&dc, "replacenode", json!({"pod_name": pod})).submit().await;
    assert!(task.counted(0, 1).await.to_string().contains("is being deleted"));
    is_untouched(&scene, &dc, pod).await;
}

#[tokio::test]
async fn a_pod_with_too_many_volumes_is_neither_marked_nor_drained() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let volumes = &["a", "b", "c", "d", "e", "f", "g"];
    let dc = scene.create(Layout { volumes, ..Layout::default() }).await;
    is_refused_untouched(&scene, &dc, dc.nodes[0].name(), "volume claims").await;
}

#[tokio::test]
async fn a_pod_that_has_lost_a_volume_claim_is_neither_marked_nor_drained() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 1)]).await;
    let claims = scene.namespace.api::<PersistentVolumeClaim>();
    let claim = format!("commit-log-{}", dc.nodes[0].name());
    claims.delete(&claim, &Default::default()).await.unwrap();
    let unprotected = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    let gone = || async { claims.patch(&claim, &Default::default(), &unprotected).await.err() };
    eventually("the claim's removal", gone).await.unwrap();
    is_refused_untouched(&scene, &dc, dc.nodes[0].name(), &claim).await;
}
