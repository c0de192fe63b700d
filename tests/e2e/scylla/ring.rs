//! Cleanups follow the token ring.

use kube::api::Patch;
use serde_json::json;

use super::scene::{CURRENT, DEGRADED, PROGRESSING, Scene, manifest, upstream};

const RING_HASH: &str = "internal.scylla-operator.scylladb.com/cleanup-token-ring-hash";

async fn grows_to_three(scene: &Scene) {
    let _operator = scene.installed.spawn();
    for member in [0, 1] {
        scene.annotate(member, json!({CURRENT: "two"})).await;
        scene.until_cleaned(member, "two").await;
    }
    for member in [0, 1, 2] {
        scene.annotate(member, json!({CURRENT: "three"})).await;
    }
    scene.until_cleaned(2, "three").await;
    scene.until_jobs(&[&scene.job_name(0), &scene.job_name(1)]).await;
    for member in [0, 1] {
        scene.finish(member).await;
        scene.until_cleaned(member, "three").await;
    }
    scene.until_jobs(&[]).await;
    for type_ in [PROGRESSING, DEGRADED] {
        let condition = scene.until(type_, "AsExpected").await;
        assert_eq!(
            (&condition["status"], &condition["observedGeneration"]),
            (&json!("False"), &json!(1))
        );
    }
}

#[tokio::test]
async fn growing_cleans_all_but_the_newest_node() {
    grows_to_three(&Scene::new(3).await).await;
}

#[tokio::test]
#[ignore = "needs upstream's files in UPSTREAM_FIXTURES"]
async fn upstream_sample_is_cleaned_on_upstream_crd() {
    let sample = upstream("cluster.yaml").expect("UPSTREAM_FIXTURES is not set").pop().unwrap();
    grows_to_three(&Scene::of(sample).await).await;
}

#[tokio::test]
async fn the_job_has_upstreams_form_and_its_racks_placement() {
    let tolerations =
        json!([{"key": "role", "operator": "Equal", "value": "scylla", "effect": "NoSchedule"}]);
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]});
    let nodes =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let placement = json!({"tolerations": tolerations, "nodeAffinity": nodes});
    let scene = Scene::of(manifest("db", 1, placement)).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();

    let (job, namespace) = (scene.job(0).await, scene.namespace.name());
    assert_eq!(job["metadata"]["name"], "cleanup-db-dc-r-0");
    for metadata in [&job["metadata"], &job["spec"]["template"]["metadata"]] {
        assert_eq!(metadata["labels"]["scylla/cluster"], "db");
        assert_eq!(metadata["labels"]["scylla-operator.scylladb.com/node-job"], "db-dc-r-0");
        assert_eq!(metadata["labels"]["scylla-operator.scylladb.com/node-job-type"], "Cleanup");
        assert_eq!(metadata["annotations"][RING_HASH], "new");
    }
    let pod = &job["spec"]["template"]["spec"];
    assert_eq!((&pod["tolerations"], &pod["affinity"]["nodeAffinity"]), (&tolerations, &nodes));
    assert_eq!(
        pod["containers"][0]["args"][2],
        format!("--node-address=db-dc-r-0.{namespace}.svc")
    );
    let condition = scene.until(PROGRESSING, "WaitingForJobCompletion").await;
    assert_eq!(condition["reason"], "JobControllerProgressing_WaitingForJobCompletion");
    let message =
        format!("{PROGRESSING}: Waiting for Job \"{namespace}/cleanup-db-dc-r-0\" to complete.");
    assert_eq!(condition["message"], message);
}

#[tokio::test]
async fn a_ring_that_moves_mid_run_or_comes_back_is_cleaned_again() {
    let scene = Scene::new(1).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    let mut job = scene.job(0).await;
    for (running, next) in [("new", "third"), ("third", "fourth"), ("fourth", "new")] {
        scene.annotate(0, json!({CURRENT: next})).await;
        scene.finish(0).await;
        scene.until_cleaned(0, running).await;
        job = scene.job_after(0, &job).await;
        assert_eq!(job["metadata"]["annotations"][RING_HASH], next);
    }
}

#[tokio::test]
async fn each_cause_closes_the_gate_and_a_removed_members_job_is_pruned() {
    let scene = Scene::new(1).await;
    scene.set_condition("Available", false, "Down").await;
    scene.set_condition("Degraded", true, "DiskDegraded_Error").await;
    scene.set_condition("StatefulSetControllerProgressing", true, "Scaling").await;
    let patch = |spec| Patch::Merge(json!({ "spec": spec }));
    scene.clusters.patch("db", &Default::default(), &patch(json!({"version": "6"}))).await.unwrap();
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();
    let held = scene.until(PROGRESSING, "JobControllerProgressing_Progressing").await;
    assert_eq!(held["message"].as_str().unwrap().lines().count(), 4, "{held}");
    assert!(scene.job_names().await.is_empty());

    for (type_, holds) in
        [("Available", true), ("Degraded", false), ("StatefulSetControllerProgressing", false)]
    {
        scene.set_condition(type_, holds, "AsExpected").await;
    }
    scene.job(0).await;
    let empty = manifest("db", 0, json!({}))["spec"].take();
    scene.clusters.patch("db", &Default::default(), &patch(empty)).await.unwrap();
    scene.until_jobs(&[]).await;
}

#[tokio::test]
async fn a_rival_status_writer_loses_nothing() {
    let scene = Scene::new(3).await;
    let theirs = Patch::Merge(json!({"status": {"racks": {"r": {"members": 3}}}}));
    scene.clusters.patch_status("db", &Default::default(), &theirs).await.unwrap();
    let rival = async {
        for round in 0.. {
            let reason = format!("Round{round}");
            scene.set_condition("RivalProgressing", round % 2 == 0, &reason).await;
            assert_eq!(scene.condition("RivalProgressing").await["reason"], reason);
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = rival => {}
        () = grows_to_three(&scene) => {}
    }
    let status = scene.cluster().await["status"].take();
    assert_eq!(status["racks"]["r"]["members"], 3);
    let mut types: Vec<_> = status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|c| c["type"].as_str().unwrap())
        .collect();
    types.sort_unstable();
    assert_eq!(types, ["Available", "Degraded", DEGRADED, PROGRESSING, "RivalProgressing"]);
}

#[tokio::test]
async fn a_cleanup_pod_keeps_no_member_off_its_node() {
    let selector = json!({"matchLabels": {"scylla/cluster": "db"}});
    let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    let scene = Scene::of(manifest("db", 1, json!({"podAntiAffinity": apart}))).await;
    scene.dirty(0).await;
    let _operator = scene.installed.spawn();

    // The scheduler obeys the terms of both pods, so this one may neither have any nor match any.
    let job = scene.job(0).await;
    let pod = &job["spec"]["template"];
    assert_eq!(pod["spec"]["affinity"]["podAntiAffinity"], json!(null));
    assert_eq!(pod["metadata"]["labels"]["scylla/cluster"], json!(null));
    scene.finish(0).await;
    scene.until_cleaned(0, "new").await;
}
