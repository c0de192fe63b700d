//! Looking at a cluster while a task is stuck.

use serde_json::{Value, json};

use crate::harness::waits_for;
use crate::kubectl::plugin::{Said, running};

#[tokio::test]
async fn a_query_passes_a_stuck_task_and_a_freeze_and_asks_a_pod_that_is_not_ready() {
    let (scene, plugin, _operator) = running(2).await;
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    plugin.ok("run sts/db --name stuck --restart --detach").await;
    scene.until("stuck", |status| waits_for(status, "PodNotReady")).await;
    plugin.ok("freeze sts/db").await;

    assert_eq!(
        plugin.ok("run sts/db --read-only --http admin/lag").await,
        "this is lag\nthis is lag"
    );
    let said = plugin.ask("run sts/db --read-only --http admin/404 -o jsonl").await;
    let seen = said.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let seen = Vec::from_iter(
        seen.map(|it| json!([it["pod"], it["state"], it["stdout"], it["truncated"]])),
    );
    let expected = ["db-0", "db-1"].map(|pod| json!([pod, "Failed", "this is 404", false]));
    assert_eq!((said.code, &seen[..]), (1, &expected[..]), "{said:#?}");

    let spec = json!({"jobs": [{"restart": {}, "readOnly": true}]});
    let message = scene.run("lie", spec, kube_tasks::Phase::Failed).await;
    assert!(message.contains("read-only cannot be disruptive"), "{message}");
}

#[tokio::test]
async fn a_person_sees_headings_and_hints_reach_the_same_cluster() {
    let (scene, plugin, _operator) = running(1).await;
    let shown = Said::by(plugin.on_terminal("run sts/db --http admin/a")).await.out;
    assert!(shown.contains("db-0:") && shown.contains("  this is a"), "{shown}");

    let cluster = kube_tasks_testkit::Cluster::shared().await.unwrap();
    let context =
        kube::config::Kubeconfig::read_from(cluster.kubeconfig()).unwrap().current_context.unwrap();
    let said =
        plugin.ask(&format!("run sts/db --name bad --context {context} --http admin/404")).await;
    let hint =
        format!("kubectl task --context {context} -n {} retry podtask/bad", scene.namespace.name());
    assert!(said.err.contains(&hint), "{said:#?}");
}
