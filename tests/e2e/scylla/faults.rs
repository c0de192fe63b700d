//! What goes wrong in upstream's controller, and must not here.

use kube::api::Patch;
use serde_json::{Value, json};

use super::scene::{CLEANED, CURRENT, DEGRADED, PROGRESSING, Scene, manifest};
use crate::jobs::running_pod;

/// A Job that the cluster or nobody controls, and that we did not create.
async fn plant(scene: &Scene, name: &str, job_type: &str, controlled: bool) {
    let owner = json!({
        "apiVersion": "scylla.scylladb.com/v1", "kind": "ScyllaCluster", "name": "db",
        "uid": scene.cluster().await["metadata"]["uid"], "controller": true,
    });
    let labels =
        json!({"scylla/cluster": "db", "scylla-operator.scylladb.com/node-job-type": job_type});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
    let owners: Vec<Value> = controlled.then_some(owner).into_iter().collect();
    let job = json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
        "spec": {"template": {"spec": pod}},
    });
    scene.jobs.create(&Default::default(), &serde_json::from_value(job).unwrap()).await.unwrap();
}

#[tokio::test]
async fn a_failed_job_is_degraded_and_retried() {
    let scene = Scene::new(1).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    let first = scene.job(0).await;
    let doom = Patch::Merge(json!({"spec": {"activeDeadlineSeconds": 1}}));
    scene.jobs.patch(&scene.job_name(0), &Default::default(), &doom).await.unwrap();
    assert_eq!(scene.until(DEGRADED, "DeadlineExceeded").await["status"], "True");
    // Upstream's operator merges our condition into its own.
    scene.set_condition("Degraded", true, "JobControllerDegraded_Error").await;

    scene.job_after(0, &first).await;
    scene.finish(0).await;
    scene.until_cleaned(0, "new").await;
    scene.until(DEGRADED, "AsExpected").await;
}

#[tokio::test]
async fn a_member_that_is_not_ready_blocks_no_other_and_keeps_its_job() {
    let scene = Scene::new(4).await;
    scene.annotate(1, json!({})).await;
    scene.annotate(2, json!({CURRENT: "new", CLEANED: ""})).await;
    scene.dirty(3).await;
    let _operator = scene.installed.spawn();
    let reasons = [
        "WaitingForJobCompletion",
        "WaitingForService",
        "WaitingForServiceState",
        "UnexpectedServiceState",
    ];
    scene
        .until(PROGRESSING, &reasons.map(|reason| format!("{PROGRESSING}_{reason}")).join(","))
        .await;

    scene.annotate(3, json!({CURRENT: null})).await;
    scene.until(PROGRESSING, "db-dc-r-3\\\" has no token ring hash").await;
    scene.finish(3).await;
    scene.until_cleaned(3, "new").await;
}

#[tokio::test]
async fn an_apply_error_does_not_flap_and_progressing_moves_on() {
    let scene = Scene::new(2).await;
    plant(&scene, &scene.job_name(0), "Other", false).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    let degraded = scene.until(DEGRADED, "is not this owner's").await;
    scene.set_condition("Degraded", true, "JobControllerDegraded_Error").await;

    scene.dirty(1).await;
    scene.until(PROGRESSING, "cleanup-db-dc-r-1").await;
    scene.finish(1).await;
    scene.until_cleaned(1, "new").await;
    assert_eq!(scene.condition(DEGRADED).await, degraded);
}

#[tokio::test]
async fn a_new_image_restarts_nothing_and_a_new_job_waits_for_the_old_pod() {
    let scene = Scene::new(1).await;
    scene.dirty(0).await;
    let operator = scene.installed.spawn();
    let first = scene.job(0).await;
    let pod = scene.namespace.pod(&running_pod(&scene.namespace, &scene.job_name(0)).await);
    pod.linger().await.unwrap();
    operator.kill().unwrap();
    let _operator = scene.installed.spawn_with(|command| {
        command.arg("--job-image=next");
    });
    // Each of these answers proves a sync by the new operator.
    let synced = async || {
        scene.annotate(0, json!({CURRENT: ""})).await;
        scene.until(PROGRESSING, "UnexpectedServiceState").await;
        scene.annotate(0, json!({CURRENT: "new"})).await;
        scene.until(PROGRESSING, "WaitingForJobCompletion").await;
        let job = scene.job(0).await;
        assert_eq!(job["metadata"]["uid"], first["metadata"]["uid"]);
        job["metadata"]["deletionTimestamp"].is_string()
    };
    assert!(!synced().await);

    scene.annotate(0, json!({CURRENT: "old"})).await;
    scene.until(PROGRESSING, "AsExpected").await;
    assert!(synced().await);
    pod.release().await.unwrap();
    let second = scene.job_after(0, &first).await;
    assert_eq!(second["spec"]["template"]["spec"]["containers"][0]["image"], "next");
}

#[tokio::test]
async fn a_leftover_job_for_an_unknown_ring_finishes_and_proves_nothing() {
    let scene = Scene::new(1).await;
    plant(&scene, &scene.job_name(0), "Cleanup", true).await;
    let leftover = scene.job(0).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    scene.until(PROGRESSING, "WaitingForJobCompletion").await;
    scene.finish(0).await;
    scene.job_after(0, &leftover).await;
    scene.until_cleaned(0, "old").await;
    scene.finish(0).await;
    scene.until_cleaned(0, "new").await;
}

#[tokio::test]
async fn pruning_spares_the_clusters_other_jobs() {
    let scene = Scene::new(1).await;
    plant(&scene, "repair", "Repair", true).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    scene.finish(0).await;
    scene.until_jobs(&["repair"]).await;
}

#[tokio::test]
async fn long_names_and_many_members_stay_within_the_apis_limits() {
    let scene = Scene::of(manifest(&"n".repeat(53), 400, json!({}))).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    assert_eq!(scene.job(0).await["metadata"]["name"].as_str().unwrap().len(), 63);
    let condition = scene.until(PROGRESSING, "Truncated").await;
    assert!(condition["reason"].as_str().unwrap().len() <= 1024);
    assert_eq!(condition["message"].as_str().unwrap().len(), 32768);
    scene.finish(0).await;
    scene.until_cleaned(0, "new").await;
}
