use futures::FutureExt;
use kube_tasks::{Controller, Environment, Phase};
use serde_json::json;

use crate::harness::{Chore, Scene};

#[tokio::test]
async fn a_shutdown_waits_for_a_blocking_call_records_it_and_starts_no_other() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let environment = Environment::new(scene.proxy.client()).namespaces([scene.namespace.name()]);
    let controller = Controller::<Chore>::new().command("work", scene.receiver.blocking());
    let mut running = tokio::spawn(controller.run(environment.clone()));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;

    environment.shut_down();
    scene.submit("late", json!({"concurrencyPolicy": "Allow"})).await;
    assert!((&mut running).now_or_never().is_none());
    scene.receiver.release("db-0");
    running.await.unwrap().unwrap();
    let status = scene.status("t").await;
    assert_eq!((status.phase, status.progress.as_deref()), (Some(Phase::Running), Some("1/2")));
    assert_eq!(scene.receiver.started(), ["db-0"]);

    scene.delete("late").await;
    let _next = scene.run(scene.receiver.blocking());
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_shutdown_leaves_polled_work_running_for_the_next_process() {
    let scene = Scene::new(1).await;
    scene.receiver.hold(&["db-0"]);
    let environment = Environment::new(scene.proxy.client()).namespaces([scene.namespace.name()]);
    let controller = Controller::<Chore>::new().command("work", scene.receiver.polled());
    let running = tokio::spawn(controller.run(environment.clone()));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    environment.shut_down();
    running.await.unwrap().unwrap();
    assert!(scene.ledger("t").await.contains("handle"));

    scene.receiver.release("db-0");
    let _next = scene.run(scene.receiver.polled());
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);
}
