//! `--shard-label`, and a PodTask's gate with shards.

use kube_tasks::TaskStatus;
use kube_tasks_testkit::Cluster;
use serde_json::json;

use super::plugin::{Plugin, has_row, prints};
use crate::podtask::scene::{Scene, get};

/// `db-0` and `db-1` are shard `a`, whose second pod fails the gate. `db-2` and `db-3` are shard `b`.
async fn with_a_sick_shard() -> Scene {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    let pods = ["db-0", "db-1", "db-2", "db-3"].map(|name| scene.namespace.pod(name));
    for pod in &pods {
        pod.reserve_address(scene.web.address_for(pod.name()).await).await.unwrap();
    }
    scene.namespace.stateful_set("db", 4).port("admin", scene.web.port).create().await.unwrap();
    for (pod, shard) in pods.iter().zip(["a", "a", "b", "b"]) {
        pod.set_label("shard", Some(shard)).await.unwrap();
    }
    scene.web.fail("db-1 /up");
    scene
}

fn only_b_is_done(status: &TaskStatus) -> bool {
    matches!(&status.shards[..], [a, b] if a.message.is_some() && b.counts.succeeded == 2)
}

fn worked_on(scene: &Scene) -> Vec<String> {
    let calls = scene.web.calls();
    calls.iter().filter_map(|call| Some(call.strip_suffix(" /x")?.to_owned())).collect()
}

#[tokio::test]
async fn a_sick_shard_holds_only_itself_and_each_shard_is_shown() {
    let scene = with_a_sick_shard().await;
    let (plugin, _operator) = (Plugin::shared(&scene.namespace).await, scene.operator());
    let run =
        plugin.spawn("run sts/db --name t --shard-label shard --gate-http admin/up --http admin/x");
    prints(&run, "podtask/t created").await;
    scene.until("t", only_b_is_done).await;
    assert_eq!(worked_on(&scene), ["db-2", "db-3"]);
    prints(&run, "shard  b  2/2  2 succeeded").await;
    prints(&run, "shard  a  0/2").await;

    let described = plugin.ok("describe t").await;
    has_row(&described, "b 2/2 2 succeeded");
    let sick = described.lines().find(|line| line.starts_with("a "));
    assert!(sick.is_some_and(|it| it.contains("db-1 fails the gate")), "{described}");
    let panel = plugin.spawn_command(plugin.on_terminal("watch t"));
    prints(&panel, "SHARD").await;

    let unlabelled = plugin.ask("plan sts/db --restart --shard-label nothing").await;
    assert!(unlabelled.code == 1 && unlabelled.out.contains("nothing"), "{unlabelled:#?}");
}

#[tokio::test]
async fn the_others_of_a_gate_are_those_of_the_pods_own_shard() {
    let scene = with_a_sick_shard().await;
    let _operator = scene.operator();
    let gate = json!({"http": get("/up")["http"], "pods": "Others"});
    scene.submit("t", json!({"jobs": [get("/x")], "gate": gate, "shardLabel": "shard"})).await;
    scene.until("t", only_b_is_done).await;
    let mut calls = scene.web.calls();
    calls.retain(|call| call != "db-1 /up");
    assert_eq!(calls, ["db-3 /up", "db-2 /x", "db-2 /up", "db-3 /x"]);

    for pool in [json!({"name": "Big"}), json!({"name": "a", "maxRunning": 0})] {
        let refused = scene.try_submit("u", json!({"jobs": [get("/x")], "pool": pool})).await;
        assert!(refused.unwrap_err().to_string().contains("spec.pool."));
    }
}

#[tokio::test]
async fn the_gate_still_sees_pods_that_were_relabelled_during_the_task() {
    let scene = with_a_sick_shard().await;
    let (plugin, _operator) = (Plugin::shared(&scene.namespace).await, scene.operator());
    let work = "--gate-http admin/ok --http admin/x";
    let run = plugin.spawn(&format!("run sts/db --name t --shard-label shard --approval {work}"));
    prints(&run, "AwaitingApproval").await;
    for pod in ["db-2", "db-3"] {
        scene.namespace.pod(pod).set_label("shard", Some("c")).await.unwrap();
    }
    scene.web.fail("db-3 /ok");
    plugin.ok("approve t").await;
    let is_held_or_done = |status: &TaskStatus| {
        matches!(&status.shards[..], [a, b]
            if a.counts.succeeded == 2 && (b.message.is_some() || b.counts.succeeded > 0))
    };
    let status = scene.until("t", is_held_or_done).await;
    assert_eq!(worked_on(&scene), ["db-0", "db-1"]);
    assert!(status.shards[1].message.as_ref().unwrap().contains("db-3 fails the gate"));
}
