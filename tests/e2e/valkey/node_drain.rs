use anyhow::Result;
use serde_json::json;

use super::scene::Scene;

/// Checks that every acknowledged write is there, and returns the pods that were stopped.
async fn drained(scene: &Scene) -> Result<Vec<String>> {
    scene.until("NodeDrainProgressing", "NothingHeld").await?;
    scene.is_whole(3).await?;
    for stop in scene.stops() {
        assert_eq!(stop.slots[0].unwrap_or(0), 0, "a primary was stopped: {stop:?}");
        assert!(stop.slots[1] > Some(0), "its shard was left without a primary: {stop:?}");
    }
    Ok(scene.stops().into_iter().map(|stop| stop.pod).collect())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn each_node_is_drained_in_turn() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    for node in 0..3 {
        machines.drain(node).ends().await?;
        assert_eq!(machines.pods_on(node).await, [""; 0]);
        machines.kubectl("uncordon", node).await;
    }
    assert!(drained(&scene).await?.len() >= 6);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn two_nodes_with_both_pods_of_a_shard_are_drained_at_once() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    tokio::try_join!(machines.drain(0).ends(), machines.drain(1).ends())?;
    drained(&scene).await?;
    assert_eq!(machines.pods_on(2).await.len(), 6);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_drain_comes_during_a_roll() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    let hold =
        |held| scene.members.iter().for_each(|member| _ = member.held_down.send_replace(held));
    hold(true);
    scene.edit(json!({"settings": {"maxmemory": "100m"}})).await?;
    scene.eventually("the replicas", || async { (scene.stops().len() == 3).then_some(()) }).await?;
    let drain = machines.drain(0);
    scene.until("NodeDrainProgressing", "Queued").await?;
    hold(false);
    drain.ends().await?;
    scene.until("RollProgressing", "Succeeded").await?;
    drained(&scene).await?;
    for member in &scene.members {
        assert_eq!(member.info("maxmemory").await.unwrap(), "100000000", "{}", member.name);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn the_operator_is_killed_inside_the_failover() -> Result<()> {
    let (mut scene, machines) = Scene::on_machines().await?;
    // The replica cannot take over before it has applied what its primary has sent.
    scene.members[1].ask::<()>("CLIENT PAUSE 600000 WRITE").await?;
    let drain = machines.drain(0);
    let has_begun = || async {
        scene.servers[1].log().ok().filter(|it| it.contains("anual failover user request"))
    };
    scene.eventually("the failover", has_begun).await?;
    scene.operator.kill()?;
    assert!(scene.members[0].slots().await > Some(0), "the failover is over");
    scene.members[1].ask::<()>("CLIENT UNPAUSE").await?;
    scene.restart_operator()?;
    drain.ends().await?;
    assert_eq!(drained(&scene).await?, ["db-1-1", "db-0-0"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_taint_serves_as_a_cordon_does() -> Result<()> {
    let (scene, machines) = Scene::on_machines().await?;
    machines.drain_by_taint(&scene.namespace, 0).await;
    assert_eq!(drained(&scene).await?, ["db-1-1", "db-0-0"]);
    Ok(())
}
