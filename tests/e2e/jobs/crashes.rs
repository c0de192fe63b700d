//! A Job is created once and its result is taken, whatever becomes of each write.

use futures::StreamExt;
use kube_tasks::jobs::JobPolicy;
use kube_tasks_testkit::{Fault, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, creates_a_job};
use crate::harness::kill_at_write;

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

/// Kills the operator at write number `index`, and says whether there were so many.
async fn crash_at(index: usize, applied: bool) -> bool {
    let scene = Scene::new(JobPolicy::new(), short_lived()).await;
    let victim = kill_at_write(&scene.proxy, index, applied);
    let operator = victim.get_or_init(|| scene.start());
    let restart = async {
        eventually("the kill", || async { operator.is_dead().then_some(()) }).await.unwrap();
        let _successor = scene.start();
        std::future::pending().await
    };
    tokio::select! {
        () = runs_once(&scene) => operator.is_dead(),
        () = restart => false,
    }
}

#[tokio::test]
async fn the_operator_may_die_before_or_after_each_write() {
    let points = (0..20).flat_map(|index| [(index, false), (index, true)]);
    let runs = futures::stream::iter(points).map(|(index, applied)| crash_at(index, applied));
    let kills = runs.buffered(4).take_while(|&killed| std::future::ready(killed)).count().await;
    assert!((14..40).contains(&kills), "{kills} kills");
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
