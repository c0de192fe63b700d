//! What is missing gets one line that says what to do.

use kube_tasks_testkit::{Cluster, Signal};

use super::plugin::{Plugin, exit_code, prints};
use crate::harness::ELECTION;
use crate::podtask::scene::Scene;

#[tokio::test]
async fn without_the_crd() {
    let cluster = Cluster::builder().start().await.unwrap();
    let namespace = cluster.namespace("bare").await.unwrap();
    namespace.stateful_set("db", 0).create().await.unwrap();
    let plugin = Plugin::new(&cluster, &namespace);
    for line in ["run sts/db -- id", "plan sts/db -- id", "list", "watch t", "pause podtask/t"] {
        plugin.refuses(line, "podtask-operator crds | kubectl apply").await;
    }
    plugin.refuses("watch cassandratask/t", "is its CRD installed?").await;
}

#[tokio::test]
async fn without_permission() {
    let (scene, cluster) = (Scene::new(1, &[]).await, Cluster::shared().await.unwrap());
    let nobody = cluster.service_account_kubeconfig(scene.namespace.name(), "nobody").await;
    let plugin = Plugin::shared(&scene.namespace).await.through(&nobody.unwrap());
    for (line, verb) in [("run sts/db --restart", "create"), ("list", "list"), ("pause t", "get")] {
        plugin.refuses(line, &format!("cannot {verb} resource \"podtasks\"")).await;
    }
    plugin.refuses("freeze sts/db", "ask an administrator").await;
}

#[tokio::test]
async fn without_an_operator() {
    let scene = Scene::new(1, &[]).await;
    let plugin = Plugin::shared(&scene.namespace).await;
    let remedy = "start podtask-operator";
    plugin.refuses("plan sts/db --restart --operator-timeout=1s", remedy).await;
    assert!(scene.tasks.list(&Default::default()).await.unwrap().items.is_empty());
    plugin.refuses("run sts/db --name t --restart --operator-timeout=1s", remedy).await;
    assert!(plugin.ask("list --operator-timeout=0s").await.err.contains(remedy));
}

#[tokio::test]
async fn with_an_operator_that_has_left() {
    let scene = Scene::new(2, &[]).await;
    let plugin = Plugin::shared(&scene.namespace).await;
    let operator = scene.installed.spawn_with(|command| {
        command.env_remove(ELECTION);
    });
    plugin.ok("run sts/db --name t --http admin/a --pause-between-pods 1h --detach").await;
    assert_eq!(plugin.ask("describe t").await.err, "");

    operator.signal(Signal::Term).unwrap();
    assert_eq!(exit_code(&operator).await, Some(0));
    let watch = plugin.spawn("watch t");
    assert!(plugin.ask("cancel t").await.err.contains("nobody holds the Lease"));
    prints(&watch, "the operator seems not to be running").await;

    let _operator = scene.operator();
    assert_eq!(exit_code(&watch).await, Some(3));
}
