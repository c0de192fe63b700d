//! The user's own PodDisruptionBudget, and disruptive work that evicts nothing.

use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::json;

use crate::podtask::scene::Scene;
use crate::podtask::story::{disrupt, only, with};

#[tokio::test]
async fn a_node_drain_waits_for_a_pod_that_is_ready_but_in_a_disruptive_call() {
    let (scene, cluster) = (Scene::with_db(3).await, Cluster::shared().await.unwrap());
    let budgets = scene.add_budget("db", json!({"maxUnavailable": 1})).await;
    scene.web.hold("db-0 /work");
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [disrupt("/work")]})).await;
    scene.called("db-0 /work").await;
    assert_eq!(scene.try_eviction(cluster, "db-1").await, 429);
    let status = json!(budgets.get("quorum").await.unwrap().status);
    assert!(status["disruptedPods"]["db-0"].is_string(), "{status}");

    scene.web.release("db-0 /work");
    scene.ends("t", Phase::Succeeded).await;
    let has_room = || async { (scene.try_eviction(cluster, "db-1").await == 201).then_some(()) };
    eventually("room in the budget", has_room).await.unwrap();
}

#[tokio::test]
async fn a_disruptive_call_waits_while_the_budget_has_no_room() {
    let scene = Scene::with_db(3).await;
    let budgets = scene.add_budget("db", json!({"maxUnavailable": 0})).await;
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [disrupt("/work")]})).await;
    scene.waits("t", "Refused", "quorum").await;
    assert_eq!(scene.web.calls(), [""; 0]);

    let room = kube::api::Patch::Merge(json!({"spec": {"maxUnavailable": 1}}));
    budgets.patch("quorum", &Default::default(), &room).await.unwrap();
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.calls(), ["db-0 /work", "db-1 /work", "db-2 /work"]);
}

#[tokio::test]
async fn a_job_can_say_that_it_passes_a_closed_budget() {
    let scene = Scene::with_db(2).await;
    scene.add_budget("db", json!({"maxUnavailable": 0})).await;
    let (before, _operator) = (scene.uids().await, scene.operator());
    let jobs = [disrupt("/work"), json!({"restart": {}})]
        .map(|job| with(job, json!({"ignoreDisruptionBudgets": true})));
    scene.start("t", json!({ "jobs": jobs })).await;
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.calls(), ["db-0 /work", "db-1 /work"]);
    assert!(scene.uids().await.iter().all(|(pod, uid)| before[pod] != *uid));
}

#[tokio::test]
async fn a_drained_pod_that_is_not_ready_is_evicted_only_if_its_budget_allows_that() {
    let scene = Scene::with_db(3).await;
    let budgets = scene.add_budget("db", json!({"minAvailable": 2})).await;
    scene.web.hold("db-0 /drain");
    let (_operator, before) = (scene.operator(), scene.uids().await);
    let steps = json!({"steps": [disrupt("/drain"), {"restart": {}}]});
    scene.submit("t", json!({"jobs": [only("db-0", steps)]})).await;
    scene.called("/drain").await;
    for pod in ["db-0", "db-1"] {
        scene.namespace.pod(pod).hold_unready().await.unwrap();
    }
    let is_short = || async {
        (json!(budgets.get("quorum").await.unwrap().status)["currentHealthy"] == 1).then_some(())
    };
    kube_tasks_testkit::eventually("the budget to be short", is_short).await.unwrap();
    scene.web.release("db-0 /drain");
    scene.waits("t", "Refused", "disruption budget").await;
    assert_eq!(scene.uids().await, before);
}
