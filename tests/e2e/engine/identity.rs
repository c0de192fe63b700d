//! Tasks, ledgers, targets and handles are bound to UIDs.

use kube_tasks::runtime::Metrics;
use kube_tasks::runtime::prometheus_client::encoding::text::encode;
use kube_tasks::runtime::prometheus_client::registry::Registry;
use kube_tasks::{Controller, Environment, Phase, annotations};
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::harness::{Chore, Fleet, Operator, Scene};

/// A task whose operator has been killed with `db-0` done and `db-1` running.
async fn half_done() -> (Scene, String) {
    let scene = Scene::new(3).await;
    scene.receiver.hold(&["db-0", "db-1"]);
    let operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    let early_ledger = scene.ledger("t").await;
    scene.receiver.release("db-0");
    scene.receiver.until_started(2).await;
    scene.until("t", |status| status.progress.as_deref() == Some("1/3")).await;
    operator.kill();
    (scene, early_ledger)
}

fn resume(scene: &Scene) -> Operator {
    scene.receiver.release("db-1");
    scene.run(scene.receiver.polled())
}

#[tokio::test]
async fn a_task_whose_ledger_cannot_be_trusted_stops_until_it_is_restored() {
    let (scene, early) = half_done().await;
    let good = scene.ledger("t").await;
    scene.annotate("t", annotations::LEDGER, json!(null)).await;
    let _operator = resume(&scene);
    scene.submit("next", json!({"jobs": [{"command": "work", "pods": {"names": ["db-0"]}}]})).await;
    for (ledger, reason) in [
        (json!(null), "LedgerLost"),
        (json!(early), "LedgerRolledBack"),
        (json!(good[..good.len() / 2]), "LedgerCorrupt"),
        (json!(good.replace(r#""format":3"#, r#""format":4"#)), "LedgerTooNew"),
        (json!(good.replace(scene.namespace.name(), "default")), "LedgerCorrupt"),
    ] {
        scene.annotate("t", annotations::LEDGER, ledger.clone()).await;
        scene.until_waiting("t", reason).await;
        assert_eq!(scene.status("t").await.phase, Some(Phase::Blocked));
        let stored = scene.task("t").await.metadata.annotations.unwrap_or_default();
        assert_eq!(json!(stored.get(annotations::LEDGER)), ledger);
    }
    scene.until_waiting("next", "Queued").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);

    scene.annotate("t", annotations::LEDGER, good).await;
    scene.succeeded("next").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2", "db-0"]);
}

#[tokio::test]
async fn a_replaced_task_does_not_start_over() {
    let (scene, _) = half_done().await;
    let mut task = scene.task("t").await;
    (task.metadata.annotations, task.metadata.finalizers) = (None, None);
    task.data["status"].take();
    let task: Chore = task.try_parse().unwrap();
    scene.namespace.api().replace("t", &Default::default(), &task).await.unwrap();

    let _operator = resume(&scene);
    scene.until_waiting("t", "LedgerLost").await;
    scene.annotate("t", annotations::CANCEL, "abandon").await;
    scene.failed("t", "Cancelled").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_copy_does_nothing_until_its_foreign_ledger_is_removed() {
    let (scene, _) = half_done().await;
    let ledger = json!({ annotations::LEDGER: scene.ledger("t").await });
    scene.submit_annotated("copy", json!({}), ledger).await;
    let _operator = resume(&scene);
    scene.succeeded("t").await;
    scene.until_waiting("copy", "ForeignLedger").await;
    assert_eq!(scene.receiver.started().len(), 3);

    scene.annotate("copy", annotations::LEDGER, json!(null)).await;
    scene.succeeded("copy").await;
    assert_eq!(scene.receiver.started().len(), 6);
}

#[tokio::test]
async fn a_handle_is_void_once_its_pod_is_replaced() {
    let (scene, _) = half_done().await;
    let _operator = scene.run(scene.receiver.polled());
    scene
        .until("t", |status| {
            status.pods.iter().any(|pod| pod.state == kube_tasks::status::PodState::Running)
        })
        .await;
    scene.replace_pod("db-1").await;

    assert!(scene.until_waiting("t", "OutcomeUnknown").await.contains("the pod was deleted"));
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_run_does_not_carry_on_against_a_new_target_of_the_same_name() {
    let (scene, _) = half_done().await;
    scene.patch("t", json!({"spec": {"timeouts": {"grace": "0s"}}})).await;
    scene.namespace.api::<Fleet>().delete("db", &Default::default()).await.unwrap();
    scene.add_fleet("db").await;

    let _operator = resume(&scene);
    scene.failed("t", "TargetGone").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_stale_operator_writes_nothing_to_a_new_task_of_the_same_name() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene.until("t", |status| !status.pods.is_empty()).await;
    scene.proxy.watches_of("chores").hold();
    scene.patch("t", json!({"metadata": {"finalizers": null}})).await;
    scene.delete("t").await;
    scene.submit("t", json!({})).await;

    scene.receiver.release("db-0");
    let refused =
        || async { scene.proxy.writes().into_iter().find(|write| write.code == Some(409)) };
    eventually("a refused write", refused).await.unwrap();
    let task = scene.task("t").await;
    let is_unobserved = task.data["status"] == json!({"observedGeneration": -1});
    assert!(is_unobserved && task.metadata.annotations.is_none(), "{task:?}");

    scene.proxy.watches_of("chores").release();
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-0", "db-1"]);
}

#[tokio::test]
async fn a_new_list_forgets_the_tasks_that_were_deleted_or_replaced_and_keeps_their_successors() {
    let scene = Scene::new(1).await;
    let mut registry = Registry::default();
    let metrics = Metrics::register(&mut registry);
    let controller = Controller::<Chore>::new().command("work", scene.receiver.polled());
    let main = async move |environment: Environment| {
        Ok(controller.run(environment.metrics(metrics)).await?)
    };
    let _operator = Operator::start(main, scene.namespace.name(), scene.proxy.config());
    let succeeded = async |count: usize| {
        let line = format!("tasks{{kind=\"Chore\",phase=\"Succeeded\"}} {count}\n");
        let is_shown = || async {
            let mut text = String::new();
            encode(&mut text, &registry).unwrap();
            text.contains(&line).then_some(())
        };
        eventually(&line, is_shown).await.unwrap();
    };
    for name in ["deleted", "replaced"] {
        scene.submit(name, json!({})).await;
        scene.succeeded(name).await;
        scene.settled(name).await;
    }
    succeeded(2).await;

    let watches = scene.proxy.watches_of("chores");
    watches.drop_events();
    for name in ["deleted", "replaced"] {
        scene.delete(name).await;
        scene.until_gone(name).await;
    }
    scene.submit("replaced", json!({"jobs": [{"command": "misspelt"}]})).await;
    watches.expire();
    watches.release();
    succeeded(0).await;
    scene.submit("after-replaced", json!({"after": ["replaced"]})).await;
    assert_eq!(scene.ended("after-replaced").await.phase, Some(Phase::Failed));
    scene.submit("after-deleted", json!({"after": ["deleted"]})).await;
    scene.until("after-deleted", |status| status.waiting.is_some()).await;
    assert_eq!(scene.receiver.started_count(), 2);
}
