//! Installing and removing the operator.

use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::plugin::{Plugin, Said, has_row};
use crate::harness::example;
use crate::podtask::scene::{PROGRAM, Scene, get};

#[tokio::test]
async fn release_frees_the_tasks_that_hold_up_an_uninstall() {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    let scene = Scene::on(&cluster, &[]).await;
    scene.namespace.stateful_set("db", 2).port("admin", scene.web.port).create().await.unwrap();
    let plugin = Plugin::new(&cluster, &scene.namespace);
    let orphan = async |name: &str| {
        let (operator, before) = (scene.operator(), scene.web.lines().len());
        scene.submit(name, json!({"jobs": [get("/hang")]})).await;
        eventually("the call", || async { scene.web.lines().get(before).cloned() }).await.unwrap();
        operator.kill().unwrap();
    };
    orphan("kept").await;
    has_row(
        &plugin.ok("release podtask/kept").await,
        "released; work may go on, and nothing will be cleaned up, on db-0",
    );
    let operator = scene.operator();
    scene.ends("kept", Phase::Cancelled).await;
    operator.kill().unwrap();
    assert_eq!(scene.web.lines().len(), 1);

    orphan("stuck").await;
    let (crds, name) =
        (Api::<CustomResourceDefinition>::all(cluster.client().unwrap()), "podtasks.kube-tasks.io");
    crds.delete(name, &Default::default()).await.unwrap();
    let held = || async { scene.tasks.get("stuck").await.unwrap().metadata.deletion_timestamp };
    eventually("the deletion to begin", held).await.unwrap();
    has_row(&plugin.ok("release podtasks -A").await, "podtask/stuck in");
    let gone = || async { crds.get_opt(name).await.unwrap().is_none().then_some(()) };
    eventually("the CRD to go", gone).await.unwrap();
}

#[tokio::test]
async fn manifests_suit_ipv6_and_assigned_users_and_aggregate_on_request() {
    let cluster = Cluster::shared().await.unwrap();
    let ask = async |program, line: &str| {
        let mut command = example(cluster, program);
        command.args(line.split(' '));
        Said::by(command).await.out
    };
    for (flags, user, roles) in [
        ("", json!(65532), &["edit get podtasks", "edit get taskoutputs"][..]),
        (" -n a", json!(65532), &[]),
        (
            " -n a --assigned-user --aggregate-to view,edit",
            Value::Null,
            &["view get podtasks", "edit create podtasks", "edit get taskoutputs"],
        ),
    ] {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&ask(PROGRAM, &format!("manifests{flags}")).await).unwrap();
        let container = &objects.last().unwrap()["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(
            (&container["args"][0], &container["securityContext"]["runAsUser"]),
            (&json!("--listen=:8080"), &user)
        );
        let cluster_roles = objects.iter().filter(|it| it["kind"] == "ClusterRole");
        let aggregated = cluster_roles.filter(|it| it["metadata"]["labels"].is_object());
        let grant = |role: &Value| {
            let role: ClusterRole = serde_json::from_value(role.clone()).unwrap();
            let (label, rule) =
                (role.metadata.labels.unwrap().pop_first(), role.rules.unwrap().remove(0));
            let to = label.unwrap().0.replace("rbac.authorization.k8s.io/aggregate-to-", "");
            format!("{to} {} {}", rule.verbs[0], rule.resources.unwrap()[0])
        };
        assert_eq!(Vec::from_iter(aggregated.map(grant)), roles);
    }
    for program in [PROGRAM, "cassandra-operator", "etcd-operator", "scylla-operator"] {
        let version = ask(program, "--version").await;
        assert!(
            version.starts_with(program) && version.contains(env!("CARGO_PKG_VERSION")),
            "{version}"
        );
    }
}
