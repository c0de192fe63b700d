use anyhow::Result;
use kube_tasks::conditions;
use serde_json::json;

use super::kubelet::Member;
use super::scene::Scene;

fn backups(member: &Member) -> Vec<String> {
    let names = std::fs::read_dir(&member.volume).unwrap().map(|it| it.unwrap().file_name());
    names
        .map(|name| name.into_string().unwrap())
        .filter(|name| name.starts_with("backup-"))
        .collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL in POSTGRES_BIN"]
async fn the_replica_that_lags_least_is_copied_and_a_bad_copy_is_removed() -> Result<()> {
    let scene = Scene::new().await?;
    let [primary, lagging, current] = &scene.members[..] else { panic!() };
    lagging.ask("pg_wal_replay_pause()").await?;
    let before = primary.ask("pg_current_wal_lsn()").await?;
    primary
        .connect()
        .await?
        .batch_execute("CREATE TABLE more AS SELECT generate_series(1, 9999)")
        .await?;
    kube_tasks_testkit::eventually("the table", || async {
        current.ask("SELECT count(*) FROM more").await.ok()
    })
    .await?;
    scene.edit(json!({"backup": "Monday's; $(reboot)"})).await?;
    let good = scene.until("BackupProgressing", "Succeeded").await?.backup.unwrap();
    assert_eq!((&*good.pod, backups(current)), ("db-2", vec![good.directory.clone()]));
    assert_eq!(primary.ask(&format!("'{}'::pg_lsn > '{before}'", good.lsn)).await?, "true");

    // From now on the disk tears each copy.
    current.follow_program("pg_basebackup", r#"echo torn >>"$D/postgresql.conf""#)?;
    scene.edit(json!({"backup": "tuesday"})).await?;
    let status = scene.until("BackupDegraded", "WorkFailed").await?;
    let message = &conditions::find(&status.conditions, "BackupDegraded").unwrap().message;
    assert!(message.contains("db-2, in verify"), "{message}");
    assert_eq!((backups(current), status.backup), (vec![good.directory.clone()], Some(good)));
    Ok(())
}
