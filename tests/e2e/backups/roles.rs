//! Roles that are found by asking.

use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Process};

use crate::harness::waits_for;
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::Scene;

/// Three pods that answer `/role` with these statuses.
async fn answering(statuses: [u16; 3]) -> (Scene, Plugin<'static>, Process) {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    for (pod, status) in ["db-0", "db-1", "db-2"].into_iter().zip(statuses) {
        scene.namespace.pod(pod).reserve_address(scene.web.address_for(pod).await).await.unwrap();
        scene.web.answer(&format!("{pod} /role"), status);
    }
    scene.namespace.stateful_set("db", 3).port("admin", scene.web.port).create().await.unwrap();
    let (plugin, operator) = (Plugin::shared(&scene.namespace).await, scene.operator());
    (scene, plugin, operator)
}

fn worked(scene: &Scene) -> Vec<String> {
    scene
        .web
        .calls()
        .iter()
        .filter_map(|call| Some(call.strip_suffix(" /work")?.to_owned()))
        .collect()
}

#[tokio::test]
async fn a_pod_that_cannot_be_asked_holds_itself_and_the_leader() {
    let (scene, plugin, _operator) = answering([200, 500, 503]).await;
    plugin.ok("run sts/db --name t --last-if-http admin/role --http admin/work --detach").await;
    let status = scene.until("t", |status| waits_for(status, "PodsDeferred")).await;
    assert!(status.waiting.unwrap().message.contains("db-1 (it cannot be asked"));
    assert_eq!(worked(&scene), ["db-2"]);

    // It had become the leader.
    scene.web.answer("db-1 /role", 200);
    scene.web.answer("db-0 /role", 503);
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(worked(&scene), ["db-2", "db-0", "db-1"]);
}

#[tokio::test]
async fn no_pod_goes_while_none_says_that_it_goes_last() {
    let (scene, plugin, _operator) = answering([503; 3]).await;
    plugin.ok("run sts/db --name t --last-if-http admin/role --http admin/work --detach").await;
    scene.until("t", |status| waits_for(status, "PodsDeferred")).await;
    assert_eq!(worked(&scene), [""; 0]);
    scene.web.answer("db-0 /role", 200);
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(worked(&scene), ["db-1", "db-2", "db-0"]);
}

#[tokio::test]
async fn only_pods_that_say_yes_are_taken_and_none_is_a_failure() {
    let (scene, plugin, _operator) = answering([500, 503, 200]).await;
    let run = "run sts/db --only-if-http admin/role --http admin/work";
    plugin.ok(&format!("{run} --one")).await;
    assert_eq!(worked(&scene), ["db-2"]);

    plugin.ok(&format!("{run} --name all --detach")).await;
    scene.until("all", |status| waits_for(status, "GateError")).await;
    scene.web.answer("db-0 /role", 200);
    assert_eq!(scene.ends("all", Phase::Succeeded).await, "2 succeeded, 1 skipped");
    assert_eq!(worked(&scene), ["db-2", "db-0", "db-2"]);

    for (flag, why) in [("", "NoPodMatched"), (" --one", "every pod was skipped")] {
        let said = plugin
            .ask(&format!("run sts/db --only-if-http admin/503 --http admin/work{flag}"))
            .await;
        assert!(said.code == 1 && said.err.contains(why), "{said:#?}");
    }
    assert_eq!(worked(&scene).len(), 3);
}
