//! Nodes whose pods are Ready while Cassandra is down or slow to answer.

use std::time::Duration;

use serde_json::json;

use super::scene::{Scene, until_asked_again};

#[tokio::test]
async fn a_node_that_is_down_is_awaited_across_a_kill_and_spends_no_retry() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.set_down(true);
    let task = scene.task(&dc, "cleanup", json!({})).submit().await;
    assert!(task.waiting("Refused").await.contains("connection to Cassandra closed"));
    operator.kill().unwrap();
    let _operator = scene.operator();
    until_asked_again(node).await;
    // The only retry must still be there for this.
    node.fail_jobs(1, "disk full");
    node.restart();
    task.succeeded(1).await;
    assert_eq!((dc.posted().len(), node.work_done()), (2, 1));
}

#[tokio::test]
async fn reads_that_time_out_behind_a_blocking_call_spend_no_retry() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    node.start_blocking_call();
    node.set_patience(Duration::from_millis(100));
    let args = json!({"source_datacenter": "dc2"});
    let task = scene.task(&dc, "rebuild", args).spec("retries", 0).submit().await;
    assert!(task.waiting("Refused").await.contains("timed out"));
    node.set_patience(Duration::from_secs(30));
    node.release();
    task.succeeded(1).await;
    assert_eq!((dc.posted().len(), node.work_done()), (1, 1));
}

#[tokio::test]
async fn a_submit_that_takes_25_seconds_makes_one_job() {
    let commands = ["cleanup", "scrub", "garbagecollect", "compact", "upgradesstables", "flush"];
    let (scene, dc, _operator) = Scene::running(&[("r1", commands.len())]).await;
    let runs = commands.iter().zip(&dc.nodes).map(async |(command, node)| {
        node.stall_post(Duration::from_secs(25));
        let task = scene.task(&dc, command, json!({"pod_name": node.name()}));
        let task = task.policy(json!({"timeouts": {"grace": "1s"}}));
        task.spec("concurrencyPolicy", "Allow").submit().await.succeeded(1).await;
        assert_eq!((node.posts().len(), node.work_done()), (1, 1), "{command}");
    });
    futures::future::join_all(runs).await;
}
