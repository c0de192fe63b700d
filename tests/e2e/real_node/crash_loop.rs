use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks::Restart;
use kube_tasks_testkit::RealNode;
use serde_json::json;

use super::Scene;

/// Every container that starts from now on is Ready at once, and dies three seconds later.
pub async fn stops_a_restart(node: &RealNode) -> Result<()> {
    let (scene, data) = (Scene::on(node.cluster()).await, node.cluster().dir().join("shared"));
    let script =
        "if [ -e /data/broken ]; then sleep 3; exit 1; fi; trap exit TERM; sleep 1d & wait";
    let set = scene.namespace.stateful_set("db", 3).label("fleet", "db").min_ready_seconds(12);
    set.container("command", ["sh", "-c", script]).host_path(&data, "/data").create().await?;
    std::fs::write(data.join("broken"), "")?;

    let _operator = scene.run(Restart::work().attempt_timeout(Duration::from_secs(25)));
    scene.submit("t", json!({})).await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("0 succeeded") && message.contains("db-0: timed out"), "{message}");
    assert_eq!(scene.evicted(), ["db-0"]);
    for name in ["db-1", "db-2"] {
        assert!(kube_tasks::is_available(&scene.namespace.api::<Pod>().get(name).await?));
    }
    Ok(())
}
