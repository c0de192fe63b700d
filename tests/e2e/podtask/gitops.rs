//! What Flux, Argo CD and `kubectl wait` make of tasks and schedules.

use std::process::Command;

use kube::Api;
use kube::api::{DynamicObject, Patch};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, get};
use super::schedule;

/// The verdict of kstatus on a kind that it does not know.
fn flux(object: &Value) -> String {
    let (status, none) = (&object["status"], Vec::new());
    let has = |type_: &str, value: &str| {
        status["conditions"]
            .as_array()
            .unwrap_or(&none)
            .iter()
            .any(|it| it["type"] == type_ && it["status"] == value)
    };
    let is_behind =
        status.get("observedGeneration").is_some_and(|it| *it != object["metadata"]["generation"]);
    match () {
        () if is_behind || has("Reconciling", "True") => "Progressing",
        () if has("Stalled", "True") => "Degraded",
        () if has("Ready", "False") => "Progressing",
        () => "Healthy",
    }
    .to_owned()
}

fn argo(object: &Value) -> String {
    fn lua(value: &Value) -> String {
        let table = |items: Vec<String>| format!("{{{}}}", items.join(","));
        match value {
            Value::Null => "nil".to_owned(),
            Value::Array(items) => table(items.iter().map(lua).collect()),
            Value::Object(fields) => {
                table(fields.iter().map(|(key, it)| format!("[{key:?}]={}", lua(it))).collect())
            }
            plain => plain.to_string(),
        }
    }
    let patch: Value =
        serde_saphyr::from_str(include_str!("../../../deploy/argocd-health.yaml")).unwrap();
    let key = format!(
        "resource.customizations.health.kube-tasks.io_{}",
        object["kind"].as_str().unwrap()
    );
    let check = patch["data"][key].as_str().unwrap();
    let script = format!("obj = {}\nio.write((function()\n{check}\nend)().status)", lua(object));
    let output = Command::new("lua5.1").args(["-e", &script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn health_follows_the_truth(judge: fn(&Value) -> String, while_paused: &str) {
    let scene = Scene::new(1, &[]).await;
    let verdict_once = async |api: &Api<DynamicObject>, name: &str, sign: &str| {
        let shown = || async {
            Some(json!(api.get(name).await.unwrap()))
                .filter(|it| it["status"].to_string().contains(sign))
        };
        judge(&eventually(sign, shown).await.unwrap())
    };
    let edit = async |api: &Api<DynamicObject>, name: &str, patch: Value| {
        api.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    };
    let (tasks, paused) =
        (&scene.tasks, |on| json!({"metadata": {"annotations": {"kube-tasks.io/paused": on}}}));
    scene.submit("good", json!({"jobs": [get("/")]})).await;
    edit(tasks, "good", paused("true")).await;
    assert_eq!(verdict_once(tasks, "good", "").await, "Progressing");
    let _operator = scene.operator();
    assert_eq!(verdict_once(tasks, "good", "Paused").await, while_paused);
    edit(tasks, "good", paused("false")).await;
    assert_eq!(verdict_once(tasks, "good", "Complete").await, "Healthy");
    scene.submit("bad", json!({"jobs": [get("/404")]})).await;
    assert_eq!(verdict_once(tasks, "bad", "WorkFailed").await, "Degraded");
    scene.submit("slow", json!({"jobs": [get("/hang")]})).await;
    assert_eq!(verdict_once(tasks, "slow", "startTime").await, "Progressing");

    for (name, condition, verdict) in
        [("good", "Complete", "Healthy"), ("bad", "Failed", "Degraded")]
    {
        edit(tasks, name, json!({"spec": {"ttlAfterFinished": "30d"}})).await;
        let mut wait = Cluster::shared().await.unwrap().kubectl();
        wait.args(["wait", "-n", scene.namespace.name(), "--timeout=60s", "podtask", name]);
        let waited = wait.arg(format!("--for=condition={condition}")).output().await.unwrap();
        assert!(waited.status.success(), "{waited:?}");
        assert_eq!(verdict_once(tasks, name, "").await, verdict);
    }

    let spec = json!({"schedule": "@daily", "suspend": true, "template": {"jobs": [get("/")]}});
    let schedules = &schedule::submit(&scene, spec).await.unwrap();
    assert_eq!(verdict_once(schedules, "s", "Suspended").await, "Healthy");
    edit(schedules, "s", json!({"spec": {"timeZone": "Mars/Olympus"}})).await;
    assert_eq!(verdict_once(schedules, "s", "InvalidSpec").await, "Degraded");
    edit(schedules, "s", json!({"spec": {"timeZone": null, "suspend": null}})).await;
    assert_eq!(verdict_once(schedules, "s", "Scheduled").await, "Healthy");
}

#[tokio::test]
async fn flux_sees_how_tasks_and_schedules_stand() {
    health_follows_the_truth(flux, "Progressing").await;
}

#[tokio::test]
#[ignore = "needs lua5.1"]
async fn argo_cd_sees_how_tasks_and_schedules_stand() {
    health_follows_the_truth(argo, "Suspended").await;
}

#[tokio::test]
async fn flux_waits_for_a_schedule_that_no_operator_has_seen() {
    let scene = Scene::new(0, &[]).await;
    let spec = json!({"schedule": "@daily", "template": {"jobs": [get("/")]}});
    let schedules = schedule::submit(&scene, spec).await.unwrap();
    assert_eq!(flux(&json!(schedules.get("s").await.unwrap())), "Progressing");
}

#[tokio::test]
async fn flux_waits_for_a_task_of_an_authors_kind_that_no_operator_has_seen() {
    let scene = crate::harness::Scene::new(1).await;
    scene.submit("t", json!({})).await;
    assert_eq!(flux(&json!(scene.task("t").await)), "Progressing");
    let _operator = scene.run(scene.receiver.blocking());
    scene.succeeded("t").await;
    assert_eq!(flux(&json!(scene.task("t").await)), "Healthy");
}
