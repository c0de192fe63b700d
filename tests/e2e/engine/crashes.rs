//! Intent before effect, no invented success, and finished stays finished.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::{Attempt, Error, Work, annotations};
use kube_tasks_testkit::{Fault, Request, eventually};
use serde_json::json;

use crate::harness::Scene;

fn writes_ledger(request: &Request) -> bool {
    request.body["metadata"]["annotations"][annotations::LEDGER].is_string()
}

fn records_an_intent_for_a_pod(request: &Request) -> bool {
    let ledger = request.body["metadata"]["annotations"][annotations::LEDGER].as_str();
    ledger.is_some_and(|ledger| ledger.contains("starting") && ledger.contains("podUid"))
}

#[tokio::test]
async fn nothing_is_called_while_its_intent_cannot_be_stored() {
    for code in [403, 500] {
        let scene = Scene::new(1).await;
        scene.proxy.intercept(move |request| {
            if records_an_intent_for_a_pod(request) { Fault::refuse(code) } else { Fault::pass() }
        });
        let _operator = scene.run(scene.receiver.blocking());
        scene.submit("t", json!({})).await;
        assert!(scene.until_waiting("t", "ApiError").await.starts_with("cannot store the ledger"));
        assert!(scene.receiver.started().is_empty());

        scene.proxy.pass_all();
        scene.succeeded("t").await;
        assert_eq!(scene.receiver.started(), ["db-0"]);
    }
}

#[tokio::test]
async fn nothing_is_called_before_status_marks_the_task_as_started() {
    let scene = Scene::new(1).await;
    scene
        .proxy
        .intercept(|r| if r.subresource.is_some() { Fault::refuse(403) } else { Fault::pass() });
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;
    assert!(scene.event("t", "ApiError").await.note.unwrap().contains("cannot"));
    assert!(scene.receiver.started().is_empty());

    scene.proxy.pass_all();
    scene.succeeded("t").await;
}

#[tokio::test]
async fn every_write_may_lose_its_reply_and_the_work_still_runs_once() {
    let scene = Scene::new(3).await;
    scene.proxy.intercept(|r| if r.is_write() { Fault::lose_reply() } else { Fault::pass() });
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;

    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2"]);
}

#[tokio::test]
async fn an_intent_that_is_confirmed_only_later_runs_once() {
    let scene = Scene::new(1).await;
    let mut blind_reads = None;
    scene.proxy.intercept(move |request| match &mut blind_reads {
        None if records_an_intent_for_a_pod(request) => {
            blind_reads = Some(4);
            Fault::lose_reply()
        }
        Some(left @ 1..) if request.resource == "chores" && !request.is_write() => {
            *left -= 1;
            Fault::cut()
        }
        _ => Fault::pass(),
    });
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;

    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);
}

#[tokio::test]
async fn an_unknown_outcome_holds_the_target_until_its_deadline() {
    let scene = Scene::new(2).await;
    scene.receiver.fail("db-0", Error::unknown("connection reset"));
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;
    assert!(scene.until_waiting("t", "OutcomeUnknown").await.contains("connection reset"));
    scene.submit("next", json!({})).await;
    scene.until_waiting("next", "Queued").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);

    scene.patch("t", json!({"spec": {"timeouts": {"unknown": "1s"}}})).await;
    assert!(scene.failed("t", "OutcomeUnknown").await.contains("may still be running on db-0"));
    scene.succeeded("next").await;
}

#[tokio::test]
async fn a_finished_pod_stays_finished_when_it_is_re_created_and_the_watch_lags() {
    let scene = Scene::new(3).await;
    scene.receiver.hold(&["db-1"]);
    let operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(2).await;
    operator.kill();
    scene.replace_pod("db-0").await;

    scene.proxy.watches_of("chores").hold();
    let operator = scene.run(scene.receiver.polled());
    scene.receiver.release("db-1");
    scene.settled("t").await;
    scene.proxy.watches_of("chores").release();
    scene.sync().await;
    operator.kill();

    // Neither losing the ledger nor an edit reopens a finished task.
    scene.annotate("t", annotations::LEDGER, json!(null)).await;
    scene.patch("t", json!({"spec": {"maxInFlight": 2}})).await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("next", json!({"jobs": [{"command": "work", "pods": {"names": ["db-2"]}}]})).await;
    scene.succeeded("next").await;
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2", "db-2"]);
    assert!(scene.proxy.writes().iter().filter(|w| writes_ledger(w)).all(|w| w.code != Some(409)));
}

#[tokio::test]
async fn a_second_process_takes_over_and_the_first_lets_go() {
    let scene = Scene::new(6).await;
    let callers = Arc::new(Mutex::new(Vec::new()));
    let work = |process: &'static str| {
        let (receiver, callers) = (scene.receiver.clone(), callers.clone());
        Work::per_pod(move |pod: Pod, attempt: Attempt| {
            callers.lock().unwrap().push(process);
            let receiver = receiver.clone();
            async move { receiver.run(&pod.name_any(), attempt.key()).await }
        })
    };
    scene.receiver.hold(&["db-1"]);
    let _first = scene.run(work("first"));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(2).await;

    let _second = scene.run(work("second"));
    scene.until_waiting("t", "OutcomeUnknown").await;
    scene.event("t", "ForeignController").await;
    scene.annotate("t", annotations::RESOLVE, "db-1=succeeded").await;
    scene.succeeded("t").await;
    assert_eq!(
        *callers.lock().unwrap(),
        ["first", "first", "second", "second", "second", "second"]
    );
}

#[tokio::test]
async fn the_first_process_carries_on_when_the_second_has_gone() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let _first = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene
        .until("t", |status| {
            status.pods.iter().any(|pod| pod.state == kube_tasks::status::PodState::Running)
        })
        .await;
    let stored =
        || async { Some(scene.ledger("t").await).filter(|ledger| ledger.contains("handle")) };
    let mut ledger: serde_json::Value =
        serde_json::from_str(&eventually("the handle", stored).await.unwrap()).unwrap();
    ledger["sequence"] = json!(ledger["sequence"].as_u64().unwrap() + 1);
    ledger["writer"] = json!("a process that exits");
    scene.annotate("t", annotations::LEDGER, ledger.to_string()).await;
    scene.event("t", "ForeignController").await;

    scene.receiver.release("db-0");
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}
