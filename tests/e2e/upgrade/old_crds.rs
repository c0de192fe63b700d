//! An old CRD never takes a field from a new task in silence, and a new one keeps old tasks.

use kube::ResourceExt;
use kube::api::{Patch, PostParams};
use kube_tasks_testkit::{Cluster, Fault, Process, eventually};
use serde_json::json;

use super::recorder::{api, create};
use super::recording::{PODTASK, Recording};
use crate::harness::{Installed, Web, example, install_crds, printed_crds};
use crate::kubectl::plugin::{Plugin, prints};

#[tokio::test]
async fn cleanup_that_the_crd_would_prune_is_refused() {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    let is_of_tasks = |name: String| name == "podtasks.kube-tasks.io";
    let old = Recording::of("0.1.0").crds().into_iter().filter(|it| is_of_tasks(it.name_any()));
    let new = printed_crds(&cluster, PODTASK).into_iter().filter(|it| !is_of_tasks(it.name_any()));
    for crd in old.chain(new) {
        cluster.install_crd(crd).await.unwrap();
    }
    let (namespace, web) = (cluster.namespace("old").await.unwrap(), Web::start().await);
    namespace.stateful_set("db", 1).port("admin", web.port).create().await.unwrap();
    let _operator = Installed::new(&cluster, &namespace, PODTASK).await.spawn();

    let plugin = Plugin::new(&cluster, &namespace);
    let pruned = r#"unknown field "spec.jobs[0].finally""#;
    plugin.refuses("run sts/db --http admin/drain --finally-http admin/undrain", pruned).await;

    let get = |path| json!({"http": {"port": "admin", "path": path}});
    let mut job = get("/drain");
    job["finally"] = json!([get("/undrain")]);
    let template = json!({"target": {"kind": "StatefulSet", "name": "db"}, "jobs": [job]});
    let schedule = json!({"schedule": "* * * * * *", "template": template});
    create(&namespace, "kube-tasks.io", "PodTaskSchedule", "drain", schedule).await;
    let schedules = api(&namespace, "kube-tasks.io", "PodTaskSchedule").0;
    let says_why = || async {
        let status = schedules.get("drain").await.unwrap().data["status"].take();
        status["conditions"][0]["message"].as_str()?.contains(pruned).then_some(())
    };
    eventually("the schedule to name the field", says_why).await.unwrap();

    let tasks = api(&namespace, "kube-tasks.io", "PodTask").0.list(&Default::default()).await;
    assert!(tasks.unwrap().items.is_empty() && web.lines().is_empty());
}

#[tokio::test]
async fn the_warning_comes_even_if_the_schema_is_not_served_at_first() {
    let cluster = Cluster::builder().start().await.unwrap();
    for crd in Recording::of("0.1.0").crds() {
        cluster.install_crd(crd).await.unwrap();
    }
    let (proxy, mut refusals) = (cluster.proxy().await.unwrap(), vec![404, 500, 404, 404]);
    proxy.intercept(move |request| {
        let code = request.uri.starts_with("/openapi/").then(|| refusals.pop()).flatten();
        code.map_or_else(Fault::pass, Fault::refuse)
    });
    let mut command = example(&cluster, PODTASK);
    command.env("KUBECONFIG", proxy.kubeconfig());
    let operator = Process::spawn(&mut command, cluster.dir().join("podtask.log")).unwrap();
    for plural in ["podtasks", "podtaskschedules"] {
        prints(&operator, &format!("{plural}.kube-tasks.io is older than this operator")).await;
    }
}

#[tokio::test]
async fn a_stored_task_with_a_filter_that_is_now_refused_can_still_be_written() {
    let cluster = Cluster::builder().start().await.unwrap();
    for crd in Recording::of("0.2.0").crds() {
        cluster.install_crd(crd).await.unwrap();
    }
    let namespace = cluster.namespace("old").await.unwrap();
    let target = json!({"kind": "StatefulSet", "name": "db", "selector": {}});
    let job = json!({"restart": {}, "pods": {"selector": {}, "zones": [""]}});
    let spec = json!({"target": target, "jobs": [job]});
    create(&namespace, "kube-tasks.io", "PodTask", "t", spec.clone()).await;

    install_crds(&cluster, PODTASK).await;
    let (tasks, kind) = api(&namespace, "kube-tasks.io", "PodTask");
    let copy = kube::api::DynamicObject::new("copy", &kind).data(json!({"spec": spec}));
    let trial = PostParams { dry_run: true, ..Default::default() };
    eventually("the new CRD", || async { tasks.create(&trial, &copy).await.err() }).await.unwrap();
    let edit = json!({"metadata": {"annotations": {"a": "b"}}, "spec": {"maxInFlight": 2}});
    tasks.patch("t", &Default::default(), &Patch::Merge(edit)).await.unwrap();
    let status = Patch::Merge(json!({"status": {"phase": "Running"}}));
    tasks.patch_status("t", &Default::default(), &status).await.unwrap();
}
