//! The gate, the cap, zones, and Jobs that cannot start.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use kube::api::{DeleteParams, Patch};
use kube::{Api, ResourceExt};
use kube_tasks::jobs::JobPolicy;
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::scene::{Scene, pods_of};

#[tokio::test]
async fn the_gate_holds_only_creation() {
    let scene = Scene::new(JobPolicy::new(), json!([{"name": "a"}])).await;
    scene.patch(json!({"spec": {"needs": "go"}})).await;
    let _operator = scene.start();
    scene.until_said("JobsProgressing", "Job a: go is missing").await;
    assert!(scene.created().is_empty());

    let maps = scene.namespace.api::<ConfigMap>();
    let go = serde_json::from_value(json!({"metadata": {"name": "go"}})).unwrap();
    maps.create(&Default::default(), &go).await.unwrap();
    scene.until_job("a", "Running").await;
    maps.delete("go", &Default::default()).await.unwrap();
    scene.exit("a", 0).await;
    scene.until_job("a", "Succeeded").await;
}

#[tokio::test]
async fn the_cap_and_the_zone_hold_while_the_cache_lags() {
    let jobs = [("a1", "a"), ("b1", "b"), ("a2", "a"), ("a3", "a")];
    let jobs = json!(jobs.map(|(name, zone)| json!({"name": name, "zone": zone})));
    let scene = Scene::new(JobPolicy::new().max_in_flight(2).one_zone_at_a_time(), jobs).await;
    let watches = [scene.proxy.watches_of("jobs"), scene.proxy.watches_of("pods")];
    watches.iter().for_each(|watch| watch.hold());
    let _operator = scene.start();
    scene.until_job("a2", "Running").await;
    scene.sync().await;
    assert_eq!(scene.created().len(), 2);

    watches.iter().for_each(|watch| watch.release());
    for name in ["a1", "a2"] {
        scene.exit(name, 0).await;
        scene.until_job(name, "Succeeded").await;
    }
    scene.sync().await;
    assert_eq!(scene.status().await.jobs["b1"], "Queued Queued");
    scene.exit("a3", 0).await;
    scene.until_job("b1", "Running").await;
    assert_eq!(scene.created()[2..], ["a3", "b1"]);
}

#[tokio::test]
async fn a_worker_that_is_shutting_down_has_no_double_and_keeps_its_place() {
    let pod = json!({"terminationGracePeriodSeconds": 60});
    let jobs = json!([{"name": "a", "repeatable": true, "pod": pod}, {"name": "next"}]);
    let scene = Scene::new(JobPolicy::new().max_in_flight(1), jobs).await;
    let _operator = scene.start();
    let name = scene.pod("a").await;
    scene.namespace.pod(&name).linger().await.unwrap();
    scene.namespace.api::<Pod>().delete(&name, &Default::default()).await.unwrap();
    let job = scene.job("a", |job| job["status"]["terminating"] == 1).await;
    // Counted as failed, it would be replaced after a backoff.
    assert!(job["status"]["failed"].is_null());
    assert_eq!(pods_of(&scene.namespace, "a").await.len(), 1);

    // The place outlasts even the Job.
    scene.jobs.delete("a", &DeleteParams::background()).await.unwrap();
    scene.until_gone("a").await;
    scene.sync().await;
    assert_eq!(scene.created(), ["a"]);
    scene.namespace.pod(&name).release().await.unwrap();
    scene.until_job("next", "Running").await;
}

#[tokio::test]
async fn an_unschedulable_pod_shows_the_reason_and_reaches_the_deadline() {
    let jobs = json!([{"name": "a", "pod": {"nodeName": "nowhere"}}]);
    let scene = Scene::new(JobPolicy::new(), jobs).await;
    let operator = scene.start();
    let pod = eventually("a pod", || async { pods_of(&scene.namespace, "a").await.pop() }).await;
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "untolerated taint"});
    let (name, patch) =
        (pod.unwrap().name_any(), Patch::Merge(json!({"status": {"conditions": [condition]}})));
    scene.namespace.api::<Pod>().patch_status(&name, &Default::default(), &patch).await.unwrap();
    scene.until_job("a", "Running Unschedulable").await;
    scene.until_said("JobsProgressing", "untolerated taint").await;

    operator.kill();
    let mut scene = scene;
    scene.hooks.policy = JobPolicy::new().start_timeout(Duration::from_secs(3));
    let _operator = scene.start();
    scene.until_job("a", "Failed StartTimeout").await;
    scene.until_said("JobsDegraded", "untolerated taint").await;
    scene.job("a", |job| job["metadata"]["deletionTimestamp"].is_string()).await;
}

#[tokio::test]
async fn a_refused_pod_shows_the_reason() {
    let scene = Scene::new(JobPolicy::new(), json!([{"name": "a"}])).await;
    let strict =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    let namespaces = Api::<Namespace>::all(scene.namespace.client());
    namespaces
        .patch(scene.namespace.name(), &Default::default(), &Patch::Merge(strict))
        .await
        .unwrap();
    let _operator = scene.start();
    scene.until_job("a", "Running FailedCreate").await;
    scene.until_said("JobsProgressing", "violates PodSecurity").await;
}
