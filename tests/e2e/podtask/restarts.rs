//! Restarts of pods that come back under other names, and of outdated ones.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch};
use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use super::scene::{Scene, get};
use super::workloads::{Web, forbid_new_pods};
use crate::harness::waits_for;

fn restart(target: &Value) -> Value {
    json!({"target": target, "jobs": [{"restart": {}}]})
}

#[tokio::test]
async fn each_pod_of_a_deployment_or_a_daemon_set_is_replaced_once_and_awaited() {
    let by_labels = json!({"selector": {"matchLabels": {"app": "web"}}});
    let trials =
        [("Deployment", 3, None), ("Deployment", 2, Some(&by_labels)), ("DaemonSet", 1, None)];
    let trials = trials.map(async |(kind, pods, target)| {
        let scene = Scene::new(0, &[]).await;
        let web = Web::create(&scene, kind, json!((kind == "Deployment").then_some(pods))).await;
        let old = web.pods(pods).await;
        web.edit(json!({"minReadySeconds": 2})).await;
        let _operator = scene.operator();
        let message =
            scene.run("t", restart(target.unwrap_or(&web.target)), Phase::Succeeded).await;
        assert_eq!(message, format!("{pods} succeeded"));

        let of_web = ListParams::default().labels("app=web");
        let new = scene.namespace.api::<Pod>().list(&of_web).await.unwrap().items;
        assert!(new.iter().all(|pod| !old.contains(pod.metadata.name.as_ref().unwrap())));
        let born =
            new.iter().map(|pod| pod.metadata.creation_timestamp.as_ref().unwrap().0.as_second());
        let mut times: Vec<_> = born.chain([jiff::Timestamp::now().as_second()]).collect();
        times.sort();
        assert!(
            new.len() == pods && times.windows(2).all(|pair| pair[1] - pair[0] >= 2),
            "{times:?}"
        );
    });
    futures::future::join_all(trials).await;
}

#[tokio::test]
async fn a_successor_that_cannot_be_created_costs_one_pod_even_across_a_crash() {
    let scene = Scene::new(0, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(4)).await;
    web.pods(4).await;
    forbid_new_pods(&scene).await;
    let (operator, mut spec) = (scene.operator(), restart(&web.target));
    spec["timeouts"] = json!({"attempt": "6s"});
    scene.submit("t", spec).await;
    web.pods(3).await;
    operator.kill().unwrap();
    let _operator = scene.operator();
    let message = scene.ends("t", Phase::Failed).await;
    assert!(message.contains("its successor has not been created"), "{message}");
    assert_eq!(scene.uids().await.len(), 3);
}

#[tokio::test]
async fn nothing_can_follow_a_restart_that_renames_its_pod() {
    let scene = Scene::new(0, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(1)).await;
    let (before, restart, _operator) =
        (web.pods(1).await, json!({"restart": {}}), scene.operator());
    for (name, jobs) in [
        ("step", json!([{"steps": [restart, get("/")]}])),
        ("job", json!([restart, get("/")])),
        ("cleanup", json!([{"restart": {}, "finally": [get("/")]}])),
    ] {
        let message =
            scene.run(name, json!({"target": web.target, "jobs": jobs}), Phase::Failed).await;
        assert!(message.contains("under another name"), "{message}");
    }
    assert_eq!(web.pods(1).await, before);
    let jobs = json!([{"steps": [get("/drain"), restart]}]);
    scene.run("drain", json!({"target": web.target, "jobs": jobs}), Phase::Succeeded).await;
    assert_eq!(scene.web.lines(), ["GET /drain"]);
}

#[tokio::test]
async fn outdated_takes_only_the_pods_that_are_behind() {
    let scene = Scene::on(kube_tasks_testkit::Cluster::shared().await.unwrap(), &[]).await;
    scene.namespace.stateful_set("db", 2).on_delete().create().await.unwrap();
    let revised =
        Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}));
    scene.namespace.api::<StatefulSet>().patch("db", &Default::default(), &revised).await.unwrap();
    let (_operator, job) =
        (scene.operator(), |pods| json!({"jobs": [{"restart": {"outdated": true}, "pods": pods}]}));
    scene.run("one", job(json!({"names": ["db-1"]})), Phase::Succeeded).await;
    let before = scene.uids().await;
    scene.run("rest", job(json!({})), Phase::Succeeded).await;
    let after = scene.uids().await;
    assert_eq!(["db-0", "db-1"].map(|pod| before[pod] == after[pod]), [false, true]);
}

#[tokio::test]
async fn a_job_on_any_node_is_not_tied_to_the_node_of_a_daemon() {
    let scene = Scene::new(0, &["--allow-jobs"]).await;
    let web = Web::create(&scene, "DaemonSet", Value::Null).await;
    web.pods(1).await;
    let _operator = scene.operator();
    let template = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
    scene.submit("t", json!({"target": web.target, "jobs": [{"job": {"template": template, "anyNode": true}}]})).await;
    let jobs = scene.namespace.api::<Job>();
    let job = eventually("the Job", || async {
        jobs.list(&Default::default()).await.unwrap().items.pop()
    });
    let job = json!(job.await.unwrap());
    assert!(!job["spec"]["template"]["spec"].to_string().contains("metadata.name"), "{job:#}");
}

#[tokio::test]
async fn a_canary_with_a_new_name_has_to_stay_ready() {
    let scene = Scene::new(0, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(2)).await;
    let (old, _operator, mut spec) = (web.pods(2).await, scene.operator(), restart(&web.target));
    spec["canary"] = json!({"soak": "1h"});
    scene.submit("t", spec).await;
    scene.until("t", |status| waits_for(status, "Soaking")).await;
    let canary = web.pods(2).await.into_iter().find(|pod| !old.contains(pod)).unwrap();
    scene.namespace.pod(&canary).hold_unready().await.unwrap();
    let wait = scene.until("t", |status| waits_for(status, "PodNotReady")).await.waiting.unwrap();
    assert_eq!(wait.message, format!("canary {canary} is not Ready"));
}
