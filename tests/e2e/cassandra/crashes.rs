//! The operator is killed, and another carries on.

use kube_tasks_testkit::{CrashSweep, Promises, eventually};
use serde_json::json;

use super::scene::{Scene, until_asked_again, until_posted};
use super::task::{Task, has_ended, waits_for};

async fn released(task: &Task) {
    let released = || async { task.read().await["metadata"]["finalizers"].is_null().then_some(()) };
    eventually("the finalizer's removal", released).await.unwrap();
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_move_is_sent_once_whenever_the_operator_dies() {
    is_sent_once_whenever_the_operator_dies("move").await;
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_rebuild_is_sent_once_whenever_the_operator_dies() {
    is_sent_once_whenever_the_operator_dies("rebuild").await;
}

async fn is_sent_once_whenever_the_operator_dies(command: &str) {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let pod = dc.nodes[0].name();
    let sweep = CrashSweep::new().parallel(1).run(async |trial| {
        let (proxy, before) = (scene.cluster.proxy().await?, dc.posted().len());
        let promises = Promises::check(&proxy, [&scene.namespace]);
        let body = async {
            dc.nodes[0].wipe();
            let args = json!({"new_tokens": {pod: before.to_string()}, "source_datacenter": "dc2"});
            let task = scene.task(&dc, command, args).submit().await;
            let state =
                task.until(|task| has_ended(task) || waits_for(task, "OutcomeUnknown")).await;
            if !has_ended(&state) {
                let verdict = if dc.posted().len() > before { "succeeded" } else { "retry" };
                task.annotate("kube-tasks.io/resolve", format!("{pod}={verdict}")).await;
            }
            task.succeeded(1).await;
            released(&task).await;
            assert_eq!(dc.posted().len(), before + 1);
            promises.kept()
        };
        trial.operate(&proxy, async || Ok(scene.operator_behind(&proxy)), body).await
    });
    assert!(sweep.await.unwrap().len() >= 16);
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_node_is_replaced_once_whenever_the_operator_dies() {
    let scene = Scene::new().await;
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 1)]).await;
    let node = &dc.nodes[0];
    let sweep = CrashSweep::new().parallel(1).run(async |trial| {
        let (proxy, old) = (scene.cluster.proxy().await?, scene.identity(node).await);
        let promises = Promises::check(&proxy, [&scene.namespace]);
        let mut successor = None;
        let start = async || {
            // The next operator is to find the successor in place, where it could do most harm.
            if scene.identity(node).await[0] != old[0] {
                successor = Some(scene.replaced(node, &old).await);
            }
            Ok(scene.operator_behind(&proxy))
        };
        let body = async {
            let task =
                scene.task(&dc, "replacenode", json!({"pod_name": node.name()})).submit().await;
            task.succeeded(1).await;
            released(&task).await;
            promises.kept()
        };
        trial.operate(&proxy, start, body).await?;
        let new = scene.replaced(node, &old).await;
        assert!(successor.is_none_or(|successor| successor == new));
        promises.kept()
    });
    assert!(sweep.await.unwrap().len() >= 24);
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
    // Its first read waits behind the dead operator's call.
    until_asked_again(&dc.nodes[0]).await;
    assert!(task.read().await["status"]["succeeded"].is_null());
    dc.nodes[0].release();
    task.succeeded(1).await;
    assert_eq!(dc.posted(), [0, 0]);
}
