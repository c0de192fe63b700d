//! A pod is available when Kubernetes says so, under the real workload controllers.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube_tasks::Restart;
use kube_tasks::executors::{DeletePodAndVolumes, RestartStatefulSet};
use kube_tasks_testkit::{Fault, Request, Verb};
use serde_json::{Value, json};

use crate::harness::{Management, Scene, Webhook, condition};

fn on(pod: &str) -> Value {
    json!([{"command": "work", "pods": {"names": [pod]}}])
}

/// Three pods that have long been Ready, whose successors would need an hour.
async fn slow_to_trust(management: Management) -> Scene {
    let scene = Scene::managed(3, management).await;
    for pod in scene.uids().await.keys() {
        scene.mark_long_ready(pod).await;
    }
    scene.edit_set("db", json!({"minReadySeconds": 3600})).await;
    scene
}

#[tokio::test]
async fn a_successor_that_crashes_within_min_ready_seconds_is_the_only_pod_lost() {
    let works = || [Restart::new().work(), DeletePodAndVolumes::new().work()];
    let cases = Management::BOTH.into_iter().flat_map(|policy| works().map(|work| (policy, work)));
    join_all(cases.map(async |(management, work)| {
        let scene = slow_to_trust(management).await;
        let before = scene.uids().await;
        let _operator = scene.run(work.attempt_timeout(Duration::from_secs(5)));
        scene.submit("t", json!({"timeouts": {"grace": "0s"}})).await;
        scene.until_replaced("db-0", &before["db-0"]).await;
        scene.namespace.pod("db-0").ready().await.unwrap();
        scene.sync().await;
        scene.namespace.pod("db-0").hold_unready().await.unwrap();

        let message = scene.failed("t", "WorkFailed").await;
        assert!(
            message.contains("0 succeeded") && message.contains("db-0: timed out"),
            "{message}"
        );
        let after = scene.uids().await;
        assert_eq!((&after["db-1"], &after["db-2"]), (&before["db-1"], &before["db-2"]));
    }))
    .await;
}

#[tokio::test]
async fn a_restart_gives_each_successor_its_min_ready_seconds() {
    join_all(Management::BOTH.map(async |management| {
        let scene = Scene::managed(2, management).await;
        scene.edit_set("db", json!({"minReadySeconds": 3})).await;
        let _operator = scene.run(Restart::new().work());
        scene.submit("t", json!({})).await;
        let ended = scene.succeeded("t").await.completion_time.unwrap().0;

        let pods = scene.namespace.api::<Pod>().list(&Default::default()).await.unwrap().items;
        let ready = |pod: &Pod| {
            let mut conditions = pod.status.clone().unwrap().conditions.unwrap().into_iter();
            conditions.find(|c| c.type_ == "Ready").unwrap().last_transition_time.unwrap().0
        };
        let second_created = pods[1].metadata.creation_timestamp.clone().unwrap().0;
        assert!(second_created.duration_since(ready(&pods[0])).as_secs() >= 3);
        assert!(ended.duration_since(ready(&pods[1])).as_secs() >= 3);
    }))
    .await;
}

#[tokio::test]
async fn a_rollout_is_not_done_before_its_last_pod_is_available() {
    let scene = Scene::managed(1, Management::OrderedReady).await;
    scene.mark_long_ready("db-0").await;
    scene.edit_set("db", json!({"minReadySeconds": 3600})).await;
    let _operator = scene.run(RestartStatefulSet::new().work());
    scene.submit("t", json!({"timeouts": {"attempt": "3s", "grace": "0s"}})).await;
    assert!(scene.until_waiting("t", "OutcomeUnknown").await.contains("timed out"));
}

#[tokio::test]
async fn the_budget_is_checked_again_before_a_later_step_that_disrupts_and_before_no_other() {
    join_all(Management::BOTH.map(async |management| {
        let scene = Scene::managed(3, management).await;
        let (call, successor) = (|| scene.receiver.blocking(), scene.namespace.pod("db-0"));
        scene.receiver.hold(&["db-0"]);
        let _operator = scene.run(call().then(Restart::new().work()).then(call()));
        scene.submit("t", json!({"jobs": on("db-0")})).await;
        scene.receiver.until_started(1).await;
        scene.namespace.pod("db-1").hold_unready().await.unwrap();
        scene.receiver.release("db-0");
        assert!(scene.until_waiting("t", "PodsUnavailable").await.contains("db-1"));
        assert!(scene.evicted().is_empty());

        successor.hold_future_unready().await.unwrap();
        scene.namespace.pod("db-1").release().await.unwrap();
        scene.until_evicted(1).await;
        scene.namespace.pod("db-1").hold_unready().await.unwrap();
        successor.release().await.unwrap();
        scene.succeeded("t").await;
        assert_eq!(scene.receiver.started(), ["db-0", "db-0"]);
    }))
    .await;
}

#[tokio::test]
async fn a_pod_that_an_ordered_set_would_not_bring_back_is_left_alone() {
    join_all([Restart::new().work(), DeletePodAndVolumes::new().work()].map(async |work| {
        let scene = Scene::managed(3, Management::OrderedReady).await;
        let before = scene.uids().await;
        scene.namespace.pod("db-0").hold_unready().await.unwrap();
        let _operator = scene.run(work);
        scene.submit("t", json!({"maxUnavailable": 2, "jobs": on("db-2")})).await;
        let why = scene.until_waiting("t", "PodsUnavailable").await;
        assert!(why.contains("OrderedReady") && why.contains("db-0"), "{why}");
        assert_eq!(scene.uids().await, before);
        scene.namespace.pod("db-0").release().await.unwrap();
        scene.succeeded("t").await;
    }))
    .await;
}

