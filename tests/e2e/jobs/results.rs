//! Each key runs once, and its true result is recorded.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::events::v1::Event;
use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks::RetryPolicy;
use kube_tasks::jobs::JobPolicy;
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use super::scene::Scene;
use crate::harness::{evict_gracefully, let_go, set_containers};

#[tokio::test]
async fn a_key_runs_once_and_a_new_key_runs_again() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    let job = scene.job("a", |_| true).await;
    assert_eq!(job["spec"]["backoffLimit"], 0);
    scene.exit("a", 0).await;
    scene.until_job("a", "Succeeded").await;

    scene.desire(json!([{"name": "a", "key": "2"}])).await;
    scene.exit("a", 0).await;
    scene.until_job("a", "Succeeded").await;
    scene.desire(json!([])).await;
    scene.until_gone("a").await;
    scene.desire(json!([{"name": "a"}])).await;

    assert_eq!(scene.status().await.jobs["a"], "Succeeded Succeeded");
    assert_eq!(scene.created(), ["a", "a"]);
    assert_eq!(scene.results(), ["a 1 1 Succeeded", "a 2 1 Succeeded"]);
    assert_eq!(scene.owners.get("b").await.unwrap().labels()["seen"], "yes");
}

#[tokio::test]
async fn a_key_that_is_not_remembered_runs_again_when_it_comes_back() {
    let scene = Scene::new(JobPolicy::new().remember(0), json!([{"name": "a"}])).await;
    let _operator = scene.start();
    scene.exit("a", 0).await;
    scene.until_job("a", "Succeeded").await;
    scene.desire(json!([])).await;
    scene.desire(json!([{"name": "a"}])).await;
    scene.until_job("a", "Running").await;
    assert_eq!(scene.created(), ["a", "a"]);
}

#[tokio::test]
async fn a_job_with_no_time_to_live_that_ends_unseen_is_recorded_and_never_runs_again() {
    let jobs = json!([{"name": "a", "spec": {"ttlSecondsAfterFinished": 0}}]);
    let (scene, operator) = Scene::running(jobs).await;
    scene.until_job("a", "Running").await;
    operator.kill();
    scene.exit("a", 0).await;
    scene.job("a", |job| job["status"]["completionTime"].is_string()).await;

    let operator = scene.start();
    scene.until_gone("a").await;
    operator.kill();
    let _operator = scene.start();
    scene.sync().await;
    assert_eq!(scene.status().await.jobs["a"], "Succeeded Succeeded");
    assert_eq!(scene.created(), ["a"]);
    assert_eq!(scene.results(), ["a 1 1 Succeeded"]);
}

#[tokio::test]
async fn a_job_that_vanishes_or_is_deleted_is_lost_unless_it_is_repeatable() {
    let jobs =
        json!([{"name": "vanished"}, {"name": "deleted"}, {"name": "again", "repeatable": true}]);
    let scene = Scene::new(JobPolicy::new().retry(RetryPolicy::default()), jobs).await;
    let operator = scene.start();
    scene.until_job("again", "Running").await;
    operator.kill();
    scene.patch_job("vanished", json!({"metadata": {"finalizers": null}})).await;
    for name in ["vanished", "deleted", "again"] {
        scene.jobs.delete(name, &kube::api::DeleteParams::background()).await.unwrap();
    }

    let _operator = scene.start();
    scene.until_job("vanished", "Unknown Vanished").await;
    scene.until_job("deleted", "Unknown Deleted").await;
    scene.until_gone("deleted").await;
    scene.until_job("again", "Running").await;
    scene.sync().await;
    assert_eq!(scene.created()[3..], ["again"]);
    assert!(scene.results().contains(&"vanished 1 1 Unknown".to_owned()));
}

#[tokio::test]
async fn a_failed_job_is_reported_and_retried_as_often_as_the_policy_says() {
    let policy = JobPolicy::new().retry(RetryPolicy::exponential(1, Duration::from_secs(1)));
    let scene = Scene::new(policy, json!([{"name": "a"}])).await;
    let _operator = scene.start();
    scene.exit("a", 1).await;
    scene.exit("a", 1).await;
    scene.until_job("a", "Failed BackoffLimitExceeded").await;
    scene.until_said("JobsDegraded", "Job a: Job has reached the specified backoff limit").await;
    scene.sync().await;
    assert_eq!(scene.created(), ["a", "a"]);
    assert_eq!(scene.results(), ["a 1 1 Failed", "a 1 2 Failed"]);
}

#[tokio::test]
async fn a_job_is_kept_until_a_panicking_hook_has_taken_its_result() {
    let job = |name| json!({"name": name, "spec": {"ttlSecondsAfterFinished": 0}});
    let (scene, _operator) = Scene::running(json!([job("a"), job("other")])).await;
    *scene.hooks.broken.lock().unwrap() = "a".into();
    scene.exit("a", 0).await;
    scene.until_said("JobsDegraded", "the hook is broken").await;
    scene.exit("other", 0).await;
    scene.until_gone("other").await;
    assert_eq!(scene.jobs.get("a").await.unwrap().metadata.deletion_timestamp, None);

    scene.hooks.broken.lock().unwrap().clear();
    scene.until_gone("a").await;
    assert_eq!(scene.results(), ["other 1 1 Succeeded", "a 1 1 Succeeded"]);
    scene.until(|status| status.conditions.iter().all(|c| c.status == "False")).await;
}

