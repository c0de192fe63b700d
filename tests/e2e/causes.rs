//! The cause is shown where people look first, in the words of whoever gave it.

use kube_tasks::status::StoredProgress;
use kube_tasks::{Error, Phase, RetryPolicy};
use serde_json::json;

use crate::harness::Scene;
use crate::podtask::scene::{Scene as PodTasks, get};

#[tokio::test]
async fn what_keeps_a_pod_from_starting_is_shown_at_once_by_all_that_wait_for_it() {
    let scene = PodTasks::empty(&[]).await;
    let db = scene.workload("StatefulSet", "db", 2).on_delete().create().await;
    // No kubelet serves that node, so the test speaks for it.
    db.edit(json!({"template": {"spec": {"nodeName": "nowhere"}}})).await;
    let (old, _operator) = (scene.uids().await, scene.operator());
    scene.start("restart", db.restart()).await;
    scene
        .until_pod("db-0", "be replaced", |pod| pod.metadata.uid.as_ref() != Some(&old["db-0"]))
        .await;
    let waiting =
        json!({"reason": "ImagePullBackOff", "message": "Back-off pulling image \"db:typo\""});
    let container = json!({"name": "main", "image": "db:typo", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting}});
    scene.patch_pod_status("db-0", json!({"containerStatuses": [container]})).await;
    scene
        .waits("restart", "WorkStuck", "ImagePullBackOff: Back-off pulling image \"db:typo\"")
        .await;

    scene.cancel("restart", "abandon").await;
    scene.start("flush", json!({"jobs": [get("/flush")]})).await;
    scene.waits("flush", "PodNotReady", "ImagePullBackOff").await;
}

#[tokio::test]
async fn the_history_names_the_step_that_failed_and_no_hook_that_nobody_wrote() {
    let scene = PodTasks::with_db(1).await;
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [{"steps": [get("/a"), get("/b"), get("/404")]}]})).await;
    assert!(scene.ends("t", Phase::Failed).await.contains("db-0, in step 3: "));
    let stored = StoredProgress::read(&scene.tasks.get("t").await.unwrap());
    let history = json!(kube_tasks_core::timeline::entries(&stored.at(jiff::Timestamp::now())).0);
    let steps: Vec<_> = history.as_array().unwrap().iter().map(|it| it["step"].clone()).collect();
    assert_eq!(steps, ["step 1", "step 2", "step 3"]);
}

#[tokio::test]
async fn a_queued_task_names_the_holder_too() {
    let scene = Scene::new(1).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("holder", json!({})).await;
    scene.receiver.until_started(1).await;
    scene.submit("second", json!({})).await;
    scene.submit("third", json!({})).await;
    assert_eq!(
        scene.until_waiting("third", "Queued").await,
        "waiting for Chore second, and Chore holder has the target"
    );
}

#[tokio::test]
async fn a_long_error_that_repeats_is_shown_once() {
    let scene = Scene::new(1).await;
    for _ in 0..2 {
        scene.receiver.fail("db-0", Error::no_effect("the disk is full. ".repeat(30)));
    }
    let once_more = RetryPolicy::exponential(1, std::time::Duration::ZERO);
    let _operator = scene.run(scene.receiver.blocking().retry(once_more));
    scene.submit("t", json!({})).await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("disk is full") && !message.contains("first error"), "{message}");
}

#[tokio::test]
async fn a_rollout_shows_at_once_that_its_new_pod_fits_no_node() {
    let scene = Scene::new(1).await;
    scene.namespace.pod("db-0").hold_future_unready().await.unwrap();
    let (old, _operator) =
        (scene.uids().await, scene.run(kube_tasks::executors::RestartStatefulSet::new().work()));
    scene.submit("t", json!({})).await;
    scene.until_replaced("db-0", &old["db-0"]).await;
    let pods = scene.namespace.api::<k8s_openapi::api::core::v1::Pod>();
    let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes are available"});
    let patch = kube::api::Patch::Strategic(json!({"status": {"conditions": [unscheduled]}}));
    // The simulated kubelet may write its own status over it.
    let shown = || async {
        pods.patch_status("db-0", &Default::default(), &patch).await.unwrap();
        scene.status("t").await.waiting
    };
    let wait = kube_tasks_testkit::eventually("the cause", shown).await.unwrap();
    assert!(wait.message.ends_with("Unschedulable: 0/1 nodes are available"), "{wait:?}");
}
