//! `run`, `plan`, `watch` and `logs`

use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Signal};
use serde_json::json;

use super::plugin::{Plugin, exit_code, has_row, prints, running};
use crate::podtask::scene::get;

#[tokio::test]
async fn run_exits_with_the_result_and_logs_has_each_answer() {
    let (scene, plugin, _operator) = running(2).await;
    let out = plugin.tells("run sts/db --name t --http admin/flush?all=1 -d x").await;
    for row in ["podtask/t created", "db-0 succeeded 1/2", "db-1 succeeded 2/2", "Succeeded: 2"] {
        has_row(&out, row);
    }
    assert!(out.is_ascii() && !out.contains(['\x1b', '\r']), "{out:?}");
    assert_eq!(scene.web.lines(), ["POST /flush?all=1"; 2]);
    assert_eq!(plugin.ok("logs t").await, "[db-0] this is flush\n[db-1] this is flush\n");
    assert_eq!(plugin.ok("logs pt/t db-1").await, "this is flush\n");
    plugin.refuses("logs t db-7", "it has db-0, db-1").await;

    let failed = plugin.ask("run sts/db --http admin/404").await;
    assert_eq!(failed.code, 1, "{failed:#?}");
    has_row(&failed.err, "Failed (WorkFailed)");
    let off = plugin.ask("run sts/db -- id").await;
    assert!(off.code == 1 && off.err.contains("--allow-exec"), "{off:#?}");
    // It would be deleted with its output in the moment that it ends.
    assert_eq!(plugin.ok("run sts/db --http admin/a --ttl 0s").await, "this is a\nthis is a");
}

#[tokio::test]
async fn plan_touches_nothing_and_leaves_nothing() {
    let (scene, plugin, _operator) = running(3).await;
    scene.namespace.pod("db-2").hold_unready().await.unwrap();
    let out = plugin.ok("plan sts/db --http admin/a --max-in-flight 2").await;
    has_row(&out, "1. db-0, db-1");
    has_row(&out, "2. db-2");
    let bad = plugin.ask("plan sts/db --restart --pods db-9").await;
    assert!(bad.code == 1 && bad.out.contains("db-9 does not exist"), "{bad:#?}");
    plugin.refuses("plan sts/bd --restart", "there is no StatefulSet bd").await;
    has_row(&plugin.ok("run sts/db --restart --dry-run=client").await, "kind: PodTask");
    assert_eq!(scene.web.lines(), [""; 0]);
    assert!(scene.tasks.list(&Default::default()).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn ending_a_watch_leaves_the_task_running() {
    let (scene, plugin, _operator) = running(2).await;
    let run = plugin.spawn("run sts/db --name t --http admin/a --pause-between-pods 1h");
    prints(&run, "waiting: PauseBetweenPods").await;
    run.signal(Signal::Int).unwrap();
    assert_eq!(exit_code(&run).await, Some(130));
    plugin.refuses("watch t --timeout 1s", "it goes on").await;
    scene.until("t", |status| status.phase == Some(Phase::Running)).await;
}

#[tokio::test]
async fn watch_outlasts_an_expired_watch_and_names_each_job() {
    let (scene, plugin, _operator) = running(2).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    plugin.ok("freeze sts/db").await;
    let jobs = json!([{"name": "one", "http": get("/a")["http"]}, get("/b")]);
    scene.submit("t", json!({"jobs": jobs})).await;
    let watch = Plugin::shared(&scene.namespace).await.through(proxy.kubeconfig()).spawn("watch t");
    prints(&watch, "waiting: Frozen").await;

    let watches = proxy.watches();
    watches.drop_events();
    plugin.ok("thaw sts/db").await;
    scene.ends("t", Phase::Succeeded).await;
    watches.expire();
    watches.release();
    assert_eq!(exit_code(&watch).await, Some(0));
    prints(&watch, "job one is done: 2 succeeded").await;
    has_row(&plugin.ok("logs t").await, "[one/db-1] this is a");
}