#[tokio::test]
async fn a_job_that_cannot_end_by_itself_says_what_holds_it() {
    let containers = ["work", "proxy"].map(|name| json!({"name": name, "image": name}));
    let jobs = json!([{"name": "a", "pod": {"containers": containers}}, {"name": "idle", "spec": {"suspend": true}}]);
    let (scene, _operator) = Scene::running(jobs).await;
    let containers = [("proxy", None), ("work", Some(0))];
    set_containers(&scene.namespace, &scene.pod("a").await, "Running", &[], &containers).await;
    scene.until_job("a", "Running SidecarRunning").await;
    scene
        .until_said("JobsProgressing", "container work exited with code 0, and proxy still runs")
        .await;
    scene.until_job("idle", "Running Suspended").await;
}

#[tokio::test]
async fn each_failure_has_an_event_of_its_own_and_a_repeat_is_counted() {
    let policy = JobPolicy::new().retry(RetryPolicy::exponential(1, Duration::from_millis(1)));
    let scene = Scene::new(policy, json!([{"name": "a"}, {"name": "c"}])).await;
    let _operator = scene.start();
    for name in ["a", "a", "c"] {
        scene.exit(name, 1).await;
    }
    let (events, failures) =
        (scene.namespace.api::<Event>(), ListParams::default().fields("reason=JobFailed"));
    let told = || async {
        let events = events.list(&failures).await.unwrap().into_iter();
        let mut told: Vec<_> = events
            .map(|it| format!("{:.5} x{}", it.note.unwrap(), it.series.map_or(1, |it| it.count)))
            .collect();
        told.sort();
        (told == ["Job a x2", "Job c x1"]).then_some(())
    };
    eventually("an event for each Job", told).await.unwrap();
}

#[tokio::test]
async fn an_owners_evicted_pod_that_exits_with_zero_has_not_succeeded() {
    let jobs = json!([{"name": "once"}, {"name": "seen", "repeatable": true}, {"name": "unseen", "repeatable": true}]);
    let (scene, operator) = Scene::running(jobs).await;
    for name in ["once", "seen"] {
        evict_gracefully(&scene.namespace, &scene.pod(name).await).await;
    }
    let status = scene.until(|it| it.jobs.get("seen").is_some_and(|it| !it.starts_with("Running")));
    assert_eq!(status.await.jobs["seen"], "Failed PodStopped");
    scene.until_said("JobsDegraded", "Eviction API: evicting").await;

    operator.kill();
    let pod = scene.pod("unseen").await;
    evict_gracefully(&scene.namespace, &pod).await;
    let_go(&scene.namespace, &pod).await;
    scene.job("unseen", |job| job["status"]["completionTime"].is_string()).await;
    let _operator = scene.start();
    scene.until_job("unseen", "Unknown PodVanished").await;
    assert!(scene.results().iter().all(|it| !it.ends_with("Succeeded")), "{:?}", scene.results());
}

#[tokio::test]
async fn an_evicted_pod_of_several_fails_its_job() {
    let spec = json!({"completions": 2, "parallelism": 1});
    let (scene, _operator) = Scene::running(json!([{"name": "a", "spec": spec}])).await;
    let name = scene.pod("a").await;
    scene.namespace.pod(&name).linger().await.unwrap();
    scene.namespace.api::<Pod>().evict(&name, &Default::default()).await.unwrap();
    scene.job("a", |job| job["status"]["terminating"] == 1).await;
    scene.namespace.pod(&name).exit(0).await.unwrap();
    let counted = |job: &Value| job["status"]["failed"] == 1 || job["status"]["succeeded"] == 1;
    assert_eq!(scene.job("a", counted).await["status"]["failed"], 1);
    scene.until_job("a", "Failed").await;
}

#[tokio::test]
async fn an_owners_failure_names_the_container_and_its_exit_code() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.exit("a", 3).await;
    let status =
        scene.until(|it| it.jobs.get("a").is_some_and(|it| it.starts_with("Failed"))).await;
    let said = json!(status.conditions).to_string();
    assert!(said.contains("container work exited with code 3"), "{said}");
}

#[tokio::test]
async fn an_owners_job_ends_with_its_own_container_and_an_injected_sidecar_is_stopped() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    let containers = [("proxy", None), ("work", Some(0))];
    set_containers(&scene.namespace, &scene.pod("a").await, "Running", &[], &containers).await;
    let status = scene.until(|it| it.jobs.get("a").is_some_and(|it| it != "Running Running")).await;
    assert_eq!(status.jobs["a"], "Succeeded Succeeded");
    scene.until_gone("a").await;
    scene.sync().await;
    assert_eq!(
        (scene.created(), scene.results()),
        (vec!["a".into()], vec!["a 1 1 Succeeded".into()])
    );
}
