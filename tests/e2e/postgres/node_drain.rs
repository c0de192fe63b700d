//! Each check finds one primary, every acknowledged commit, and no primary among the pods that were stopped.

use anyhow::Result;
use serde_json::json;

use super::scene::Scene;

/// PostgreSQL's default.
const WORK_MEM: &str = "4MB";

async fn drained(scene: &Scene, work_mem: &str) -> Result<Vec<String>> {
    scene.until("NodeDrainProgressing", "NothingHeld").await?;
    for member in &scene.members {
        scene.namespace.pod(&member.name).ready().await?;
    }
    scene.rolled_to(work_mem).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn each_node_is_drained_in_turn() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    for node in 0..3 {
        machines.drain(node).ends().await?;
        assert_eq!(machines.pods_on(node).await, [""; 0]);
        machines.kubectl("uncordon", node).await;
    }
    assert!(drained(&scene, WORK_MEM).await?.len() >= 3);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn two_nodes_are_drained_at_once() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    tokio::try_join!(machines.drain(0).ends(), machines.drain(2).ends())?;
    drained(&scene, WORK_MEM).await?;
    assert_eq!(machines.pods_on(1).await.len(), 3);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_drain_during_a_roll_goes_before_the_rolls_next_pod() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    scene.members[1].held_down.send_replace(true);
    scene.edit(json!({"settings": {"work_mem": "5MB"}})).await?;
    scene
        .eventually("the first pod", || async {
            scene.members[1].is_primary().await.is_none().then_some(())
        })
        .await?;
    let drain = machines.drain(0);
    scene.until("NodeDrainProgressing", "Queued").await?;
    scene.members[1].held_down.send_replace(false);
    drain.ends().await?;
    assert_eq!(drained(&scene, "5MB").await?, ["db-1", "db-0", "db-2"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn the_operator_is_killed_inside_the_switchover() -> Result<()> {
    let (mut scene, machines) = Scene::on_machines().await?;
    scene.members[0].held_down.send_replace(true);
    let drain = machines.drain(0);
    scene
        .eventually("the demotion", || async { scene.primaries().await.is_empty().then_some(()) })
        .await?;
    scene.operator.kill()?;
    scene.members[0].held_down.send_replace(false);
    scene.namespace.pod("db-0").ready().await?;
    for member in &scene.members {
        assert!(!machines.evicts(&scene.namespace, &member.name, true).await, "{}", member.name);
    }
    scene.operator = scene.installed.spawn();
    drain.ends().await?;
    assert_eq!(drained(&scene, WORK_MEM).await?, ["db-0"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_taint_serves_as_a_cordon_does() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    machines.drain_by_taint(&scene.namespace, 0).await;
    assert_eq!(drained(&scene, WORK_MEM).await?, ["db-0"]);
    Ok(())
}
