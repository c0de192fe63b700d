//! Drains beside the owner's other runs, and under a person's brakes.

use std::time::Duration;

use kube::api::Patch;
use kube_tasks::runs::DesiredRun;
use kube_tasks::{Controller, ScaleIn, annotations};
use serde_json::{Value, from_value, json};

use super::site::Site;
use crate::harness::Fleet;

async fn annotate_fleet(site: &Site, key: &str, value: Value) {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
    site.namespace.api::<Fleet>().patch("db", &Default::default(), &patch).await.unwrap();
}

#[tokio::test]
async fn a_paused_roll_lets_a_drain_pass() {
    let site = Site::new(3).await;
    site.db.lead(&["db-2"]);
    let _operator = site.operate().await;
    site.receiver.hold(&["db-0"]);
    site.wish(site.db.hold(), Some(DesiredRun::new("restart", 1).job("restart"))).await;
    site.receiver.until_started(1).await;
    site.annotate_run("restart", annotations::PAUSED).await;
    site.receiver.release("db-0");
    site.until_condition("RestartProgressing", "Paused").await;
    site.until_evictable(&["db-0", "db-1"]).await;
    site.drain(2).await;
}

#[tokio::test]
async fn a_roll_that_soaks_lets_a_drain_pass() {
    let site = Site::new(3).await;
    site.db.lead(&["db-2"]);
    let (_operator, before) = (site.operate().await, site.uids().await);
    let policy = from_value(json!({"canary": {"soak": "1h"}})).unwrap();
    site.wish(site.db.hold(), Some(DesiredRun::new("restart", 1).job("restart").policy(policy)))
        .await;
    site.until_replaced("db-0", &before["db-0"]).await;
    site.drain(2).await;
}

#[tokio::test]
async fn a_backup_on_one_replica_does_not_hold_the_drain_of_another() {
    let site = Site::new(3).await;
    site.receiver.hold(&["db-0"]);
    let commands =
        Controller::new().command("backup", site.receiver.blocking()).on_drain(site.db.work());
    let _operator = site.operate_with(commands).await;
    site.wish(site.db.hold(), Some(DesiredRun::new("backup", 1).job("backup"))).await;
    site.receiver.until_started(1).await;
    site.drain(2).await;
}

#[tokio::test]
async fn a_scale_in_and_a_drain_both_end() {
    let site = Site::new(4).await;
    site.receiver.hold(&["db-3"]);
    let shrink = ScaleIn::to(2).work(site.receiver.polled()).settle(Duration::ZERO);
    let _operator = site
        .operate_with(Controller::new().command("shrink", shrink).on_drain(site.db.work()))
        .await;
    site.wish(site.db.hold(), Some(DesiredRun::new("shrink", 1).job("shrink"))).await;
    site.receiver.until_started(1).await;
    site.machines.kubectl("cordon", 0).await;
    site.until_condition("NodeDrainProgressing", "Queued").await;
    site.receiver.release("db-3");
    site.drain(0).await;
    site.until_condition("ShrinkProgressing", "Succeeded").await;
    site.until_evictable(&["db-0"]).await;
}

#[tokio::test]
async fn a_drain_that_is_lifted_during_a_freeze_is_no_longer_reported() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    annotate_fleet(&site, annotations::FROZEN, json!("audit")).await;
    site.machines.kubectl("cordon", 0).await;
    site.until_condition("NodeDrainProgressing", "Frozen").await;
    site.machines.kubectl("uncordon", 0).await;
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
}

#[tokio::test]
async fn a_cancelled_drain_can_be_repeated() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.namespace.pod("db-1").hold_unready().await.unwrap();
    site.machines.kubectl("cordon", 0).await;
    site.until_condition("NodeDrainProgressing", "PodsUnavailable").await;
    site.annotate_run("node-drain", annotations::CANCEL).await;
    site.until_condition("NodeDrainDegraded", "GivenUp").await;
    site.namespace.pod("db-1").release().await.unwrap();
    site.machines.kubectl("uncordon", 0).await;
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
    site.drain(0).await;
}

#[tokio::test]
async fn a_pod_that_a_cancelled_roll_has_left_out_takes_no_room_once_it_is_back() {
    let site = Site::new(3).await;
    site.namespace.pod("db-1").hold_future_unready().await.unwrap();
    let (_operator, before) = (site.operate().await, site.uids().await);
    site.db.lead(&["db-2"]);
    site.wish(
        site.db.hold(),
        Some(
            DesiredRun::new("restart", 1)
                .job("restart")
                .policy(from_value(json!({"timeouts": {"grace": "1s"}})).unwrap()),
        ),
    )
    .await;
    site.until_replaced("db-1", &before["db-1"]).await;
    site.annotate_run("restart", annotations::CANCEL).await;
    site.until_condition("RestartProgressing", "Cancelled").await;
    site.namespace.pod("db-1").release().await.unwrap();
    site.until_evictable(&["db-0", "db-1"]).await;
}
