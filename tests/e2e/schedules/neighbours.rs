//! Schedules and tasks whose conditions another controller writes too.

use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, CustomResource, CustomResourceExt};
use kube_tasks::schedule::{Schedule, ScheduleController, ScheduleSpec};
use kube_tasks::{Controller, TargetRef, Task, TaskJob, TaskStatus};
use kube_tasks_testkit::eventually;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::{Fleet, Operator, Scene};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct OpenStatus {}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Outing", namespaced)]
#[kube(status = "OpenStatus")]
struct OutingSpec {}

impl Task for Outing {
    type Target = Fleet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::named("db")
    }

    fn jobs(&self) -> Vec<TaskJob> {
        vec![TaskJob::new("work")]
    }
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Round", namespaced)]
#[kube(status = "OpenStatus")]
struct RoundSpec {}

impl Schedule for Round {
    type Task = Outing;

    fn timing(&self) -> ScheduleSpec {
        ScheduleSpec::new("@yearly")
    }

    fn task(&self) -> Outing {
        Outing::new("", OutingSpec {})
    }
}

/// Gives an object of kind `K` a foreign condition, and checks it once `ours` stands beside it.
async fn keeps_the_condition<K: CustomResourceExt>(start: fn(&Scene) -> Operator, ours: &str) {
    let scene = Scene::new(1).await;
    for crd in [Outing::crd(), Round::crd()] {
        scene.cluster.install_crd(crd).await.unwrap();
    }
    let kind: ApiResource = K::api_resource();
    let api = Api::<DynamicObject>::default_namespaced_with(scene.namespace.client(), &kind);
    let object = DynamicObject::new("x", &kind).data(json!({"spec": {}}));
    api.create(&Default::default(), &object).await.unwrap();
    let theirs = json!({
        "type": "Audited", "status": "True", "reason": "Fine", "message": "", "severity": "Info",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let patch = Patch::Merge(json!({"status": {"conditions": [theirs]}}));
    api.patch_status("x", &Default::default(), &patch).await.unwrap();

    let _operator = start(&scene);
    let written = || async {
        let conditions = api.get("x").await.unwrap().data["status"]["conditions"].take();
        let is_ours = |condition: &Value| condition["type"] == ours;
        conditions.as_array()?.iter().any(is_ours).then_some(conditions)
    };
    assert_eq!(eventually(ours, written).await.unwrap()[0], theirs);
}

#[tokio::test]
async fn a_task_keeps_the_unknown_fields_of_a_foreign_condition() {
    let start = |scene: &Scene| {
        let tasks = Controller::<Outing>::new().command("work", scene.receiver.polled());
        Operator::start(tasks, scene.namespace.name(), scene.proxy.config())
    };
    keeps_the_condition::<Outing>(start, "Complete").await;
}

#[tokio::test]
async fn a_schedule_keeps_the_unknown_fields_of_a_foreign_condition() {
    let start = |scene: &Scene| {
        let rounds = ScheduleController::<Round>::new();
        Operator::start(rounds, scene.namespace.name(), scene.proxy.config())
    };
    keeps_the_condition::<Round>(start, "Ready").await;
}
