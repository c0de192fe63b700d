//! A Job is created once and its result is taken, whatever becomes of each write.

use futures::FutureExt;
use kube_tasks::jobs::JobPolicy;
use kube_tasks_testkit::{CrashSweep, Fault};
use serde_json::{Value, json};

use super::scene::{Scene, creates_a_job};

fn short_lived() -> Value {
    json!([{"name": "a", "spec": {"ttlSecondsAfterFinished": 0}}])
}

async fn runs_once(scene: &Scene) {
    scene.exit("a", 0).await;
    scene.until_gone("a").await;
    scene.until_job("a", "Succeeded").await;
    assert_eq!(scene.created(), ["a"]);
    let mut results = scene.results();
    results.dedup();
    assert_eq!(results, ["a 1 1 Succeeded"]);
}

#[tokio::test]
async fn the_operator_may_die_before_or_after_each_write() {
    let sweep = CrashSweep::new().run(async |trial| {
        let scene = Scene::new(JobPolicy::new(), short_lived()).await;
        let start = async || anyhow::Ok(scene.start());
        trial.operate(&scene.proxy, start, runs_once(&scene).map(Ok)).await
    });
    let kills = sweep.await.unwrap().len();
    assert!(kills >= 12, "{kills} kills");
}

#[tokio::test]
async fn every_write_may_lose_its_reply() {
    let scene = Scene::new(JobPolicy::new(), short_lived()).await;
    scene.proxy.intercept(|r| if r.is_write() { Fault::lose_reply() } else { Fault::pass() });
    let _operator = scene.start();
    runs_once(&scene).await;
}

#[tokio::test]
async fn nothing_is_created_while_its_intent_cannot_be_stored() {
    let scene = Scene::new(JobPolicy::new(), short_lived()).await;
    scene.proxy.intercept(|request| match request.body["metadata"]["annotations"].is_object() {
        true if request.resource == "batches" => Fault::refuse(403),
        _ => Fault::pass(),
    });
    let _operator = scene.start();
    scene.until_said("JobsDegraded", "cannot store the record").await;
    assert!(!scene.proxy.writes().iter().any(creates_a_job));
    scene.proxy.pass_all();
    runs_once(&scene).await;
}
