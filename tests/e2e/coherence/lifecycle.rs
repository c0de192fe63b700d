//! From the quorum to the end of a run.

use k8s_openapi::api::events::v1::Event;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::scene::{Scene, condition};

#[tokio::test]
async fn a_run_has_upstreams_labels_and_status_and_its_ttl_does_not_repeat_it() {
    let mut scene = Scene::new().await;
    let spec = json!({"replicas": 2, "syncCompletionsToReplicas": true, "cluster": "c", "ttlSecondsAfterFinished": 0});
    scene.submit(spec).await;
    let mut status = scene.phase("Ready").await;
    let hash =
        scene.api("CoherenceJob").get("job").await.unwrap().labels()["coherence-hash"].clone();
    status.as_object_mut().unwrap().remove("conditions");
    let expected = json!({
        "phase": "Ready", "type": "Job", "coherenceCluster": "c", "role": "job", "hash": hash,
        "selector": "coherenceCluster=c,coherenceDeployment=job", "actionsExecuted": false,
        "replicas": 2, "currentReplicas": 2, "readyReplicas": 2, "active": 2, "succeeded": 0, "failed": 0,
    });
    assert_eq!(status, expected);
    let job = scene.job().await.unwrap();
    let labels = [
        "coherenceDeployment",
        "coherenceCluster",
        "coherenceRole",
        "coherenceComponent",
        "coherence-hash",
    ];
    assert_eq!(
        labels.map(|key| &job["metadata"]["labels"][key]),
        ["job", "c", "job", "coherence", &hash]
    );
    assert_eq!(
        ["parallelism", "completions", "backoffLimit"].map(|key| &job["spec"][key]),
        [2, 2, 6]
    );

    scene.exit_all(0).await;
    scene.until_no_job().await;
    scene.restart(&[]);
    scene.sync().await;
    let status = scene.phase("Completed").await;
    assert_eq!(scene.job().await, None);
    let types = ["Initialized", "Created", "Ready", "Completed"];
    assert_eq!(
        types.map(|type_| &condition(&status, type_)["status"]),
        ["True", "True", "False", "True"]
    );
}

#[tokio::test]
async fn a_failed_job_is_recognised() {
    let scene = Scene::new().await;
    scene.submit(json!({"backoffLimit": 0})).await;
    scene.phase("Ready").await;
    scene.exit_all(1).await;
    let status = scene.phase("Failed").await;
    assert_eq!(condition(&status, "Failed")["reason"], "BackoffLimitExceeded");
    assert_eq!(status["failed"], 1);
}

#[tokio::test]
async fn the_quorum_names_every_failure_and_a_pod_count_suffices() {
    let scene = Scene::new().await;
    let report = async |name, status| {
        let patch = Patch::Merge(json!({ "status": status }));
        scene.api("Coherence").patch_status(name, &Default::default(), &patch).await.unwrap();
    };
    scene.create("Coherence", "data", json!({})).await;
    report("data", json!({"phase": "Scaling", "readyReplicas": 1})).await;
    let quorum = json!([{"deployment": "data", "podCount": 2}, {"deployment": "proxy"}]);
    let elsewhere = json!({"deployment": "far", "namespace": "default"});
    scene.submit(json!({"startQuorum": [quorum[0], quorum[1], elsewhere]})).await;
    let status = scene.phase("Waiting").await;
    let waiting = condition(&status, "Waiting");
    let message = waiting["message"].as_str().unwrap();
    for problem in
        ["data has 1 of 2 pods Ready", "proxy does not exist", "default/far cannot be read"]
    {
        assert!(message.contains(problem), "{message}");
    }
    assert_eq!(waiting["reason"], "StatusQuorum");
    let events = scene.namespace.api::<Event>();
    let told = |event: &Event| {
        event.reason.as_deref() == Some("Waiting") && event.note.as_deref() == Some(message)
    };
    let event = || async { events.list(&Default::default()).await.unwrap().into_iter().find(told) };
    eventually("the event", event).await.unwrap();

    scene.edit(json!({ "startQuorum": quorum })).await;
    report("data", json!({"readyReplicas": 2})).await;
    scene.create("Coherence", "proxy", json!({})).await;
    let only_proxy = format!("deployment {}/proxy is not Ready", scene.namespace.name());
    scene.until(|status| condition(status, "Waiting")["message"] == *only_proxy).await;
    assert_eq!(scene.job().await, None);
    report("proxy", json!({"phase": "Ready"})).await;
    assert_eq!(condition(&scene.phase("Ready").await, "Waiting")["status"], "False");

    // The quorum is for creation only.
    report("proxy", json!({"phase": "Stopped"})).await;
    scene.edit(json!({"replicas": 2})).await;
    scene.until(|status| status["readyReplicas"] == 2).await;
}

#[tokio::test]
async fn scaling_to_zero_deletes_even_a_finished_job_and_scaling_up_is_a_new_run() {
    let scene = Scene::new().await;
    let scale = async |replicas: i32| {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        scene.api("CoherenceJob").patch_scale("job", &Default::default(), &patch).await.unwrap();
    };
    scene.submit(json!({})).await;
    let mut uids = Vec::new();
    for end in ["Stopped", "Completed"] {
        scene.phase("Ready").await;
        uids.push(scene.job().await.unwrap()["metadata"]["uid"].clone());
        if end == "Completed" {
            scene.exit_all(0).await;
            scene.phase(end).await;
        }
        scale(0).await;
        scene.until_no_job().await;
        scene.until(|status| status["phase"] == end && status["currentReplicas"] == 0).await;
        scale(1).await;
    }
    scene.phase("Ready").await;
    assert!(uids[0] != uids[1] && !uids.contains(&scene.job().await.unwrap()["metadata"]["uid"]));
}
