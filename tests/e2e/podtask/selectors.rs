//! Targets that are only a selector.

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ObjectMeta, Patch};
use kube::{Resource, ResourceExt};
use kube_tasks::{Phase, annotations};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, get};
use super::workloads::{Web, forbid_new_pods, held_back};
use crate::harness::waits_for;

/// The sets `a` and `b`, of one pod each, with the label `fleet=db`.
async fn fleet() -> Scene {
    let scene = Scene::new(1, &[]).await;
    for name in ["a", "b"] {
        let set = scene.namespace.stateful_set(name, 1).label("fleet", "db");
        set.port("admin", scene.web.port).create().await.unwrap();
    }
    scene
}

fn restart(selector: Value) -> Value {
    json!({"target": {"selector": selector}, "jobs": [{"restart": {}}], "ownedByTarget": true})
}

#[tokio::test]
async fn sets_share_one_budget_and_one_queue_and_leave_nothing_behind() {
    let scene = fleet().await;
    scene.namespace.pod("b-0").hold_unready().await.unwrap();
    let (before, _operator) = (scene.uids().await, scene.operator());
    scene.submit("first", restart(json!({"matchLabels": {"fleet": "db"}}))).await;
    assert!(held_back(&scene, "first").await.contains("down are b-0"));
    let not_b = json!([
        {"key": "app", "operator": "NotIn", "values": ["b"]},
        {"key": "fleet", "operator": "In", "values": ["db"]},
    ]);
    scene.submit("second", restart(json!({"matchExpressions": not_b}))).await;
    scene.until("second", |status| waits_for(status, "Queued")).await;
    assert_eq!(scene.uids().await, before);

    scene.namespace.pod("b-0").release().await.unwrap();
    assert_eq!(scene.ends("first", Phase::Succeeded).await, "2 succeeded");
    assert_eq!(scene.ends("second", Phase::Succeeded).await, "1 succeeded");
    let after = scene.uids().await;
    assert_eq!(["a-0", "b-0", "db-0"].map(|pod| before[pod] == after[pod]), [false, false, true]);
    assert_eq!(scene.tasks.get("first").await.unwrap().owner_references(), []);
    let leases = scene.namespace.api::<Lease>();
    // The claim on a workload goes with that workload.
    let gone = || async {
        let leases = leases.list(&Default::default()).await.unwrap();
        leases.iter().all(|lease| !lease.owner_references().is_empty()).then_some(())
    };
    eventually("the claim to go", gone).await.unwrap();
}

#[tokio::test]
async fn the_freeze_of_any_of_its_workloads_holds_it() {
    let (scene, target) = (fleet().await, json!({"selector": {"matchLabels": {"fleet": "db"}}}));
    let freeze = async |why: Value| {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotations::FROZEN: why}}}));
        scene.namespace.api::<StatefulSet>().patch("b", &Default::default(), &patch).await.unwrap();
    };
    freeze(json!("audit")).await;
    let _operator = scene.operator();
    scene.submit("t", json!({"target": target, "jobs": [get("/")]})).await;
    let wait = scene.until("t", |status| waits_for(status, "Frozen")).await.waiting.unwrap();
    assert!(
        wait.message.contains("StatefulSet b: audit") && scene.web.lines().is_empty(),
        "{wait:?}"
    );
    freeze(Value::Null).await;
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.lines().len(), 2);
}

#[tokio::test]
async fn a_pod_that_a_deployment_among_them_lacks_spends_the_budget() {
    let scene = Scene::new(2, &[]).await;
    let web = Web::create(&scene, "Deployment", json!(1)).await;
    web.pods(1).await;
    forbid_new_pods(&scene).await;
    web.edit(json!({"replicas": 2})).await;
    let (before, _operator) = (scene.uids().await, scene.operator());
    scene
        .submit("t", restart(json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]})))
        .await;
    let is_missed = |wait: &kube_tasks::status::WaitStatus| wait.message.contains("1 missing pod");
    scene.until("t", |status| status.waiting.iter().any(is_missed)).await;
    assert_eq!(scene.uids().await, before);
}

