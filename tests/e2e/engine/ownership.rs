//! Who owns a task, and what a backup does to it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use kube::{Resource, ResourceExt};
use kube_tasks::annotations;
use serde_json::json;

use crate::harness::{Chore, Fleet, Scene, condition};

#[tokio::test]
async fn a_task_that_owns_its_target_is_not_owned_by_it() {
    for through_a_third in [false, true] {
        let scene = Scene::new(1).await;
        scene.submit("t", json!({"ownedByTarget": true})).await;
        let task = scene.namespace.api::<Chore>().get("t").await.unwrap();
        let mut owner = task.owner_ref(&()).unwrap();
        if through_a_third {
            let third = json!({"metadata": {"name": "third", "ownerReferences": [owner]}});
            let third: ConfigMap = serde_json::from_value(third).unwrap();
            let third = scene.namespace.api().create(&Default::default(), &third).await.unwrap();
            owner = third.owner_ref(&()).unwrap();
        }
        let owned = Patch::Merge(json!({"metadata": {"ownerReferences": [owner]}}));
        scene.namespace.api::<Fleet>().patch("db", &Default::default(), &owned).await.unwrap();

        let _operator = scene.run(scene.receiver.blocking());
        scene.succeeded("t").await;
        assert_eq!(scene.task("t").await.owner_references(), []);
    }
}

#[tokio::test]
async fn the_target_owns_only_a_task_that_asks_for_it() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.blocking());
    for (name, spec, owners) in [("a", json!({}), 0), ("b", json!({"ownedByTarget": true}), 1)] {
        scene.submit(name, spec).await;
        scene.succeeded(name).await;
        assert_eq!(scene.task(name).await.owner_references().len(), owners);
    }
}

#[tokio::test]
async fn a_finished_task_that_is_restored_shows_its_end_and_expires() {
    let scene = Scene::new(2).await;
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;
    scene.settled("t").await;
    let (original, ledger) = (scene.status("t").await, scene.ledger("t").await);
    // While the original is there, this is a copy that somebody may want to run.
    scene.submit_annotated("copy", json!({}), json!({ annotations::LEDGER: ledger })).await;
    scene.until_waiting("copy", "ForeignLedger").await;

    scene.delete("t").await;
    scene.until_gone("t").await;
    scene.submit_annotated("t", json!({}), json!({ annotations::LEDGER: ledger })).await;
    let restored = scene.succeeded("t").await;
    assert_eq!(restored.completion_time, original.completion_time);
    assert_eq!(condition(&restored, "Complete").message, "2 succeeded");
    scene.patch("t", json!({"spec": {"ttlAfterFinished": "1s"}})).await;
    scene.until_gone("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}
