//! A trigger runs once, under the name of whoever gave it.

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
use kube_tasks::Phase;
use kube_tasks::schedule::triggered_task;
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use super::fixtures::{appears, created, merge, remove, runbook, schedules};
use super::site::{Site, User, annotating, kind};
use crate::kubectl::plugin::{Plugin, exit_code};
use crate::podtask::scene::Scene;

const TRIGGER: &str = "kube-tasks.io/trigger";

/// A site whose runbook `s` Alice has triggered once.
async fn triggered_by_alice() -> (Site, kube_tasks_testkit::Process, User, String) {
    let site = Site::new(1, &[], &[]).await;
    let operator = site.operator();
    schedules(&site).create(&Default::default(), &runbook()).await.unwrap();
    let alice = site.user("alice", &["patch podtaskschedules"]).await;
    let name = created(&alice.plugin(&site.namespace).await.tells("trigger s").await).to_owned();
    site.ends(&name, Phase::Succeeded).await;
    (site, operator, alice, name)
}

#[tokio::test]
async fn an_administrators_trigger_does_not_get_the_last_persons_name() {
    let (site, _operator, alice, _) = triggered_by_alice().await;
    merge(&schedules(&site), "s", annotating(json!({"trigger": "1"}))).await;
    let task = appears(&site, &triggered_task("s", "1")).await;
    assert_ne!(task.annotations().get("kube-tasks.io/triggered-by"), Some(&alice.name));
}

#[tokio::test]
async fn the_documented_annotation_triggers_after_the_plugin_has() {
    let (site, _operator, _, _) = triggered_by_alice().await;
    let bob = site.user("bob", &["get,patch podtaskschedules"]).await;
    bob.patch(&kind("PodTaskSchedule"), "s", annotating(json!({"trigger": "1"}))).await.unwrap();
}

#[tokio::test]
async fn a_copy_of_a_suspended_schedule_under_another_name_runs_nothing() {
    let (site, _operator, _, _) = triggered_by_alice().await;
    let api = schedules(&site);
    let mut copy = api.get("s").await.unwrap();
    let annotations = copy.metadata.annotations.take();
    copy.metadata = ObjectMeta { name: Some("copy".into()), annotations, ..Default::default() };
    api.create(&Default::default(), &copy).await.unwrap();
    let served = || async {
        api.get("copy").await.unwrap().data["status"]["conditions"].is_array().then_some(())
    };
    eventually("the copy", served).await.unwrap();
    let tasks = site.tasks.list(&Default::default()).await.unwrap();
    let by = |it: &DynamicObject| it.annotations().get("kube-tasks.io/triggered-by").cloned();
    let all: Vec<_> = tasks.iter().map(|it| (it.name_any(), by(it))).collect();
    assert_eq!(all.len(), 1, "{all:?}");
}

#[tokio::test]
async fn a_re_apply_of_an_old_trigger_does_not_run_it_again() {
    let site = Site::new(1, &[], &[]).await;
    let (_operator, api, mut manifest) = (site.operator(), schedules(&site), runbook());
    manifest.annotations_mut().insert(TRIGGER.into(), "v1".into());
    let (params, patch) = (PatchParams::apply("gitops").force(), Patch::Apply(&manifest));
    api.patch("s", &params, &patch).await.unwrap();
    let first = triggered_task("s", "v1");
    appears(&site, &first).await;
    site.ends(&first, Phase::Succeeded).await;
    remove(&site, &first).await;
    let plugin = Plugin::shared(&site.namespace).await;
    plugin.tells("trigger s").await;

    let rights = ["create,get,patch podtaskschedules", "get pods/proxy"];
    let gitops = site.user("gitops", &rights).await.api(&kind("PodTaskSchedule"));
    let limited = gitops.patch("s", &params, &patch).await.map(drop).map_err(|it| it.to_string());
    api.patch("s", &params, &patch).await.unwrap();
    // It waits for the request before it.
    plugin.tells("trigger s").await;
    let again = site.tasks.get_opt(&first).await.unwrap().is_some();
    assert_eq!((limited, again), (Ok(()), false));
}

/// What the plugin says when its request is changed to `value` before an operator has seen it.
async fn displaced(value: Value, timeout: &str) -> (Option<i32>, String) {
    let site = Site::new(1, &[], &[]).await;
    let api = schedules(&site);
    api.create(&Default::default(), &runbook()).await.unwrap();
    let alice = site.user("alice", &["patch podtaskschedules"]).await;
    let line = format!("trigger s --operator-timeout={timeout}");
    let process = alice.plugin(&site.namespace).await.spawn(&line);
    let asked = || async { api.get("s").await.unwrap().annotations().get(TRIGGER).cloned() };
    eventually("the request", asked).await.unwrap();
    merge(&api, "s", annotating(json!({"trigger": value, "triggered-by": null}))).await;
    (exit_code(&process).await, process.log().unwrap())
}

#[tokio::test]
async fn a_trigger_that_was_overwritten_is_not_reported_as_created() {
    let (code, said) = displaced(json!("other"), "8s").await;
    assert!(code != Some(0) && !said.contains(" created"), "{code:?} {said}");
}

#[tokio::test]
async fn a_trigger_that_was_removed_is_not_said_to_stand() {
    let (_, said) = displaced(Value::Null, "5s").await;
    assert!(!said.contains("will run as"), "{said}");
}

#[tokio::test]
async fn a_schedule_with_a_bad_time_zone_can_be_triggered_once() {
    let scene = Scene::new(1, &[]).await;
    let (_operator, mut broken) = (scene.operator(), runbook());
    broken.data["spec"]["timeZone"] = json!("Mars/Base");
    schedules(&scene).create(&Default::default(), &broken).await.unwrap();
    Plugin::shared(&scene.namespace).await.ok("trigger s --operator-timeout=15s").await;
    assert_eq!(scene.web.lines(), ["GET /a"]);
}
