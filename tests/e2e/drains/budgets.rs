use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube_tasks::drains::Hold;
use kube_tasks::runs::DesiredRun;
use kube_tasks::{Policy, Restart};
use kube_tasks_testkit::{Fault, Verb, eventually};
use serde_json::json;

use super::site::Site;
use crate::harness::Fleet;

async fn until_no_trace(site: &Site, budgets: &[&str]) {
    let is_clean = || async {
        let pods = site.namespace.api::<Pod>().list(&Default::default()).await.unwrap();
        let is_labelled =
            pods.iter().any(|pod| pod.labels().contains_key("kube-tasks.io/evictable"));
        (site.budgets().await == budgets && !is_labelled).then_some(())
    };
    eventually("the budgets and the labels to go", is_clean).await.unwrap();
}

#[tokio::test]
async fn the_hold_follows_the_role_and_counts_a_primary_that_is_down() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    site.db.lead(&["db-2"]);
    site.until_evictable(&["db-0", "db-1"]).await;
    site.namespace.pod("db-2").hold_unready().await.unwrap();
    site.until_evictable(&[]).await;
    site.namespace.pod("db-2").release().await.unwrap();
    site.namespace.pod("db-1").hold_unready().await.unwrap();
    site.until_evictable(&["db-1"]).await;
}

#[tokio::test]
async fn while_the_operator_is_down_a_new_pod_is_held_and_one_command_lifts_the_hold() {
    let site = Site::new(3).await;
    let operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    operator.kill();
    site.replace_pod("db-1").await;
    site.until_evictable(&[]).await;
    let mut lift = site.cluster.kubectl();
    lift.args([
        "delete",
        "poddisruptionbudgets",
        "-l",
        "kube-tasks.io/drains-of=db",
        "-n",
        site.namespace.name(),
    ]);
    assert!(lift.output().await.unwrap().status.success());
    assert_eq!(site.evictable().await, ["db-0", "db-1", "db-2"]);
}

#[tokio::test]
async fn a_label_holds_a_new_primary_without_the_operator() {
    let site = Site::new(3).await;
    site.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    site.wish(Hold::labelled("role", "primary"), None).await;
    let operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    operator.kill();
    site.namespace.pod("db-0").set_label("role", Some("replica")).await.unwrap();
    site.namespace.pod("db-1").set_label("role", Some("primary")).await.unwrap();
    assert!(!site.machines.evicts(&site.namespace, "db-1", true).await);
    site.until_evictable(&["db-0", "db-2"]).await;
}

#[tokio::test]
async fn each_shard_has_its_own_room() {
    let site = Site::for_pods(&["a-0", "a-1", "a-2", "b-0", "b-1", "b-2"]).await;
    site.add_set("a", 3, "a").await;
    site.add_set("b", 3, "b").await;
    site.db.lead(&["a-0", "b-0"]);
    site.wish(site.db.hold().policy(Policy::default().shard_label("rack")), None).await;
    let _operator = site.operate().await;
    site.until_evictable(&["a-1", "a-2", "b-1", "b-2"]).await;
    site.namespace.pod("a-1").linger().await.unwrap();
    assert!(site.machines.evicts(&site.namespace, "a-1", false).await);
    assert!(!site.machines.evicts(&site.namespace, "a-2", true).await);
    assert!(site.machines.evicts(&site.namespace, "b-2", true).await);
}

#[tokio::test]
async fn a_users_own_budget_is_named_and_gets_no_second_one() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    let budgets = site.namespace.api::<PodDisruptionBudget>();
    let own = json!({"metadata": {"name": "mine"}, "spec": {"maxUnavailable": 1, "selector": {}}});
    budgets.create(&Default::default(), &serde_json::from_value(own).unwrap()).await.unwrap();
    let message = site.until_condition("NodeDrainDegraded", "OtherBudget").await;
    assert!(message.starts_with("PodDisruptionBudget mine has pod db-0"), "{message}");
    until_no_trace(&site, &["mine"]).await;
    budgets.delete("mine", &Default::default()).await.unwrap();
    site.until_condition("NodeDrainDegraded", "AsExpected").await;
    site.until_evictable(&["db-1", "db-2"]).await;
}

#[tokio::test]
async fn the_hold_goes_when_it_is_switched_off_and_with_its_owner() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    site.wish(Hold::off(), None).await;
    until_no_trace(&site, &[]).await;
    site.wish(site.db.hold(), None).await;
    site.until_evictable(&["db-1", "db-2"]).await;
    let orphan = kube::api::DeleteParams::orphan();
    site.namespace.api::<Fleet>().delete("db", &orphan).await.unwrap();
    until_no_trace(&site, &[]).await;
}

#[tokio::test]
async fn no_pod_can_be_evicted_inside_a_runs_hand_over_even_if_the_operator_dies_there() {
    let site = Site::new(3).await;
    let operator = site.operate().await;
    site.until_evictable(&["db-1", "db-2"]).await;
    // So that only the run itself can have closed the budget.
    site.proxy.intercept(|request| match (request.verb, &*request.resource) {
        (Verb::Update, "poddisruptionbudgets") => Fault::refuse(500),
        _ => Fault::pass(),
    });
    site.db.receiver.hold(&["db-0"]);
    site.wish(site.db.hold(), Some(DesiredRun::new("restart", 1).job("restart"))).await;
    site.db.receiver.until_started(1).await;
    operator.kill();
    assert_eq!((site.db.primaries(), site.evictable().await), (vec!["db-1".to_owned()], vec![]));
}

#[tokio::test]
async fn another_operators_task_restarts_the_free_pods_and_waits_at_the_held_one() {
    let site = Site::new(3).await;
    site.db.lead(&["db-2"]);
    let (_operator, before) = (site.operate().await, site.uids().await);
    site.until_evictable(&["db-0", "db-1"]).await;
    let _other = site.run(Restart::new().work().settle(std::time::Duration::ZERO));
    site.submit("restart", json!({})).await;
    let names_hold = |it: &kube_tasks::TaskStatus| {
        it.waiting.iter().any(|it| it.message.contains("db-drain-held"))
    };
    assert_eq!(site.until("restart", names_hold).await.counts.unwrap().succeeded, 2);
    assert_eq!(site.uids().await["db-2"], before["db-2"]);
}
