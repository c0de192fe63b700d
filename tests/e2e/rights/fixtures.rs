//! Objects and waits that several of these tests use.

use kube::Api;
use kube::api::{DynamicObject, Patch};
use kube_tasks::TaskStatus;
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use super::site::{kind, schedule};
use crate::harness::waits_for;
use crate::podtask::scene::{Scene, get};

pub fn schedules(scene: &Scene) -> Api<DynamicObject> {
    Api::default_namespaced_with(scene.namespace.client(), &kind("PodTaskSchedule"))
}

pub fn runbook() -> DynamicObject {
    let mut runbook = schedule("s", json!({"jobs": [get("/a")]}));
    runbook.data["spec"]["suspend"] = json!(true);
    runbook
}

pub async fn merge(api: &Api<DynamicObject>, name: &str, patch: Value) {
    api.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
}

pub async fn appears(scene: &Scene, name: &str) -> DynamicObject {
    eventually(name, || async { scene.tasks.get_opt(name).await.unwrap() }).await.unwrap()
}

pub async fn remove(scene: &Scene, name: &str) {
    scene.tasks.delete(name, &Default::default()).await.unwrap();
    let gone = || async { scene.tasks.get_opt(name).await.unwrap().is_none().then_some(()) };
    eventually("the task to go", gone).await.unwrap();
}

pub fn created(said: &str) -> &str {
    said.split(['/', ' ']).nth(1).unwrap()
}

pub fn echo(status: u16, body: &str) -> Value {
    json!({"http": {"port": "admin", "method": "POST", "path": format!("/echo/{status}"), "body": body}})
}

pub fn stop(name: &str) -> Value {
    json!({"name": name, "approval": true, "http": get("/b")["http"]})
}

pub async fn awaits(scene: &Scene, name: &str, job: &str) {
    let is_due =
        |it: &TaskStatus| waits_for(it, "AwaitingApproval") && it.job.as_deref() == Some(job);
    scene.until(name, is_due).await;
}
