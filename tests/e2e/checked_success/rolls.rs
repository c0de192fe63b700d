//! A roll that succeeds has left no outdated pod.

use kube_tasks::annotations::{APPROVE, PAUSED};
use kube_tasks::{Controller, Roll};
use serde_json::json;

use crate::harness::condition;
use crate::runs::roll::{on_delete, revisions};

fn roll() -> kube_tasks::Work {
    Roll::new().work().settle(std::time::Duration::ZERO)
}

#[tokio::test]
async fn a_roll_that_is_created_paused_decides_when_it_starts() {
    let scene = on_delete(2).await;
    let _operator = scene.run(roll());
    scene.submit_annotated("t", json!({}), json!({PAUSED: "true"})).await;
    scene.until_waiting("t", "Paused").await;
    scene.sync().await;
    scene.revise("2").await;
    scene.annotate("t", PAUSED, "false").await;
    scene.succeeded("t").await;
    assert_eq!(revisions(&scene).await, ["2"; 2]);
}

#[tokio::test]
async fn a_template_that_is_reverted_at_the_canarys_approval_leaves_no_outdated_pod() {
    let scene = on_delete(3).await;
    scene.revise("bad").await;
    let _operator = scene.run(roll());
    scene.submit("t", json!({"canary": {"approval": true}})).await;
    scene.until_waiting("t", "AwaitingApproval").await;
    scene.edit_set("db", json!({"template": {"metadata": {"annotations": null}}})).await;
    scene.annotate("t", APPROVE, "work/canary").await;
    let status = scene.succeeded("t").await;
    assert_eq!(revisions(&scene).await, [""; 3]);
    assert_eq!(scene.evicted(), ["db-0", "db-0"]);
    assert_eq!(condition(&status, "Complete").message, "2 succeeded, 2 skipped");
}

#[tokio::test]
async fn a_roll_takes_the_pods_that_an_earlier_job_has_made_outdated() {
    let scene = on_delete(2).await;
    scene.receiver.hold(&["db-1"]);
    let commands = Controller::new().command("edit", scene.receiver.polled());
    let _operator = scene.start(commands.command("roll", roll()));
    scene.submit("t", json!({"jobs": [{"command": "edit"}, {"command": "roll"}]})).await;
    scene.receiver.until_started(2).await;
    scene.revise("2").await;
    scene.receiver.release("db-1");
    scene.succeeded("t").await;
    assert_eq!(revisions(&scene).await, ["2"; 2]);
}
