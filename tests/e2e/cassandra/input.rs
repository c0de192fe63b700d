//! Bad input ends the task, names its cause and touches nothing.

use futures::future::join_all;
use serde_json::json;

use super::scene::Scene;
use super::task::{condition, pod_error, upstream_conditions};

#[tokio::test]
async fn bad_input_fails_the_task_and_names_the_cause() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1), ("r2", 1)]).await;
    let (pod, uids) = (dc.nodes[0].name(), scene.pod_uids(&dc).await);
    let task = |command, args| scene.task(&dc, command, args);
    let flush = || task("flush", json!({}));
    let bad_second = json!([{"name": "a", "command": "flush"}, {"name": "b", "command": "dance"}]);
    let cases = [
        (task("dance", json!({})), "dance"),
        (flush().spec("jobs", json!([])), "jobs"),
        (flush().spec("jobs", json!(null)), "jobs"),
        (flush().spec("jobs", bad_second), "dance"),
        (flush().spec("datacenter", json!({"name": "dc1", "namespace": "far"})), "far"),
        (flush().spec("datacenter", json!({})), "name"),
        (flush().policy(json!({"pauseBetweenPods": "soon"})), "pauseBetweenPods"),
        (task("flush", json!({"rack": "r9"})), "r9"),
        (task("flush", json!({"pod_name": "nobody"})), "nobody"),
        (task("flush", json!({"rack": "r2", "pod_name": pod})), pod),
        (task("restart", json!({"rack": "r9"})), "r9"),
        (task("cleanup", json!({"tables": ["a"]})), "keyspace_name"),
        (task("flush", json!({"tables": ["a"], "keyspace_name": " "})), "keyspace_name"),
        (task("scrub", json!({"tables": ["a"]})), "keyspace_name"),
        (task("compact", json!({"tables": ["a"]})), "keyspace_name"),
        (task("compact", json!({"start_token": "0"})), "end_token"),
        (task("compact", json!({"start_token": " ", "end_token": "0"})), "start_token"),
        (
            task("compact", json!({"split_output": true, "start_token": "0", "end_token": "5"})),
            "split_output",
        ),
        (task("garbagecollect", json!({"jobs": 1_i64 << 33})), "jobs must"),
        (task("scrub", json!({"jobs": -1_i64 << 33})), "jobs must"),
        (task("move", json!({"new_tokens": {pod: "1", dc.nodes[1].name(): "1"}})), "same token"),
        (task("rebuild", json!({})), "source_datacenter"),
        (task("move", json!({})), "new_tokens"),
        (task("move", json!({"new_tokens": {pod: "1", "nobody": "2"}})), "nobody"),
        (task("replacenode", json!({})), "pod_name"),
        (task("replacenode", json!({"pod_name": "", "rack": ""})), "pod_name"),
        (task("replacenode", json!({"pod_name": "nobody"})), "nobody"),
        (task("replacenode", json!({"rack": "r9"})), "r9"),
    ];
    let faults = join_all(cases.map(async |(draft, cause)| {
        let task = draft.submit().await.ended().await;
        let message = condition(&task, "Failed")["message"].as_str().unwrap_or_default();
        let right = message.starts_with("terminal error: ")
            && message.contains(cause)
            && task["status"]["failed"] == 1
            && upstream_conditions(&task) == ["Complete", "Running", "Failed"];
        (!right).then(|| format!("{cause}: {}", task["status"]))
    }));
    let faults: Vec<_> = faults.await.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(dc.nodes.iter().all(|node| node.requests().is_empty()));
    assert_eq!(scene.pod_uids(&dc).await, uids);
    assert!(scene.read(&dc).await["status"]["nodeReplacements"].is_null());
}

#[tokio::test]
async fn a_nodes_refusal_fails_the_pod_with_its_text_and_is_not_retried() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let cases = [
        ("flush", json!({"keyspace_name": "typo"}), "keyspace typo does not exist"),
        ("tsreload", json!({}), "needs DSE"),
    ];
    for (before, (command, args, text)) in cases.into_iter().enumerate() {
        let task = scene.task(&dc, command, args).submit().await.counted(0, 1).await;
        assert!(pod_error(&task, dc.nodes[0].name()).contains(text), "{task}");
        assert_eq!(dc.posted().len(), before + 1);
    }
}

#[tokio::test]
async fn a_name_that_only_cassandra_can_judge_fails_the_pod_with_the_jobs_error() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.add_peers([7]);
    for (command, args, text, posts) in [
        ("cleanup", json!({"keyspace_name": "typo"}), "Keyspace typo does not exist", 2),
        ("flush", json!({"keyspace_name": "shop", "tables": ["a", "typo"]}), "shop.typo", 2),
        ("compact", json!({"start_token": "x", "end_token": "y"}), "Invalid token", 2),
        ("move", json!({"new_tokens": {node.name(): "7"}}), "already owned", 1),
        ("rebuild", json!({"source_datacenter": "typo"}), "not a valid datacenter", 1),
    ] {
        let before = dc.posted().len();
        let task = scene.task(&dc, command, args).submit().await.counted(0, 1).await;
        assert!(pod_error(&task, node.name()).contains(text), "{task}");
        assert_eq!(dc.posted().len() - before, posts, "{command}");
    }
    assert_eq!(node.work_done(), 0);
}

#[tokio::test]
async fn replacenode_without_a_filter_has_upstreams_message() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    assert_eq!(
        scene.task(&dc, "replacenode", json!({})).submit().await.failed().await,
        "terminal error: replace requires either rack_name or pod_name to be set as a filtering rule"
    );
}

#[tokio::test]
async fn a_datacenter_is_sought_in_the_tasks_namespace_and_not_for_ever() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let on = |name| scene.task(&dc, "flush", json!({})).spec("datacenter", json!({"name": name}));
    let lost = on("nowhere").policy(json!({"timeouts": {"target": "1s"}})).submit().await;
    on("dc1").submit().await.succeeded(1).await;
    assert!(lost.failed().await.contains("nowhere"));
}
