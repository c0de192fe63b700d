//! No member leaves that cannot go, and no volume is forgotten.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kube_tasks::ScaleIn;
use serde_json::json;

use crate::harness::Scene;
use crate::podtask::story::throughout;

/// An `OrderedReady` set of five pods with a volume each.
pub async fn five() -> Scene {
    let (scene, labels) = (Scene::empty().await, json!({"fleet": "db"}));
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let set = json!({"metadata": {"name": "db"}, "spec": {
        "replicas": 5,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }});
    let set: StatefulSet = serde_json::from_value(set).unwrap();
    scene.namespace.api().create(&Default::default(), &set).await.unwrap();
    scene.namespace.pod("db-4").ready().await.unwrap();
    scene
}

async fn kept_claims(scene: &Scene) -> Vec<String> {
    let claims = scene.namespace.api::<PersistentVolumeClaim>();
    let all = claims.list(&Default::default()).await.unwrap();
    all.iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none())
        .map(|it| it.name_any())
        .collect()
}

#[tokio::test]
async fn no_member_is_decommissioned_while_a_dead_one_below_keeps_it_from_going() {
    let scene = five().await;
    scene.namespace.pod("db-3").hold_unready().await.unwrap();
    let _operator = scene.run(ScaleIn::to(3).delete_claims().work(scene.receiver.polled()));
    scene.submit("t", json!({"settle": "0s", "maxUnavailable": 2, "zonePolicy": "Across"})).await;
    scene.until("t", |status| status.waiting.is_some() || scene.receiver.started_count() > 0).await;
    throughout(2, async || assert_eq!(scene.receiver.started(), [""; 0])).await;

    scene.namespace.pod("db-3").release().await.unwrap();
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-4", "db-3"]);
    assert_eq!(kept_claims(&scene).await, ["data-db-0", "data-db-1", "data-db-2"]);
}

#[tokio::test]
async fn the_claim_of_a_member_that_outstays_its_attempt_is_deleted_all_the_same() {
    let scene = five().await;
    scene.namespace.pod("db-4").linger().await.unwrap();
    let _operator = scene.run(ScaleIn::to(4).delete_claims().work(scene.receiver.polled()));
    scene.submit("t", json!({"settle": "0s", "timeouts": {"attempt": "5s", "grace": "1s"}})).await;
    scene.ended("t").await;
    assert_eq!(scene.receiver.started(), ["db-4"]);
    assert_eq!(kept_claims(&scene).await, ["data-db-0", "data-db-1", "data-db-2", "data-db-3"]);
}
