//! A roll that succeeds has left no outdated pod.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::annotations::{APPROVE, PAUSED, SKIP};
use kube_tasks::{Attempt, Controller, Phase, Roll, Work};
use serde_json::json;

use crate::harness::condition;
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::{Scene as PodTasks, get};
use crate::podtask::story::only;
use crate::runs::roll::{on_delete, revisions};

fn roll() -> Work {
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

#[tokio::test]
async fn a_roll_of_the_primary_does_not_chase_its_label_when_the_template_has_not_changed() {
    let scene = on_delete(4).await;
    scene.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    scene.revise("2").await;
    let pods = scene.namespace.api::<Pod>();
    let hand_over = move |pod: Pod, _: Attempt| {
        let pods = pods.clone();
        async move {
            let next = (pod.name_any()[3..].parse::<u8>().unwrap() + 1) % 4;
            let label = Patch::Merge(json!({"metadata": {"labels": {"role": "primary"}}}));
            pods.patch(&format!("db-{next}"), &Default::default(), &label).await?;
            Ok(())
        }
    };
    let _operator = scene.run(Work::per_pod(hand_over).then(roll()));
    let primary = json!({"selector": {"matchLabels": {"role": "primary"}}});
    scene.submit("t", json!({"jobs": [{"command": "work", "pods": primary}]})).await;
    let status = scene.ended("t").await;
    assert_eq!(scene.evicted(), ["db-0"], "{:?}", status.conditions);
}

#[tokio::test]
async fn a_second_pass_keeps_a_skip_asks_for_approval_and_precedes_the_next_job() {
    let scene = on_delete(4).await;
    scene.revise("2").await;
    let commands = Controller::new().command("check", scene.receiver.polled());
    let _operator = scene.start(commands.command("work", roll()));
    let spec =
        json!({"canary": {"approval": true}, "jobs": [{"command": "work"}, {"command": "check"}]});
    scene.submit_annotated("t", spec, json!({SKIP: "db-3"})).await;
    scene.until_waiting("t", "AwaitingApproval").await;
    scene.revise("3").await;
    scene.annotate("t", APPROVE, "work/canary,check/canary").await;
    let status = scene.succeeded("t").await;
    assert_eq!(revisions(&scene).await, ["3", "3", "3", ""]);
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2"]);
    assert!(condition(&status, "Complete").message.ends_with("not covered: db-3"), "{status:?}");
}

/// The template of a DaemonSet changes again after the restart of its pod. Returns the task's last
/// word and the revisions of the pods.
async fn roll_daemons(by_name: bool) -> (String, Vec<String>) {
    let scene = PodTasks::empty(&[]).await;
    scene.workload("DaemonSet", "agent", 1).create().await;
    let sets = scene.namespace.api::<DaemonSet>();
    let revise = async |revision: &str| {
        let strategy = json!({"type": "OnDelete", "rollingUpdate": null});
        let template = json!({"metadata": {"annotations": {"revision": revision}}});
        let patch = json!({"spec": {"updateStrategy": strategy, "template": template}});
        sets.patch("agent", &Default::default(), &Patch::Merge(patch)).await.unwrap();
    };
    revise("2").await;
    let (old, _operator) = (scene.uids().await.into_keys().next().unwrap(), scene.operator());
    let job = json!({"steps": [get("/flush"), {"restart": {"outdated": true}}]});
    let job = if by_name { only(&old, job) } else { job };
    let target = json!({"kind": "DaemonSet", "name": "agent"});
    scene.start("t", json!({"target": target, "jobs": [job], "settle": "6s"})).await;
    scene.waits("t", "Settling", "").await;
    revise("3").await;
    let message = scene.ends("t", Phase::Succeeded).await;
    let plugin = Plugin::shared(&scene.namespace).await;
    for line in ["describe t", "logs t", "watch t"] {
        let said = plugin.ask(line).await;
        println!("{line}: {}\n{}{}", said.code, said.out, said.err);
    }
    let pods = scene.pods().list(&Default::default()).await.unwrap();
    (message, pods.iter().filter_map(|pod| pod.annotations().get("revision").cloned()).collect())
}

#[tokio::test]
async fn a_daemon_sets_roll_takes_another_pass() {
    let (message, revisions) = roll_daemons(false).await;
    assert_eq!(revisions, ["3"], "{message}");
}

#[tokio::test]
async fn a_roll_of_a_named_daemon_leaves_its_successor_current_or_says_so() {
    let (message, revisions) = roll_daemons(true).await;
    assert!(revisions == ["3"] || message.contains("not covered"), "{revisions:?} {message}");
}
