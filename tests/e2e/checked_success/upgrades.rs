//! An upgrade of the author's operator changes a command while a pod is in mid-sequence.

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::{Attempt, Error, Phase, Work};
use serde_json::json;

use crate::harness::{Receiver, Scene, condition};

/// A step that notes its name in `log`.
fn step(log: &Receiver, name: &'static str) -> Work {
    let log = log.clone();
    let note = move |_: Pod, _: Attempt| {
        log.record(name);
        async { Ok(()) }
    };
    Work::per_pod(note).named(name)
}

/// Upgrades from drain, copy, verify and finally undrain, in the middle of the copy. Returns the
/// task's last word, and the steps that have run since.
async fn upgrade_to(new: impl Fn(&Receiver, Work) -> Work) -> (Phase, String, Vec<String>) {
    let (scene, log) = (Scene::new(1).await, Receiver::default());
    let copy = scene.receiver.polled().named("copy");
    let old = step(&log, "drain").then(copy.clone()).then(step(&log, "verify"));
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(old.finally(step(&log, "undrain")));
    scene
        .submit("t", json!({"timeouts": {"cleanup": "2s", "grace": "1s", "attempt": "20s"}}))
        .await;
    scene.receiver.until_started(1).await;
    operator.kill();
    scene.receiver.release("db-0");
    let _operator = scene.run(new(&log, copy));
    let status = scene.ended("t").await;
    let phase = status.phase.unwrap();
    let end = condition(&status, if phase == Phase::Succeeded { "Complete" } else { "Failed" });
    assert_eq!(scene.receiver.started_count(), 1);
    (phase, end.message.clone(), log.started().split_off(1))
}

#[tokio::test]
async fn a_step_that_is_added_is_left_to_later_tasks() {
    let (phase, _, steps) = upgrade_to(|log, copy| {
        let work = step(log, "check").then(step(log, "drain")).then(copy).then(step(log, "verify"));
        work.finally(step(log, "uncheck")).finally(step(log, "undrain"))
    })
    .await;
    assert_eq!((phase, steps), (Phase::Succeeded, vec!["verify".into(), "undrain".into()]));
}

#[tokio::test]
async fn steps_that_have_changed_places_run_as_they_were_planned() {
    let (phase, _, steps) = upgrade_to(|log, copy| {
        step(log, "verify").then(copy).then(step(log, "drain")).finally(step(log, "undrain"))
    })
    .await;
    assert_eq!((phase, steps), (Phase::Succeeded, vec!["verify".into(), "undrain".into()]));
}

#[tokio::test]
async fn a_step_that_is_gone_fails_its_pod_and_a_cleanup_runs_under_any_name() {
    let (phase, message, steps) = upgrade_to(|log, copy| {
        let work = step(log, "drain").then(copy).then(step(log, "wipe"));
        work.finally(step(log, "reweigh")).finally(step(log, "rejoin"))
    })
    .await;
    assert_eq!((phase, steps), (Phase::Failed, vec!["reweigh".into(), "rejoin".into()]));
    assert!(message.contains("no longer has the step verify"), "{message}");
}

#[tokio::test]
async fn a_lone_step_outlives_an_upgrade_that_adds_a_step() {
    let (scene, log) = (Scene::new(2).await, Receiver::default());
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"timeouts": {"unknown": "3s", "grace": "1s"}})).await;
    scene.receiver.until_started(1).await;
    scene.until("t", |_| scene.receiver.polls() > 1).await;
    operator.kill();
    scene.receiver.release("db-0");
    let _operator = scene.run(scene.receiver.polled().then(step(&log, "verify")));
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_named_cleanup_runs_after_an_upgrade_from_on_failure_to_finally() {
    let (scene, log) = (Scene::new(1).await, Receiver::default());
    let copy = || step(&log, "drain").named("drain").then(scene.receiver.polled().named("copy"));
    let undrain = || step(&log, "undrain").named("undrain");
    scene.receiver.hold(&["db-0"]);
    scene.receiver.fail("db-0", Error::terminal("the disk is full"));
    let operator = scene.run(copy().on_failure(undrain()));
    scene.submit("t", json!({"timeouts": {"cleanup": "3s", "grace": "1s"}})).await;
    scene.receiver.until_started(1).await;
    operator.kill();
    scene.receiver.release("db-0");
    let _operator = scene.run(copy().finally(undrain()));
    let status = scene.ended("t").await;
    assert_eq!(log.started(), ["drain", "undrain"], "{:?}", status.conditions);
}
