//! A drained node stays Ready, and reports jobs as completed that it has not done.

use kube_tasks_testkit::eventually;
use serde_json::json;

use super::scene::{Scene, until_posted};
use super::task::pod_error;

#[tokio::test]
async fn a_drained_node_gets_no_job_until_it_has_restarted() {
    let commands = ["cleanup", "scrub", "garbagecollect", "compact", "upgradesstables", "flush"];
    let (scene, dc, _operator) = Scene::running(&[("r1", commands.len())]).await;
    let runs = commands.iter().zip(&dc.nodes).map(async |(command, node)| {
        node.drain();
        let task = scene.task(&dc, command, json!({"pod_name": node.name()}));
        let task = task.spec("concurrencyPolicy", "Allow").spec("retries", 0).submit().await;
        assert!(task.waiting("Refused").await.contains("drained"));
        assert!(node.posts().is_empty(), "{command}");
        node.restart();
        task.succeeded(1).await;
        assert_eq!((node.posts().len(), node.work_done()), (1, 1), "{command}");
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_drain_is_seen_on_an_old_server_and_in_a_large_cluster() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    dc.nodes[0].set_features(None);
    dc.nodes[0].add_peers([1, 2]);
    // Their list is over a mebibyte.
    dc.nodes[1].add_peers(0..2500);
    for node in &dc.nodes {
        node.drain();
        let task = scene.task(&dc, "cleanup", json!({"pod_name": node.name()})).submit().await;
        assert!(task.waiting("Refused").await.contains("drained"));
        node.restart();
        task.succeeded(1).await;
        assert_eq!((node.posts().len(), node.work_done()), (1, 1));
    }
}

#[tokio::test]
async fn a_node_that_stays_drained_fails_the_task() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].drain();
    let hasty = json!({"timeouts": {"gate": "1s"}});
    let task = scene.task(&dc, "cleanup", json!({})).policy(hasty).submit().await;
    assert!(task.failed().await.contains("drained"));
    assert!(dc.posted().is_empty());
}

#[tokio::test]
async fn a_retry_does_not_turn_a_job_that_a_drain_cut_short_into_a_success() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    let task = scene.task(&dc, "cleanup", json!({})).spec("retries", 0).submit().await;
    task.job_id(node.name()).await;
    node.drain();
    assert!(pod_error(&task.counted(0, 1).await, node.name()).contains("interrupted"));

    node.restart();
    let task = scene.task(&dc, "cleanup", json!({})).submit().await;
    task.job_id(node.name()).await;
    node.drain();
    node.release();
    assert!(task.waiting("Refused").await.contains("drained"));
    node.restart();
    task.succeeded(1).await;
    assert_eq!((dc.posted().len(), node.work_done()), (3, 1));
}

#[tokio::test]
async fn a_job_that_a_drained_node_completed_while_the_operator_was_dead_runs_again() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    // The drain fails this job, and ours completes behind it.
    node.start_job("SCRUB");
    let task = scene.task(&dc, "cleanup", json!({})).spec("retries", 0).submit().await;
    task.job_id(node.name()).await;
    operator.kill().unwrap();
    node.drain();
    node.release();
    let _operator = scene.operator();
    assert!(task.waiting("Refused").await.contains("drained"));
    assert_eq!((dc.posted().len(), node.work_done()), (1, 0));
    node.restart();
    task.succeeded(1).await;
    assert_eq!((dc.posted().len(), node.work_done()), (2, 1));
}

#[tokio::test]
async fn a_blocking_call_that_a_drain_cut_short_runs_again() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.set_features(Some(&[]));
    node.hold();
    let task = scene.task(&dc, "compact", json!({})).submit().await;
    until_posted(&dc, 1).await;
    eventually("the call's job", || async { node.is_blocked().then_some(()) }).await.unwrap();
    node.drain();
    node.release();
    assert!(task.waiting("Refused").await.contains("drained"));
    node.restart();
    task.succeeded(1).await;
    assert_eq!((dc.posted().len(), node.work_done()), (2, 1));
}
