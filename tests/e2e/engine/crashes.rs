//! Intent before effect, no invented success, and finished stays finished.

use std::sync::{Arc, Mutex, OnceLock};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::{Attempt, Error, Phase, PodState, Work, annotations};
use kube_tasks_testkit::{Fault, Request, eventually};
use serde_json::json;

use crate::harness::{Operator, Receiver, Scene};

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

/// Runs a task on two pods and kills its operator at write number `index`. Returns `None` if the
/// task has fewer writes, and otherwise the scene once a second operator has done what it can.
async fn crash_at(index: usize, applied: bool, work: fn(&Receiver) -> Work) -> Option<Scene> {
    let scene = Scene::new(2).await;
    let victim = Arc::new(OnceLock::<Operator>::new());
    let (mut writes, in_hook) = (0, victim.clone());
    scene.proxy.intercept(move |request| {
        let counts = request.is_write() && request.resource != "events";
        writes += usize::from(counts);
        let victim = in_hook.clone();
        let kill = async move { victim.wait().kill() };
        match (counts && writes == index + 1, applied) {
            (false, _) => Fault::pass(),
            (true, false) => Fault::cut().before(kill),
            (true, true) => Fault::pass().after(kill),
        }
    });
    let operator = victim.get_or_init(|| scene.run(work(&scene.receiver)));
    scene.submit("t", json!({})).await;
    let over = || async {
        let task = scene.task("t").await;
        let settled = task.finalizers().is_empty() && task.data["status"]["phase"] == "Succeeded";
        (operator.is_dead() || settled).then_some(())
    };
    eventually("a kill or the end", over).await.unwrap();
    if !operator.is_dead() {
        return None;
    }
    let _successor = scene.run(work(&scene.receiver));
    let status =
        scene.until("t", |s| s.phase.is_some_and(|p| p.is_final() || p == Phase::Blocked)).await;
    if status.phase != Some(Phase::Blocked) {
        scene.settled("t").await;
    }
    Some(scene)
}

/// A kill before a write that follows an effect is also a kill after that effect, and a kill after
/// an intent is also one before its effect.
async fn sweep(work: fn(&Receiver) -> Work) -> Vec<Scene> {
    let points = (0..40).flat_map(|index| [(index, false), (index, true)]);
    let runs = futures::stream::iter(points).map(|(index, applied)| crash_at(index, applied, work));
    let runs = runs.buffered(3).take_while(|run| std::future::ready(run.is_some()));
    let scenes: Vec<Scene> = runs.filter_map(std::future::ready).collect().await;
    assert!((20..80).contains(&scenes.len()), "{} kills", scenes.len());
    scenes
}

#[tokio::test]
async fn work_that_can_be_looked_up_runs_exactly_once_whenever_the_operator_dies() {
    for scene in sweep(Receiver::polled).await {
        scene.succeeded("t").await;
        assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
    }
}

#[tokio::test]
async fn repeatable_work_runs_again_under_the_same_key_whenever_the_operator_dies() {
    let mut repeats = 0;
    for scene in sweep(|receiver| receiver.blocking().repeatable()).await {
        scene.succeeded("t").await;
        for keys in ["db-0", "db-1"].map(|pod| scene.receiver.keys(pod)) {
            assert!(matches!(&keys[..], [_]) || matches!(&keys[..], [a, b] if a == b), "{keys:?}");
            repeats += keys.len() - 1;
        }
    }
    assert_eq!(repeats, 2, "only a kill between an effect and its record repeats it");
}

#[tokio::test]
async fn other_work_is_never_repeated_or_assumed_done_whenever_the_operator_dies() {
    let mut blocked = 0;
    for scene in sweep(Receiver::blocking).await {
        let (status, started) = (scene.status("t").await, scene.receiver.started());
        if status.phase == Some(Phase::Blocked) {
            blocked += 1;
            let done = status.counts.unwrap().succeeded as usize;
            assert_eq!(
                (&status.pods[0].name, status.pods[0].state),
                (&format!("db-{done}"), PodState::Unknown)
            );
            assert!((done..=done + 1).contains(&started.len()), "{started:?}");
            assert_eq!(started, ["db-0", "db-1"][..started.len()]);
        } else {
            scene.succeeded("t").await;
            assert_eq!(started, ["db-0", "db-1"]);
        }
    }
    assert_eq!(blocked, 4, "on either side of each effect");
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
