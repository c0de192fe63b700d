use std::process::Command;

use anyhow::Result;
use serde_json::json;
use valkey_operator::ValkeyStatus;

use super::scene::Scene;

/// The pods whose volumes have a sound snapshot of this name, with keys in it.
fn holders(scene: &Scene, file: &str) -> Vec<String> {
    let checker = format!("{}/valkey-check-rdb", std::env::var("VALKEY_BIN").unwrap());
    let holders = scene.members.iter().filter(|member| member.volume.join(file).is_file());
    let checked = holders.inspect(|member| {
        let output = Command::new(&checker).arg(member.volume.join(file)).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{text}");
        assert!(text.contains(" keys read") && !text.contains(" 0 keys read"), "{text}");
    });
    checked.map(|member| member.name.clone()).collect()
}

fn shown(status: &ValkeyStatus, file: &str) -> Vec<String> {
    let snapshots = status.backup.iter().filter_map(|shard| shard.snapshot.as_ref());
    snapshots.filter(|it| it.file == file).map(|it| it.pod.clone()).collect()
}

#[tokio::test]
#[ignore = "needs Valkey in VALKEY_BIN"]
async fn each_shard_gets_one_backup_and_one_that_fails_costs_no_other_its_own() -> Result<()> {
    let scene = Scene::new(3).await?;
    scene.edit(json!({"backup": "monday"})).await?;
    let status = scene.until("BackupProgressing", "Succeeded").await?;
    assert_eq!(holders(&scene, "backup-monday.rdb"), ["db-0-1", "db-1-1", "db-2-1"]);
    assert_eq!(shown(&status, "backup-monday.rdb"), ["db-0-1", "db-1-1", "db-2-1"]);

    // The first shard cannot write its file. The last has lost its replica, and gets its turn only
    // after that failure.
    std::fs::create_dir(scene.members[1].volume.join("backup-tuesday.rdb"))?;
    for n in [4, 5] {
        scene.namespace.pod(&scene.members[n].name).hold_unready().await?;
    }
    scene.members[5].held_down.send_replace(true);
    scene.servers[5].process().unwrap().kill()?;
    scene.edit(json!({"backup": "tuesday"})).await?;
    let has_failed = || async {
        let message = scene.status().await.ok()?.backup.first()?.message.clone();
        message.filter(|it| it.contains("db-0-1") && it.contains("cannot write"))
    };
    scene.eventually("the first shard's failure", has_failed).await?;
    scene.namespace.pod("db-2-0").release().await?;
    let status = scene.until("BackupDegraded", "WorkFailed").await?;
    assert_eq!(holders(&scene, "backup-tuesday.rdb"), ["db-1-1", "db-2-0"]);
    assert_eq!(shown(&status, "backup-tuesday.rdb"), ["db-1-1", "db-2-0"]);

    // Both pods of the second shard are Ready, and tell the operator nothing.
    for member in &scene.members[2..4] {
        member.ask::<()>("ACL SETUSER default -info").await?;
    }
    scene.edit(json!({"backup": "wednesday"})).await?;
    let status = scene.until("BackupDegraded", "WorkFailed").await?;
    assert_eq!(holders(&scene, "backup-wednesday.rdb"), ["db-0-1", "db-2-0"]);
    assert_eq!(shown(&status, "backup-wednesday.rdb"), ["db-0-1", "db-2-0"]);
    assert!(status.backup[1].message.is_some(), "{status:?}");
    Ok(())
}
