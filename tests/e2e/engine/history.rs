//! The record of every attempt.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube_tasks::status::StoredProgress;
use kube_tasks::{Attempt, Error, Work, annotations};
use kube_tasks_testkit::{Verb, eventually};
use serde_json::{Value, json};

use crate::harness::{Chore, Scene, logged};
use crate::kubectl::plugin::Plugin;

async fn flaky(pod: Pod, attempt: Attempt) -> kube_tasks::Result<()> {
    match (pod.name_any().as_str(), attempt.number()) {
        ("db-0", 1) => Err(Error::no_effect("the \u{1b}[31mlock is taken")),
        _ => Ok(()),
    }
}

#[tokio::test]
async fn attempts_and_brakes_are_logged_and_kept_across_a_restart() {
    let (scene, work) = (Scene::new(2).await, Work::per_pod(flaky).named("flush"));
    let plugin = Plugin::shared(&scene.namespace).await;
    let operator = scene.run(work.clone());
    scene.submit("t", json!({"canary": {"approval": true}})).await;
    scene.until_waiting("t", "AwaitingApproval").await;
    operator.kill();

    let by_a_person = PatchParams { field_manager: Some("on-call".into()), ..Default::default() };
    let pause = Patch::Merge(json!({"metadata": {"annotations": {annotations::PAUSED: "true"}}}));
    scene.namespace.api::<Chore>().patch("t", &by_a_person, &pause).await.unwrap();
    let _operator = scene.run(work);
    scene.until_waiting("t", "Paused").await;
    plugin.ok("approve t").await;
    let approved = || async { plugin.ok("history t").await.contains("approve=").then_some(()) };
    eventually("a write of the history alone", approved).await.unwrap();
    plugin.ok("resume t").await;
    scene.succeeded("t").await;

    let history: Value = serde_json::from_str(&plugin.ok("history t -o json").await).unwrap();
    let brief = |it: &Value| {
        let fields = ["pod", "step", "number", "outcome", "annotation", "value", "manager"];
        Vec::from_iter(
            fields.iter().filter(|key| !it[key].is_null()).map(|key| it[key].to_string()),
        )
        .join(" ")
        .replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(history["entries"].as_array().unwrap().iter().map(brief)),
        [
            "db-0 flush 1 Failed",
            "db-0 flush 2 Succeeded",
            "kube-tasks.io/paused true on-call",
            "kube-tasks.io/approve work/canary kubectl-task",
            "kube-tasks.io/paused",
            "db-1 flush 1 Succeeded",
        ]
    );
    for verb in ["history t", "describe t"] {
        let shown = plugin.ok(verb).await;
        assert!(shown.contains("lock is taken") && !shown.contains('\u{1b}'), "{shown}");
    }

    let (task, now) = (scene.task("t").await, jiff::Timestamp::now());
    let stored = StoredProgress::read(&task);
    let [retried, plain] = stored.at(now).pods()[..] else { panic!() };
    assert_eq!((retried.attempts, plain.attempts), (2, 1));
    let times = [retried.started, retried.ended, plain.started, plain.ended, Some(now)];
    assert!(times[0].is_some() && times.is_sorted(), "{times:?}");
    let managers: Vec<_> =
        task.managed_fields().iter().filter_map(|it| it.manager.as_deref()).collect();
    assert!(managers.contains(&"kube-tasks"), "{managers:?}");
    let writes = scene.proxy.writes();
    assert!(writes.iter().all(|write| write.uri.contains("fieldManager=kube-tasks")), "{writes:?}");

    let log = logged();
    let lines: Vec<_> = log.lines().filter(|line| line.contains(scene.namespace.name())).collect();
    let has =
        |parts: &[&str]| lines.iter().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(
        has(&["INFO", "/t}", r#"job="work" pod="db-0" attempt=2"#, r#"starts step="flush""#]),
        "{lines:#?}"
    );
    assert!(
        has(&[
            "INFO",
            "/t}",
            r#"pod="db-0" step="flush" attempt=1 outcome=Failed duration="#,
            "lock is taken"
        ]),
        "{lines:#?}"
    );
}

#[tokio::test]
async fn the_history_costs_no_write_of_its_own_and_says_when_it_is_cut() {
    let scene = Scene::empty().await;
    scene.add_idle_pods(120).await;
    let fail = |pod: Pod, _| async move {
        Err::<(), _>(Error::terminal(pod.name_any() + &"!".repeat(300)))
    };
    let _operator = scene.run(Work::per_pod(fail).repeatable().repair());
    scene.submit("t", json!({"stopAfterFailures": 0, "maxInFlight": 10})).await;
    scene.settled("t").await;
    let patches = scene.proxy.writes().into_iter().filter(|write| write.verb == Verb::Patch);
    let sets = |write: &kube_tasks_testkit::Request, key| {
        write.body["metadata"]["annotations"][key].is_string()
    };
    assert_eq!(
        patches
            .filter(|it| sets(it, kube_tasks_core::well_known::HISTORY)
                && !sets(it, annotations::LEDGER))
            .count(),
        0
    );
    assert!(
        scene.task("t").await.annotations()[kube_tasks_core::well_known::HISTORY].len() < 25 * 1024
    );
    let shown = Plugin::shared(&scene.namespace).await.ok("history t").await;
    assert!(shown.contains("The history is cut by") && !shown.contains("before"), "{shown}");
}
