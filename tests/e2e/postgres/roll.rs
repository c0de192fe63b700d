use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube_tasks::pods::is_ready;
use serde_json::json;

use super::scene::Scene;
use crate::kubectl::plugin::Plugin;

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn the_primary_goes_last_after_a_failover_between_pods() -> Result<()> {
    let scene = Scene::new().await?;
    scene
        .edit(json!({"settings": {"work_mem": "5MB"}, "rollout": {"canary": {"approval": true}}}))
        .await?;
    scene.until("RollProgressing", "AwaitingApproval").await?;
    scene.fail_over(0, 2).await?;
    // The gate closes until the replicas follow the new primary, and the stop comes after it.
    let plugin = Plugin::shared(&scene.namespace).await;
    let approved = || async { (plugin.ask("approve db-roll-2").await.code == 0).then_some(()) };
    scene.eventually("the approval", approved).await?;
    assert_eq!(scene.rolled_to("5MB").await?, ["db-1", "db-0", "db-2"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_pod_that_becomes_the_primary_while_a_budget_holds_it_is_demoted_first() -> Result<()> {
    let scene = Scene::new().await?;
    let budgets = scene.namespace.api::<PodDisruptionBudget>();
    let budget = json!({"metadata": {"name": "db"}, "spec": {"maxUnavailable": 0, "selector": {}}});
    budgets.create(&Default::default(), &serde_json::from_value(budget)?).await?;
    scene.edit(json!({"settings": {"work_mem": "5MB"}})).await?;
    scene.until("RollProgressing", "Refused").await?;
    scene.fail_over(0, 1).await?;
    budgets.delete("db", &Default::default()).await?;
    assert_eq!(scene.rolled_to("5MB").await?.len(), 3);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_replica_that_is_down_is_replaced_first() -> Result<()> {
    let scene = Scene::new().await?;
    let (replica, pods) = (&scene.members[2], scene.namespace.api::<Pod>());
    replica.held_down.send_replace(true);
    replica.shell("pg_ctl stop -W").await?;
    let unready = || async { pods.get("db-2").await.ok().filter(|pod| !is_ready(pod)) };
    scene.eventually("db-2 to be down", unready).await?;
    scene.edit(json!({"settings": {"work_mem": "5MB"}})).await?;
    let evicted = || async { pods.get("db-2").await.ok()?.metadata.deletion_timestamp };
    scene.eventually("the eviction", evicted).await?;
    // Its container starts once more, and is told to stop before it listens for that.
    replica.held_down.send_replace(false);
    assert_eq!(scene.rolled_to("5MB").await?, ["db-2", "db-1", "db-0"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_kill_inside_the_switchover_leaves_no_cluster_without_a_primary() -> Result<()> {
    let mut scene = Scene::new().await?;
    scene.members[0].held_down.send_replace(true);
    scene.edit(json!({"settings": {"work_mem": "5MB"}})).await?;
    scene
        .eventually("the demotion", || async { scene.primaries().await.is_empty().then_some(()) })
        .await?;
    scene.operator.kill()?;
    scene.members[0].held_down.send_replace(false);
    scene.eventually("the old primary", || scene.members[0].is_primary()).await?;
    assert_eq!(scene.primaries().await, [0; 0]);
    scene.operator = scene.installed.spawn();
    assert_eq!(scene.rolled_to("5MB").await?, ["db-1", "db-2", "db-0"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_second_change_inside_the_switchover_lets_it_finish_and_rolls_again() -> Result<()> {
    let scene = Scene::new().await?;
    // As on a busy node, the shutdown ends the command that asked for it.
    scene.members[0].follow_program("pg_ctl", "exec sleep 600")?;
    scene.members[0].held_down.send_replace(true);
    scene.edit(json!({"settings": {"work_mem": "5MB"}})).await?;
    scene
        .eventually("the demotion", || async { scene.primaries().await.is_empty().then_some(()) })
        .await?;
    scene.edit(json!({"settings": {"work_mem": "6MB"}})).await?;
    scene.until("RollProgressing", "Stopping").await?;
    scene.members[0].held_down.send_replace(false);
    assert_eq!(scene.rolled_to("6MB").await?, ["db-1", "db-2", "db-0", "db-1", "db-2"]);
    Ok(())
}
