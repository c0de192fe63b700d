//! What is off until a flag allows it.

use k8s_openapi::api::rbac::v1::Role;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::{Phase, annotations};
use serde_json::json;

use super::scene::{PROGRAM, Scene, get};
use crate::harness::waits_for;

async fn granted(scene: &Scene, resource: &str) -> bool {
    let role = scene.namespace.api::<Role>().get(PROGRAM).await.unwrap();
    role.rules
        .into_iter()
        .flatten()
        .flat_map(|rule| rule.resources)
        .flatten()
        .any(|name| name == resource)
}

#[tokio::test]
async fn exec_and_jobs_are_refused_and_not_granted_without_their_flags() {
    let (plain, open) = tokio::join!(
        Scene::new(1, &[]),
        Scene::new(0, &["--allow-exec", "--allow-jobs", "--pod-proxy"])
    );
    for resource in ["pods/exec", "jobs", "pods/log", "pods/proxy"] {
        assert!(!granted(&plain, resource).await && granted(&open, resource).await, "{resource}");
    }
    assert!(!granted(&open, "secrets").await);

    let _operator = plain.operator();
    let (exec, job) = (json!({"exec": {"command": ["id"]}}), json!({"job": {"template": {}}}));
    for (name, spec, flag) in [
        ("exec", json!({"jobs": [get("/first"), exec]}), "--allow-exec"),
        ("step", json!({"jobs": [{"steps": [get("/first"), job]}]}), "--allow-jobs"),
        ("gate", json!({"gate": exec, "jobs": [get("/first")]}), "--allow-exec"),
    ] {
        let message = plain.run(name, spec, Phase::Failed).await;
        assert!(message.contains(flag), "{message}");
    }
    assert_eq!(plain.web.lines(), [""; 0]);
}

#[tokio::test]
async fn an_edited_ledger_cannot_turn_exec_on() {
    let scene = Scene::new(2, &[]).await;
    let operator = scene.operator();
    scene.submit("t", json!({"jobs": [get("/a")], "pauseBetweenPods": "1h"})).await;
    scene.until("t", |status| waits_for(status, "PauseBetweenPods")).await;
    operator.kill().unwrap();

    let ledger = scene.tasks.get("t").await.unwrap().annotations()[annotations::LEDGER].clone();
    let mut ledger: serde_json::Value = serde_json::from_str(&ledger).unwrap();
    *ledger.pointer_mut("/run/plan/jobs/0/args/steps/0").unwrap() =
        json!({"exec": {"command": ["id"]}});
    let patch = json!({
        "metadata": {"annotations": {annotations::LEDGER: ledger.to_string()}},
        "spec": {"pauseBetweenPods": null},
    });
    scene.tasks.patch("t", &Default::default(), &Patch::Merge(patch)).await.unwrap();
    let _operator = scene.operator();
    assert!(scene.ends("t", Phase::Failed).await.contains("--allow-exec"));
}
