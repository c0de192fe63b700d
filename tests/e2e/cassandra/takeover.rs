//! Tasks that upstream began. Adoption takes 12 seconds, so the cases run side by side.

use std::sync::atomic::{AtomicU32, Ordering};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::{Datacenter, Node};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::restart::{STAMP, stamp};
use super::scene::Scene;
use super::task::{STATUS_LABEL, Task, is_true, pod_error, waits_for};

const STARTED: &str = "2024-06-01T12:00:00Z";

async fn begun(scene: &Scene, dc: &Datacenter, command: &str, args: Value, pods: Value) -> Task {
    let task = scene.task(dc, command, args).label(STATUS_LABEL, "active");
    let task = task.label("cassandra.datastax.com/cluster", "cluster1");
    let task = task.label("cassandra.datastax.com/datacenter", &dc.name).submit().await;
    let running = json!({
        "type": "Running", "status": "True", "reason": "Running", "message": "",
        "lastTransitionTime": STARTED,
    });
    let status =
        json!({"startTime": STARTED, "active": 1, "conditions": [running], "podStatuses": pods});
    task.patch_status(status).await;
    task
}

async fn annotate_as_old_upstream(scene: &Scene, node: &Node, task: &Task, state: Value) {
    let key = format!("control.k8ssandra.io/job-{}", task.uid);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: state.to_string()}}}));
    scene.namespace.api::<Pod>().patch(node.name(), &Default::default(), &patch).await.unwrap();
}

#[tokio::test]
async fn a_half_done_task_is_finished_without_repeating_a_pod() {
    let scene = Scene::new().await;
    // Upstream has stopped, and left all its tasks behind, before our operator starts.
    let switch = Barrier::new(8);
    let operator = async {
        switch.wait().await;
        scene.operator()
    };
    let (_operator, ..) = tokio::join!(
        operator,
        from_pod_statuses(&scene, &switch),
        from_pod_annotations(&scene, &switch),
        a_move_whose_job_is_lost(&scene, &switch),
        a_restart(&scene, &switch),
        a_replacement(&scene, &switch),
        an_old_replacement(&scene, &switch),
        before_any_newer_task(&scene, &switch),
    );
}

async fn from_pod_statuses(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter("statuses", &[("r1", 5)]).await;
    let name = |index: usize| dc.nodes[index].name();
    let job = dc.nodes[2].start_job("CLEANUP");
    let pods = json!({
        name(0): {"status": "COMPLETED"},
        name(1): {"status": "ERROR", "error": "disk full", "retries": 1},
        name(2): {"status": "RUNNING", "jobId": job},
        name(3): {"status": "WAITING", "retries": 1},
    });
    let task = begun(scene, &dc, "cleanup", json!({}), pods).await;
    switch.wait().await;
    let ended = task.counted(4, 1).await;
    assert_eq!(ended["status"]["startTime"], STARTED);
    assert!(pod_error(&ended, name(1)).contains("disk full"));
    assert_eq!((dc.posted(), &dc.nodes[2].polls()[0]), (vec![3, 4], &job));
}

async fn from_pod_annotations(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter("annotations", &[("r1", 4)]).await;
    let task = begun(scene, &dc, "cleanup", json!({}), Value::Null).await;
    let job = dc.nodes[1].start_job("CLEANUP");
    let states = [
        json!({"id": "gone", "status": "COMPLETED", "handler": "management-api"}),
        json!({"id": job, "handler": "management-api"}),
        json!({"id": "2", "handler": "cass-operator"}),
    ];
    for (node, state) in dc.nodes.iter().zip(states) {
        annotate_as_old_upstream(scene, node, &task, state).await;
    }
    switch.wait().await;
    assert_eq!(task.succeeded(4).await["status"]["startTime"], STARTED);
    assert_eq!((dc.posted(), &dc.nodes[1].polls()[0]), (vec![2, 3], &job));
}

async fn a_move_whose_job_is_lost(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter("move", &[("r1", 1)]).await;
    let pod = dc.nodes[0].name();
    let pods = json!({pod: {"status": "RUNNING", "jobId": "gone"}});
    let task = begun(scene, &dc, "move", json!({"new_tokens": {pod: "1"}}), pods).await;
    switch.wait().await;
    task.waiting("OutcomeUnknown").await;
    assert!(dc.posted().is_empty());
}

async fn a_restart(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter("restart", &[("r1", 1), ("r2", 1)]).await;
    let first = scene.pod_uid(&dc.nodes[0]).await;
    let template = json!({"metadata": {"annotations": {STAMP: STARTED}}});
    let patch = Patch::Merge(json!({"spec": {"template": template}}));
    let sets = scene.namespace.api::<StatefulSet>();
    sets.patch(&dc.sets[0], &Default::default(), &patch).await.unwrap();
    let rolled = || async {
        Some(scene.pod_uids(&dc).await).filter(|uids| uids[0].is_some() && uids[0] != first)
    };
    let old = eventually("the first rack", rolled).await.unwrap();
    let task = begun(scene, &dc, "restart", json!({}), Value::Null).await;
    switch.wait().await;
    task.succeeded(2).await;
    let new = scene.pod_uids(&dc).await;
    assert!(new[0] == old[0] && new[1] != old[1], "only the second rack should have rolled");
    assert_eq!(stamp(scene, &dc.sets[1]).await, STARTED);
}

