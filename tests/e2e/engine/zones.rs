//! One zone at a time, wherever the zones are written down.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::Patch;
use kube_tasks::Restart;
use kube_tasks_testkit::{Cluster, Fault};
use serde_json::json;

use crate::harness::{Management, Scene, condition};

#[tokio::test]
async fn a_pod_that_is_down_keeps_the_other_zones_untouched() {
    let scene = Scene::empty().await;
    scene.add_set("a", 2, "a").await;
    scene.add_set("c", 1, "c").await;
    scene.namespace.pod("c-0").hold_unready().await.unwrap();
    let _operator = scene.run(Restart::new().work());
    let jobs = json!([{"command": "work", "pods": {"zones": ["a"]}}]);
    scene.submit("t", json!({"maxInFlight": 2, "maxUnavailable": 2, "jobs": jobs})).await;
    let why = scene.until_waiting("t", "PodsUnavailable").await;
    assert!(why.contains("c-0") && why.contains("zone") && scene.evicted().is_empty(), "{why}");
    scene.namespace.pod("c-0").release().await.unwrap();
    scene.succeeded("t").await;
}

#[tokio::test]
async fn zones_come_from_the_nodes_or_are_said_to_be_unknown() {
    // Nodes belong to no namespace, so they would disturb the tests of a shared cluster.
    let cluster = Cluster::builder().start().await.unwrap();
    let scene = Scene::on(&cluster).await;
    for (ordinal, rack) in ["b", "a", "b"].into_iter().enumerate() {
        let (name, node) = (format!("db-{ordinal}"), format!("node-{ordinal}"));
        let pod = json!({
            "metadata": {"name": name, "labels": {"fleet": "db"}},
            "spec": {"nodeName": node, "containers": [{"name": "db", "image": "db"}]},
        });
        let node = json!({"metadata": {"name": node, "labels": {"rack": rack}}});
        let (nodes, params) = (Api::<Node>::all(scene.namespace.client()), Default::default());
        nodes.create(&params, &serde_json::from_value(node).unwrap()).await.unwrap();
        let pod: Pod = serde_json::from_value(pod).unwrap();
        scene.namespace.api().create(&params, &pod).await.unwrap();
        scene.mark_long_ready(&name).await;
    }
    let report = async |name| {
        scene.submit(name, json!({"maxInFlight": 2, "dryRun": true})).await;
        condition(&scene.ended(name).await, "Complete").message.clone()
    };

    let operator = scene.run(scene.receiver.blocking());
    let known = report("known").await;
    assert!(known.contains("1. db-1 (zone a)\n  2. db-0, db-2 (zone b)"), "{known}");
    operator.kill();

    scene
        .proxy
        .intercept(|r| if r.resource == "nodes" { Fault::refuse(403) } else { Fault::pass() });
    let _operator = scene.run(scene.receiver.blocking());
    assert!(report("unknown").await.contains("zones are unknown"));
    scene.submit("t", json!({"maxInFlight": 2})).await;
    assert_eq!(scene.event("t", "ZonesUnknown").await.type_.as_deref(), Some("Warning"));
    scene.succeeded("t").await;
}

#[tokio::test]
async fn a_filter_by_zone_waits_for_a_pod_whose_zone_is_not_known_yet() {
    let scene = Scene::managed(3, Management::OrderedReady).await;
    let pods = scene.namespace.api::<Pod>();
    let place = async |pod, rack| {
        let label = Patch::Merge(json!({"metadata": {"labels": {"rack": rack}}}));
        pods.patch(pod, &Default::default(), &label).await.unwrap();
    };
    place("db-0", "a").await;
    place("db-1", "b").await;
    // An ordered set does not bring db-2 back while db-1 is down.
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    pods.delete("db-2", &kube::api::DeleteParams::default().grace_period(0)).await.unwrap();

    let operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({"jobs": [{"command": "work", "pods": {"zones": ["a"]}}]})).await;
    assert!(scene.until_waiting("t", "PreparationFailed").await.contains("db-2"));
    // In a real cluster the label comes with the binding, in one write.
    operator.kill();
    scene.namespace.pod("db-1").release().await.unwrap();
    scene.namespace.pod("db-2").ready().await.unwrap();
    place("db-2", "a").await;
    let _operator = scene.run(scene.receiver.blocking());
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-2"]);
}
