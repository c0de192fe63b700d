//! Only what an owner owns is touched, and nothing stays stuck when the owner goes.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, Patch};
use kube::{Api, ResourceExt};
use kube_tasks::jobs::JobPolicy;
use kube_tasks_testkit::{Verb, eventually, eventually_within};
use serde_json::{Value, json};

use super::batch::job;
use super::scene::{Scene, pods_of, running_pod};

async fn create_by_hand(scene: &Scene, name: &str, labels: Value) -> Job {
    let mut job = job(&json!({"name": name, "pod": {"restartPolicy": "Never"}}));
    job["metadata"]["labels"] = labels;
    scene.jobs.create(&Default::default(), &serde_json::from_value(job).unwrap()).await.unwrap()
}

/// Waits for Kubernetes to delete or orphan the Job `a`. Its controllers take half a minute to notice
/// a new CRD, and wait out the grace of a namespace's pods.
async fn until_collected(scene: &Scene) {
    let collected =
        |job: Job| job.metadata.deletion_timestamp.is_some() || job.owner_references().is_empty();
    let probe =
        || async { scene.jobs.get_opt("a").await.unwrap().is_none_or(collected).then_some(()) };
    eventually_within(Duration::from_secs(180), "Kubernetes' cleanup", probe).await.unwrap();
}

#[tokio::test]
async fn pruning_takes_our_job_and_its_pods_and_nothing_else() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    create_by_hand(&scene, "theirs", json!({"app": "batch"})).await;
    scene.pod("a").await;
    let uid = scene.jobs.get("a").await.unwrap().uid();
    scene.desire(json!([])).await;
    scene.until_gone("a").await;

    assert!(pods_of(&scene.namespace, "a").await.is_empty());
    for delete in scene.proxy.writes().iter().filter(|request| request.verb == Verb::Delete) {
        assert_eq!(delete.body["preconditions"]["uid"], json!(uid));
    }
    scene.until(|status| status.jobs.is_empty()).await;
    assert!(scene.results().is_empty());
}

#[tokio::test]
async fn the_job_of_another_is_an_error_and_a_matching_orphan_is_adopted() {
    let (scene, _operator) = Scene::running(json!([])).await;
    scene.add_owner("rival", json!([{"name": "taken"}])).await;
    scene.pod("taken").await;
    create_by_hand(&scene, "stranger", json!({"app": "other"})).await;
    create_by_hand(&scene, "orphan", json!({"app": "batch"})).await;

    scene.desire(json!([{"name": "taken"}, {"name": "stranger"}, {"name": "orphan"}])).await;
    scene
        .until_said("JobsDegraded", "Job taken: it is controlled by another owner, Batch rival")
        .await;
    scene.until_said("JobsDegraded", "Job stranger: a Job of this name exists").await;
    scene.exit("orphan", 0).await;
    scene.until_job("orphan", "Succeeded").await;
    assert_eq!(scene.created(), ["taken"]);
    assert_eq!(scene.jobs.get("taken").await.unwrap().owner_references()[0].name, "rival");
    assert!(scene.jobs.get("stranger").await.unwrap().owner_references().is_empty());
}

#[tokio::test]
async fn no_job_stays_stuck_when_its_owner_is_deleted_while_the_operator_is_down() {
    let delete = async |params: DeleteParams, orphan: bool| {
        let (scene, operator) = Scene::running(json!([{"name": "a"}])).await;
        scene.until_job("a", "Running").await;
        operator.kill();
        scene.owners.delete("b", &params).await.unwrap();
        let _operator = scene.start();
        until_collected(&scene).await;
        match orphan {
            true => drop(scene.job("a", |job| job["metadata"]["finalizers"].is_null()).await),
            false => scene.until_gone("a").await,
        }
        assert_eq!(scene.created(), ["a"]);
    };
    tokio::join!(
        delete(DeleteParams::background(), false),
        delete(DeleteParams::foreground(), false),
        delete(DeleteParams::orphan(), true),
    );
}

