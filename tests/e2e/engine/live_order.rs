//! The next pod is chosen from labels as they are now.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::{Attempt, Candidates, Error, Guard, Work};
use serde_json::{Value, json};

use crate::harness::{Scene, condition};

async fn label(scene: &Scene, pod: &str, labels: Value) {
    let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
    scene.namespace.api::<Pod>().patch(pod, &Default::default(), &patch).await.unwrap();
}

fn primary_last() -> Value {
    json!([{"command": "work", "pods": {"last": {"matchLabels": {"role": "primary"}}}}])
}

#[tokio::test]
async fn a_label_that_moves_is_seen_though_the_watch_on_pods_is_dead() {
    let scene = Scene::new(4).await;
    label(&scene, "db-0", json!({"role": "primary"})).await;
    scene.receiver.hold(&["db-1"]);
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"jobs": primary_last()})).await;
    let status = scene.until("t", |status| status.pods.len() == 2).await;
    let shown = json!(status.pods[1]);
    assert_eq!((&shown["name"], &shown["deferred"]), (&json!("db-0"), &json!(true)));
    assert_eq!(shown["message"], "pods with role=primary go last");

    scene.stall_watches(&["pods"]).await;
    label(&scene, "db-0", json!({"role": null})).await;
    label(&scene, "db-2", json!({"role": "primary"})).await;
    scene.receiver.release("db-1");
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-1", "db-0", "db-3", "db-2"]);
}

#[tokio::test]
async fn a_dry_run_shows_the_order_of_the_moment() {
    let scene = Scene::new(2).await;
    label(&scene, "db-0", json!({"role": "primary"})).await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"jobs": primary_last(), "dryRun": true})).await;
    let report = condition(&scene.ended("t").await, "Complete").message.clone();
    assert!(report.contains("deferred now are db-0 (pods with role=primary go last)"), "{report}");
    assert!(report.contains("1. db-1 (zone a)\n  2. db-0"), "{report}");
}

#[tokio::test]
async fn no_two_pods_of_a_shard_are_in_flight() {
    let scene = Scene::new(3).await;
    for (pod, shard) in [("db-0", "a"), ("db-1", "a"), ("db-2", "b")] {
        label(&scene, pod, json!({"shard": shard})).await;
    }
    scene.receiver.hold(&["db-0"]);
    let work = scene.receiver.polled().disruptive().settle(std::time::Duration::ZERO);
    let _operator = scene.run(work.shard_label("shard"));
    scene.submit("t", json!({"maxInFlight": 3})).await;
    scene.until("t", |status| status.progress.as_deref() == Some("1/3")).await;
    assert_eq!(scene.status("t").await.shards[0].counts.active, 1);
    assert_eq!(scene.receiver.started_together(0), ["db-0", "db-2"]);
    scene.receiver.release("db-0");
    scene.succeeded("t").await;
}

#[tokio::test]
async fn a_job_on_the_best_pod_names_that_pod_and_the_step_that_failed() {
    let scene = Scene::new(3).await;
    let highest =
        |pods: Candidates| async { Ok(pods.sort_by_key(|it| std::cmp::Reverse(it.name_any()))) };
    let no_witness = |pod: Pod, _| async move {
        Ok(if pod.name_any() == "db-2" { Guard::skip("it is a witness") } else { Guard::go() })
    };
    let verify = |_: Pod, _: Attempt| async { Err::<(), _>(Error::terminal("the copy is torn")) };
    let backup =
        scene.receiver.polled().guard(no_witness).then(Work::per_pod(verify).named("verify"));
    let _operator = scene.run(backup.choose_with(highest).on_one_pod());
    scene.submit("t", json!({"stopAfterFailures": 0})).await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(
        message.ends_with("0 succeeded, 1 failed; db-1, in verify: the copy is torn"),
        "{message}"
    );
    assert_eq!(scene.receiver.started(), ["db-1"]);
}
