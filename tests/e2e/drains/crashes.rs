//! What the next operator knows of a drain that is under way.

use std::time::Duration;

use kube_tasks::drains::Hold;
use kube_tasks::{Controller, Error, Policy};
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::site::Site;

#[tokio::test]
async fn repeatable_steps_run_again_after_a_restart_of_the_operator() {
    let site = Site::new(3).await;
    site.receiver.fail("db-0", Error::terminal("no quorum"));
    let commands =
        || Controller::new().on_drain(site.receiver.blocking().repeatable().then(site.db.work()));
    let operator = site.operate_with(commands()).await;
    site.machines.kubectl("cordon", 0).await;
    let has_failed = || async { site.progress().await.contains("no quorum").then_some(()) };
    eventually("the failure", has_failed).await.unwrap();
    operator.kill();
    assert_eq!(site.receiver.started(), ["db-0"]);
    let _operator = site.operate_with(commands()).await;
    let has_moved = || async { (site.db.primaries() != ["db-0"]).then_some(()) };
    if eventually("", has_moved).await.is_err() {
        panic!("{}", site.progress().await);
    }
}

#[tokio::test]
async fn steps_that_are_not_repeatable_do_not_run_again_after_a_restart_of_the_operator() {
    let site = Site::for_pods(&["a-0", "a-1", "a-2", "b-0", "b-1", "b-2"]).await;
    site.namespace.pod("b-0").place_on([site.machines.nodes[2].name()]).await.unwrap();
    site.add_set("a", 3, "a").await;
    site.add_set("b", 3, "b").await;
    site.db.lead(&["a-0", "b-1"]);
    site.wish(site.db.hold().policy(Policy::default().shard_label("rack")), None).await;
    site.receiver.fail("a-0", Error::terminal("no quorum"));
    let commands = || Controller::new().on_drain(site.receiver.blocking().then(site.db.work()));
    let (operator, before) = (site.operate_with(commands()).await, site.uids().await);
    site.machines.kubectl("cordon", 0).await;
    site.until_condition("NodeDrainDegraded", "GivenUp").await;
    site.machines.kubectl("cordon", 1).await;
    site.until_replaced("b-1", &before["b-1"]).await;
    site.until_evictable(&["a-1", "a-2", "b-1", "b-2"]).await;
    operator.kill();
    let _operator = site.operate_with(commands()).await;
    let is_decided = || async {
        (site.receiver.keys("a-0").len() > 1 || site.progress().await.contains("drain it anew"))
            .then_some(())
    };
    eventually("a decision", is_decided).await.unwrap();
    assert_eq!(site.receiver.started(), ["a-0", "b-1"]);
}

#[tokio::test]
async fn a_pod_that_has_come_back_is_not_removed_by_the_next_operator() {
    let site = Site::for_pods(&["db-0", "db-1", "db-2"]).await;
    let set = site.namespace.stateful_set("db", 3).label("fleet", "db");
    set.pod_spec("tolerations", json!([{"operator": "Exists"}])).create().await.unwrap();
    site.wish(Hold::labelled("fleet", "db").delay(Duration::ZERO), None).await;
    let commands =
        || Controller::new().on_drain(site.receiver.blocking().repeatable().settle(Duration::ZERO));
    let operator = site.operate_with(commands()).await;
    site.machines.kubectl("cordon", 0).await;
    site.until_condition("NodeDrainDegraded", "PodCameBack").await;
    site.until_evictable(&[]).await;
    operator.kill();
    let _operator = site.operate_with(commands()).await;
    site.until_condition("NodeDrainDegraded", "PodCameBack").await;
    assert_eq!(site.removed(), ["db-0"]);
}