#[tokio::test]
async fn a_parallel_set_may_lose_a_pod_beside_a_lower_one_within_the_budget() {
    let scene = Scene::managed(3, Management::Parallel).await;
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    let _operator = scene.run(Restart::new().work());
    scene.submit("t", json!({"maxUnavailable": 2, "jobs": on("db-2")})).await;
    scene.succeeded("t").await;
    assert_eq!(scene.evicted(), ["db-2"]);
}

#[tokio::test]
async fn a_successor_that_is_not_created_shows_as_stuck() {
    let scene = Scene::managed(3, Management::OrderedReady).await;
    scene.namespace.pod("db-2").linger().await.unwrap();
    let _operator = scene.run(Restart::new().work());
    scene.submit("t", json!({"jobs": on("db-2")})).await;
    scene.until_evicted(1).await;
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    scene.namespace.pod("db-2").release().await.unwrap();
    assert!(scene.until_waiting("t", "WorkStuck").await.contains("db-0"));
    scene.namespace.pod("db-0").release().await.unwrap();
    scene.succeeded("t").await;
}

#[tokio::test]
async fn a_repair_takes_the_broken_pod_first() {
    join_all(Management::BOTH.map(async |management| {
        let scene = Scene::managed(3, management).await;
        scene.namespace.pod("db-2").hold_unready().await.unwrap();
        let _operator = scene.run(Restart::new().work().repair());
        scene.submit("t", json!({})).await;
        scene.succeeded("t").await;
        assert_eq!(crate::runs::roll::removed(&scene), ["delete db-2", "evict db-0", "evict db-1"]);
    }))
    .await;
}

#[tokio::test]
async fn a_restart_waits_while_the_sets_own_controller_rolls_it() {
    join_all(Management::BOTH.map(async |management| {
        let scene = Scene::managed(5, management).await;
        scene.namespace.pod("db-4").hold_future_unready().await.unwrap();
        let stamp = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}});
        scene.edit_set("db", json!({"template": {"metadata": stamp}})).await;
        let _operator = scene.run(Restart::new().work());
        // The budget alone would allow it.
        scene.submit("t", json!({"maxUnavailable": 2, "jobs": on("db-0")})).await;
        let why = scene.until_waiting("t", "PodsUnavailable").await;
        assert!(why.contains("rolling") && scene.evicted().is_empty(), "{why}");
        scene.namespace.pod("db-4").release().await.unwrap();
        scene.succeeded("t").await;
    }))
    .await;
}

#[tokio::test]
async fn a_webhooks_denial_is_a_wait_and_the_pod_that_it_replaces_counts_as_restarted() {
    join_all([500, 429, 400].map(async |code| {
        let scene = Scene::managed(1, Management::OrderedReady).await;
        let _webhook = Webhook::deny_evictions(&scene.namespace, "db-0", code).await;
        let _operator = scene.run(Restart::new().work());
        scene.submit("t", json!({"retries": 0})).await;
        assert!(scene.until_waiting("t", "Refused").await.contains("will move this pod"));
        scene.replace_pod("db-0").await;
        scene.succeeded("t").await;
        assert!(scene.evicted().is_empty());
    }))
    .await;
}

async fn add_budget(scene: &Scene, name: &str, min_available: u16) {
    let spec = json!({"minAvailable": min_available, "selector": {}});
    let budget = json!({"metadata": {"name": name}, "spec": spec});
    let budget: PodDisruptionBudget = serde_json::from_value(budget).unwrap();
    scene.namespace.api().create(&Default::default(), &budget).await.unwrap();
}

#[tokio::test]
async fn two_budgets_on_one_pod_fail_its_restart_at_once() {
    let scene = Scene::new(1).await;
    add_budget(&scene, "a", 0).await;
    add_budget(&scene, "b", 0).await;
    let _operator = scene.run(Restart::new().work());
    scene.submit("t", json!({})).await;
    assert!(scene.failed("t", "WorkFailed").await.contains("more than one PodDisruptionBudget"));
}

#[tokio::test]
async fn a_dry_run_names_a_budget_that_allows_no_eviction() {
    let scene = Scene::new(2).await;
    add_budget(&scene, "keep-all", 2).await;
    let _operator = scene.run(Restart::new().work());
    scene.submit("t", json!({"dryRun": true})).await;
    let report = condition(&scene.ended("t").await, "Complete").message.clone();
    assert!(report.contains("blocked now") && report.contains("Budget keep-all"), "{report}");
}

#[tokio::test]
async fn a_replacement_that_a_crash_held_up_checks_the_budget_again_before_it_deletes() {
    let scene = Scene::new(2).await;
    let before = scene.uids().await;
    // The handle is stored, and no poll gets to read the pod.
    let reads_a_pod = |request: &Request| request.resource == "pods" && request.verb == Verb::Get;
    scene.proxy.intercept(move |r| if reads_a_pod(r) { Fault::refuse(500) } else { Fault::pass() });
    let operator = scene.run(DeletePodAndVolumes::new().work());
    scene.submit("t", json!({})).await;
    scene.until_waiting("t", "PollFailing").await;
    operator.kill();
    scene.proxy.pass_all();
    scene.namespace.pod("db-1").hold_unready().await.unwrap();

    let _operator = scene.run(DeletePodAndVolumes::new().work());
    assert!(scene.until_waiting("t", "PodsUnavailable").await.contains("db-1"));
    assert_eq!(scene.uids().await, before);
    scene.namespace.pod("db-1").release().await.unwrap();
    scene.succeeded("t").await;
}
