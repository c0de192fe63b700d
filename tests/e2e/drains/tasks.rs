//! Drains beside the tasks of other operators.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::Restart;
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::site::Site;

async fn submit_on(site: &Site, pod: &str) {
    site.submit("restart", json!({"jobs": [{"command": "work", "pods": {"names": [pod]}}]})).await;
}

async fn until_refused(site: &Site, task: &str) {
    site.until(task, |it| it.waiting.iter().any(|it| it.message.contains("db-drain-held"))).await;
}

#[tokio::test]
async fn a_restart_that_waits_at_the_primary_does_not_hold_its_drain() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    let _other = site.run(Restart::new().work().settle(Duration::ZERO));
    submit_on(&site, "db-0").await;
    until_refused(&site, "restart").await;
    site.drain(0).await;
    site.succeeded("restart").await;
}

#[tokio::test]
async fn a_task_of_two_steps_that_waits_at_the_primary_does_not_hold_its_drain() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    let _other =
        site.run(site.receiver.blocking().then(Restart::new().work()).settle(Duration::ZERO));
    submit_on(&site, "db-0").await;
    until_refused(&site, "restart").await;
    site.drain(0).await;
    site.succeeded("restart").await;
}

#[tokio::test]
async fn a_task_that_waits_at_the_primary_does_not_hold_the_drain_of_a_replica() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    let _other =
        site.run(site.receiver.blocking().then(Restart::new().work()).settle(Duration::ZERO));
    submit_on(&site, "db-0").await;
    until_refused(&site, "restart").await;
    site.drain(1).await;
}

#[tokio::test]
async fn a_task_that_passes_budgets_may_hand_the_primary_over_and_restart_it() {
    let site = Site::new(3).await;
    let (_operator, before) = (site.operate().await, site.uids().await);
    site.until_evictable(&["db-1", "db-2"]).await;
    let _other = site.run(site.db.work().then(Restart::new().work()).ignore_disruption_budgets());
    submit_on(&site, "db-0").await;
    site.db.receiver.until_started(1).await;
    assert_eq!(site.db.primaries(), ["db-1"]);
    site.succeeded("restart").await;
    assert_ne!(site.uids().await["db-0"], before["db-0"]);
}

#[tokio::test]
async fn a_task_finishes_a_replica_that_its_first_step_has_silenced() {
    let site = Site::new(3).await;
    site.wish(site.db.hold(), None).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    site.receiver.hold(&["db-1"]);
    let stop = site.receiver.blocking().disruptive();
    let _other = site.run(stop.then(Restart::new().work()).settle(Duration::ZERO));
    submit_on(&site, "db-1").await;
    site.receiver.until_started(1).await;
    site.db.silence("db-1");
    let asked_twice = || async { (site.db.unanswered("db-1") >= 2).then_some(()) };
    eventually("two questions", asked_twice).await.unwrap();
    let pod = site.namespace.api::<Pod>().get("db-1").await.unwrap();
    assert!(pod.labels().contains_key("kube-tasks.io/evictable"));
    site.receiver.release("db-1");
    site.succeeded("restart").await;
}

#[tokio::test]
async fn a_task_goes_on_with_the_successor_of_a_replica() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    let work = Restart::new().work().then(site.receiver.blocking().disruptive());
    let _other = site.run(work.settle(Duration::ZERO));
    submit_on(&site, "db-1").await;
    site.succeeded("restart").await;
    site.until_evictable(&["db-1", "db-2"]).await;
}
