//! No pod is taken that its StatefulSet would not bring back, and one that is taken gets its time.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::Phase;
use kube_tasks::annotations::LEDGER;
use serde_json::{Value, json};

use crate::podtask::scene::Scene;
use crate::podtask::story::throughout;

#[tokio::test]
async fn a_roll_takes_no_broken_pod_that_an_ordered_set_would_not_create_again() {
    let scene = Scene::empty(&[]).await;
    let ordered = json!({"podManagementPolicy": "OrderedReady"});
    let db = scene.workload("StatefulSet", "db", 3).spec(ordered).on_delete().create().await;
    db.revise().await;
    scene.namespace.pod("db-0").hold_future_unready().await.unwrap();
    scene.delete_pod("db-0").await;
    scene.until_pod("db-0", "return", |_| true).await;
    scene.namespace.pod("db-1").hold_unready().await.unwrap();

    let (before, _operator) = (scene.uids().await, scene.operator());
    scene.start("t", json!({"jobs": [{"restart": {"outdated": true}}]})).await;
    scene.until("t", |status| status.phase.is_some()).await;
    throughout(3, async || assert_eq!(scene.uids().await, before)).await;
    scene.waits("t", "PodsUnavailable", "").await;

    scene.namespace.pod("db-0").release().await.unwrap();
    scene.ends("t", Phase::Succeeded).await;
    let after = scene.uids().await;
    assert_eq!(["db-0", "db-1", "db-2"].map(|pod| before[pod] == after[pod]), [true, false, false]);
}

#[tokio::test]
async fn nothing_is_evicted_from_a_set_that_is_being_deleted() {
    let scene = Scene::empty(&[]).await;
    let db = scene.workload("StatefulSet", "db", 3).create().await;
    let held = Patch::Merge(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    db.api.patch("db", &Default::default(), &held).await.unwrap();
    db.api.delete("db", &Default::default()).await.unwrap();

    let _operator = scene.operator();
    scene.start("t", db.restart()).await;
    scene.until("t", |status| status.phase.is_some()).await;
    throughout(2, async || assert_eq!(db.serving().await, db.first)).await;
    scene.fails("t", "TargetGone").await;
    assert_eq!(db.serving().await, db.first);
}

#[tokio::test]
async fn the_default_timeout_of_a_restart_allows_for_the_pods_grace_period() {
    let scene = Scene::empty(&[]).await;
    let slow = json!({"template": {"spec": {"terminationGracePeriodSeconds": 4800}}});
    let db = scene.workload("StatefulSet", "db", 1).spec(slow).create().await;
    scene.namespace.pod("db-0").linger().await.unwrap();
    let _operator = scene.operator();
    scene.start("t", db.restart()).await;
    scene.until_terminating("db-0").await;

    let task = scene.tasks.get("t").await.unwrap();
    let ledger: Value = serde_json::from_str(&task.annotations()[LEDGER]).unwrap();
    let deadline = deadline(&ledger["run"]["slots"]).unwrap_or_else(|| panic!("{ledger}"));
    assert!(deadline > Timestamp::now() + Duration::from_secs(4800), "{deadline}");
}

fn deadline(value: &Value) -> Option<Timestamp> {
    let own = value["deadline"].as_str().map(|text| text.parse().unwrap());
    own.or_else(|| value.as_object()?.values().find_map(deadline))
}