#[tokio::test]
async fn an_owner_that_orphans_its_job_does_not_adopt_it_again() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.until_job("a", "Running").await;
    scene.patch(json!({"metadata": {"finalizers": ["test.kube-tasks.io/stay"]}})).await;
    scene.owners.delete("b", &DeleteParams::orphan()).await.unwrap();
    until_collected(&scene).await;
    scene.until_said("JobsDegraded", "cannot adopt it: the owner is being deleted").await;
    let job = scene.job("a", |job| job["metadata"]["finalizers"].is_null()).await;
    assert!(job["metadata"]["ownerReferences"].is_null() && scene.results().is_empty());
}

#[tokio::test]
async fn the_manuals_patch_frees_a_job_without_an_operator() {
    let (scene, operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.until_job("a", "Running").await;
    operator.kill();
    scene.jobs.delete("a", &DeleteParams::background()).await.unwrap();
    let manual = include_str!("../../../docs/jobs.md");
    let patch = manual.split_once("-p '").unwrap().1.split_once('\'').unwrap().0;
    let patch = Patch::Strategic(serde_json::from_str::<Value>(patch).unwrap());
    scene.jobs.patch("a", &Default::default(), &patch).await.unwrap();
    scene.until_gone("a").await;
}

#[tokio::test]
async fn a_namespace_with_a_running_job_can_be_deleted() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.until_job("a", "Running").await;
    // A pod that never started would wait for the pod garbage collector, which does not run here.
    running_pod(&scene.namespace, "a").await;
    let namespaces = Api::<Namespace>::all(scene.namespace.client());
    namespaces.delete(scene.namespace.name(), &Default::default()).await.unwrap();
    until_collected(&scene).await;
    scene.until_gone("a").await;
}

#[tokio::test]
async fn a_copied_or_corrupt_record_stops_the_owner_until_it_is_removed() {
    let copied = json!({"version": 1, "value": {"owner": "another", "runs": []}}).to_string();
    for (record, complaint) in [(&*copied, "copied from another object"), ("{", "is malformed")] {
        let scene = Scene::new(JobPolicy::new(), json!([{"name": "a"}])).await;
        let annotation =
            |value| json!({"metadata": {"annotations": {"kube-tasks.io/jobs": value}}});
        scene.patch(annotation(Some(record))).await;
        let _operator = scene.start();
        scene.until_said("JobsDegraded", complaint).await;
        assert!(scene.created().is_empty());
        scene.patch(annotation(None)).await;
        scene.until_job("a", "Running").await;
    }
}

#[tokio::test]
async fn an_owner_whose_jobs_cannot_be_told_prunes_nothing_and_still_records() {
    let (scene, _operator) = Scene::running(json!([{"name": "a"}])).await;
    scene.until_job("a", "Running").await;
    scene.desire(json!("no list")).await;
    scene.until_said("JobsDegraded", "expected a sequence").await;
    scene.exit("a", 0).await;
    eventually("the result", || async { scene.results().pop() }).await.unwrap();
    assert_eq!(scene.results(), ["a 1 1 Succeeded"]);
}

#[tokio::test]
async fn a_malformed_owner_affects_only_itself() {
    let scene = Scene::new(JobPolicy::new(), json!([{"name": "a"}])).await;
    scene.add_owner("a-bad-one", json!([{"name": "never"}])).await;
    let patch = Patch::Merge(json!({"spec": {"address": "none"}}));
    scene.owners.patch_metadata("a-bad-one", &Default::default(), &patch).await.unwrap();
    let _operator = scene.start();
    scene.until_job("a", "Running").await;
    let told = |request: &kube_tasks_testkit::Request| {
        request.body["note"].as_str().is_some_and(|note| note.contains("malformed: spec.address"))
    };
    eventually("an event", || async { scene.proxy.writes().into_iter().find(told) }).await.unwrap();
    assert_eq!(scene.created(), ["a"]);
}
