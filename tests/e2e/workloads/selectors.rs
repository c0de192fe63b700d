//! A selector's pods are counted and told apart by the workloads that own them.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, ObjectMeta};
use kube::{Resource, ResourceExt};
use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{disrupt, only, selecting};
use crate::podtask::workloads::forbid_new_pods;

#[tokio::test]
async fn a_pod_of_another_operator_that_does_not_return_counts_as_down() {
    let scene = Scene::empty(&[]).await;
    let metadata = ObjectMeta { name: Some("cluster".into()), ..ObjectMeta::default() };
    let owner = ConfigMap { metadata, ..ConfigMap::default() };
    let owner = scene.namespace.api().create(&Default::default(), &owner).await.unwrap();
    let (pods, owners) = (scene.pods(), json!([owner.controller_owner_ref(&())]));
    for name in ["pg-1", "pg-2", "pg-3"] {
        let ports = json!([{"name": "admin", "containerPort": scene.web.port}]);
        let pod = json!({
            "metadata": {"name": name, "labels": {"app": "pg"}, "ownerReferences": owners},
            "spec": {"containers": [{"name": "pg", "image": "pg", "ports": ports}]},
        });
        let pod = serde_json::from_value(pod).unwrap();
        let create = || async { pods.create(&Default::default(), &pod).await.ok() };
        eventually(name, create).await.unwrap();
        scene.namespace.pod(name).ready().await.unwrap();
        scene.give_address(name).await;
    }
    scene.web.hold("pg-2 /work");
    let _operator = scene.operator();
    scene.start("t", json!({"target": selecting("app", "pg"), "jobs": [disrupt("/work")]})).await;
    scene.called("pg-2 /work").await;
    scene.delete_pod("pg-1").await;
    scene.web.release("pg-2 /work");
    scene.waits("t", "PodsUnavailable", "").await;
    assert_eq!(scene.web.calls(), ["pg-1 /work", "pg-2 /work"]);
}

#[tokio::test]
async fn the_spare_pod_of_one_deployment_does_not_hide_the_pod_that_another_lacks() {
    let scene = Scene::empty(&[]).await;
    let spare = scene.workload("Deployment", "spare", 2).gated().create().await;
    spare.revise().await;
    spare.until_new(1).await;
    spare.edit(json!({"paused": true})).await;
    spare.until_up(3).await;
    let short = scene.workload("Deployment", "short", 2).create().await;
    forbid_new_pods(&scene).await;
    scene.delete_pod(&short.first[0]).await;

    let _operator = scene.operator();
    let job = only(&short.first[1], disrupt("/work"));
    scene.start("t", json!({"target": selecting("kind", "Deployment"), "jobs": [job]})).await;
    scene.waits("t", "PodsUnavailable", "").await;
    assert_eq!(scene.web.calls(), [""; 0]);
}

#[tokio::test]
async fn a_set_that_is_made_anew_during_a_pause_is_not_the_selectors_target() {
    let scene = Scene::empty(&[]).await;
    let db = scene.workload("StatefulSet", "db", 3).create().await;
    let _operator = scene.operator();
    let jobs = json!([{"steps": [get("/drain"), {"restart": {}}]}]);
    let spec = json!({"target": selecting("app", "db"), "jobs": jobs, "pauseBetweenPods": "1h"});
    scene.start("t", spec).await;
    scene.waits("t", "PauseBetweenPods", "").await;
    db.api.delete("db", &Default::default()).await.unwrap();
    db.until_up(0).await;
    scene.workload("StatefulSet", "db", 3).create().await;

    let new = scene.uids().await;
    scene.patch("t", json!({"spec": {"pauseBetweenPods": null}})).await;
    scene.fails("t", "TargetGone").await;
    assert_eq!(scene.web.calls(), ["db-0 /drain"]);
    assert_eq!(scene.uids().await, new);
}

#[tokio::test]
async fn a_jobs_pod_is_no_member_although_it_has_the_labels() {
    let scene = Scene::with_db(2).await;
    for name in ["running", "ended"] {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
        let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": pod});
        let job = json!({"metadata": {"name": name}, "spec": {"template": template}});
        let job: Job = serde_json::from_value(job).unwrap();
        scene.namespace.api().create(&Default::default(), &job).await.unwrap();
        let own = ListParams::default().labels(&format!("job-name={name}"));
        let pod = || async { scene.pods().list(&own).await.unwrap().items.pop() };
        let pod = scene.namespace.pod(&eventually(name, pod).await.unwrap().name_any());
        pod.ready().await.unwrap();
        if name == "ended" {
            pod.exit(0).await.unwrap();
        }
    }
    let _operator = scene.operator();
    let jobs = json!([get("/flush"), disrupt("/work")]);
    scene
        .start(
            "t",
            json!({"target": selecting("app", "db"), "jobs": jobs, "timeouts": {"pod": "10s"}}),
        )
        .await;
    scene.ends("t", Phase::Succeeded).await;
    assert_eq!(scene.web.calls(), ["db-0 /flush", "db-1 /flush", "db-0 /work", "db-1 /work"]);
}

#[tokio::test]
async fn a_deployments_new_pod_does_not_succeed_a_daemon_of_the_same_name() {
    let scene = Scene::empty(&[]).await;
    let deployment = scene.workload("Deployment", "web", 1).create().await;
    let daemons = scene.workload("DaemonSet", "web", 1).gated().create().await;
    let _operator = scene.operator();
    let job = only(&daemons.first[0], json!({"restart": {}}));
    let timeouts = json!({"attempt": "10s", "grace": "1s"});
    scene
        .start("t", json!({"target": selecting("app", "web"), "jobs": [job], "timeouts": timeouts}))
        .await;
    daemons.until_new(1).await;
    deployment.edit(json!({"replicas": 2})).await;
    deployment.until_up(2).await;
    scene.ends("t", Phase::Failed).await;
}

#[tokio::test]
async fn a_roll_is_no_matter_of_a_deployment_that_its_filter_leaves_out() {
    let scene = Scene::empty(&[]).await;
    let db =
        scene.workload("StatefulSet", "db", 2).label("part-of", "db").on_delete().create().await;
    let exporter =
        scene.workload("Deployment", "exporter", 1).label("part-of", "db").create().await;
    db.revise().await;
    let (before, _operator) = (scene.uids().await, scene.operator());
    let job = json!({"restart": {"outdated": true}, "pods": selecting("app", "db")});
    scene.start("t", json!({"target": selecting("part-of", "db"), "jobs": [job]})).await;
    scene.ends("t", Phase::Succeeded).await;
    let after = scene.uids().await;
    let pods = ["db-0", "db-1", &exporter.first[0]];
    assert_eq!(pods.map(|pod| before[pod] == after[pod]), [false, false, true]);
}
