//! What is written when the desired Job changes, and when it does not.

use kube_tasks::jobs::{JobPolicy, OnChange};
use serde_json::{Value, json};

use super::scene::{Scene, pods_of};

fn with_image(image: &str, parallelism: i32) -> Value {
    json!([{"name": "a", "container": {"image": image}, "spec": {"parallelism": parallelism}}])
}

fn image(job: &Value) -> &Value {
    &job["spec"]["template"]["spec"]["containers"][0]["image"]
}

#[tokio::test]
async fn server_defaults_and_the_order_of_variables_are_no_drift() {
    let with_env = |a, b| json!([{"name": "a", "container": {"env": [{"name": a}, {"name": b}]}}]);
    let scene = Scene::new(JobPolicy::new().on_change(OnChange::Replace), with_env("X", "Y")).await;
    let operator = scene.start();
    scene.until_job("a", "Running").await;
    operator.kill();
    let _operator = scene.start();
    scene.desire(with_env("Y", "X")).await;
    assert_eq!(scene.job_writes(), 1);
}

#[tokio::test]
async fn mutable_fields_change_in_place_and_those_of_others_stay() {
    let spec = json!({"parallelism": 1, "activeDeadlineSeconds": 900});
    let (scene, _operator) = Scene::running(json!([{"name": "a", "spec": spec}])).await;
    scene.pod("a").await;
    scene.patch_job("a", json!({"metadata": {"labels": {"theirs": "x"}}})).await;

    scene.desire(json!([{"name": "a", "spec": {"parallelism": 2, "suspend": true}}])).await;
    let job = scene.job("a", |job| job["spec"]["suspend"] == true).await;
    assert_eq!(job["spec"]["parallelism"], 2);
    assert_eq!(job["spec"]["activeDeadlineSeconds"], Value::Null);
    assert_eq!(job["metadata"]["labels"]["theirs"], "x");
    scene.desire(json!([{"name": "a"}])).await;
    scene.job("a", |job| job["spec"]["suspend"] == false).await;
    assert_eq!(scene.created(), ["a"]);
}

#[tokio::test]
async fn an_indexed_job_is_resized_in_place() {
    let sized = |n| json!([{"name": "a", "spec": {"completionMode": "Indexed", "completions": n, "parallelism": n}}]);
    let (scene, _operator) = Scene::running(sized(1)).await;
    scene.until_job("a", "Running").await;
    scene.desire(sized(2)).await;
    scene.job("a", |job| job["status"]["active"] == 2).await;
}

#[tokio::test]
async fn an_indexed_jobs_parallelism_alone_is_mutable_and_its_completions_alone_are_not() {
    let sized = |all, at_once| json!([{"name": "a", "spec": {"completionMode": "Indexed", "completions": all, "parallelism": at_once}}]);
    let scene = Scene::new(JobPolicy::new().on_change(OnChange::Reject), sized(2, 2)).await;
    let _operator = scene.start();
    scene.until_job("a", "Running").await;
    scene.desire(sized(2, 1)).await;
    scene.job("a", |job| job["spec"]["parallelism"] == 1).await;
    scene.desire(sized(3, 1)).await;
    scene.until_said("JobsDegraded", "immutable").await;
}

#[tokio::test]
async fn a_new_image_lets_the_job_finish_without_errors_and_does_not_run_it_again() {
    let (scene, _operator) = Scene::running(with_image("one", 1)).await;
    scene.until_job("a", "Running").await;
    scene.desire(with_image("two", 0)).await;
    assert_eq!(image(&scene.job("a", |job| job["spec"]["parallelism"] == 0).await), "one");
    scene.job("a", |job| job["status"]["active"].is_null()).await;
    assert!(scene.proxy.writes().iter().all(|request| request.code != Some(422)));

    scene.desire(json!([{"name": "c"}])).await;
    scene.exit("c", 0).await;
    scene.until_job("c", "Succeeded").await;
    scene.desire(json!([{"name": "c", "container": {"image": "two"}}])).await;
    assert_eq!(scene.created(), ["a", "c"]);
}

#[tokio::test]
async fn a_new_key_waits_for_the_running_one() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.until_job("a", "Running").await;
    scene.desire(json!([{"name": "a", "key": "2"}])).await;
    assert_eq!(scene.status().await.jobs["a"], "Queued EarlierRun");
    scene.exit("a", 0).await;
    scene.until_job("a", "Running").await;
    assert_eq!(scene.results(), ["a 1 1 Succeeded"]);
}

#[tokio::test]
async fn a_replacement_waits_until_the_old_pod_is_gone() {
    let scene =
        Scene::new(JobPolicy::new().on_change(OnChange::Replace), with_image("one", 1)).await;
    let _operator = scene.start();
    let old = scene.namespace.pod(&scene.pod("a").await);
    old.linger().await.unwrap();
    scene.desire(with_image("two", 1)).await;
    scene.until_job("a", "Stopping").await;
    scene.sync().await;
    assert_eq!(scene.created(), ["a"]);

    old.release().await.unwrap();
    scene.job("a", |job| image(job) == "two").await;
    scene.pod("a").await;
    assert_eq!(pods_of(&scene.namespace, "a").await.len(), 1);
    assert!(scene.results().is_empty());
}

#[tokio::test]
async fn a_rejected_change_is_an_error_and_writes_nothing() {
    let scene =
        Scene::new(JobPolicy::new().on_change(OnChange::Reject), with_image("one", 1)).await;
    let _operator = scene.start();
    scene.until_job("a", "Running").await;
    scene.desire(with_image("two", 2)).await;
    scene.until_said("JobsDegraded", "an immutable field cannot change").await;
    assert_eq!(scene.job_writes(), 1);
}

#[tokio::test]
async fn bad_jobs_name_their_fault_and_hold_no_other() {
    let jobs = json!([
        {"name": "Bad/Name"},
        {"name": "twice"},
        {"name": "twice"},
        {"name": "refused", "container": {"image": null}},
        {"name": "good"},
    ]);
    let scene = Scene::new(JobPolicy::new().max_in_flight(1), jobs).await;
    let _operator = scene.start();
    scene.until_job("good", "Running").await;
    // Its next try is due, but has no place.
    scene.until_job("refused", "Queued Queued").await;
    for fault in
        ["\"Bad/Name\" is not a valid name", "desired twice", "containers[0].image: Required"]
    {
        scene.until_said("JobsDegraded", fault).await;
    }
    assert_eq!(scene.created(), ["good"]);
}
