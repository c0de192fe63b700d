use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{ObjectMeta, Patch};
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::{Controller, Phase, TaskJob, annotations};
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::reconciler::Reconciler;
use crate::harness::{Fleet, Operator, Receiver, Scene};

#[tokio::test]
async fn a_run_and_a_task_on_one_target_take_turns() {
    let scene = Scene::new(1).await;
    scene.receiver.hold(&["db-0"]);
    let (runs, engine) =
        TaskSync::new(Controller::<Run<Fleet>>::new().command("work", scene.receiver.polled()));
    let _runs = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let wish = DesiredRun::new("roll", "a").job(TaskJob::new("work"));
    assert_eq!(runs.sync(&owner, wish).await.error, None);
    scene.receiver.until_started(1).await;

    let _tasks = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    assert!(scene.until_waiting("t", "Queued").await.contains("Lease db-roll-1"));
    scene.receiver.release("db-0");
    scene.succeeded("t").await;
    assert_eq!((scene.receiver.started_count(), scene.receiver.peak()), (2, 1));
}

#[tokio::test]
async fn deleting_the_owner_cancels_its_run_and_pays_the_cleanup() {
    let (scene, reconciler, undone) =
        (Scene::new(2).await, Reconciler::default(), Receiver::default());
    scene.wish(json!({"key": "a"})).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = reconciler.run(&scene, scene.receiver.polled().finally(undone.blocking()));
    scene.receiver.until_started(1).await;
    scene.namespace.api::<Fleet>().delete("db", &Default::default()).await.unwrap();
    let is_stopping =
        |run: &Lease| run.annotations()["kube-tasks.io/ledger"].contains("was deleted");
    eventually("the cancel", || async {
        scene.runs().await.pop().is_none_or(|it| is_stopping(&it)).then_some(())
    })
    .await
    .unwrap();
    scene.receiver.release("db-0");
    eventually("the run to go", || async { scene.runs().await.is_empty().then_some(()) })
        .await
        .unwrap();
    assert_eq!([scene.receiver.started(), undone.started()], [["db-0"]; 2]);
}

/// Makes the owner and its run anew, with other UIDs and no owner references.
pub async fn restore(scene: &Scene, key: &str) {
    let (leases, fleets) = (scene.namespace.api::<Lease>(), scene.namespace.api::<Fleet>());
    let saved = scene.runs().await;
    for run in &saved {
        let free = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        leases.patch(&run.name_any(), &Default::default(), &free).await.unwrap();
        leases.delete(&run.name_any(), &Default::default()).await.unwrap();
    }
    fleets.delete("db", &Default::default()).await.unwrap();
    for run in saved {
        let ObjectMeta { name, labels, annotations, .. } = run.metadata;
        let metadata = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
        leases.create(&Default::default(), &Lease { metadata, spec: None }).await.unwrap();
    }
    scene.add_fleet("db").await;
    scene.wish(json!({ "key": key })).await;
}

#[tokio::test]
async fn after_a_restore_an_ended_key_stays_ended_and_a_run_that_was_under_way_waits_for_a_person()
{
    let (scene, reconciler) = (Scene::new(1).await, Reconciler::default());
    scene.wish(json!({"key": "a"})).await;
    let operator = reconciler.run(&scene, scene.receiver.polled());
    reconciler.ends("a", Phase::Succeeded).await;
    operator.kill();
    restore(&scene, "a").await;

    let reconciler = Reconciler::default();
    let operator = reconciler.run(&scene, scene.receiver.polled());
    reconciler.ends("a", Phase::Succeeded).await;
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap().uid();
    assert_eq!(Some(scene.runs().await[0].owner_references()[0].uid.clone()), owner);
    scene.receiver.hold(&["db-0"]);
    scene.wish(json!({"key": "b"})).await;
    scene.receiver.until_started(2).await;
    operator.kill();
    restore(&scene, "b").await;

    let _operator = reconciler.run(&scene, scene.receiver.polled());
    assert_eq!(reconciler.waits("b", "ForeignLedger").await.phase(), Phase::Blocked);
    scene.steer("db-roll-2", annotations::CANCEL, "true").await;
    reconciler.ends("b", Phase::Cancelled).await;
    assert_eq!(scene.receiver.started_count(), 2);
}
