use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::drains::Hold;
use kube_tasks::runs::{DesiredRun, Run};
use kube_tasks::{Context, Controller, Error, Gate, IntoCommand, Policy};
use kube_tasks_testkit::eventually;
use serde_json::{from_value, json};

use super::site::Site;
use crate::harness::Fleet;

#[tokio::test]
async fn a_cordon_that_is_lifted_in_time_moves_nothing() {
    let site = Site::new(3).await;
    site.wish(site.db.hold().delay(Duration::from_mins(5)), None).await;
    let (operator, before) = (site.operate().await, site.uids().await);
    site.machines.kubectl("cordon", 0).await;
    let message = site.until_condition("NodeDrainProgressing", "Delaying").await;
    assert!(
        message
            .starts_with(&format!("db-0 has held node {} since 20", site.machines.nodes[0].name()))
    );
    operator.kill();
    let _operator = site.operate().await;
    assert_eq!(site.until_condition("NodeDrainProgressing", "Delaying").await, message);
    assert!(message.contains(&format!("since {}:", site.held_since().unwrap())), "{message}");
    site.machines.kubectl("uncordon", 0).await;
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
    assert_eq!((site.uids().await, site.db.receiver.started_count()), (before, 0));
    assert_eq!(site.held_since(), None);
}

#[tokio::test]
async fn the_heir_is_on_no_draining_node_and_no_window_is_waited_for() {
    let site = Site::new(3).await;
    let tomorrow = (jiff::Zoned::now() + jiff::Span::new().days(2)).strftime("%a").to_string();
    let policy = json!({"windows": [{"days": [tomorrow], "start": "01:00", "end": "02:00", "timeZone": "UTC"}]});
    site.wish(site.db.hold().policy(from_value(policy).unwrap()), None).await;
    let _operator = site.operate().await;
    site.machines.kubectl("cordon", 1).await;
    site.machines.drain(0).ends().await.unwrap();
    assert_eq!(
        (site.db.primaries(), site.db.receiver.started()),
        (vec!["db-2".into()], vec!["db-0".into()])
    );
    assert_eq!(site.machines.pods_on(1).await, ["db-1"]);
    assert_eq!(site.removed(), [""; 0], "the drain would evict the successor too");
}

#[tokio::test]
async fn a_lone_replica_on_a_cordoned_node_moves_first() {
    let site = Site::new(2).await;
    let _operator = site.operate().await;
    site.machines.kubectl("cordon", 1).await;
    site.machines.drain(0).ends().await.unwrap();
    assert_eq!(
        (site.db.primaries(), site.machines.pods_on(1).await),
        (vec!["db-1".into()], vec![])
    );
}

#[tokio::test]
async fn the_only_pod_stays_and_says_so_on_itself() {
    let site = Site::new(1).await;
    let (_operator, before) = (site.operate().await, site.uids().await);
    site.machines.nodes[0].taint("ToBeDeletedByClusterAutoscaler").await.unwrap();
    let message = site.until_condition("NodeDrainDegraded", "NoOtherPod").await;
    assert!(
        message.ends_with(&format!("kubectl delete pod db-0 -n {}", site.namespace.name())),
        "{message}"
    );
    assert_eq!(site.event("db-0", "NoOtherPod").await.note.unwrap(), message);
    assert_eq!((site.evictable().await, site.uids().await), (vec![], before));
}

#[tokio::test]
async fn a_closed_gate_is_named_and_its_run_ends_with_the_drain() {
    let site = Site::new(3).await;
    let gate = async |_: Context<Run<Fleet>>, (): (), _: Option<Pod>| Ok(Gate::wait("db-1 lags"));
    let commands =
        Controller::new().on_drain(site.db.work().with_gate(gate)).drain_signs(["retired"]);
    let _operator = site.operate_with(commands).await;
    site.machines.nodes[0].taint("retired").await.unwrap();
    let message = site.until_condition("NodeDrainProgressing", "GateClosed").await;
    assert!(
        message.starts_with("db-0 has held node") && message.ends_with("db-1 lags"),
        "{message}"
    );
    site.machines.nodes[0].untaint("retired").await.unwrap();
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
    site.until_evictable(&["db-1", "db-2"]).await;
}

