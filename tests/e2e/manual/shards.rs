//! The example of the page on shards.

include!("shards_example.rs");

use kube::ResourceExt;
use serde_json::json;

use crate::harness::Scene;

mod db {
    use super::*;

    pub async fn save(pod: &Pod) -> Result<String> {
        Ok(format!("{}.rdb", pod.name_any()))
    }
}

#[tokio::test]
async fn each_shard_has_one_backup_and_restarts_its_primary_last() {
    let scene = Scene::new(4).await;
    for (pod, shard, role) in
        [("db-0", "a", "primary"), ("db-1", "a", ""), ("db-2", "b", ""), ("db-3", "b", "primary")]
    {
        scene.namespace.pod(pod).set_label(SHARD, Some(shard)).await.unwrap();
        scene.namespace.pod(pod).set_label("role", Some(role)).await.unwrap();
    }
    let _operator = scene.start(controller());
    scene.submit("backup", json!({"jobs": [{"command": "backup"}]})).await;
    let shards = scene.succeeded("backup").await.shards;
    assert_eq!(
        Vec::from_iter(shards.iter().map(|it| &it.values["file"])),
        ["db-0.rdb", "db-2.rdb"]
    );

    scene.submit("restart", json!({"jobs": [{"command": "restart"}], "maxInFlight": 2})).await;
    scene.succeeded("restart").await;
    let evicted = scene.evicted();
    let turn = |pod: &str| evicted.iter().position(|it| it == pod).unwrap();
    assert!(
        evicted.len() == 4 && turn("db-1") < turn("db-0") && turn("db-2") < turn("db-3"),
        "{evicted:?}"
    );
}
