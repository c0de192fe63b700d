//! A task that waits for others outlives what happens meanwhile.

use kube::api::Patch;
use kube_tasks::{Phase, annotations};
use kube_tasks_testkit::{Fault, eventually};
use serde_json::json;

use crate::harness::Scene;
use crate::podtask::story::throughout;

#[tokio::test]
async fn a_passing_state_of_the_cluster_fails_no_task_that_is_not_due() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.polled());
    let job = json!({"command": "work", "pods": {"zones": ["b"]}});
    scene.submit("t", json!({"after": ["first"], "jobs": [job]})).await;
    let status = scene.until("t", |status| status.phase.is_some()).await;
    throughout(2, async || assert_eq!(scene.status("t").await.completion_time, None)).await;
    assert_eq!(status.waiting.unwrap().reason, "AwaitingTasks");
    scene.add_set("east", 1, "b").await;
    scene.submit("first", json!({})).await;
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "east-0", "east-0"]);
}

#[tokio::test]
async fn a_ttl_waits_until_the_next_task_has_stored_the_success() {
    let scene = Scene::new(1).await;
    let operator = scene.run(scene.receiver.polled());
    scene.submit("next", json!({"after": ["first"]})).await;
    scene.until_waiting("next", "AwaitingTasks").await;
    scene.proxy.intercept(|request| match request.name.as_deref() {
        Some("next") => Fault::refuse(500),
        _ => Fault::pass(),
    });
    scene.submit("first", json!({"ttlAfterFinished": "0s"})).await;
    scene.receiver.until_started(1).await;
    let tasks = scene.namespace.api::<crate::harness::Chore>();
    let is_kept = async || assert!(tasks.get_opt("first").await.unwrap().is_some());
    throughout(3, is_kept).await;
    operator.kill();

    scene.proxy.pass_all();
    let _operator = scene.run(scene.receiver.polled());
    scene.succeeded("next").await;
    let expired = || async { tasks.get_opt("first").await.unwrap().is_none().then_some(()) };
    eventually("the TTL", expired).await.unwrap();
}

#[tokio::test]
async fn a_task_that_has_waited_for_a_while_still_sees_a_freeze_a_cancel_and_its_time() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"after": ["never"]})).await;
    scene.until_waiting("t", "AwaitingTasks").await;
    let start = format!("{:.0}", jiff::Timestamp::now() + std::time::Duration::from_secs(5));
    scene.submit("later", json!({"notBefore": start})).await;
    scene.succeeded("later").await;

    let (fleets, params) = (scene.namespace.api::<crate::harness::Fleet>(), Default::default());
    for (frozen, reason) in [(json!("drill"), "Frozen"), (json!(null), "AwaitingTasks")] {
        let patch = json!({"metadata": {"annotations": {annotations::FROZEN: frozen}}});
        fleets.patch("db", &params, &Patch::Merge(patch)).await.unwrap();
        scene.until_waiting("t", reason).await;
    }
    scene.annotate("t", annotations::CANCEL, "true").await;
    assert_eq!(scene.ended("t").await.phase, Some(Phase::Cancelled));
}
