//! What a pod says reaches only those who may hear it, and stays text.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, GroupVersionKind};
use kube::{Discovery, ResourceExt};
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::json;

use super::fixtures::{echo, merge};
use super::site::{User, annotating};
use crate::harness::{example, waits_for};
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::{PROGRAM, Scene, get};

/// Every object of the namespace that `user` can list.
async fn readable_by(user: &User) -> String {
    let mut all = Vec::new();
    let discovery = Discovery::new(user.client.clone()).run_aggregated().await.unwrap();
    for (kind, _) in discovery.groups().flat_map(|group| group.recommended_resources()) {
        all.extend(user.api(&kind).list(&Default::default()).await.into_iter().flatten());
    }
    json!(all).to_string()
}

#[tokio::test]
async fn the_role_view_reads_no_output_and_no_input() {
    let (scene, cluster) = (Scene::new(1, &[]).await, Cluster::shared().await.unwrap());
    let printed = example(cluster, PROGRAM).arg("manifests").output().unwrap().stdout;
    let roles = GroupVersionKind::gvk("rbac.authorization.k8s.io", "v1", "ClusterRole");
    let roles = kube::Api::all_with(scene.namespace.client(), &ApiResource::from_gvk(&roles));
    for role in serde_saphyr::from_slice_multiple::<kube::api::DynamicObject>(&printed).unwrap() {
        if role.types.as_ref().unwrap().kind == "ClusterRole" && !role.labels().is_empty() {
            roles.create(&Default::default(), &role).await.unwrap();
        }
    }
    let operator = scene.operator();
    scene.run("good", json!({"jobs": [echo(200, "private-1")]}), Phase::Succeeded).await;
    let message = scene.run("bad", json!({"jobs": [echo(500, "private-2")]}), Phase::Failed).await;
    assert!(message.contains("private-2"), "{message}");
    scene.submit("shut", json!({"gate": echo(503, "private-3"), "jobs": [get("/")]})).await;
    scene.until("shut", |status| waits_for(status, "GateClosed")).await;

    let (view, edit) =
        (User::built_in(&scene.namespace, "view"), User::built_in(&scene.namespace, "edit"));
    let (view, edit) = tokio::join!(view, edit);
    let plugin = edit.plugin(&scene.namespace).await;
    let logs =
        || async { Some(plugin.ask("logs good").await).filter(|it| it.out.contains("private-1")) };
    eventually("an editor to read the output", logs).await.unwrap();
    let seen = || async { Some(readable_by(&view).await).filter(|it| it.contains("GateClosed")) };
    let seen = eventually("the events", seen).await.unwrap() + &operator.log().unwrap();
    assert!(seen.contains("500 Internal Server Error") && !seen.contains("private-"), "{seen}");
}

#[tokio::test]
async fn output_that_is_in_a_config_map_still_shows() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    let mut quiet = get("/a");
    quiet["discardOutput"] = json!(true);
    scene.run("t", json!({"jobs": [quiet, get("/new")]}), Phase::Succeeded).await;
    let task = scene.tasks.get("t").await.unwrap();
    // As in a ledger that was migrated.
    let mut ledger: serde_json::Value =
        serde_json::from_str(&task.annotations()["kube-tasks.io/ledger"]).unwrap();
    ledger["run"]["plan"]["workloads"] = json!([]);
    merge(&scene.tasks, "t", annotating(json!({"ledger": ledger.to_string()}))).await;
    let uid = task.uid().unwrap();
    let map: ConfigMap = serde_json::from_value(json!({
        "metadata": {"name": format!("task-output-{uid}-0"), "labels": {"kube-tasks.io/output-of": uid}},
        "data": {"0.db-0.stdout": "this is old", "1.db-0.stdout": "this is outdated"},
    }))
    .unwrap();
    scene.namespace.api().create(&Default::default(), &map).await.unwrap();
    let logs = Plugin::shared(&scene.namespace).await.ok("logs t").await;
    assert_eq!(
        ["old", "new", "outdated"].map(|it| logs.contains(it)),
        [true, true, false],
        "{logs}"
    );
}

#[tokio::test]
async fn the_value_of_a_secret_is_blanked_whichever_step_repeats_it() {
    let scene = Scene::new(1, &["--allow-secrets"]).await;
    scene.set_secret("hunter2/\"x\n").await;
    let (operator, plugin) = (scene.operator(), Plugin::shared(&scene.namespace).await);
    let mut signed = echo(401, "no token");
    signed["http"]["headersFrom"] =
        json!({"Authorization": {"scheme": "Bearer", "secret": "db", "key": "token"}});
    let message = scene.run("own", json!({"jobs": [signed]}), Phase::Failed).await;
    let logs = plugin.ok("logs own").await;
    assert!(logs.contains("no token Bearer ***") && !logs.contains("hunter"), "{logs}");
    assert!(message.contains("no token Bearer ***"), "{message}");

    // The pod tells in a later job what an earlier one has given it.
    signed["http"]["path"] = json!("/a");
    let told = json!({"http": {"port": "admin", "path": "/recall"}});
    let message = scene.run("later", json!({"jobs": [signed, told]}), Phase::Failed).await;
    let logs = plugin.ok("logs later").await;
    assert!(logs.contains(r#""Bearer ***" hun"#) && message.contains("***"), "{logs}{message}");
    scene.submit("gate", json!({"gate": told, "jobs": [signed]})).await;
    scene.until("gate", |status| waits_for(status, "GateClosed")).await;
    assert!(!scene.traces(&operator).await.contains("hunter"));
}

#[tokio::test]
async fn a_line_break_in_an_answer_forges_no_line_of_the_log() {
    let scene = Scene::new(1, &[]).await;
    let operator = scene.operator();
    let forged = echo(500, "oops\n2027-01-01T00:00:00Z  INFO forged\r\u{1b}[2J\u{2028}”\nforged");
    scene.run("t", json!({"jobs": [forged]}), Phase::Failed).await;
    let logged = || async { Some(operator.log().unwrap()).filter(|it| it.contains("WorkFailed")) };
    let log = eventually("the end", logged).await.unwrap();
    let is_own =
        |line: &str| line.contains("kube_tasks") && !line.starts_with("2027-01-01T00:00:00Z");
    assert!(log.lines().all(is_own), "{log}");
}
