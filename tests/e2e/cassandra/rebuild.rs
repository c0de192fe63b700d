//! Cassandra refuses a rebuild after one that has fetched anything, so none is sent twice.

use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::Datacenter;
use serde_json::json;

use super::scene::Scene;
use super::task::{Task, pod_error};

async fn rebuild(scene: &Scene, dc: &Datacenter) -> Task {
    scene.task(dc, "rebuild", json!({"source_datacenter": "dc2"})).submit().await
}

#[tokio::test]
async fn a_failed_rebuild_keeps_its_own_error_and_does_not_stop_the_rest() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    dc.nodes[0].fail_jobs(1, "Stream failed");
    let task = rebuild(&scene, &dc).await.counted(1, 1).await;
    assert!(pod_error(&task, dc.nodes[0].name()).contains("Stream failed"), "{task}");
    assert_eq!(dc.posted(), [0, 1]);

    let task = rebuild(&scene, &dc).await.counted(0, 2).await;
    for node in &dc.nodes {
        assert!(pod_error(&task, node.name()).contains("existing bootstrap data"));
    }
    assert_eq!(dc.posted(), [0, 1, 0, 1]);
}

#[tokio::test]
async fn a_rebuild_whose_reply_the_dead_operator_never_got_is_not_sent_again() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.withhold_reply();
    let task = rebuild(&scene, &dc).await;
    eventually("the rebuild", || async { (node.work_done() == 1).then_some(()) }).await.unwrap();
    operator.kill().unwrap();
    let _operator = scene.operator();
    task.waiting("OutcomeUnknown").await;
    task.annotate("kube-tasks.io/resolve", format!("{}=succeeded", node.name())).await;
    task.succeeded(1).await;
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_rebuild_that_cassandra_forgot_waits_for_a_person() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    let task = rebuild(&scene, &dc).await;
    task.job_id(node.name()).await;
    node.restart();
    node.release();
    task.waiting("OutcomeUnknown").await;
    assert_eq!(dc.posted(), [0]);

    node.wipe();
    task.annotate("kube-tasks.io/resolve", format!("{}=retry", node.name())).await;
    task.succeeded(1).await;
    assert_eq!((dc.posted().len(), node.work_done()), (2, 1));
}
