use serde_json::{Value, json};

use super::scene::Scene;
use super::task::is_true;

const AUTOUPDATE: &str = "cassandra.datastax.com/autoupdate-spec";

fn annotation(value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {AUTOUPDATE: value.into()}}})
}

#[tokio::test]
async fn refresh_asks_for_one_update_and_waits_for_it_across_a_kill() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    let task = scene.task(&dc, "refresh", json!({})).submit().await;
    let asked = task.until(|task| is_true(task, "DatacenterUpdated")).await;
    assert!(is_true(&asked, "Running"));
    assert_eq!(scene.read(&dc).await["metadata"]["annotations"][AUTOUPDATE], "once");

    operator.kill().unwrap();
    scene.patch(&dc, annotation(Value::Null)).await;
    let _operator = scene.operator();
    assert!(is_true(&task.succeeded(0).await, "DatacenterUpdated"));
    assert!(scene.read(&dc).await["metadata"]["annotations"][AUTOUPDATE].is_null());
    assert!(dc.nodes[0].requests().is_empty());
}

#[tokio::test]
async fn refresh_leaves_a_datacenter_that_always_updates_as_it_is() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    scene.patch(&dc, annotation("always")).await;
    scene.task(&dc, "refresh", json!({})).submit().await.succeeded(0).await;
    assert_eq!(scene.read(&dc).await["metadata"]["annotations"][AUTOUPDATE], "always");
}
