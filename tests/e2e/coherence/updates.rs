//! Edits while a Job runs.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::rbac::v1::Role;
use kube::api::Patch;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::scene::{Scene, condition};
use crate::harness::Web;

#[tokio::test]
async fn fields_of_the_job_alone_are_applied_and_removed_and_foreign_ones_stay() {
    let scene = Scene::new().await;
    scene.submit(json!({})).await;
    scene.phase("Ready").await;
    let foreign = Patch::Merge(json!({"metadata": {"annotations": {"team": "db"}}}));
    let first =
        scene.namespace.api::<Job>().patch("job", &Default::default(), &foreign).await.unwrap();

    scene.edit(json!({"suspend": true, "backoffLimit": 2})).await;
    scene.until(|status| status["phase"] == "RollingUpgrade" && status["active"] == 0).await;
    assert_eq!(scene.job().await.unwrap()["spec"]["backoffLimit"], 2);
    // Upstream's store forgets what was applied after one more pass.
    scene.sync().await;
    scene.edit(json!({"suspend": null, "backoffLimit": null})).await;
    let status = scene.phase("Ready").await;
    let job = scene.job().await.unwrap();
    assert_eq!((&job["spec"]["suspend"], &job["spec"]["backoffLimit"]), (&json!(false), &json!(6)));
    assert_eq!(job["metadata"]["annotations"]["team"], "db");
    assert_eq!(job["metadata"]["uid"], json!(first.uid()));
    assert_eq!(job["metadata"]["labels"]["coherence-hash"], status["hash"]);
}

#[tokio::test]
async fn an_immutable_field_is_rejected_but_neither_env_order_nor_a_default_image_is_a_change() {
    let mut scene = Scene::new().await;
    let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "2"}));
    scene.submit(json!({"env": [a, b]})).await;
    scene.phase("Ready").await;
    let before = scene.job().await.unwrap();
    scene.edit(json!({"env": [a]})).await;
    let status = scene.phase("Failed").await;
    assert!(condition(&status, "Failed")["message"].as_str().unwrap().contains("immutable"));

    scene.restart(&["--coherence-image=newer"]);
    scene.edit(json!({"env": [b, a]})).await;
    assert_eq!(condition(&scene.phase("Ready").await, "Failed")["status"], "False");
    let after = scene.job().await.unwrap();
    assert_eq!(
        (&after["spec"], &after["metadata"]["uid"]),
        (&before["spec"], &before["metadata"]["uid"])
    );
}

#[tokio::test]
async fn a_refused_deletion_is_reported() {
    let scene = Scene::new().await;
    scene.submit(json!({})).await;
    scene.phase("Ready").await;
    let roles = scene.namespace.api::<Role>();
    let mut role = roles.get("coherence-operator").await.unwrap();
    role.rules.iter_mut().flatten().for_each(|rule| rule.verbs.retain(|verb| verb != "delete"));
    role.rules.iter_mut().for_each(|rules| rules.retain(|rule| !rule.verbs.is_empty()));
    roles.replace("coherence-operator", &Default::default(), &role).await.unwrap();
    scene.sync().await;
    scene.edit(json!({"replicas": 0})).await;
    let status = scene.phase("Failed").await;
    assert!(condition(&status, "Failed")["message"].as_str().unwrap().contains("forbidden"));
}

#[tokio::test]
async fn a_job_that_upstream_made_is_taken_over_and_not_run_again() {
    let (mut scene, web) = (Scene::new().await, Web::start().await);
    let action = json!({"httpGet": {"port": web.port}, "timeoutSeconds": 30});
    scene.submit(json!({"startQuorum": [{"deployment": "absent"}], "readyAction": action})).await;
    scene.phase("Waiting").await;
    let api = scene.api("CoherenceJob");
    let owner = api.get("job").await.unwrap();
    let job = json!({
        "metadata": {
            "name": "job",
            "labels": {"coherence-hash": "7d9f6c5b4"},
            "ownerReferences": [{
                "apiVersion": "coherence.oracle.com/v1", "kind": "CoherenceJob", "name": "job",
                "uid": owner.meta().uid, "controller": true,
            }],
        },
        "spec": {"template": {
            "metadata": {"labels": {"coherenceComponent": "coherencePod"}},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "coherence", "image": "old"}]},
        }},
    });
    let job = serde_json::from_value::<Job>(job).unwrap();
    let job = scene.namespace.api().create(&Default::default(), &job).await.unwrap();
    // The quorum stays unmet, since it is for creation only.
    scene.restart(&[]);
    scene.until(|status| status["phase"] == "Ready" && status["actionsExecuted"] == true).await;
    assert_eq!(web.lines(), ["GET /"]);
    scene.exit_all(0).await;
    scene.phase("Completed").await;
    scene.sync().await;
    assert_eq!(scene.job().await.unwrap()["metadata"]["uid"], json!(job.uid()));
}
