//! The policy lets ordinary use through.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::json;

use super::fixtures::{awaits, created, merge, remove, runbook, schedules, stop};
use super::site::{Site, User, annotating, kind, schedule, task};
use crate::harness::Installed;
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::get;

#[tokio::test]
async fn an_administrators_approval_does_not_get_the_last_persons_name() {
    let site = Site::new(1, &[], &[]).await;
    let _operator = site.operator();
    site.submit("t", json!({"jobs": [stop("one"), stop("two")]})).await;
    let alice = site.user("alice", &["get,list,watch,patch podtasks"]).await;
    awaits(&site, "t", "one").await;
    alice.plugin(&site.namespace).await.ok("approve podtask/t").await;
    awaits(&site, "t", "two").await;
    merge(&site.tasks, "t", annotating(json!({"approve": "one,two"}))).await;
    site.ends("t", Phase::Succeeded).await;
    let history = Plugin::shared(&site.namespace).await.ok("history t").await;
    assert!(!history.contains(&format!("approve=one,two, by {}", alice.name)), "{history}");
}

#[tokio::test]
async fn the_policies_have_no_type_warnings() {
    let site = Site::new(0, &[], &[]).await;
    let cluster = Cluster::shared().await.unwrap();
    Installed::with_options(cluster, &site.namespace, "postgres-operator", &[], &[]).await;
    let api = Api::<ValidatingAdmissionPolicy>::all(site.namespace.client());
    let checked = || async {
        let all = api.list(&Default::default()).await.unwrap().into_iter();
        let ours = all.filter(|it| it.name_any().contains(&format!("{}.", site.namespace.name())));
        ours.map(|it| Some((it.name_any(), it.status?.type_checking?))).collect::<Option<Vec<_>>>()
    };
    let all = eventually("the type check", checked).await.unwrap();
    let is_clean = all.iter().all(|it| it.1.expression_warnings.is_none());
    assert!(all.len() > 2 && is_clean, "{all:#?}");
}

#[tokio::test]
async fn an_editor_can_remove_the_annotation_that_holds_a_run() {
    let cluster = Cluster::shared().await.unwrap();
    let namespace = cluster.namespace("leases").await.unwrap();
    Installed::with_options(cluster, &namespace, "postgres-operator", &[], &[]).await;
    let (user, kind) =
        (User::built_in(&namespace, "admin").await, ApiResource::erase::<Lease>(&()));
    let mut run = DynamicObject::new("run", &kind);
    let label = ("kube-tasks.io/run-of", "postgreses.postgres.kube-tasks.io");
    run.labels_mut().insert(label.0.into(), label.1.into());
    eventually("the policy", || async { user.try_out(&run).await.err() }).await.unwrap();
    run.annotations_mut().insert("kube-tasks.io/policy".into(), "{}".into());
    let leases = Api::default_namespaced_with(namespace.client(), &kind);
    leases.create(&Default::default(), &run).await.unwrap();
    user.patch(&kind, "run", annotating(json!({"policy": null}))).await.unwrap();
}

#[tokio::test]
async fn a_retry_with_canary_approval_and_cleanup_survives_restarts() {
    let site = Site::new(3, &[], &[]).await;
    let operator = site.operator();
    let rights = ["create,get,list,watch,patch,delete podtasks", "get pods/proxy"];
    let user = site.user("user", &rights).await;
    let plugin = user.plugin(&site.namespace).await;
    let mut second = stop("two");
    second["http"]["path"] = json!("/500");
    second["finally"] = json!([get("/undo")]);
    second["pods"] = json!({"names": ["db-2", "db-0"]});
    let spec = json!({"jobs": [get("/a"), get("/a"), second, get("/c"), stop("last")], "canary": {"pods": 1}});
    user.create(&task("t", spec)).await.unwrap();
    awaits(&site, "t", "two").await;
    plugin.ok("approve podtask/t").await;
    site.ends("t", Phase::Failed).await;
    let said = plugin.ok("retry podtask/t --unfinished --detach").await;
    let name = created(&said);
    awaits(&site, name, "two").await;
    operator.kill().unwrap();
    plugin.ok(&format!("skip podtask/{name} db-2 db-0")).await;
    merge(&site.tasks, name, annotating(json!({"approve": "two,last"}))).await;
    let _operator = site.operator();
    site.ends(name, Phase::Succeeded).await;
}

