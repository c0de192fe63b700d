//! Ready lags the truth, so it proves nothing at first.

use std::time::{Duration, Instant};

use kube_tasks::Phase;
use serde_json::{Value, json};

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{disrupt, throughout};

/// A probe notices a failure after `threshold` seconds, and one more for its timeout.
async fn probed(replicas: usize, threshold: u32) -> Scene {
    let scene = Scene::empty(&[]).await;
    let probe = json!({"readinessProbe": {"failureThreshold": threshold}});
    scene.workload("StatefulSet", "db", replicas).container(probe).create().await;
    scene
}

#[tokio::test]
async fn a_pod_whose_probe_is_late_to_notice_holds_the_next_until_it_has_returned() {
    let scene = probed(3, 600).await;
    let _operator = scene.operator();
    scene.submit("t", json!({"jobs": [disrupt("/kill")]})).await;
    for (done, name) in ["db-0", "db-1", "db-2"].into_iter().enumerate() {
        scene.called(&format!("{name} /kill")).await;
        scene.waits("t", "Settling", name).await;
        scene.namespace.pod(name).hold_unready().await.unwrap();
        throughout(2, async || assert_eq!(scene.web.calls().len(), done + 1)).await;
        scene.namespace.pod(name).release().await.unwrap();
    }
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.calls(), ["db-0 /kill", "db-1 /kill", "db-2 /kill"]);
}

#[tokio::test]
async fn a_pod_that_stays_ready_is_back_once_its_probe_would_have_noticed() {
    let scene = probed(2, 2).await;
    let _operator = scene.operator();
    scene.run("t", json!({"jobs": [disrupt("/kill")]}), Phase::Succeeded).await;
    let [first, last] = scene.web.times()[..] else { panic!("{:?}", scene.web.calls()) };
    let waits = [last - first, last.elapsed()];
    assert!(waits.iter().all(|&wait| wait >= Duration::from_secs(3)), "{waits:?}");
}

#[tokio::test]
async fn a_restarted_pod_with_no_probe_gets_half_a_minute_and_status_says_so() {
    let scene = Scene::empty(&[]).await;
    let no_probe = json!({"readinessProbe": Value::Null});
    let db = scene.workload("StatefulSet", "db", 2).container(no_probe).create().await;
    scene.namespace.pod("db-1").linger().await.unwrap();
    let (_operator, began) = (scene.operator(), Instant::now());
    scene.submit("t", db.restart()).await;
    scene.until_terminating("db-1").await;
    // Kubernetes rounds its times down to the second.
    assert!(began.elapsed() >= Duration::from_secs(29), "db-1 went after {:?}", began.elapsed());
    scene.namespace.pod("db-1").release().await.unwrap();
    scene.waits("t", "Settling", "db-1").await;
}

#[tokio::test]
async fn work_whose_last_pod_closes_the_gate_waits_and_then_fails() {
    let scene = Scene::with_db(2).await;
    scene.web.hold("db-1 /work");
    let _operator = scene.operator();
    let spec =
        json!({"jobs": [disrupt("/work")], "gate": get("/health"), "timeouts": {"pod": "8s"}});
    scene.start("t", spec).await;
    scene.called("db-1 /work").await;
    scene.web.fail("db-1 /health");
    scene.web.release("db-1 /work");
    scene.waits("t", "GateClosed", "").await;
    scene.fails("t", "GateTimeout").await;
}
