//! `kubectl task`, which knows nothing of this CRD.

use serde_json::json;

use super::scene::{Scene, until_posted};
use crate::kubectl::plugin::{Plugin, exit_code, has_row, prints};

#[tokio::test]
async fn kubectl_task_reads_and_steers_a_cassandra_task() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2), ("r2", 1)]).await;
    let plugin = Plugin::shared(&scene.namespace).await;
    dc.nodes[0].hold();
    dc.nodes[2].fail_jobs(1, "disk is full");
    let name =
        scene.task(&dc, "flush", json!({})).policy(json!({"retries": 0})).submit().await.name;
    let watch = plugin.spawn(&format!("watch {name}"));
    until_posted(&dc, 1).await;
    has_row(&plugin.ok(&format!("pause {name}")).await, "will finish");
    dc.nodes[0].release();
    prints(&watch, "(r1) succeeded").await;
    prints(&watch, "waiting: Paused").await;
    let row = format!("cassandratask/{name} cassandradatacenter/dc1 Running 1/3 Paused");
    has_row(&plugin.ok("list").await, &row);
    plugin.refuses("pause dc1 --operator-timeout=1s", "is not a task").await;

    plugin.ok("freeze cassandradatacenter/dc1").await;
    plugin.ok(&format!("skip {name} {}", dc.nodes[1].name())).await;
    plugin.ok(&format!("resume cassandratasks.control.k8ssandra.io/{name}")).await;
    prints(&watch, "waiting: Frozen").await;
    plugin.ok("thaw cassandradatacenter/dc1").await;
    assert_eq!(exit_code(&watch).await, Some(1));
    has_row(&plugin.ok(&format!("describe {name}")).await, "disk is full");

    plugin.ok(&format!("retry {name}")).await;
    assert_eq!(dc.posted(), [0, 2, 2]);
}
