use futures::FutureExt;
use kube_tasks::{Controller, Environment, Phase};
use kube_tasks_testkit::{Signal, eventually};
use serde_json::json;

use crate::harness::{Chore, Scene, waits_for};
use crate::podtask::scene::{self as podtask, get};

#[tokio::test]
async fn the_manifests_give_the_pod_the_time_that_a_shutdown_takes() {
    for (flags, timeout, grace) in [(&[][..], 25, 30), (&["--shutdown-timeout=10m"], 600, 605)] {
        let scene = podtask::Scene::new(1, flags).await;
        let deployment =
            scene.installed.objects.iter().find(|it| it["kind"] == "Deployment").unwrap();
        let pod = &deployment["spec"]["template"]["spec"];
        let flag = json!(format!("--shutdown-timeout={timeout}s"));
        assert!(pod["containers"][0]["args"].as_array().unwrap().contains(&flag), "{pod}");
        assert_eq!(pod["terminationGracePeriodSeconds"], grace);
    }
}

#[tokio::test]
async fn a_call_that_outlasts_the_shutdown_timeout_is_left_as_after_a_crash() {
    let scene = podtask::Scene::new(1, &[]).await;
    let operator = scene.operator_with(&["--shutdown-timeout=1s"]);
    scene.submit("t", json!({"jobs": [get("/hang")]})).await;
    eventually("the call", || async { scene.web.lines().pop() }).await.unwrap();
    operator.signal(Signal::Term).unwrap();
    assert!(operator.wait().await.unwrap().success());
    assert!(operator.log().unwrap().contains("still in flight after 1s"));

    let _next = scene.operator();
    scene.until("t", |status| waits_for(status, "OutcomeUnknown")).await;
    assert_eq!(scene.web.lines(), ["GET /hang"]);
}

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
