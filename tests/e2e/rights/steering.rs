//! The right to steer cannot change what a task does.

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use kube_tasks::{Phase, annotations};
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use super::site::{Site, annotating, kind, refused, schedule};
use crate::harness::waits_for;
use crate::podtask::scene::{Scene, get};

/// A task whose second job awaits its approval, and its ledger.
async fn awaiting_approval(scene: &Scene) -> Value {
    let second = json!({"name": "second", "approval": true, "http": get("/b")["http"]});
    scene.submit("t", json!({"jobs": [get("/a"), second]})).await;
    scene.until("t", |status| waits_for(status, "AwaitingApproval")).await;
    let task = scene.tasks.get("t").await.unwrap();
    serde_json::from_str(&task.annotations()[annotations::LEDGER]).unwrap()
}

#[tokio::test]
async fn who_may_only_patch_a_task_can_steer_it_and_no_more() {
    let site = Site::new(1, &[], &[]).await;
    let _operator = site.operator();
    let ledger = awaiting_approval(&site).await.to_string().replace("/b", "/erase");
    let user = site.user("user", &["get,list,watch,patch podtasks"]).await;
    let patch = async |patch| user.patch(&kind("PodTask"), "t", patch).await;
    refused(patch(annotating(json!({"ledger": ledger, "approve": "second"}))).await, "ledger");
    refused(patch(annotating(json!({"history": "{}"}))).await, "history");
    for change in [
        annotating(json!({"ledger": null})),
        annotating(json!({"policy": r#"{"maxUnavailable": "100%"}"#})),
        annotating(json!({"rerun-failed": "other"})),
        json!({"spec": {"maxUnavailable": 3}}),
    ] {
        refused(patch(change).await, "create podtasks");
    }
    let plugin = user.plugin(&site.namespace).await;
    for line in ["pause podtask/t", "resume podtask/t"] {
        plugin.ok(line).await;
    }
    site.until("t", |status| waits_for(status, "AwaitingApproval")).await;
    plugin.ok("approve podtask/t").await;
    site.ends("t", Phase::Succeeded).await;
    assert_eq!(site.web.lines(), ["GET /a", "GET /b"]);
}

#[tokio::test]
async fn without_the_policy_a_ledger_that_differs_from_the_spec_still_runs_nothing() {
    for (place, value) in [
        ("/run/plan/jobs/1/args/steps/0/http/path", json!("/erase")),
        ("/run/plan/jobs/1/approval", json!(false)),
        ("/run/plan/target/name", json!("other")),
    ] {
        let scene = Scene::new(1, &[]).await;
        let _operator = scene.operator();
        let mut ledger = awaiting_approval(&scene).await;
        *ledger.pointer_mut(place).unwrap() = value;
        let edit = annotating(json!({"ledger": ledger.to_string(), "approve": "second"}));
        scene.tasks.patch("t", &Default::default(), &Patch::Merge(edit)).await.unwrap();
        let settled = |status: &kube_tasks::TaskStatus| {
            waits_for(status, "LedgerEdited") || status.phase.is_some_and(Phase::is_final)
        };
        let status = scene.until("t", settled).await;
        assert_eq!(scene.web.lines(), ["GET /a"]);
        assert_eq!(status.phase, Some(Phase::Blocked), "{place}");
    }
}

#[tokio::test]
async fn a_runbook_is_run_by_somebody_who_cannot_change_it() {
    let site = Site::new(1, &[], &[]).await;
    let schedules = kind("PodTaskSchedule");
    let api = kube::Api::default_namespaced_with(site.namespace.client(), &schedules);
    let mut runbook = schedule("s", json!({"jobs": [get("/a")]}));
    runbook.data["spec"]["suspend"] = json!(true);
    api.create(&Default::default(), &runbook).await.unwrap();
    let user = site.user("user", &["patch podtaskschedules"]).await;
    let plugin = user.plugin(&site.namespace).await;
    plugin.refuses("trigger s --operator-timeout=1s", "withdrawn").await;

    let operator = site.operator();
    let said = plugin.tells("trigger s").await;
    let name = said.split(['/', ' ']).nth(1).unwrap();
    site.ends(name, Phase::Succeeded).await;
    let patch = async |spec| user.patch(&schedules, "s", json!({ "spec": spec })).await;
    refused(patch(json!({"template": {"jobs": [get("/erase")]}})).await, "create podtaskschedules");
    refused(
        patch(json!({"template": {"target": {"name": "other"}}})).await,
        "create podtaskschedules",
    );
    patch(json!({"suspend": null})).await.unwrap();

    // Neither the loss of the task, nor a restart, nor a restore runs it again.
    site.tasks.delete(name, &Default::default()).await.unwrap();
    let gone = || async { site.tasks.get_opt(name).await.unwrap().is_none().then_some(()) };
    eventually("the task to go", gone).await.unwrap();
    operator.kill().unwrap();
    let saved = api.get("s").await.unwrap();
    api.delete("s", &Default::default()).await.unwrap();
    api.create(&Default::default(), &as_backed_up(saved)).await.unwrap();
    let _operator = site.operator();
    let status = || async { api.get("s").await.unwrap().data["status"].take() };
    let served = || async { status().await["conditions"].is_array().then_some(()) };
    eventually("the restored schedule", served).await.unwrap();
    assert_eq!(site.tasks.list(&Default::default()).await.unwrap().items.len(), 0);

    let twice = tokio::join!(plugin.tells("trigger s"), plugin.tells("trigger s"));
    for said in [twice.0, twice.1] {
        site.ends(said.split(['/', ' ']).nth(1).unwrap(), Phase::Succeeded).await;
    }
    assert_eq!(site.web.lines(), ["GET /a"; 3]);
}

fn as_backed_up(mut object: DynamicObject) -> DynamicObject {
    let ObjectMeta { name, labels, annotations, .. } = object.metadata;
    object.metadata = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
    object
}

#[tokio::test]
async fn an_administrator_restores_a_task_with_its_ledger_and_its_names() {
    let site = Site::new(1, &[], &[]).await;
    let operator = site.operator();
    let user = site.user("user", &["create,get,list,watch podtasks", "get pods/proxy"]).await;
    user.plugin(&site.namespace).await.ok("run sts/db --name t --http admin/a --detach").await;
    site.ends("t", Phase::Succeeded).await;
    let saved = site.tasks.get("t").await.unwrap();
    site.tasks.delete("t", &Default::default()).await.unwrap();
    let gone = || async { site.tasks.get_opt("t").await.unwrap().is_none().then_some(()) };
    eventually("the task to go", gone).await.unwrap();
    operator.kill().unwrap();

    let restored = site.tasks.create(&Default::default(), &as_backed_up(saved)).await.unwrap();
    assert_eq!(restored.annotations()["kube-tasks.io/created-by"], user.name);
    let _operator = site.operator();
    site.ends("t", Phase::Succeeded).await;
    assert_eq!(site.web.lines(), ["GET /a"]);
}