#[tokio::test]
async fn a_successor_that_no_node_takes_is_named() {
    let site = Site::new(3).await;
    site.namespace.pod("db-0").place_on([site.machines.nodes[0].name()]).await.unwrap();
    let _operator = site.operate().await;
    site.machines.drain(0).ends().await.unwrap();
    let is_named = || async {
        site.until_condition("NodeDrainProgressing", "")
            .await
            .contains("Unschedulable")
            .then_some(())
    };
    eventually("the scheduler's word", is_named).await.unwrap();
    site.machines.kubectl("uncordon", 0).await;
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
}

#[tokio::test]
async fn a_pod_on_a_local_volume_is_handed_over_and_released() {
    let site = Site::for_pods(&["db-0", "db-1", "db-2"]).await;
    site.add_set_with_volume_on(0).await;
    let (_operator, before) = (site.operate().await, site.uids().await);
    site.machines.kubectl("cordon", 0).await;
    site.until_evictable(&["db-0", "db-2"]).await;
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
    assert_eq!((site.uids().await, site.db.receiver.started_count()), (before, 1));
}

#[tokio::test]
async fn a_pod_whose_label_never_changes_is_moved_once_even_if_it_comes_back() {
    let site = Site::for_pods(&["db-0", "db-1", "db-2"]).await;
    let set = site.namespace.stateful_set("db", 3).label("fleet", "db");
    set.pod_spec("tolerations", json!([{"operator": "Exists"}])).create().await.unwrap();
    site.wish(Hold::labelled("fleet", "db").delay(Duration::ZERO), None).await;
    let steps = site.receiver.blocking().repeatable().settle(Duration::ZERO);
    let _operator = site.operate_with(Controller::new().on_drain(steps)).await;
    site.machines.kubectl("cordon", 0).await;
    site.until_condition("NodeDrainDegraded", "PodCameBack").await;
    assert_eq!(site.removed(), ["db-0"]);
}

#[tokio::test]
async fn steps_that_are_not_repeatable_run_once_for_each_drain() {
    let site = Site::new(3).await;
    site.receiver.fail("db-0", Error::terminal("no quorum"));
    let _operator = site.operate_with(Controller::new().on_drain(site.receiver.blocking())).await;
    site.machines.kubectl("cordon", 0).await;
    let message = site.until_condition("NodeDrainDegraded", "GivenUp").await;
    assert!(message.contains("no quorum") && message.contains("drain it anew"), "{message}");
    assert_eq!((site.receiver.started(), site.removed()), (vec!["db-0".into()], vec![]));
}

#[tokio::test]
async fn it_goes_ahead_of_another_operators_task_at_the_next_pod() {
    let site = Site::new(3).await;
    site.db.lead(&["db-2"]);
    let _operators = (site.operate().await, site.run(site.db.receiver.blocking()));
    site.db.receiver.hold(&["db-0"]);
    site.submit("compact", json!({})).await;
    site.db.receiver.until_started(1).await;
    site.machines.kubectl("cordon", 2).await;
    site.until_condition("NodeDrainProgressing", "Queued").await;
    site.db.receiver.release("db-0");
    site.succeeded("compact").await;
    assert_eq!(site.db.receiver.started(), ["db-0", "db-2", "db-1", "db-2"]);
}

#[tokio::test]
async fn a_free_pod_does_not_wait_for_the_end_of_a_long_run() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.receiver.hold(&["db-1", "db-2"]);
    let run = DesiredRun::new("restart", 1).job("restart").policy(Policy::default());
    site.wish(site.db.hold(), Some(run)).await;
    site.receiver.until_started(2).await;
    assert_eq!(site.db.primaries(), ["db-0"]);
    site.db.lead(&["db-2"]);
    let drain = site.machines.drain(0);
    site.until_condition("NodeDrainProgressing", "Queued").await;
    site.receiver.release("db-1");
    drain.ends().await.unwrap();
    site.receiver.release("db-2");
    site.until_condition("RestartProgressing", "Succeeded").await;
}
