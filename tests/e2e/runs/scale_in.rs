use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kube_tasks::annotations::{CANCEL, SKIP};
use kube_tasks::{Controller, Phase, ScaleIn};
use kube_tasks_testkit::{CrashSweep, Fault, Promises, eventually};
use serde_json::json;

use super::reconciler::Reconciler;
use crate::harness::{Receiver, Scene};

/// Five pods with a volume each, whose owner wants three.
async fn five() -> Scene {
    let scene = crate::workloads::scale_in::five().await;
    scene.wish(json!({"key": "3", "replicas": "3"})).await;
    scene
}

async fn kept_claims(scene: &Scene) -> Vec<String> {
    let all =
        scene.namespace.api::<PersistentVolumeClaim>().list(&Default::default()).await.unwrap();
    all.iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none())
        .map(|it| it.name_any())
        .collect()
}

/// Each value that the operator has given to `replicas`, by the engine or by its reconciler.
fn scalings(scene: &Scene) -> Vec<i64> {
    let writes = scene.proxy.writes().into_iter();
    let applied = writes.filter(|it| it.resource == "statefulsets" && it.code == Some(200));
    applied.filter_map(|it| it.body["spec"]["replicas"].as_i64()).collect()
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_kill_anywhere_between_five_members_and_three_loses_and_doubles_nothing() {
    let trials = CrashSweep::new().run(async |trial| {
        let (scene, reconciler, rejoined) =
            (five().await, Reconciler::default(), Receiver::default());
        let promises = Promises::check(&scene.proxy, [&scene.namespace]);
        let start = async || {
            let leave = scene.receiver.polled().on_failure(rejoined.blocking());
            let commands =
                Controller::new().command("work", ScaleIn::to(3).delete_claims().work(leave));
            anyhow::Ok(reconciler.start(&scene, commands))
        };
        let story = async { Ok(reconciler.ends("3", Phase::Succeeded).await) };
        trial.operate(&scene.proxy, start, story).await?;
        assert_eq!(
            (scene.receiver.started(), rejoined.started_count()),
            (vec!["db-4".into(), "db-3".into()], 0)
        );
        assert_eq!(scalings(&scene), [4, 3]);
        assert_eq!(kept_claims(&scene).await, ["data-db-0", "data-db-1", "data-db-2"]);
        assert_eq!(scene.uids().await.len(), 3);
        anyhow::Ok(promises.kept()?)
    });
    assert!(trials.await.unwrap().len() >= 24);
}

#[tokio::test]
async fn a_cancel_takes_a_pod_back_only_before_the_lowering() {
    for lowered in [false, true] {
        let (scene, reconciler, rejoined) =
            (five().await, Reconciler::default(), Receiver::default());
        scene.wish(json!({"policy": r#"{"timeouts": {"grace": "1s"}}"#})).await;
        scene.namespace.pod("db-4").linger().await.unwrap();
        let lowers =
            |it: &kube_tasks_testkit::Request| it.is_write() && it.resource == "statefulsets";
        scene.proxy.intercept(move |it| {
            if lowers(it) && !lowered { Fault::refuse(409) } else { Fault::pass() }
        });
        let leave = scene.receiver.polled().on_failure(rejoined.blocking());
        let _operator = reconciler.run(&scene, ScaleIn::to(3).delete_claims().work(leave));
        let tried = || async {
            scene.proxy.writes().into_iter().find(|it| lowers(it) && it.code.is_some())
        };
        eventually("the lowering", tried).await.unwrap();
        scene.steer("db-roll-1", CANCEL, "true").await;
        reconciler.ends("3", Phase::Cancelled).await;
        assert_eq!(
            (rejoined.started_count(), scalings(&scene).len()),
            (usize::from(!lowered), usize::from(lowered))
        );
        // A pod that comes back under this name must not find the data of one that has left.
        assert_eq!(kept_claims(&scene).await.len(), 5 - usize::from(lowered));
    }
}

#[tokio::test]
async fn the_reconciler_raises_the_replicas_only_after_the_pod_in_flight_has_gone() {
    let (scene, reconciler) = (five().await, Reconciler::default());
    scene.receiver.hold(&["db-4"]);
    let operator = reconciler.run(&scene, ScaleIn::to(3).work(scene.receiver.polled()));
    scene.receiver.until_started(1).await;
    scene.wish(json!({"key": "6", "replicas": "6"})).await;
    reconciler.waits("6", "Stopping").await;
    assert_eq!(scalings(&scene), [0; 0]);

    operator.kill();
    let _operator = reconciler.run(&scene, ScaleIn::to(6).work(scene.receiver.polled()));
    scene.receiver.release("db-4");
    reconciler.ends("6", Phase::Succeeded).await;
    assert_eq!((scalings(&scene), scene.receiver.started_count()), (vec![4, 6], 1));
}

#[tokio::test]
async fn no_pod_is_decommissioned_below_one_that_was_skipped() {
    let scene = five().await;
    let _operator = scene.run(ScaleIn::to(3).work(scene.receiver.polled()));
    scene.submit_annotated("t", json!({}), json!({SKIP: "db-4"})).await;
    assert!(scene.until_waiting("t", "GuardClosed").await.contains("db-4 has to go first"));
    assert_eq!(scene.receiver.started_count(), 0);
}
