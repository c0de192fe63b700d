use anyhow::Result;
use serde_json::json;

use super::scene::Scene;

/// Waits for the roll, and checks what must hold after any.
async fn rolled(scene: &Scene) -> Result<()> {
    scene.until("RollProgressing", "Succeeded").await?;
    for member in &scene.members {
        assert_eq!(member.info("maxmemory").await.unwrap(), "100000000", "{}", member.name);
    }
    scene.is_whole(3).await?;
    for stop in scene.stops() {
        assert_eq!(stop.slots[0].unwrap_or(0), 0, "a primary was stopped: {stop:?}");
        assert!(stop.slots[1] > Some(0), "its shard was left without a primary: {stop:?}");
    }
    Ok(())
}

async fn stopped(scene: &Scene, count: usize) -> Result<Vec<String>> {
    let enough = || async { Some(scene.stops()).filter(|stops| stops.len() >= count) };
    let stops = scene.eventually(&format!("{count} stops"), enough).await?;
    let mut pods = Vec::from_iter(stops.into_iter().map(|stop| stop.pod));
    pods.sort();
    Ok(pods)
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn shards_roll_in_parallel_through_kills_and_a_sick_one_holds_only_itself() -> Result<()> {
    let mut scene = Scene::new(3).await?;
    let hold = |scene: &Scene, n: usize, held| scene.members[n].held_down.send_replace(held);
    for replica in [1, 3, 5] {
        hold(&scene, replica, true);
    }
    scene.edit(json!({"settings": {"maxmemory": "100m"}})).await?;
    assert_eq!(stopped(&scene, 3).await?, ["db-0-1", "db-1-1", "db-2-1"]);
    scene.restart_operator()?;

    hold(&scene, 3, false);
    let leads = || async { scene.members[3].slots().await.filter(|&slots| slots > 0) };
    scene.eventually("a failover", leads).await?;
    scene.restart_operator()?;
    hold(&scene, 5, false);
    assert_eq!(stopped(&scene, 5).await?, ["db-0-1", "db-1-0", "db-1-1", "db-2-0", "db-2-1"]);
    scene.restart_operator()?;

    hold(&scene, 1, false);
    rolled(&scene).await?;
    assert_eq!(scene.stops().len(), 6);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_roll_follows_the_roles_and_not_the_ordinals() -> Result<()> {
    let scene = Scene::new(3).await?;
    scene.fail_over(3).await?;
    scene.edit(json!({"settings": {"maxmemory": "100m"}, "rollout": {"pool": {"name": scene.namespace.name()}}})).await?;
    rolled(&scene).await?;
    let mut pods = Vec::from_iter(scene.stops().into_iter().map(|stop| stop.pod));
    pods.sort_by_key(|pod| pod[..4].to_owned());
    assert_eq!(pods, ["db-0-1", "db-0-0", "db-1-0", "db-1-1", "db-2-1", "db-2-0"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_bad_setting_costs_no_primary_and_taking_it_back_heals_the_replicas() -> Result<()> {
    let scene = Scene::new(3).await?;
    scene.edit(json!({"settings": {"maxmemory": "plenty"}})).await?;
    for replica in [1, 3, 5] {
        let refuses =
            || async { scene.servers[replica].log().ok().filter(|it| it.contains("plenty")) };
        scene.eventually("a start that fails", refuses).await?;
    }
    assert_eq!(stopped(&scene, 3).await?, ["db-0-1", "db-1-1", "db-2-1"]);
    scene.edit(json!({"settings": {"maxmemory": "100m"}})).await?;
    rolled(&scene).await
}
