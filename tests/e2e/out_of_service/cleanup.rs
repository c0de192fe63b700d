//! Cleanup follows the end of the work, and goes to the pod for as long as there is one.

use kube_tasks::Phase;
use kube_tasks::annotations::CANCEL;
use serde_json::{Value, json};

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{disrupt, only, selecting, throughout, with};

fn drain() -> Value {
    with(disrupt("/drain"), json!({"finally": [get("/undrain")]}))
}

#[tokio::test]
async fn the_cleanup_of_a_cancelled_task_waits_for_a_call_that_is_still_open() {
    let scene = Scene::with_db(3).await;
    scene.web.hold("/drain");
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [drain()], "timeouts": {"grace": "1s"}})).await;
    scene.called("db-0 /drain").await;
    scene.patch("t", json!({"metadata": {"annotations": {CANCEL: "true"}}})).await;
    scene.until("t", |status| json!(status.phase) == "Stopping").await;
    throughout(5, async || assert_eq!(scene.web.calls(), ["db-0 /drain"])).await;
    assert_eq!(json!(scene.until("t", |_| true).await.phase), "Stopping");

    scene.web.release("/drain");
    scene.ends("t", Phase::Cancelled).await;
    assert_eq!(scene.web.calls(), ["db-0 /drain", "db-0 /undrain"]);
}

#[tokio::test]
async fn a_pod_that_its_drain_takes_out_of_the_selector_is_undrained() {
    let scene = Scene::empty(&[]).await;
    scene.workload("StatefulSet", "db", 3).label("serving", "yes").create().await;
    ["/drain", "/undrain"].into_iter().for_each(|path| scene.web.hold(path));
    let _operator = scene.operator();
    let spec = json!({"target": selecting("serving", "yes"), "jobs": [only("db-0", drain())]});
    scene.start("t", spec).await;
    for (path, serving) in [("/drain", "no"), ("/undrain", "yes")] {
        scene.called(path).await;
        scene.patch_pod("db-0", json!({"metadata": {"labels": {"serving": serving}}})).await;
        // The operator is to hear of the label before it gets the answer.
        throughout(1, async || assert!(scene.web.calls().pop().unwrap().ends_with(path))).await;
        scene.web.release(path);
    }
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.calls(), ["db-0 /drain", "db-0 /undrain"]);
    scene.until_unmarked("db-0").await;
}

#[tokio::test]
async fn a_deployments_pod_that_is_gone_is_owed_no_cleanup() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 2).create().await;
    scene.web.hold("/drain");
    let _operator = scene.operator();
    scene.start("t", json!({"target": web.target, "jobs": [drain()]})).await;
    let gone = scene.called("/drain").await;
    scene.delete_pod(&gone).await;
    web.until_up(2).await;
    scene.web.release("/drain");

    scene.ends("t", Phase::Succeeded).await;
    let other = web.first.iter().find(|&pod| *pod != gone).unwrap();
    let calls = [format!("{gone} /drain"), format!("{other} /drain"), format!("{other} /undrain")];
    assert_eq!(scene.web.calls(), calls);
}
