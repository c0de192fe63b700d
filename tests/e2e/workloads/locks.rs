//! Two names for the same pods are one target.

use kube::CustomResourceExt;
use kube_tasks::{Controller, Phase};
use kube_tasks_testkit::Cluster;
use serde_json::json;

use crate::harness::{Chore, Fleet, Operator, Receiver};
use crate::podtask::scene::{Scene, get};
use crate::podtask::story::selecting;

async fn a_restart_waits_for_the_backup(scene: &Scene, end_backup: impl FnOnce()) {
    let before = scene.uids().await;
    let spec = json!({"target": selecting("app", "db"), "jobs": [{"restart": {}}]});
    scene.start("restart", spec).await;
    scene.waits("restart", "Queued", "backup").await;
    assert_eq!(scene.uids().await, before);
    end_backup();
    scene.ends("restart", Phase::Succeeded).await;
    assert!(scene.uids().await.iter().all(|(pod, uid)| before[pod] != *uid));
}

#[tokio::test]
async fn a_task_on_a_selector_waits_for_one_on_the_set_that_it_selects() {
    let scene = Scene::with_db(3).await;
    scene.web.hold("/backup");
    let _operator = scene.operator();
    scene.start("backup", json!({"jobs": [get("/backup")]})).await;
    scene.called("db-0 /backup").await;
    a_restart_waits_for_the_backup(&scene, || scene.web.release("/backup")).await;
    assert_eq!(scene.web.calls(), ["db-0 /backup", "db-1 /backup", "db-2 /backup"]);
}

#[tokio::test]
async fn a_task_waits_for_another_operators_task_on_a_custom_resource_over_the_same_pods() {
    let (scene, cluster) = (Scene::empty(&[]).await, Cluster::shared().await.unwrap());
    scene.workload("StatefulSet", "db", 3).label("fleet", "db").create().await;
    cluster.install_crd(Chore::crd()).await.unwrap();
    cluster.install_crd(Fleet::crd()).await.unwrap();
    scene.namespace.api().create(&Default::default(), &Fleet::named("db")).await.unwrap();
    let spec = json!({"fleet": "db", "jobs": [{"command": "work"}]});
    let backup = Chore::new("backup", serde_json::from_value(spec).unwrap());
    scene.namespace.api().create(&Default::default(), &backup).await.unwrap();

    let receiver = Receiver::default();
    receiver.hold(&["db-0"]);
    let chores = Controller::<Chore>::new().command("work", receiver.polled());
    let _operators =
        (Operator::start(chores, scene.namespace.name(), cluster.config()), scene.operator());
    receiver.until_started(1).await;
    a_restart_waits_for_the_backup(&scene, || receiver.release("db-0")).await;
    assert_eq!(receiver.started(), ["db-0", "db-1", "db-2"]);
}
