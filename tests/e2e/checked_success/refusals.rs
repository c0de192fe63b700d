//! Input that would do harm, or is certain to fail, has no effect at all.

use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::Patch;
use kube_tasks::{Phase, ScaleIn, TaskJob};
use kube_tasks_testkit::Cluster;
use serde_json::{Value, json};

use crate::harness::Scene;
use crate::podtask::scene::{Scene as PodTasks, get};
use crate::podtask::story::{disrupt, selecting, with};
use crate::workloads::scale_in::five;

#[tokio::test]
async fn an_empty_list_of_pods_or_zones_removes_no_member() {
    let scene = five().await;
    let leave = scene.receiver.blocking().settle(Duration::ZERO);
    let _operator = scene.run(ScaleIn::to(0).delete_claims().work(leave));
    let (job, none) = (TaskJob::new("work"), Vec::<String>::new());
    for (field, job) in [("names", job.clone().on_pods(&none)), ("zones", job.in_zones(&none))] {
        scene.submit(field, json!({"jobs": [job]})).await;
        let message = scene.failed(field, "InvalidSpec").await;
        assert!(message.contains(&format!("pods.{field}: it is empty")), "{message}");
    }
    let claims = scene.namespace.api::<PersistentVolumeClaim>().list(&Default::default()).await;
    assert_eq!((claims.unwrap().items.len(), scene.receiver.started_count()), (5, 0));
}

#[tokio::test]
async fn an_empty_selector_or_list_of_windows_does_not_mean_all() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.blocking());
    let pods = |pods| json!({"jobs": [{"command": "work", "pods": pods}]});
    let window = json!({"start": "0:00", "end": "24:00", "timeZone": "UTC", "days": []});
    let cases = [
        ("pods.selector", pods(json!({"selector": {"matchLabels": {}}}))),
        ("pods.last", pods(json!({"last": {}}))),
        ("windows", json!({"windows": []})),
        ("windows[0].days", json!({"windows": [window]})),
    ];
    for (index, (field, spec)) in cases.into_iter().enumerate() {
        scene.submit(&format!("t{index}"), spec).await;
        let message = scene.failed(&format!("t{index}"), "InvalidSpec").await;
        assert!(message.contains(&format!("{field}: it is empty")), "{message}");
    }
    assert_eq!(scene.receiver.started_count(), 0);
}

#[tokio::test]
async fn a_name_that_an_approval_could_not_single_out_is_refused() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.blocking());
    for (index, name) in ["check,wipe", "flush ", "wipe/canary"].into_iter().enumerate() {
        let task = format!("t{index}");
        scene.submit(&task, json!({"jobs": [{"command": "work", "name": name}]})).await;
        assert!(scene.failed(&task, "InvalidSpec").await.starts_with("jobs[0].name: "));
    }
}

#[tokio::test]
async fn labels_for_the_last_pods_that_no_pod_has_start_nothing() {
    let scene = Scene::new(2).await;
    scene.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    let _operator = scene.run(scene.receiver.blocking());
    let last = |role| json!({"jobs": [{"command": "work", "pods": {"last": {"matchLabels": {"role": role}}}}]});
    scene.submit("typo", last("primray")).await;
    let message = scene.failed("typo", "InvalidSpec").await;
    assert!(message.contains("no pod has the labels role=primray"), "{message}");

    // The label may just be on its way to another pod.
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    scene.namespace.pod("db-0").set_label("role", None).await.unwrap();
    scene.sync().await;
    scene.submit("election", last("primary")).await;
    let message = scene.until_waiting("election", "PodsDeferred").await;
    assert!(message.contains("no pod has the labels role=primary"), "{message}");
    scene.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    scene.namespace.pod("db-1").release().await.unwrap();
    scene.succeeded("election").await;
    assert_eq!(scene.receiver.started(), ["db-1", "db-0"]);
}