async fn a_replacement(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter_with_volumes("replace", &[("r1", 2)]).await;
    let [done, next] = &dc.nodes[..] else { panic!() };
    let (kept, old) = (scene.identity(done).await, scene.identity(next).await);
    let pods = json!({done.name(): {"status": "COMPLETED"}});
    let task = begun(scene, &dc, "replacenode", json!({"rack": "r1"}), pods).await;
    // Times are in whole seconds, and the next pod must be older than the task.
    let started = Timestamp::now() + SignedDuration::from_secs(2);
    task.patch_status(json!({"startTime": format!("{started:.0}")})).await;
    // Upstream calls a pod completed before its successor has rejoined.
    scene.namespace.pod(done.name()).hold_unready().await.unwrap();
    switch.wait().await;
    task.waiting("PodsUnavailable").await;
    assert!(dc.posted().is_empty());
    scene.namespace.pod(done.name()).release().await.unwrap();
    task.succeeded(2).await;
    scene.replaced(next, &old).await;
    assert_eq!(scene.identity(done).await, kept);
}

/// Old upstream's record went with the pod that it deleted, so only the successor's age tells.
async fn an_old_replacement(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter_with_volumes("old-replace", &[("r1", 1)]).await;
    let node = &dc.nodes[0];
    let successor = scene.identity(node).await;
    let task =
        begun(scene, &dc, "replacenode", json!({"pod_name": node.name()}), Value::Null).await;
    switch.wait().await;
    task.waiting("OutcomeUnknown").await;
    task.annotate("kube-tasks.io/resolve", format!("{}=succeeded", node.name())).await;
    task.succeeded(1).await;
    assert_eq!(scene.identity(node).await, successor);
}

async fn before_any_newer_task(scene: &Scene, switch: &Barrier) {
    let dc = scene.datacenter("queue", &[("r1", 1)]).await;
    let older = begun(scene, &dc, "cleanup", json!({}), Value::Null).await;
    let newer = scene.task(&dc, "flush", json!({})).submit().await;
    switch.wait().await;
    older.succeeded(1).await;
    newer.succeeded(1).await;
    assert!(dc.nodes[0].posts()[0].target.ends_with("/cleanup"), "the newer task went first");
}

#[tokio::test]
async fn a_task_that_another_controller_is_advancing_is_left_alone() {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let task = begun(&scene, &dc, "cleanup", json!({}), Value::Null).await;
    let _operator = scene.operator();
    let polls = AtomicU32::new(0);
    let advance = || async {
        let entry = json!({"status": "RUNNING", "retries": polls.fetch_add(1, Ordering::Relaxed)});
        task.patch_status(json!({"podStatuses": {dc.nodes[0].name(): entry}})).await;
        Some(task.read().await).filter(|task| waits_for(task, "ForeignController"))
    };
    let left = eventually("the operator to stand back", advance).await.unwrap();
    assert!(is_true(&left, "Running") && !is_true(&left, "Admitted"));
    assert_eq!(left["status"]["startTime"], STARTED);
    assert!(dc.nodes[0].requests().is_empty());
}

#[tokio::test]
async fn our_task_stops_when_another_controller_advances_it() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    dc.nodes[0].hold();
    let task = scene.task(&dc, "cleanup", json!({})).submit().await;
    task.job_id(dc.nodes[0].name()).await;
    let theirs = json!({dc.nodes[1].name(): {"status": "RUNNING", "jobId": "theirs"}});
    task.patch_status(json!({"podStatuses": theirs})).await;
    task.until(|task| is_true(task, "Waiting") || is_true(task, "Complete")).await;
    dc.nodes[0].release();
    assert!(task.failed().await.contains("controller"));
    assert_eq!(dc.posted(), [0]);
}

/// A `replacenode` as a restore leaves it: with its label and no status.
async fn restored(scene: &Scene, label: &str) -> (Datacenter, Vec<Option<String>>, Task) {
    let dc = scene.datacenter_with_volumes("dc1", &[("r1", 1)]).await;
    let identity = scene.identity(&dc.nodes[0]).await;
    let task = scene.task(&dc, "replacenode", json!({"pod_name": dc.nodes[0].name()}));
    (dc, identity, task.label(STATUS_LABEL, label).submit().await)
}

#[tokio::test]
async fn a_completed_task_that_is_restored_without_its_status_does_not_run() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let (dc, identity, _) = restored(&scene, "completed").await;
    // It would be ahead of this one in the queue.
    scene.task(&dc, "cleanup", json!({})).submit().await.succeeded(1).await;
    assert_eq!(scene.identity(&dc.nodes[0]).await, identity);
}

#[tokio::test]
async fn an_active_replacement_that_is_restored_without_its_status_waits_for_a_person() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let (dc, identity, task) = restored(&scene, "active").await;
    task.waiting("OutcomeUnknown").await;
    assert_eq!(scene.identity(&dc.nodes[0]).await, identity);
}
