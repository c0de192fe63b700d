//! Nodes and pods that misbehave.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::scene::{Scene, until_posted};
use super::task::pod_error;

#[tokio::test]
async fn a_submit_that_the_node_answers_with_a_server_error_spends_a_retry() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    for node in [0, 0, 1] {
        dc.nodes[node].refuse_post(500, "overloaded");
    }
    let task = scene.task(&dc, "cleanup", json!({})).submit().await.counted(1, 1).await;
    assert!(pod_error(&task, dc.nodes[0].name()).contains("overloaded"));
    assert_eq!(dc.posted(), [0, 0, 1, 1]);
}

#[tokio::test]
async fn failing_polls_are_reported_and_end_with_the_attempts_deadline() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    let policy = json!({"timeouts": {"attempt": "4s", "grace": "1s"}});
    let task = scene.task(&dc, "cleanup", json!({})).policy(policy).submit().await;
    until_posted(&dc, 1).await;
    node.set_down(true);
    assert!(task.waiting("PollFailing").await.contains("connection to Cassandra closed"));
    task.counted(0, 1).await;
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_job_that_cassandra_forgot_is_submitted_again_for_free() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.hold();
    let task = scene.task(&dc, "cleanup", json!({})).spec("restartPolicy", "Never").submit().await;
    until_posted(&dc, 1).await;
    node.restart();
    node.release();
    task.succeeded(1).await;
    assert_eq!(dc.posted(), [0, 0]);
}

#[tokio::test]
async fn a_move_in_doubt_is_never_repeated_and_waits_for_a_person() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    let [unanswered, forgetful] = &dc.nodes[..] else { panic!() };
    unanswered.lose_reply();
    forgetful.hold();
    let args = json!({"new_tokens": {unanswered.name(): "1", forgetful.name(): "2"}});
    let task = scene.task(&dc, "move", args).submit().await;
    assert!(task.waiting("OutcomeUnknown").await.contains(unanswered.name()));
    assert_eq!(dc.posted(), [0]);

    task.annotate("kube-tasks.io/resolve", format!("{}=succeeded", unanswered.name())).await;
    task.job_id(forgetful.name()).await;
    forgetful.restart();
    assert!(task.waiting("OutcomeUnknown").await.contains(forgetful.name()));
    task.annotate("kube-tasks.io/resolve", format!("{}=failed", forgetful.name())).await;
    task.counted(1, 1).await;
    assert_eq!(dc.posted(), [0, 1]);
}

#[tokio::test]
async fn a_failed_move_is_not_retried_and_stops_the_rest() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    dc.nodes[0].fail_jobs(1, "token is taken");
    let args = json!({"new_tokens": {dc.nodes[0].name(): "1", dc.nodes[1].name(): "2"}});
    let task = scene.task(&dc, "move", args).spec("retries", 3).submit().await.counted(0, 1).await;
    assert!(pod_error(&task, dc.nodes[0].name()).contains("token is taken"));
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_silent_node_or_a_blocking_call_holds_up_only_its_own_task() {
    let (scene, healthy, _operator) = Scene::running(&[("r1", 1)]).await;
    let silent = scene.datacenter("silent", &[("r1", 1)]).await;
    let busy = scene.datacenter("busy", &[("r1", 1)]).await;
    silent.nodes[0].set_silent(true);
    busy.nodes[0].set_features(None);
    busy.nodes[0].hold();
    healthy.nodes[0].set_features(None);
    let stuck = scene.task(&silent, "flush", json!({})).submit().await;
    let blocked = scene.task(&busy, "flush", json!({})).submit().await;
    until_posted(&busy, 1).await;
    eventually("a request", || async { silent.nodes[0].requests().pop() }).await.unwrap();

    scene.task(&healthy, "flush", json!({})).submit().await.succeeded(1).await;
    assert_eq!(stuck.read().await["status"]["active"], 1);
    busy.nodes[0].release();
    blocked.succeeded(1).await;
}

#[tokio::test]
async fn a_silent_node_fails_at_the_attempts_deadline_and_the_rest_go_on() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    dc.nodes[0].set_silent(true);
    let hasty = json!({"timeouts": {"attempt": "2s", "grace": "1s"}});
    let task = scene.task(&dc, "flush", json!({})).spec("retries", 0).policy(hasty).submit().await;
    task.counted(1, 1).await;
    assert_eq!(dc.posted(), [1]);
}

#[tokio::test]
async fn the_error_of_a_blocking_call_is_final() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].set_features(None);
    dc.nodes[0].refuse_post(500, "overloaded");
    let task = scene.task(&dc, "flush", json!({})).submit().await.counted(0, 1).await;
    assert!(pod_error(&task, dc.nodes[0].name()).contains("overloaded"));
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_blocking_call_that_outlasts_the_nodes_patience_is_not_piled_on() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].set_features(None);
    dc.nodes[0].hold();
    let hasty = json!({"timeouts": {"grace": "1s"}});
    scene.task(&dc, "flush", json!({})).policy(hasty).submit().await.counted(0, 1).await;
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_move_that_is_answered_with_a_server_error_is_not_sent_again() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    dc.nodes[0].refuse_post(500, "Internal connection to Cassandra closed");
    let args = json!({"new_tokens": {dc.nodes[0].name(): "1"}});
    let hasty = json!({"timeouts": {"grace": "1s", "unknown": "1s"}});
    scene.task(&dc, "move", args).policy(hasty).submit().await.ended().await;
    assert_eq!(dc.posted(), [0]);
}

#[tokio::test]
async fn a_pod_that_is_absent_or_not_ready_is_awaited() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    let name = dc.nodes[1].name();
    // The API server refuses pods of an unknown priority class, so the set cannot fill the gap.
    let sets = scene.namespace.api::<StatefulSet>();
    let set_class = async |class: Option<&str>| {
        let spec = json!({
            "updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
            "template": {"spec": {"priorityClassName": class}},
        });
        let patch = Patch::Merge(json!({"spec": spec}));
        let set = sets.patch(&dc.sets[0], &Default::default(), &patch).await.unwrap();
        let observed = || async {
            let status = sets.get(&dc.sets[0]).await.unwrap().status?;
            (status.observed_generation >= set.metadata.generation).then_some(())
        };
        eventually("the new template", observed).await.unwrap();
    };
    set_class(Some("missing")).await;
    scene.namespace.pod(name).hold_future_unready().await.unwrap();
    scene.namespace.api::<Pod>().delete(name, &Default::default()).await.unwrap();
    let absent = || async { scene.pod_uid(&dc.nodes[1]).await.is_none().then_some(()) };
    eventually("the pod's absence", absent).await.unwrap();

    let task = scene.task(&dc, "cleanup", json!({})).submit().await;
    assert!(task.waiting("PodMissing").await.contains(name));
    set_class(None).await;
    task.waiting("PodNotReady").await;
    assert_eq!(dc.posted(), [0]);
    scene.namespace.pod(name).release().await.unwrap();
    task.succeeded(2).await;
    assert_eq!(dc.posted(), [0, 1]);
}
