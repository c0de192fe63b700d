use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::{Phase, Restart, Roll};
use kube_tasks_testkit::RealNode;
use serde_json::json;

use super::Scene;
use crate::runs::reconciler::Reconciler;

/// Every container that starts from now on is Ready at once, and dies three seconds later.
pub async fn stops_a_restart(node: &RealNode) -> Result<()> {
    let (scene, data) = (Scene::on(node.cluster()).await, node.cluster().dir().join("shared"));
    let script =
        "if [ -e /data/broken ]; then sleep 3; exit 1; fi; trap exit TERM; sleep 1d & wait";
    let set = scene.namespace.stateful_set("db", 3).label("fleet", "db").min_ready_seconds(12);
    set.container("command", ["sh", "-c", script]).host_path(&data, "/data").create().await?;
    std::fs::write(data.join("broken"), "")?;

    let _operator = scene.run(Restart::new().work().attempt_timeout(Duration::from_secs(25)));
    scene.submit("t", json!({})).await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("0 succeeded") && message.contains("db-0: timed out"), "{message}");
    assert_eq!(scene.evicted(), ["db-0"]);
    for name in ["db-1", "db-2"] {
        assert!(kube_tasks::pods::is_ready(&scene.namespace.api::<Pod>().get(name).await?));
    }
    Ok(())
}

/// The new revision dies at once, and the old one is put back.
pub async fn heals_after_a_revert(node: &RealNode) -> Result<()> {
    let (scene, reconciler) = (Scene::on(node.cluster()).await, Reconciler::default());
    let set =
        scene.namespace.stateful_set("db", 3).on_delete().ordered_ready().min_ready_seconds(3);
    let set = set.create().await?;
    let (good, pods) = (json!(set.spec)["template"].take(), scene.namespace.api::<Pod>());
    let mut bad = good.clone();
    bad["spec"]["containers"][0]["command"] = json!(["false"]);
    let before = scene.uids().await;
    let _operator = reconciler.run(&scene, Roll::new().work());
    let key = async || Roll::key(&scene.namespace.api::<StatefulSet>().get("db").await.unwrap());

    scene.edit_set("db", json!({ "template": bad })).await;
    let stuck = reconciler.waits(&key().await, "WorkStuck").await.status.waiting.unwrap();
    assert!(stuck.message.contains("db-0 is stuck: its successor has crashed"), "{stuck:?}");
    scene.edit_set("db", json!({ "template": good })).await;
    reconciler.ends(&key().await, Phase::Succeeded).await;
    for pod in pods.list(&Default::default()).await? {
        let kept = pod.metadata.uid.as_ref() == before.get(&pod.name_any());
        assert!(kube_tasks::pods::is_ready(&pod) && kept == (pod.name_any() != "db-0"), "{pod:?}");
    }
    Ok(())
}