#[tokio::test]
async fn the_pods_of_another_operator_are_restarted_in_turn_and_a_bare_one_is_not() {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    let metadata = ObjectMeta { name: Some("cluster".into()), ..ObjectMeta::default() };
    let owner = ConfigMap { metadata, ..ConfigMap::default() };
    let owner = scene.namespace.api().create(&Default::default(), &owner).await.unwrap();
    let (pods, owner) = (scene.namespace.api::<Pod>(), json!([owner.controller_owner_ref(&())]));
    let create = async |name: &str, app: &str, owners: &Value| {
        let metadata = json!({"name": name, "labels": {"app": app}, "ownerReferences": owners});
        let pod =
            json!({"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let pod = serde_json::from_value(pod).unwrap();
        eventually(name, || async { pods.create(&Default::default(), &pod).await.ok() })
            .await
            .unwrap();
        scene.namespace.pod(name).ready().await.unwrap();
    };
    tokio::join!(
        create("pg-1", "pg", &owner),
        create("pg-2", "pg", &owner),
        create("bare", "bare", &Value::Null)
    );
    let (before, _operator) = (scene.uids().await, scene.operator());
    scene.submit("t", restart(json!({"matchLabels": {"app": "pg"}}))).await;
    for name in ["pg-1", "pg-2"] {
        let gone = || async { Some(scene.uids().await).filter(|now| !now.contains_key(name)) };
        assert_eq!(eventually("the eviction", gone).await.unwrap().len(), 2);
        create(name, "pg", &owner).await;
    }
    assert_eq!(scene.ends("t", Phase::Succeeded).await, "2 succeeded");

    let message =
        scene.run("bare", restart(json!({"matchLabels": {"app": "bare"}})), Phase::Failed).await;
    assert!(message.contains("no controller would bring the pod back"), "{message}");
    assert_eq!(scene.uids().await["bare"], before["bare"]);
    let message =
        scene.run("none", restart(json!({"matchLabels": {"app": "a,b"}})), Phase::Failed).await;
    assert!(message.contains("cannot be the value of a label"), "{message}");
}

#[tokio::test]
async fn beside_a_deployment_a_pod_that_does_not_come_back_stops_the_restart() {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    Web::create(&scene, "Deployment", json!(1)).await.pods(1).await;
    let (labels, containers) = (json!({"app": "other"}), json!([{"name": "a", "image": "a"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    let set = json!({"metadata": {"name": "other"}, "spec": spec});
    let set: ReplicaSet = serde_json::from_value(set).unwrap();
    scene.namespace.api().create(&Default::default(), &set).await.unwrap();
    let all = || async { Some(scene.uids().await).filter(|pods| pods.len() == 3) };
    for pod in eventually("the pods", all).await.unwrap().keys() {
        scene.namespace.pod(pod).ready().await.unwrap();
    }
    forbid_new_pods(&scene).await;

    let mut spec = restart(json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}));
    spec["timeouts"] = json!({"attempt": "4s"});
    let _operator = scene.operator();
    let message = scene.run("t", spec, Phase::Failed).await;
    assert!(message.contains("its successor has not been created"), "{message}");
    assert_eq!(scene.uids().await.len(), 2);
}

#[tokio::test]
async fn a_selector_that_would_leave_pods_out_of_the_budget_is_refused() {
    let scene = fleet().await;
    let role = Patch::Merge(json!({"metadata": {"labels": {"role": "replica"}}}));
    scene.namespace.api::<Pod>().patch("a-0", &Default::default(), &role).await.unwrap();
    let (before, _operator) = (scene.uids().await, scene.operator());
    let not_primary = json!([{"key": "role", "operator": "NotIn", "values": ["primary"]}]);
    for (name, selector, cause) in [
        ("role", json!({"matchLabels": {"role": "replica"}}), "its workload's template does not"),
        ("not", json!({"matchExpressions": not_primary}), "only excludes"),
    ] {
        let message = scene.run(name, restart(selector), Phase::Failed).await;
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(scene.uids().await, before);
    // Work that takes no pod down needs no budget.
    let spec =
        json!({"target": {"selector": {"matchLabels": {"role": "replica"}}}, "jobs": [get("/")]});
    scene.run("call", spec, Phase::Succeeded).await;
}

#[tokio::test]
async fn cleanup_after_a_restart_is_no_matter_of_the_pods_that_the_job_leaves_out() {
    let scene = Scene::new(1, &[]).await;
    Web::create(&scene, "Deployment", json!(1)).await.pods(1).await;
    let mut spec = restart(json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}));
    spec["jobs"] =
        json!([{"restart": {}, "finally": [get("/undrain")], "pods": {"names": ["db-0"]}}]);
    let _operator = scene.operator();
    scene.run("t", spec, Phase::Succeeded).await;
    assert_eq!(scene.web.lines(), ["GET /undrain"]);
}
