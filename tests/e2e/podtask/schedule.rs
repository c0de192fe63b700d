//! PodTaskSchedule.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, get};
use crate::production::endpoints::{LISTEN, answer};

pub async fn submit(scene: &Scene, mut spec: Value) -> kube::Result<Api<DynamicObject>> {
    let kind =
        ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTaskSchedule"));
    let api = Api::default_namespaced_with(scene.namespace.client(), &kind);
    spec["template"]["target"] = json!({"kind": "StatefulSet", "name": "db"});
    let schedule = DynamicObject::new("s", &kind).data(json!({ "spec": spec }));
    api.create(&Default::default(), &schedule).await.map(|_| api)
}

#[tokio::test]
async fn tasks_run_follow_the_template_and_go_with_their_schedule() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    let spec = json!({"schedule": "* * * * * *", "timeZone": "Asia/Tokyo", "successfulHistoryLimit": 1,
        "template": {"jobs": [get("/old")]}});
    let schedules = submit(&scene, spec).await.unwrap();
    let edit = async |spec: Value| {
        let patch = Patch::Merge(json!({ "spec": spec }));
        schedules.patch("s", &Default::default(), &patch).await.unwrap()
    };
    let requested = async |path| {
        let seen = || async { scene.web.lines().into_iter().find(|line| line.contains(path)) };
        eventually(path, seen).await.unwrap()
    };
    requested("/old").await;
    edit(json!({"template": {"jobs": [get("/new")]}})).await;
    requested("/new").await;
    let schedule = edit(json!({"suspend": true})).await;

    let table = || async {
        let table = Cluster::shared()
            .await
            .unwrap()
            .kubectl()
            .args(["get", "pts", "-n", scene.namespace.name()])
            .output()
            .await;
        let table = String::from_utf8(table.unwrap().stdout).unwrap();
        let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
        table.contains("Suspended").then_some(table)
    };
    let table = eventually("the suspension", table).await.unwrap();
    let start = "NAME SCHEDULE TIMEZONE TARGET STATE LAST NEXT RESULT AGE s * * * * * * Asia/Tokyo db Suspended";
    assert!(table.starts_with(start), "{table}");
    let one = || async {
        <[_; 1]>::try_from(scene.tasks.list(&Default::default()).await.unwrap().items).ok()
    };
    let [task] = eventually("a history of one", one).await.unwrap();
    let owners: Vec<_> = task.owner_references().iter().map(|it| Some(it.uid.clone())).collect();
    assert_eq!(owners, [schedule.uid()]);
}

#[tokio::test]
async fn a_bad_schedule_is_refused_at_apply_time() {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    let good = json!({"schedule": "0 2 * * MON-FRI", "startingDeadline": "1h", "template": {"jobs": [get("/")]}});
    for (field, value, complaint) in [
        ("schedule", json!("0 2 * *"), "must be a cron line"),
        ("startingDeadline", json!("60"), "must be a duration"),
        ("overlapPolicy", json!("Queue"), "spec.overlapPolicy"),
        ("failedHistoryLimit", json!(-1), "spec.failedHistoryLimit"),
        ("template", json!({"jobs": [{}]}), "spec.template.jobs[0]"),
    ] {
        let mut spec = good.clone();
        spec[field] = value;
        let error = submit(&scene, spec).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    submit(&scene, good).await.unwrap();
}

#[tokio::test]
async fn metrics_name_the_schedule_whose_task_failed_and_follow_its_ticks() {
    let scene = Scene::new(1, &[]).await;
    let operator = scene.operator_with(&[LISTEN]);
    let spec = json!({"schedule": "* * * * * *", "template": {"jobs": [get("/404")]}});
    let schedules = submit(&scene, spec).await.unwrap();
    let origin = format!(r#"task_namespace="{}",schedule="s"}} 1"#, scene.namespace.name());
    let failure = format!(r#"last_failure_timestamp_seconds{{kind="PodTask",{origin}"#);
    let tick = format!(r#"next_tick_timestamp_seconds{{kind="PodTaskSchedule",{origin}"#);
    let body =
        answer(&operator, "/metrics", 200, &[&failure, &tick, r#"outcome="created"}"#]).await;
    assert!(!body.contains("outcome=\"created\"} 0\n"), "{body}");

    schedules.delete("s", &Default::default()).await.unwrap();
    let gone =
        || async { (!answer(&operator, "/metrics", 200, &[]).await.contains(&tick)).then_some(()) };
    eventually("the series to go", gone).await.unwrap();
}

#[tokio::test]
async fn a_pod_task_schedule_takes_an_interval_and_a_zone() {
    let mut refused = Vec::new();
    for line in ["@every 90m", "CRON_TZ=UTC 0 2 * * *", "CRON_TZ=UTC @daily", "TZ=UTC 0 0 2 * * *"]
    {
        let scene = Scene::empty(&[]).await;
        let spec = json!({"schedule": line, "template": {"jobs": [get("/work")]}});
        refused.extend(submit(&scene, spec).await.err().map(|_| line));
    }
    assert_eq!(refused, [""; 0]);
}