#[tokio::test]
async fn a_cleanup_or_a_later_step_that_cannot_work_is_refused_before_the_drain() {
    let scene = PodTasks::with_db(2).await;
    let _operator = scene.operator();
    let no_port = json!({"http": {"port": "admn"}});
    let cases = [
        ("admn", json!({"steps": [disrupt("/drain")], "finally": [no_port]})),
        ("admn", json!({"steps": [disrupt("/drain"), {"restart": {}}, no_port]})),
        (
            "path segment",
            json!({"steps": [disrupt("/drain")], "finally": [get("/admin//undrain")]}),
        ),
    ];
    for (index, (culprit, job)) in cases.into_iter().enumerate() {
        let (name, spec) =
            (format!("t{index}"), json!({"jobs": [job], "timeouts": {"cleanup": "1s"}}));
        // The CRD may refuse it sooner still.
        let message = match scene.try_submit(&name, spec).await {
            Ok(_) => scene.fails(&name, "InvalidSpec").await,
            Err(refusal) => refusal.to_string(),
        };
        assert!(message.contains(culprit), "{message}");
    }
    scene.start("gate", json!({"jobs": [get("/work")], "gate": no_port})).await;
    assert!(scene.fails("gate", "InvalidSpec").await.contains("admn"));
    assert_eq!(scene.web.calls(), [""; 0]);
}

#[tokio::test]
async fn a_selector_that_the_api_server_would_refuse_is_an_invalid_spec() {
    let scene = PodTasks::with_db(1).await;
    let _operator = scene.operator();
    scene.start("t", json!({"target": selecting("app", "db-"), "jobs": [get("/work")]})).await;
    assert!(scene.fails("t", "InvalidSpec").await.contains("db-"));
}

#[tokio::test]
async fn a_task_whose_annotations_leave_its_ledger_no_room_is_refused_at_once() {
    let scene = PodTasks::with_db(1).await;
    let _operator = scene.operator();
    // In its copy of the task, kubectl writes each > and & as six bytes.
    let script = "rsync -a /var/lib/db/ /backup/ >/dev/null 2>&1; ".repeat(1250);
    let post = with(get("/work"), json!({"http": {"method": "POST", "body": script}}));
    let spec = json!({"target": {"kind": "StatefulSet", "name": "db"}, "jobs": [post, post]});
    let metadata = json!({"name": "t", "namespace": scene.namespace.name()});
    let task = json!({"apiVersion": "kube-tasks.io/v1", "kind": "PodTask", "metadata": metadata, "spec": spec});
    let cluster = Cluster::shared().await.unwrap();
    let file = cluster.dir().join(format!("{}.json", scene.namespace.name()));
    std::fs::write(&file, task.to_string()).unwrap();
    assert!(
        cluster.kubectl().args(["apply", "-f"]).arg(file).output().await.unwrap().status.success()
    );
    let message = scene.ends("t", Phase::Failed).await;
    assert!(
        message.contains("other annotations") && message.contains("--server-side"),
        "{message}"
    );
    assert_eq!(scene.web.calls(), [""; 0]);
}

async fn edit_db(scene: &PodTasks, spec: Value) {
    let patch = Patch::Strategic(json!({ "spec": spec }));
    scene.namespace.api::<StatefulSet>().patch("db", &Default::default(), &patch).await.unwrap();
}

/// The set's template gains the port `metrics`, which its pods do not have yet.
async fn with_new_port() -> PodTasks {
    let scene = PodTasks::with_db(2).await;
    let strategy = json!({"type": "OnDelete", "rollingUpdate": null});
    edit_db(&scene, json!({ "updateStrategy": strategy })).await;
    let port = json!({"name": "metrics", "containerPort": scene.web.port});
    let sidecar = json!({"name": "exporter", "image": "exporter", "ports": [port]});
    edit_db(&scene, json!({"template": {"spec": {"containers": [sidecar]}}})).await;
    scene
}

fn metrics() -> Value {
    json!({"http": {"port": "metrics", "path": "/metrics"}})
}

#[tokio::test]
async fn a_step_after_a_restart_may_use_a_port_of_the_new_template() {
    let scene = with_new_port().await;
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [{"steps": [{"restart": {}}, metrics()]}]})).await;
    scene.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn a_gate_that_fits_only_after_its_prerequisite_does_not_fail_the_waiting_task() {
    let scene = with_new_port().await;
    let _operator = scene.operator();
    let spec = json!({"after": ["upgrade"], "jobs": [get("/work")], "gate": metrics()});
    scene.start("t", spec).await;
    scene.until("t", |status| status.phase.is_some()).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    scene.start("upgrade", json!({"jobs": [{"restart": {"outdated": true}}]})).await;
    scene.ends("t", Phase::Succeeded).await;
}