#[tokio::test]
async fn an_author_applies_again_and_the_collector_orphans_and_deletes() {
    let site = Site::new(1, &[], &[]).await;
    let _operator = site.operator();
    let all = "create,get,list,watch,patch,update,delete";
    let rights =
        [&*format!("{all} podtasks"), &*format!("{all} podtaskschedules"), "get pods/proxy"]
            .map(str::to_owned);
    let user = site.user("user", &rights.each_ref().map(String::as_str)).await;
    let (tasks, api) = (user.api(&kind("PodTask")), user.api(&kind("PodTaskSchedule")));
    let (params, manifest) =
        (PatchParams::apply("gitops"), task("t", json!({"jobs": [get("/t")]})));
    for _ in 0..2 {
        tasks.patch("t", &params, &Patch::Apply(&manifest)).await.unwrap();
        api.patch("s", &params, &Patch::Apply(runbook())).await.unwrap();
        site.ends("t", Phase::Succeeded).await;
    }
    let plugin = user.plugin(&site.namespace).await;
    let said = plugin.ask("trigger s").await;
    assert_eq!(said.code, 0, "{said:?}");
    let mut replaced = runbook();
    replaced.metadata.resource_version = api.get("s").await.unwrap().resource_version();
    api.replace("s", &Default::default(), &replaced).await.unwrap();
    plugin.ok("trigger s").await;
    api.delete("s", &DeleteParams::orphan()).await.unwrap();
    let gone = || async { api.get_opt("s").await.unwrap().is_none().then_some(()) };
    eventually("the schedule to go", gone).await.unwrap();
    remove(&site, "t").await;
    assert_eq!(site.web.lines(), ["GET /t", "GET /a", "GET /a"]);
}

#[tokio::test]
async fn an_author_can_create_again_what_kubectl_get_has_printed() {
    let site = Site::new(1, &[], &[]).await;
    let _operator = site.operator();
    let rights = ["create,get,list,watch podtasks", "list taskoutputs", "get pods/proxy"];
    let user = site.user("user", &rights).await;
    user.plugin(&site.namespace).await.ok("run sts/db --name t --http admin/a").await;
    let mut saved = site.tasks.get("t").await.unwrap();
    remove(&site, "t").await;
    let annotations = saved.metadata.annotations.take();
    saved.metadata = ObjectMeta { name: Some("t".into()), annotations, ..Default::default() };
    super::site::refused(
        user.create(&saved).await,
        "history; leave it as it is, or on a copy leave it out",
    );
    saved.annotations_mut().remove("kube-tasks.io/history");
    user.create(&saved).await.unwrap();
    site.ends("t", Phase::Succeeded).await;
    assert_eq!(site.web.lines(), ["GET /a"]);
}

#[tokio::test]
async fn who_may_only_patch_cannot_change_a_tasks_schedule_or_owner() {
    let site = Site::new(1, &[], &[]).await;
    let _operator = site.operator();
    let mut often = schedule("s", json!({"jobs": [get("/hang")]}));
    often.data["spec"]["schedule"] = json!("*/2 * * * * *");
    schedules(&site).create(&Default::default(), &often).await.unwrap();
    let first = || async { site.tasks.list(&Default::default()).await.unwrap().items.pop() };
    let name = eventually("a tick", first).await.unwrap().name_any();
    let user = site.user("user", &["patch podtasks"]).await;
    let unlabel = json!({"metadata": {"labels": {"kube-tasks.io/schedule": null}}});
    let gone = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "0"});
    let disown = json!({"metadata": {"ownerReferences": [gone]}});
    let tasks = kind("PodTask");
    let verdicts =
        [user.patch(&tasks, &name, unlabel).await, user.patch(&tasks, &name, disown).await];
    assert!(verdicts.iter().all(Result::is_err), "{verdicts:?}");
}
