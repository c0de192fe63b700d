//! Pods and targets that change under a task.

use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::Patch;
use kube_tasks::executors::{DeletePodAndVolumes, RestartStatefulSet};
use kube_tasks::{Restart, annotations};
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::harness::{Fleet, Management, Scene, condition};

#[tokio::test]
async fn a_pod_that_its_set_sheds_during_its_replacement_is_skipped() {
    let works = || [Restart::new().work(), DeletePodAndVolumes::new().work()];
    let cases = Management::BOTH.into_iter().flat_map(|policy| works().map(|work| (policy, work)));
    join_all(cases.map(async |(management, work)| {
        let scene = Scene::managed(3, management).await;
        scene.namespace.pod("db-2").linger().await.unwrap();
        let _operator = scene.run(work);
        scene.submit("t", json!({})).await;
        let asked_to_go = |w: &kube_tasks_testkit::Request| w.name.as_deref() == Some("db-2");
        let going = || async { scene.proxy.writes().into_iter().find(asked_to_go)?.code };
        eventually("the end of db-2", going).await.unwrap();
        scene.edit_set("db", json!({"replicas": 2})).await;
        scene.namespace.pod("db-2").release().await.unwrap();
        let message = condition(&scene.succeeded("t").await, "Complete").message.clone();
        assert_eq!(message, "2 succeeded, 1 skipped");
    }))
    .await;
}

#[tokio::test]
async fn a_rollout_goes_on_when_a_set_that_is_still_to_come_shrinks() {
    let scene = Scene::empty().await;
    scene.add_set("x", 1, "a").await;
    scene.add_set("y", 2, "b").await;
    let before = scene.uids().await;
    scene.namespace.pod("x-0").hold_future_unready().await.unwrap();
    let _operator = scene.run(RestartStatefulSet::new().work());
    scene.submit("t", json!({})).await;
    scene.until_replaced("x-0", &before["x-0"]).await;
    scene.edit_set("y", json!({"replicas": 1})).await;
    scene.namespace.pod("x-0").release().await.unwrap();
    scene.succeeded("t").await;
    assert_ne!(scene.uids().await["y-0"], before["y-0"]);
}

/// A task that has done `db-0` and is paused, under an operator whose caches no longer move.
async fn paused_with_stalled_watches() -> (Scene, crate::harness::Operator) {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    scene.annotate("t", annotations::PAUSED, "true").await;
    scene.receiver.release("db-0");
    scene.until("t", |status| status.progress.as_deref() == Some("1/2")).await;
    scene.stall_watches(&["pods", "statefulsets", "fleets", "leases"]).await;
    (scene, operator)
}

#[tokio::test]
async fn work_that_is_not_repeatable_never_reaches_the_pods_of_a_new_target() {
    let (scene, _operator) = paused_with_stalled_watches().await;
    scene.namespace.api::<Fleet>().delete("db", &Default::default()).await.unwrap();
    scene.namespace.api::<StatefulSet>().delete("db", &Default::default()).await.unwrap();
    eventually("the old pods' end", || async { scene.uids().await.is_empty().then_some(()) })
        .await
        .unwrap();
    scene.add_fleet("db").await;
    scene.add_set("db", 2, "a").await;

    scene.annotate("t", annotations::PAUSED, json!(null)).await;
    scene.failed("t", "TargetGone").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);
}

#[tokio::test]
async fn work_that_is_not_repeatable_waits_until_the_cache_has_the_pod_that_is_there() {
    let (scene, _operator) = paused_with_stalled_watches().await;
    scene.replace_pod("db-1").await;
    scene.annotate("t", annotations::PAUSED, json!(null)).await;
    assert!(scene.until_waiting("t", "Refused").await.contains("replaced"));
    assert_eq!(scene.receiver.started(), ["db-0"]);
    scene.proxy.watches().release();
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_freeze_holds_a_task_whose_watch_has_not_delivered_it() {
    let (scene, _operator) = paused_with_stalled_watches().await;
    let freeze = Patch::Merge(json!({"metadata": {"annotations": {annotations::FROZEN: "drill"}}}));
    scene.namespace.api::<Fleet>().patch("db", &Default::default(), &freeze).await.unwrap();
    // The pause outlasts the few seconds for which a reading of the target is trusted.
    let resume = json!({"annotations": {annotations::PAUSED: null}});
    scene.patch("t", json!({"metadata": resume, "spec": {"pauseBetweenPods": "5s"}})).await;
    assert!(scene.until_waiting("t", "Frozen").await.contains("drill"));
    assert_eq!(scene.receiver.started(), ["db-0"]);
}
