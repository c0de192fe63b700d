//! A key that has a result stays finished, whatever becomes of its owner and its Job.

use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta};
use kube_tasks::jobs::JobPolicy;
use kube_tasks_testkit::Cluster;
use serde_json::{Value, json};

use super::batch::Batch;
use super::scene::Scene;
use crate::harness::{as_restored, runs_when_restored};

fn short_lived(key: &str) -> Value {
    json!([{"name": "a", "key": key, "spec": {"ttlSecondsAfterFinished": 0}}])
}

async fn run_to_its_end(scene: &Scene) {
    scene.exit("a", 0).await;
    scene.until_gone("a").await;
    scene.until_job("a", "Succeeded").await;
}

/// As `kubectl replace` does, with a manifest that has the annotations of `saved`.
async fn replace(scene: &Scene, saved: ObjectMeta) {
    let mut owner = scene.owners.get("b").await.unwrap();
    owner.metadata.annotations = saved.annotations;
    scene.owners.replace("b", &Default::default(), &owner).await.unwrap();
}

#[tokio::test]
async fn a_replaced_owner_does_not_run_its_finished_key_again() {
    let (scene, operator) = Scene::running(short_lived("1")).await;
    run_to_its_end(&scene).await;
    let earlier = scene.owners.get("b").await.unwrap().metadata;
    scene.desire(short_lived("2")).await;
    run_to_its_end(&scene).await;
    operator.kill();

    for saved in [ObjectMeta::default(), earlier] {
        replace(&scene, saved).await;
        let _operator = scene.start();
        scene.sync().await;
        assert_eq!(scene.status().await.jobs["a"], "Succeeded Succeeded");
        scene.patch(json!({"metadata": {"annotations": null}})).await;
        scene.sync().await;
        assert_eq!(scene.created(), ["a", "a"]);
    }
}

#[tokio::test]
async fn a_restored_owner_keeps_its_results_and_a_copy_does_not_claim_them() {
    let (scene, _operator) = Scene::running(short_lived("1")).await;
    run_to_its_end(&scene).await;
    let saved = scene.owners.get("b").await.unwrap();
    let restored = Batch { metadata: as_restored(saved.metadata), status: None, ..saved };
    scene.owners.delete("b", &DeleteParams::background()).await.unwrap();
    scene.owners.create(&Default::default(), &restored).await.unwrap();
    let status = scene.until(|status| !status.conditions.is_empty()).await;
    assert_eq!(json!(status.jobs), json!({"a": "Succeeded Succeeded"}));
    assert_eq!(scene.created(), ["a"]);

    let elsewhere = Scene::new(JobPolicy::new(), short_lived("1")).await;
    elsewhere.patch(json!({"metadata": {"annotations": restored.annotations()}})).await;
    let _operator = elsewhere.start();
    elsewhere.until_said("JobsDegraded", "copied from another object").await;
}

#[tokio::test]
async fn an_owners_failed_job_does_not_run_when_it_is_restored() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.exit("a", 1).await;
    let saved = scene.job("a", |job| job["metadata"]["finalizers"].is_null()).await;
    let into = Cluster::shared().await.unwrap().namespace("restored").await.unwrap();
    assert!(!runs_when_restored(serde_json::from_value(saved).unwrap(), &into).await);
}
