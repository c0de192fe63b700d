//! The order and pace of pods, jobs and tasks, and the brakes.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::scene::{Scene, until_polled_again, until_posted};
use super::task::STATUS_LABEL;

#[tokio::test]
async fn pods_go_one_at_a_time_in_natural_order_even_with_a_concurrency_of_zero() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 11)]).await;
    // Blocking calls spare the wait for a poll.
    dc.nodes[1..].iter().for_each(|node| node.set_features(None));
    dc.nodes[0].hold();
    let task = scene.task(&dc, "flush", json!({})).spec("maxConcurrentPods", 0).submit().await;
    until_polled_again(&dc.nodes[0]).await;
    assert_eq!(dc.posted(), [0]);
    dc.nodes[0].release();
    task.succeeded(11).await;
    assert_eq!(dc.posted(), Vec::from_iter(0..11));
}

#[tokio::test]
async fn concurrent_pods_are_all_of_one_rack() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2), ("r2", 1)]).await;
    dc.nodes[0].hold();
    let task = scene.task(&dc, "flush", json!({})).spec("maxConcurrentPods", 3).submit().await;
    task.until(|task| task["status"]["succeeded"] == 1).await;
    until_polled_again(&dc.nodes[0]).await;
    assert!(dc.nodes[2].requests().is_empty());
    dc.nodes[0].release();
    task.succeeded(3).await;
}

#[tokio::test]
async fn several_jobs_run_in_order() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    let jobs = json!([
        {"name": "first", "command": "flush"},
        {"name": "second", "command": "cleanup", "args": {"pod_name": dc.nodes[0].name()}},
    ]);
    scene.task(&dc, "", json!({})).spec("jobs", jobs).submit().await.succeeded(3).await;
    assert_eq!(dc.posted(), [0, 1, 0]);
    assert_eq!(dc.nodes[0].posts()[1].target, "/api/v1/ops/keyspace/cleanup");
}

#[tokio::test]
async fn tasks_take_turns_in_order_even_when_the_operators_cache_is_stale() {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    let mut tasks = Vec::new();
    for (keyspace, policy) in [("bulk", "Forbid"), ("inventory", "Allow"), ("shop", "Forbid")] {
        let task = scene.task(&dc, "cleanup", json!({"keyspace_name": keyspace}));
        tasks.push(task.spec("concurrencyPolicy", policy).submit().await);
    }
    // The operator lists three new tasks, and never hears that one of them was admitted.
    let proxy = scene.cluster.proxy().await.unwrap();
    proxy.watches().hold();
    let _operator = scene.operator_behind(&proxy);
    until_polled_again(node).await;
    assert_eq!(dc.posted(), [0]);

    proxy.watches().release();
    assert!(tasks[1].waiting("Queued").await.contains(&tasks[0].name));
    assert!(tasks[1].read().await["metadata"]["labels"][STATUS_LABEL].is_null());
    node.release();
    tasks[2].succeeded(1).await;
    let keyspaces: Value = node.posts().iter().map(|p| p.body["keyspace_name"].clone()).collect();
    assert_eq!(keyspaces, json!(["bulk", "inventory", "shop"]));
}

#[tokio::test]
async fn tasks_that_both_allow_it_run_together() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].hold();
    let draft = || scene.task(&dc, "flush", json!({})).spec("concurrencyPolicy", "Allow");
    let tasks = [draft().submit().await, draft().submit().await];
    until_posted(&dc, 2).await;
    dc.nodes[0].release();
    for task in tasks {
        task.succeeded(1).await;
    }
}

#[tokio::test]
async fn a_task_waits_for_its_time_and_its_window() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let after = |hours| Timestamp::now() + SignedDuration::from_hours(hours);
    let draft = || scene.task(&dc, "flush", json!({}));
    let later = draft().spec("scheduledTime", format!("{:.0}", after(1))).submit().await;
    let [start, end] = [2, 3].map(|hours| after(hours).strftime("%H:%M").to_string());
    let window = json!({"windows": [{"start": start, "end": end, "timeZone": "UTC"}]});
    let closed = draft().policy(window).submit().await;
    later.waiting("Scheduled").await;
    closed.waiting("OutsideWindow").await;
    assert!(later.read().await["status"]["startTime"].is_null());
    assert!(dc.posted().is_empty());

    closed.annotate("kube-tasks.io/policy", Value::Null).await;
    closed.succeeded(1).await;
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn annotations_pause_skip_and_cancel() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 4)]).await;
    dc.nodes[0].hold();
    dc.nodes[2].hold();
    let task = scene.task(&dc, "flush", json!({})).submit().await;
    until_posted(&dc, 1).await;
    task.annotate("kube-tasks.io/paused", "true").await;
    until_polled_again(&dc.nodes[0]).await;
    dc.nodes[0].release();
    task.until(|task| task["status"]["succeeded"] == 1).await;
    task.waiting("Paused").await;
    assert_eq!(dc.posted(), [0]);

    task.annotate("kube-tasks.io/skip", dc.nodes[1].name()).await;
    task.annotate("kube-tasks.io/paused", Value::Null).await;
    until_posted(&dc, 2).await;
    task.annotate("kube-tasks.io/cancel", "true").await;
    task.waiting("Stopping").await;
    dc.nodes[2].release();
    assert!(task.failed().await.to_lowercase().contains("cancel"));
    assert_eq!(dc.posted(), [0, 2]);
}

#[tokio::test]
async fn a_deleted_task_keeps_its_turn_until_its_job_has_ended() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    dc.nodes[0].hold();
    let first = scene.task(&dc, "cleanup", json!({})).submit().await;
    first.job_id(dc.nodes[0].name()).await;
    let second = scene.task(&dc, "flush", json!({})).submit().await;
    first.delete().await;
    until_polled_again(&dc.nodes[0]).await;
    assert_eq!(dc.posted(), [0]);
    dc.nodes[0].release();
    second.succeeded(2).await;
    assert_eq!(dc.posted(), [0, 0, 1]);
}
