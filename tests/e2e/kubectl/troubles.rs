//! What is missing gets one line that says what to do.

use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Fault, Signal, Verb};
use serde_json::json;
use tokio::sync::Notify;

use super::plugin::{Plugin, exit_code, prints};
use crate::harness::ELECTION;
use crate::podtask::scene::{Scene, get};
use crate::podtask::schedule;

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
    plugin.refuses("run sts/db --name t --restart --detach --operator-timeout=1s", remedy).await;
    assert!(plugin.ask("list --operator-timeout=0s").await.err.contains(remedy));
}

#[tokio::test]
async fn a_task_that_no_operator_picks_up_is_withdrawn() {
    let scene = Scene::new(1, &[]).await;
    let plugin = Plugin::shared(&scene.namespace).await;
    let spec = json!({"schedule": "@daily", "suspend": true, "template": {"jobs": [get("/s")]}});
    schedule::submit(&scene, spec).await.unwrap();
    for line in ["run sts/db --http admin/late", "trigger s"] {
        plugin.refuses(&format!("{line} --operator-timeout=1s"), "withdrawn").await;
    }
    let impatient = plugin.spawn("run sts/db --http admin/interrupted");
    prints(&impatient, "created").await;
    impatient.signal(Signal::Int).unwrap();
    assert_eq!(exit_code(&impatient).await, Some(130));
    assert!(scene.tasks.list(&Default::default()).await.unwrap().items.is_empty());

    let detached = "run sts/db --name t --http admin/kept --detach --operator-timeout=1s";
    plugin.refuses(detached, "stays").await;
    let _operator = scene.operator();
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.lines(), ["GET /kept"]);
}

#[tokio::test]
async fn a_task_that_is_picked_up_just_before_its_withdrawal_is_followed() {
    let scene = Scene::new(1, &[]).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let (deleting, ended) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (deleting.clone(), ended.clone());
    proxy.intercept(move |request| {
        if request.verb != Verb::Delete {
            return Fault::pass();
        }
        let (deleting, ended) = signals.clone();
        Fault::pass().before(async move {
            deleting.notify_one();
            ended.notified().await;
        })
    });
    let plugin = Plugin::shared(&scene.namespace).await.through(proxy.kubeconfig());
    let run = plugin
        .spawn("run sts/db --name t --http admin/a --operator-timeout=1s --request-timeout=0");
    tokio::time::timeout(Duration::from_mins(1), deleting.notified()).await.unwrap();
    let _operator = scene.operator();
    scene.ends("t", Phase::Succeeded).await;
    ended.notify_one();
    assert_eq!(exit_code(&run).await, Some(0));
    scene.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn an_empty_argument_never_stands_for_all_or_for_a_default() {
    let scene = Scene::new(1, &[]).await;
    let (plugin, _operator) = (Plugin::shared(&scene.namespace).await, scene.operator());
    let flags = [
        "zones",
        "pods",
        "namespace",
        "context",
        "as",
        "gate-exec",
        "finally",
        "zone-label",
        "name",
    ];
    for flag in flags {
        let line = format!("run sts/db --http admin/a --{flag}=");
        plugin.refuses(&line, &format!("--{flag} is empty")).await;
    }
    plugin.refuses("run sts/db --http admin/a --pods db-0,", "--pods is empty").await;
    plugin.refuses("list -l=", "--selector is empty").await;
    plugin.refuses("release ", "TASKS is empty").await;
    assert!(scene.web.lines().is_empty());
    plugin.ok("run sts/db --http admin/a --data=").await;
    assert_eq!(scene.web.lines(), ["POST /a"]);
}

#[tokio::test]
async fn release_goes_on_past_a_task_that_it_cannot_free() {
    let scene = Scene::new(0, &[]).await;
    let held = Patch::Merge(json!({"metadata": {"finalizers": ["kube-tasks.io/work-in-flight"]}}));
    for name in ["a", "b"] {
        scene.submit(name, json!({"jobs": [get("/")]})).await;
        scene.tasks.patch(name, &Default::default(), &held).await.unwrap();
    }
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    proxy.intercept(|request| match request.is_write() && request.uri.contains("/podtasks/a") {
        true => Fault::refuse(403),
        false => Fault::pass(),
    });
    let plugin = Plugin::shared(&scene.namespace).await.through(proxy.kubeconfig());
    let said = plugin.ask("release podtasks").await;
    assert_eq!(scene.tasks.get("b").await.unwrap().metadata.finalizers, None);
    assert!(said.code == 2 && said.err.contains("podtask/a"), "{said:#?}");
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
