//! A success names the pods that should have had the work and did not, and no others.

use kube_tasks::annotations::{PAUSED, SKIP};
use kube_tasks::{Outcome, Work};
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::harness::{Scene, condition};

#[tokio::test]
async fn a_job_whose_pods_the_cluster_has_all_taken_away_fails() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-1"]);
    let _operator = scene.run(scene.receiver.polled());
    let job = |name| json!({"command": "work", "name": name});
    scene.submit("t", json!({"jobs": [job("stop"), job("copy")]})).await;
    scene.receiver.until_started(2).await;
    scene.annotate("t", PAUSED, "true").await;
    scene.receiver.release("db-1");
    scene.until("t", |status| status.counts.is_some_and(|it| it.succeeded == 2)).await;
    scene.edit_set("db", json!({"replicas": 0})).await;
    let gone = || async { scene.uids().await.is_empty().then_some(()) };
    eventually("the pods to go", gone).await.unwrap();
    scene.annotate("t", PAUSED, "false").await;
    let message = scene.failed("t", "PodsGone").await;
    assert!(message.starts_with("job copy has run on no pod"), "{message}");
}

#[tokio::test]
async fn pods_that_a_filter_or_a_handler_leaves_out_are_not_named_and_one_that_a_person_skips_is() {
    let scene = Scene::new(4).await;
    let witness = |pod: k8s_openapi::api::core::v1::Pod, _: kube_tasks::Attempt| async move {
        let is_witness = pod.metadata.name.as_deref() == Some("db-1");
        Ok(if is_witness {
            Outcome::Skipped("it holds no data".into())
        } else {
            Outcome::Succeeded
        })
    };
    let _operator = scene.run(Work::per_pod(witness));
    let job = json!({"command": "work", "pods": {"names": ["db-0", "db-1", "db-2"]}});
    scene.submit_annotated("t", json!({"jobs": [job]}), json!({SKIP: "db-2"})).await;
    let status = scene.succeeded("t").await;
    assert_eq!(condition(&status, "Complete").message, "1 succeeded, 2 skipped; not covered: db-2");
}

#[tokio::test]
async fn a_dry_run_that_is_edited_afterwards_is_still_no_success() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("backup", json!({"dryRun": true})).await;
    scene.settled("backup").await;
    scene.patch("backup", json!({"spec": {"dryRun": false}})).await;
    scene.submit("wipe", json!({"after": ["backup"]})).await;
    assert!(scene.failed("wipe", "PrerequisiteFailed").await.contains("only a dry run"));
    assert_eq!(scene.receiver.started_count(), 0);
}

#[tokio::test]
async fn a_newcomer_that_the_filter_leaves_out_is_not_named() {
    let scene = Scene::new(1).await;
    scene.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    scene.receiver.hold(&["db-0"]);
    let _operator = scene.run(scene.receiver.polled());
    let primary = json!({"selector": {"matchLabels": {"role": "primary"}}});
    scene.submit("t", json!({"jobs": [{"command": "work", "pods": primary}]})).await;
    scene.receiver.until_started(1).await;
    scene.edit_set("db", json!({"replicas": 2})).await;
    scene.namespace.pod("db-1").ready().await.unwrap();
    scene.receiver.release("db-0");
    let status = scene.succeeded("t").await;
    assert_eq!(condition(&status, "Complete").message, "1 succeeded");
}
