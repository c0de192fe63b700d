//! Pods that break, or get their role back, while their node is drained.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::drains::Hold;
use kube_tasks_testkit::{eventually, eventually_within};

use super::site::Site;

async fn until_released(site: &Site, pod: &str) {
    let is_released = || async {
        let pod = site.namespace.api::<Pod>().get(pod).await.unwrap();
        pod.labels().contains_key("kube-tasks.io/released").then_some(())
    };
    eventually("the release", is_released).await.unwrap();
}

#[tokio::test]
async fn a_broken_primary_does_not_hold_its_node_for_ever() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    // As in the examples, a pod that is not Ready and does not answer leads nobody.
    site.namespace.pod("db-0").hold_unready().await.unwrap();
    site.db.lead(&[]);
    let is_free = || async {
        let pod = site.namespace.api::<Pod>().get("db-0").await.unwrap();
        pod.labels().contains_key("kube-tasks.io/evictable").then_some(())
    };
    eventually("its answer", is_free).await.unwrap();
    site.until_evictable(&[]).await;
    site.drain(0).await;
}

#[tokio::test]
async fn a_broken_pod_that_is_tied_to_its_node_and_does_not_answer_is_removed() {
    let site = Site::for_pods(&["db-0", "db-1", "db-2"]).await;
    site.add_set_with_volume_on(1).await;
    site.wish(site.db.hold(), None).await;
    let _operator = site.operate().await;
    site.db.silence("db-1");
    site.namespace.pod("db-1").hold_unready().await.unwrap();
    site.until_evictable(&[]).await;
    site.drain(1).await;
}

#[tokio::test]
async fn a_primary_waits_for_a_replica_that_is_down() {
    let site = Site::new(3).await;
    let (_operator, before) = (site.operate().await, site.uids().await);
    site.namespace.pod("db-1").hold_unready().await.unwrap();
    let drain = site.machines.drain(0);
    site.until_condition("NodeDrainProgressing", "PodsUnavailable").await;
    assert_eq!(site.uids().await, before);
    site.namespace.pod("db-1").release().await.unwrap();
    drain.ends().await.unwrap();
}

#[tokio::test]
async fn a_labelled_pod_that_leads_again_before_its_move_is_not_deleted() {
    let site = Site::new(3).await;
    site.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    site.wish(Hold::labelled("role", "primary").delay(Duration::ZERO), None).await;
    site.db.receiver.hold(&["db-0"]);
    let _operator = site.operate().await;
    site.machines.kubectl("cordon", 0).await;
    site.db.receiver.until_started(1).await;
    site.namespace.pod("db-0").set_label("role", None).await.unwrap();
    site.namespace.pod("db-1").set_label("role", Some("primary")).await.unwrap();
    site.db.receiver.release("db-0");
    until_released(&site, "db-0").await;
    site.db.lead(&["db-0"]);
    site.namespace.pod("db-1").set_label("role", None).await.unwrap();
    site.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    let is_decided = || async {
        (site.db.receiver.started_count() > 1 || !site.removed().is_empty()).then_some(())
    };
    eventually("another hand-over, or the move", is_decided).await.unwrap();
    assert_eq!(site.db.primaries(), ["db-1"], "the primary was deleted");
}

#[tokio::test]
async fn a_released_pod_that_says_yes_again_is_held() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.machines.kubectl("cordon", 0).await;
    until_released(&site, "db-0").await;
    site.db.lead(&["db-0"]);
    let is_held = || async {
        (!site.machines.evicts(&site.namespace, "db-0", true).await
            || site.db.primaries() != ["db-0"])
        .then_some(())
    };
    eventually_within(Duration::from_secs(7), "a hold within a few questions", is_held)
        .await
        .unwrap();
}
