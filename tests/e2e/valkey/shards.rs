//! Adding and removing a shard.

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::json;

use super::member::Member;
use super::scene::Scene;
use crate::kubectl::plugin::Plugin;

/// Waits until a move from `donor` is held, and status shows how many slots went before it.
async fn is_held(scene: &Scene, donor: &Member, moved: usize) -> Result<()> {
    scene.eventually("a move", || async { donor.has_held_move().await.then_some(()) }).await?;
    let progress = format!(" {moved}/5462");
    let shown = || async {
        scene.condition("SlotsProgressing").await.filter(|it| it.1.contains(&progress))
    };
    scene.eventually(&progress, shown).await.map(drop)
}

/// Kills the operator twice with a move under way. The first move ends while there is no operator,
/// and the next operator finds the second still running.
async fn kill_in_two_moves(scene: &mut Scene, donor: usize, moved: usize) -> Result<()> {
    let donor = &scene.members[donor].clone();
    is_held(scene, donor, moved).await?;
    scene.operator.kill()?;
    let before = donor.slots().await;
    donor.hold_moves(false).await?;
    let has_ended = || async { donor.slots().await.filter(|&now| Some(now) < before) };
    scene.eventually("the move to end", has_ended).await?;
    donor.hold_moves(true).await?;
    scene.restart_operator()?;

    // Without the checkpoint, the count would begin again with a smaller total.
    is_held(scene, donor, moved + 256).await?;
    scene.restart_operator()?;
    // The gate asks once, and a step that waits for the move asks again and again.
    let calls = async || {
        let stats = donor.info("cmdstat_cluster|myid").await?;
        stats.strip_prefix("calls=")?.split(',').next()?.parse::<u32>().ok()
    };
    let before = calls().await.unwrap();
    let waits = || async { calls().await.filter(|&now| now > before + 3) };
    scene.eventually("the operator", waits).await?;
    donor.hold_moves(false).await
}

async fn has_left(scene: &Scene, member: usize) -> Result<()> {
    let knows = || scene.members[member].known_nodes();
    let is_alone = || async { knows().await.is_none_or(|nodes| nodes == 1).then_some(()) };
    scene.eventually("a node to leave", is_alone).await
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn an_added_shard_gets_its_share_through_kills() -> Result<()> {
    let mut scene = Scene::new(2).await?;
    scene.members[2].hold_moves(true).await?;
    scene.edit(json!({"shards": 3})).await?;
    kill_in_two_moves(&mut scene, 2, 2731).await?;
    scene.until("SlotsProgressing", "Succeeded").await?;
    scene.is_whole(3).await?;
    assert!(scene.stops().is_empty(), "{:?}", scene.stops());
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_removed_shard_is_emptied_and_forgotten_through_kills() -> Result<()> {
    let mut scene = Scene::new(3).await?;
    scene.members[4].hold_moves(true).await?;
    scene.edit(json!({"shards": 2})).await?;
    kill_in_two_moves(&mut scene, 4, 0).await?;
    has_left(&scene, 5).await?;
    scene.restart_operator()?;

    let sets = scene.namespace.api::<StatefulSet>();
    let is_gone = || async { sets.get_opt("db-2").await.ok()?.is_none().then_some(()) };
    scene.eventually("the set to go", is_gone).await?;
    scene.until("RemoveProgressing", "Succeeded").await?;
    scene.is_whole(2).await?;
    // By then the shard has no slots, so neither pod is anybody's primary or replica.
    let stops = Vec::from_iter(scene.stops().into_iter().map(|it| (it.pod, it.slots)));
    assert_eq!(stops, [("db-2-1".into(), [Some(0); 2]), ("db-2-0".into(), [Some(0), None])]);
    let claims = scene.namespace.api::<PersistentVolumeClaim>().list(&Default::default()).await?;
    let kept = claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none());
    let kept = Vec::from_iter(kept.map(ResourceExt::name_any));
    assert_eq!(kept, ["data-db-0-0", "data-db-0-1", "data-db-1-0", "data-db-1-1"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_shard_that_is_wanted_again_amid_a_move_or_its_removal_comes_back() -> Result<()> {
    let scene = Scene::new(3).await?;
    let donor = &scene.members[4];
    donor.hold_moves(true).await?;
    scene.edit(json!({"shards": 2})).await?;
    is_held(&scene, donor, 0).await?;
    scene.edit(json!({"shards": 3})).await?;
    let is_next = || async {
        scene.condition("SlotsProgressing").await.filter(|it| it.1.starts_with("db-slots-3"))
    };
    scene.eventually("the next run", is_next).await?;
    donor.hold_moves(false).await?;
    scene.until("SlotsProgressing", "Succeeded").await?;
    scene.is_whole(3).await?;
    assert!(scene.stops().is_empty(), "{:?}", scene.stops());

    scene.edit(json!({"shards": 2})).await?;
    has_left(&scene, 5).await?;
    scene.edit(json!({"shards": 3})).await?;
    scene.until("SlotsProgressing", "Succeeded").await?;
    scene.is_whole(3).await
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn a_paused_rebalance_goes_on_from_its_checkpoint_after_a_failover() -> Result<()> {
    let scene = Scene::new(2).await?;
    let (donor, heir) = (&scene.members[2], &scene.members[3]);
    donor.hold_moves(true).await?;
    heir.hold_moves(true).await?;
    scene.edit(json!({"shards": 3})).await?;
    is_held(&scene, donor, 2731).await?;
    let plugin = Plugin::shared(&scene.namespace).await;
    assert_eq!(plugin.ask("pause db-slots-2").await.code, 0);
    scene.until("SlotsProgressing", "Paused").await?;

    scene.fail_over(3).await?;
    assert_eq!(plugin.ask("resume db-slots-2").await.code, 0);
    is_held(&scene, heir, 2731).await?;
    heir.hold_moves(false).await?;
    scene.until("SlotsProgressing", "Succeeded").await?;
    scene.is_whole(3).await
}
