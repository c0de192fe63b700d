//! What is off until a flag allows it.

use k8s_openapi::api::rbac::v1::Role;
use kube::api::Patch;
use kube_tasks::Phase;
use kube_tasks_testkit::Cluster;
use serde_json::json;

use super::scene::{PROGRAM, Scene, get};
use crate::harness::{Installed, waits_for};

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
async fn a_task_under_way_loses_what_a_new_operator_no_longer_allows() {
    let scene = Scene::new(2, &[]).await;
    let secrets = Installed::with_flags(
        Cluster::shared().await.unwrap(),
        &scene.namespace,
        PROGRAM,
        &["--allow-secrets"],
    );
    let operator = secrets.await.spawn();
    scene.set_secret("hunter2").await;
    let mut job = get("/a");
    job["http"]["headersFrom"] = json!({"Token": {"secret": "db", "key": "token"}});
    scene.submit("t", json!({"jobs": [job], "pauseBetweenPods": "1h"})).await;
    scene.until("t", |status| waits_for(status, "PauseBetweenPods")).await;
    operator.kill().unwrap();

    let patch = Patch::Merge(json!({"spec": {"pauseBetweenPods": null}}));
    scene.tasks.patch("t", &Default::default(), &patch).await.unwrap();
    let _operator = scene.operator();
    assert!(scene.ends("t", Phase::Failed).await.contains("--allow-secrets"));
    assert_eq!(scene.web.lines(), ["GET /a"]);
}
