//! The operator is killed, and another carries on.

use std::sync::Arc;

use kube_tasks_testkit::{Fault, Process, Proxy, eventually};
use serde_json::json;

use super::scene::{Scene, until_posted};
use super::task::{Task, has_ended, waits_for};

/// Has `operator` killed as soon as its write number `count` has been applied.
fn kill_after_write(proxy: &Proxy, operator: &Arc<Process>, count: usize) {
    let (operator, mut writes) = (operator.clone(), 0);
    proxy.intercept(move |request| {
        let counts = request.is_write() && request.resource != "events";
        writes += usize::from(counts);
        if !counts || writes != count {
            return Fault::pass();
        }
        let operator = operator.clone();
        Fault::pass().after(async move { drop(operator.kill()) })
    });
}

/// Whether the operator died before it had made its last write for `task`.
async fn dies(operator: &Process, task: &Task) -> bool {
    let outcome = || async {
        let task = task.read().await;
        let is_released = has_ended(&task) && task["metadata"]["finalizers"].is_null();
        let is_dead = operator.try_wait().unwrap().is_some();
        (is_released || is_dead).then_some(!is_released)
    };
    eventually("a kill or the end", outcome).await.unwrap()
}

#[tokio::test]
async fn a_move_is_sent_once_whichever_write_the_operator_dies_after() {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let pod = dc.nodes[0].name();
    let proxy = scene.cluster.proxy().await.unwrap();
    let mut operator = Arc::new(scene.operator_behind(&proxy));
    for write in 1.. {
        kill_after_write(&proxy, &operator, write);
        let task = scene.task(&dc, "move", json!({"new_tokens": {pod: "1"}})).submit().await;
        if !dies(&operator, &task).await {
            return assert!(write > 4, "only {write} writes were tried");
        }
        operator = Arc::new(scene.operator_behind(&proxy));
        let state = task.until(|task| has_ended(task) || waits_for(task, "OutcomeUnknown")).await;
        if !has_ended(&state) {
            let verdict = if dc.posted().len() == write { "succeeded" } else { "retry" };
            task.annotate("kube-tasks.io/resolve", format!("{pod}={verdict}")).await;
        }
        task.succeeded(1).await;
        assert!(!dies(&operator, &task).await);
        assert_eq!(dc.posted().len(), write, "after write {write}");
    }
}

#[tokio::test]
async fn a_node_is_replaced_once_whichever_write_the_operator_dies_after() {
    let scene = Scene::new().await;
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 1)]).await;
    let node = &dc.nodes[0];
    let proxy = scene.cluster.proxy().await.unwrap();
    let mut operator = Arc::new(scene.operator_behind(&proxy));
    for write in 1.. {
        let old = scene.identity(node).await;
        kill_after_write(&proxy, &operator, write);
        let task = scene.task(&dc, "replacenode", json!({"pod_name": node.name()})).submit().await;
        if !dies(&operator, &task).await {
            return assert!(write > 8, "only {write} writes were tried");
        }
        // The next operator is to find the successor in place, where it could do most harm.
        let is_deleted = scene.identity(node).await[0] != old[0];
        let successor = if is_deleted { Some(scene.replaced(node, &old).await) } else { None };
        operator = Arc::new(scene.operator_behind(&proxy));
        task.succeeded(1).await;
        assert!(!dies(&operator, &task).await);
        let new = scene.replaced(node, &old).await;
        assert!(successor.is_none_or(|successor| successor == new), "after write {write}");
    }
}

#[tokio::test]
async fn a_move_whose_reply_the_dead_operator_never_got_is_not_sent_again() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].withhold_reply();
    let args = json!({"new_tokens": {dc.nodes[0].name(): "1"}});
    let task = scene.task(&dc, "move", args).submit().await;
    until_posted(&dc, 1).await;
    operator.kill().unwrap();
    let _operator = scene.operator();
    task.waiting("OutcomeUnknown").await;
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_running_job_is_polled_again_and_no_pod_is_repeated() {
    let (scene, dc, operator) = Scene::running(&[("r1", 3)]).await;
    dc.nodes[1].hold();
    let task = scene.task(&dc, "cleanup", json!({})).submit().await;
    task.job_id(dc.nodes[1].name()).await;
    operator.kill().unwrap();
    dc.nodes[1].release();
    let _operator = scene.operator();
    task.succeeded(3).await;
    assert_eq!(dc.posted(), [0, 1, 2]);
}

#[tokio::test]
async fn an_interrupted_blocking_call_does_not_count_as_completed() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].set_features(None);
    dc.nodes[0].hold();
    let task = scene.task(&dc, "cleanup", json!({})).submit().await;
    until_posted(&dc, 1).await;
    operator.kill().unwrap();
    let _operator = scene.operator();
    until_posted(&dc, 2).await;
    assert!(task.read().await["status"]["succeeded"].is_null());
    dc.nodes[0].release();
    task.succeeded(1).await;
}
