//! The exact request that each command sends.

use futures::future::join_all;
use kube_tasks_tests::cassandra::{Layout, Request};
use serde_json::{Value, json};

use super::scene::Scene;
use super::task::pod_error;

/// A command, its arguments, the path after the API's version, and the body.
type Case = (&'static str, Value, &'static str, Value);

const FLAGS: [(&str, &str); 6] = [
    ("cleanup", "async_sstable_tasks"),
    ("upgradesstables", "async_upgrade_sstable_task"),
    ("flush", "async_flush_task"),
    ("garbagecollect", "async_gc_task"),
    ("scrub", "async_scrub_task"),
    ("compact", "async_compaction_task"),
];

fn cases() -> Vec<Case> {
    // Each command must pick its own arguments out of these.
    let all = json!({
        "keyspace_name": "shop", "tables": ["a", "b"], "jobs": 4, "source_datacenter": "dc9",
        "no_validate": true, "no_snapshot": true, "skip_corrupted": true,
        "start_token": "-5", "end_token": "5", "fast": true, "new_tokens": {"nobody": "1"},
    });
    let keyspace = json!({"jobs": "4", "keyspace_name": "shop", "tables": ["a", "b"]});
    let scrub_all = json!({
        "disable_snapshot": true, "skip_corrupted": true, "check_data": false,
        "reinsert_overflowed_ttl": false, "jobs": 4, "keyspace_name": "shop", "tables": ["a", "b"],
    });
    let scrub_none = json!({
        "disable_snapshot": false, "skip_corrupted": false, "check_data": true,
        "reinsert_overflowed_ttl": false, "jobs": -1, "keyspace_name": "", "tables": null,
    });
    let flush = json!({"keyspace_name": "shop", "tables": ["a", "b"]});
    let range = json!({"keyspace_name": "shop", "tables": ["a", "b"], "start_token": "-5", "end_token": "5"});
    let split = json!({"keyspace_name": "", "tables": null, "split_output": true});
    let blank = json!({"jobs": -1, "keyspace_name": "", "tables": []});
    vec![
        ("cleanup", json!({}), "keyspace/cleanup", json!({})),
        ("cleanup", all.clone(), "keyspace/cleanup", keyspace.clone()),
        ("upgradesstables", blank, "tables/sstables/upgrade", json!({})),
        ("upgradesstables", all.clone(), "tables/sstables/upgrade", keyspace.clone()),
        ("flush", all.clone(), "tables/flush", flush),
        ("garbagecollect", all.clone(), "tables/garbagecollect", keyspace),
        ("scrub", json!({}), "tables/scrub", scrub_none),
        ("scrub", all.clone(), "tables/scrub", scrub_all),
        ("compact", json!({}), "tables/compact", json!({"keyspace_name": "", "tables": null})),
        ("compact", all, "tables/compact", range),
        ("compact", json!({"split_output": true}), "tables/compact", split),
    ]
}

/// Runs each case on a node of its own, which lists only that command's flag or all but it.
pub async fn run_table_commands(scene: &Scene, name: &str, is_async: bool) -> Vec<Request> {
    let cases = cases();
    let dc = scene.datacenter(name, &[("r1", cases.len())]).await;
    let runs = cases.into_iter().zip(&dc.nodes).map(async |(case, node)| {
        let (command, mut args, path, body) = case;
        let flags = FLAGS.iter().filter(|flag| (flag.0 == command) == is_async);
        node.set_features(Some(&flags.map(|flag| flag.1).collect::<Vec<_>>()));
        args["pod_name"] = node.name().into();
        let task = scene.task(&dc, command, args).spec("concurrencyPolicy", "Allow");
        task.submit().await.succeeded(1).await;

        let requests = node.requests();
        assert_eq!(requests[0].target, "/api/v0/metadata/versions/features");
        let [post] = &node.posts()[..] else { panic!("{command} sent {requests:?}") };
        assert_eq!(post.target, format!("/api/v{}/ops/{path}", u8::from(is_async)));
        assert_eq!(post.body, body, "{command}");
        assert_eq!(node.polls().is_empty(), !is_async, "{command}");
        // The node's state is read before the call and after it.
        assert_eq!(requests.len(), 4 + usize::from(is_async), "{requests:?}");
        requests
    });
    join_all(runs).await.concat()
}

