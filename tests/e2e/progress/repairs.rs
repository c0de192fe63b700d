//! A repair reaches the broken pod.

use std::time::Duration;

use kube_tasks::{Controller, Error, Phase, Restart, Roll};
use kube_tasks_testkit::Promises;
use serde_json::json;

use crate::harness::Receiver;
use crate::podtask::scene::Scene as PodTasks;
use crate::runs::reconciler::Reconciler;
use crate::runs::roll::{on_delete, removed};

#[tokio::test]
async fn a_run_that_repairs_passes_a_task_that_waits_for_the_broken_pod() {
    let (scene, reconciler) = (on_delete(3).await, Reconciler::default());
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    let _tasks = scene.run(scene.receiver.polled());
    scene.submit("backup", json!({})).await;
    scene.until_waiting("backup", "PodNotReady").await;

    let key = scene.revise("mended").await;
    let _runs = reconciler.run(&scene, Roll::new().work().settle(Duration::ZERO));
    reconciler.ends(&key, Phase::Succeeded).await;
    scene.succeeded("backup").await;
    assert_eq!(scene.receiver.started_together(0), ["db-0", "db-1", "db-2"]);
    promises.kept().unwrap();
}

#[tokio::test]
async fn a_repair_passes_a_restart_that_waits_for_room_and_the_tasks_in_line_behind_that() {
    let scene = on_delete(2).await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let restart = || Restart::new().work().settle(Duration::ZERO);
    let commands = Controller::new().command("work", scene.receiver.polled());
    let _operator =
        scene.start(commands.command("restart", restart()).command("mend", restart().repair()));
    scene.submit("restart", json!({"jobs": [{"command": "restart"}]})).await;
    scene.until_waiting("restart", "PodsUnavailable").await;
    scene.submit("flush", json!({})).await;
    scene.submit("mend", json!({"jobs": [{"command": "mend", "pods": {"names": ["db-1"]}}]})).await;
    scene.succeeded("mend").await;
    scene.succeeded("restart").await;
    scene.succeeded("flush").await;
    assert_eq!(removed(&scene), ["delete db-1", "evict db-0", "evict db-1"]);
    promises.kept().unwrap();
}

#[tokio::test]
async fn a_run_takes_the_place_of_the_one_that_it_supersedes() {
    let (scene, reconciler, order) =
        (on_delete(1).await, Reconciler::default(), Receiver::default());
    order.hold(&["db-0"]);
    order.fail("db-0", Error::terminal("a bad revision"));
    scene.wish(json!({"key": "bad"})).await;
    let _runs = reconciler.run(&scene, order.polled());
    order.until_started(1).await;
    let noted = order.clone();
    let _tasks = scene.run(kube_tasks::Work::once(move |_| {
        noted.record("backup");
        async { Ok(()) }
    }));
    scene.submit("backup", json!({})).await;
    scene.until_waiting("backup", "Queued").await;
    scene.wish(json!({"key": "reverted"})).await;
    reconciler.waits("reverted", "Stopping").await;
    order.release("db-0");
    scene.succeeded("backup").await;
    assert_eq!(order.started(), ["db-0", "db-0", "backup"]);
}

#[tokio::test]
async fn a_broken_primary_goes_first_in_a_roll_that_puts_it_last() {
    let scene = on_delete(3).await;
    scene.namespace.pod("db-1").set_label("role", Some("primary")).await.unwrap();
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let old = scene.uids().await;
    scene.revise("2").await;
    let _operator = scene.run(Roll::new().work().settle(Duration::ZERO));
    let last = json!({"last": {"matchLabels": {"role": "primary"}}});
    scene.submit("t", json!({"jobs": [{"command": "work", "pods": last}]})).await;
    scene.until_replaced("db-1", &old["db-1"]).await;
    scene.namespace.pod("db-1").set_label("role", Some("primary")).await.unwrap();
    scene.succeeded("t").await;
    assert_eq!(removed(&scene), ["delete db-1", "evict db-0", "evict db-2"]);
}

#[tokio::test]
async fn a_repair_deletes_crashed_pods_that_their_budget_would_never_let_go() {
    let scene = PodTasks::with_db(3).await;
    scene.add_budget("db", json!({"maxUnavailable": 1})).await;
    for pod in ["db-0", "db-1"] {
        scene.namespace.pod(pod).hold_unready().await.unwrap();
    }
    let (old, _operator) = (scene.uids().await, scene.operator());
    scene.start("t", json!({"jobs": [{"restart": {}, "repair": true}]})).await;
    scene.ends("t", Phase::Succeeded).await;
    assert!(scene.uids().await.iter().all(|(pod, uid)| old[pod] != *uid));
}
