//! What was done to one pod, or seen of it, does not hold for another that takes its place.

use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{disrupt, has_ended, with};

/// Runs lock, Job and commit, and replaces the pod during the first Job. Returns how the task ends.
async fn replace_between_lock_and_commit(repeatable: bool, phase: Phase) -> (Vec<String>, String) {
    let scene = Scene::empty(&["--allow-jobs"]).await;
    scene.workload("StatefulSet", "db", 1).create().await;
    let template = json!({"spec": {"containers": [{"name": "copy", "image": "copy"}]}});
    let steps = [get("/lock"), json!({"job": {"template": template}}), get("/commit")]
        .map(|step| with(step, json!({ "repeatable": repeatable })));
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [{"steps": steps}]})).await;
    let running = ListParams::default().labels("job-name").fields("status.phase=Running");
    let worker = || async { scene.pods().list(&running).await.unwrap().items.pop() };
    eventually("the Job's pod", worker).await.unwrap();
    scene.delete_pod("db-0").await;
    scene.namespace.pod("db-0").ready().await.unwrap();

    let end_jobs = async {
        loop {
            // The operator may delete the Job meanwhile, so this must not wait for its pod.
            let Ok(pod) = eventually("a Job's pod", worker).await else { continue };
            let done = kube::api::Patch::Merge(json!({"status": {"phase": "Succeeded"}}));
            let _ = scene.pods().patch_status(&pod.name_any(), &Default::default(), &done).await;
        }
    };
    tokio::select! {
        _ = scene.until("t", has_ended) => {}
        () = end_jobs => {}
    }
    (scene.web.calls(), scene.ends("t", phase).await)
}

#[tokio::test]
async fn a_pod_that_is_replaced_between_two_steps_fails() {
    let (calls, message) = replace_between_lock_and_commit(false, Phase::Failed).await;
    assert!(message.contains("replaced"), "{message}");
    assert_eq!(calls, ["db-0 /lock"]);
}

#[tokio::test]
async fn a_pod_that_is_replaced_between_two_repeatable_steps_starts_over() {
    let (calls, _) = replace_between_lock_and_commit(true, Phase::Succeeded).await;
    assert_eq!(calls, ["db-0 /lock", "db-0 /lock", "db-0 /commit"]);
}

#[tokio::test]
async fn a_canary_that_the_kubelet_evicts_during_its_soak_proves_nothing() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 3).create().await;
    let _operator = scene.operator();
    let spec = json!({"target": web.target, "jobs": [disrupt("/work")], "canary": {"soak": "15s"}});
    scene.start("t", spec).await;
    scene.waits("t", "Soaking", "").await;
    let canary = scene.called("/work").await;
    let conditions = json!([{"type": "Ready", "status": "False"}]);
    let evicted = json!({"phase": "Failed", "reason": "Evicted", "conditions": conditions});
    scene.patch_pod_status(&canary, evicted).await;
    scene.fails("t", "CanaryLost").await;
    assert_eq!(scene.web.calls(), [format!("{canary} /work")]);
}