pub async fn run_node_commands(scene: &Scene) -> Vec<Request> {
    let dc = scene.datacenter_with_volumes("nodes", &[("r1", 1)]).await;
    let node = &dc.nodes[0];
    node.run_dse();
    node.add_datacenter("a%26b%3Dc");
    let cases = [
        (
            "rebuild",
            json!({"source_datacenter": "a&b=c"}),
            "/api/v1/ops/node/rebuild?src_dc=a%26b%3Dc",
        ),
        ("move", json!({"new_tokens": {node.name(): "-42"}}), "/api/v0/ops/node/move?newToken=-42"),
        ("tsreload", json!({}), "/api/v0/ops/node/encryption/internode/truststore/reload"),
        ("replacenode", json!({"pod_name": node.name()}), "/api/v0/ops/node/drain"),
    ];
    for (before, (command, args, target)) in cases.into_iter().enumerate() {
        scene.task(&dc, command, args).submit().await.succeeded(1).await;
        let [post] = &node.posts()[before..] else { panic!("{:?}", node.posts()) };
        assert_eq!((post.target.as_str(), &post.body), (target, &Value::Null));
    }
    node.requests()
}

#[tokio::test]
async fn a_command_whose_flag_is_listed_submits_a_job_and_polls_it() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    run_table_commands(&scene, "dc1", true).await;
}

#[tokio::test]
async fn a_command_whose_flag_is_not_listed_makes_the_blocking_call() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    run_table_commands(&scene, "dc1", false).await;
}

#[tokio::test]
async fn commands_on_the_whole_node_send_no_body() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    run_node_commands(&scene).await;
}

#[tokio::test]
async fn an_old_server_gets_the_blocking_call_and_fails_commands_that_have_none() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    let [new, old] = &dc.nodes[..] else { panic!() };
    old.set_features(None);
    scene.task(&dc, "flush", json!({})).submit().await.succeeded(2).await;
    assert_eq!(new.posts()[0].target, "/api/v1/ops/tables/flush");
    assert_eq!(old.posts()[0].target, "/api/v0/ops/tables/flush");

    let args = json!({"pod_name": old.name(), "source_datacenter": "dc2", "new_tokens": {old.name(): "1"}});
    for (command, flag) in [
        ("rebuild", "rebuild"),
        ("move", "async_move_task"),
        ("tsreload", "reload_internode_truststore"),
    ] {
        let task = scene.task(&dc, command, args.clone()).submit().await.counted(0, 1).await;
        assert!(pod_error(&task, old.name()).contains(flag), "{task}");
    }
    assert_eq!(dc.posted(), [0, 1]);
}

#[tokio::test]
async fn cleanup_of_a_system_keyspace_succeeds_without_a_job() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let task = scene.task(&dc, "cleanup", json!({"keyspace_name": "system"})).submit().await;
    task.succeeded(1).await;
    assert_eq!((dc.posted(), dc.nodes[0].polls()), (vec![0], vec![]));
}

#[tokio::test]
async fn filters_and_tokens_choose_the_pods_of_one_datacenter() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1), ("r2", 2)]).await;
    let other = scene.datacenter("dc2", &[("r2", 1)]).await;
    let name = |index: usize| dc.nodes[index].name();
    for (command, args, pods) in [
        ("flush", json!({"rack": "r2"}), &[1, 2][..]),
        ("flush", json!({"rack": "r2", "pod_name": name(2)}), &[2]),
        ("move", json!({"rack": "r2", "new_tokens": {name(2): "2", name(0): "0"}}), &[0, 2]),
    ] {
        let before = dc.posted().len();
        scene.task(&dc, command, args).submit().await.succeeded(pods.len()).await;
        assert_eq!(&dc.posted()[before..], pods);
    }
    assert!(dc.nodes[2].posts().pop().unwrap().target.ends_with("newToken=2"));
    assert!(other.nodes[0].requests().is_empty());
}

#[tokio::test]
async fn a_datacenter_needs_neither_racks_nor_a_named_port() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let (racks, spec) = (&[("default", 1)], json!({"racks": []}));
    let dc = scene.create(Layout { racks, spec, named_port: false, ..Layout::default() }).await;
    scene.task(&dc, "flush", json!({"rack": "default"})).submit().await.succeeded(1).await;
    assert_eq!(dc.posted(), [0]);
}
