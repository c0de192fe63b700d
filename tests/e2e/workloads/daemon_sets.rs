//! Whether a daemon would come back, and whether it is current, is for its DaemonSet to say.

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::Patch;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::json;

use crate::podtask::scene::Scene;

#[tokio::test]
async fn a_daemon_that_its_node_would_not_take_again_is_left_alone_and_named() {
    restart_after_a_taint(true).await;
}

#[tokio::test]
async fn a_daemon_on_a_tainted_node_is_left_alone_before_its_sets_status_shows_the_taint() {
    restart_after_a_taint(false).await;
}

async fn restart_after_a_taint(status_is_current: bool) {
    // A taint would disturb the tests of a shared cluster.
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    let scene = Scene::on(&cluster, &[]).await;
    let agent = scene.workload("DaemonSet", "agent", 1).create().await;
    agent.until(|status| status["numberAvailable"] == 1).await;
    let taint = Patch::Merge(json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    let nodes = Api::<Node>::all(scene.namespace.client());
    nodes.patch("testkit", &Default::default(), &taint).await.unwrap();
    if status_is_current {
        // The controller counts again when the set or a pod changes, but not for such a taint.
        let counted = || async {
            let touch = json!({"metadata": {"annotations": {"touched": jiff::Timestamp::now()}}});
            let set = agent.api.patch("agent", &Default::default(), &Patch::Merge(touch)).await;
            (set.unwrap().data["status"]["numberMisscheduled"] == 1).then_some(())
        };
        eventually("the set's status", counted).await.unwrap();
    }

    let _operator = scene.operator();
    scene.start("t", agent.restart()).await;
    let message = scene.ends("t", Phase::Succeeded).await;
    assert_eq!(agent.serving().await, agent.first);
    assert!(message.contains(&agent.first[0]), "{message}");
}

#[tokio::test]
async fn a_roll_spares_a_daemon_whose_hash_differs_but_whose_generation_is_current() {
    let scene = Scene::empty(&[]).await;
    let agent = scene.workload("DaemonSet", "agent", 1).on_delete().create().await;
    // A newer control plane can hash the same template differently.
    let hash = json!({"metadata": {"labels": {"controller-revision-hash": "5d8f7c9b64"}}});
    scene.patch_pod(&agent.first[0], hash).await;
    let _operator = scene.operator();
    scene
        .start("t", json!({"target": agent.target, "jobs": [{"restart": {"outdated": true}}]}))
        .await;
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(agent.serving().await, agent.first);
}
