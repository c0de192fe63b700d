//! A tick gets one task, whatever becomes of each write and of the task itself.

use std::time::Duration;

use futures::FutureExt;
use kube_tasks_testkit::{CrashSweep, Fault, Verb, eventually};
use serde_json::json;

use super::routine::Planned;

/// Deletes the task, and sees that the scheduler has no second thoughts.
async fn ticks_once(planned: &Planned, task: &str) {
    planned.until(|status| status.last_schedule_time.is_some()).await;
    planned.delete_tasks().await;
    planned.until_tasks(&[]).await;
    let status = planned.until(|status| status.active.is_empty()).await;
    assert_eq!((planned.created(), status.skipped_ticks), (vec![task.to_owned()], None));
}

#[tokio::test]
async fn the_scheduler_may_die_before_or_after_each_write() {
    let sweep = CrashSweep::new().run(async |trial| {
        let (planned, task) = Planned::once(json!({})).await;
        let start = async || {
            // As a TTL would, while the scheduler is down.
            planned.delete_tasks().await;
            anyhow::Ok(planned.scheduler())
        };
        trial.operate(&planned.scene.proxy, start, ticks_once(&planned, &task).map(Ok)).await
    });
    let kills = sweep.await.unwrap().len();
    // The first record, the task, its record, its release and status.
    assert!(kills >= 10, "{kills} kills");
}

#[tokio::test]
async fn every_write_may_lose_its_reply() {
    let (planned, task) = Planned::once(json!({})).await;
    let lose = |request: &kube_tasks_testkit::Request| {
        if request.is_write() { Fault::lose_reply() } else { Fault::pass() }
    };
    planned.scene.proxy.intercept(lose);
    let _scheduler = planned.scheduler();
    ticks_once(&planned, &task).await;
}

#[tokio::test]
async fn watches_that_lag_double_no_tick() {
    let planned = Planned::new(0, json!({"overlapPolicy": "Allow"})).await;
    planned.scene.proxy.watches().hold();
    let _scheduler = planned.scheduler();
    for count in 1..=3 {
        planned.until_created(count).await;
        planned.delete_tasks().await;
    }
    planned.scene.proxy.watches().release();
    let created = planned.until_created(planned.created().len() + 2).await;
    assert!(created.is_sorted_by(|a, b| a < b), "{created:?}");
}

#[tokio::test]
async fn a_refused_task_is_shown_and_its_tick_is_not_lost() {
    let (planned, task) = Planned::once(json!({})).await;
    planned.scene.proxy.intercept(|request| match (request.verb, request.resource.as_str()) {
        (Verb::Create, "chores") => Fault::refuse(403),
        _ => Fault::pass(),
    });
    let _scheduler = planned.scheduler();
    assert!(planned.until_reason("WriteFailed").await.contains(&format!("cannot create {task}")));
    planned.scene.proxy.pass_all();
    ticks_once(&planned, &task).await;
}

#[tokio::test]
async fn replacing_the_schedule_repeats_no_tick() {
    let (planned, task) = Planned::once(json!({})).await;
    let _scheduler = planned.scheduler();
    ticks_once(&planned, &task).await;
    let mut bare = planned.api.get("r").await.unwrap();
    bare.metadata.annotations = None;
    bare.data["spec"]["failedHistoryLimit"] = json!(1);
    planned.api.replace("r", &Default::default(), &bare).await.unwrap();
    planned.until_reason("Scheduled").await;
    assert_eq!(planned.created(), [task]);
}

#[tokio::test]
async fn resuming_by_replacing_the_schedule_makes_up_for_nothing() {
    let (planned, _) = Planned::once(json!({"suspend": true})).await;
    let _scheduler = planned.scheduler();
    planned.until_reason("Suspended").await;
    let mut bare = planned.api.get("r").await.unwrap();
    let tick = bare.metadata.creation_timestamp.clone().unwrap().0 + Duration::from_secs(1);
    eventually("the tick", || async { (jiff::Timestamp::now() > tick).then_some(()) })
        .await
        .unwrap();
    (bare.metadata.annotations, bare.data["spec"]["suspend"]) = (None, json!(false));
    planned.api.replace("r", &Default::default(), &bare).await.unwrap();
    planned.until_reason("Scheduled").await;
    assert_eq!(planned.created(), [""; 0]);
}

#[tokio::test]
async fn a_task_is_released_though_its_schedule_went_while_the_scheduler_was_down() {
    let (planned, _) = Planned::once(json!({})).await;
    planned.scene.proxy.intercept(|request| match (request.verb, request.resource.as_str()) {
        (Verb::Patch, "chores") => Fault::refuse(403),
        _ => Fault::pass(),
    });
    let scheduler = planned.scheduler();
    assert!(planned.until_reason("WriteFailed").await.contains("cannot release"));
    scheduler.kill();
    planned.api.delete("r", &Default::default()).await.unwrap();
    planned.delete_tasks().await;
    planned.scene.proxy.pass_all();
    let _successor = planned.scheduler();
    planned.until_tasks(&[]).await;
}
