//! What would lose the data, or leave a member unable to start.

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube_tasks::conditions;
use serde_json::json;

use super::scene::Scene;

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_first_member_that_has_lost_its_volume_starts_no_empty_database() -> Result<()> {
    let scene = Scene::new().await?;
    scene.until("RollProgressing", "Succeeded").await?;
    for member in &scene.members {
        member.held_down.send_replace(true);
        member.shell("pg_ctl stop -W").await?;
    }
    let first = &scene.members[0];
    let data = first.volume.join("postgres");
    let stopped = || async { (!data.join("postmaster.pid").exists()).then_some(()) };
    scene.eventually("the shutdown", stopped).await?;
    std::fs::remove_dir_all(&data)?;

    first.held_down.send_replace(false);
    let waits = || scene.log(0).is_ok_and(|log| log.contains("promote one of the others"));
    scene.eventually("its start", || async { (waits() || data.exists()).then_some(()) }).await?;
    assert!(!data.exists(), "it has founded a new cluster");

    let heir = &scene.members[1];
    heir.held_down.send_replace(false);
    scene.eventually("the promotion", || async { heir.ask("pg_promote()").await.ok() }).await?;
    let copied = || async { first.ask("SELECT count(*) FROM commits").await.ok() };
    scene.eventually("its copy of the data", copied).await.map(drop)
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn a_setting_that_no_replica_could_start_with_is_refused() -> Result<()> {
    let scene = Scene::new().await?;
    scene.edit(json!({"settings": {"max_connections": "50", "work_mem": "5MB"}})).await?;
    let status = scene.until("RollDegraded", "SettingRefused").await?;
    let message = &conditions::find(&status.conditions, "RollDegraded").unwrap().message;
    assert!(message.contains("max_connections cannot be lowered from 100 to 50"), "{message}");
    let set = scene.namespace.api::<StatefulSet>().get("db").await?;
    assert_eq!(set.metadata.generation, Some(1));

    scene.edit(json!({"settings": {"max_connections": "110"}})).await?;
    assert_eq!(scene.rolled_to("5MB").await?, ["db-1", "db-2", "db-0"]);
    Ok(())
}
