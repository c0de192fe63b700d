//! A tick lists nothing while the watch of tasks keeps up, and is decided rightly when it does not.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use kube_tasks::schedule::ScheduleController;
use kube_tasks_testkit::{Verb, eventually};
use serde_json::{Value, json};

use super::routine::{EVERY_SECOND, Planned, Routine};
use crate::harness::{Chore, Operator};

/// Far from now, so that only an edit brings a tick.
fn quiet() -> Value {
    let later = Timestamp::now() + Duration::from_hours(24 * 100);
    json!({"schedule": later.strftime("0 0 %d %m *").to_string()})
}

/// Gives `r` one tick, and returns its task once that is recorded and released.
async fn tick(planned: &Planned) -> String {
    let before = planned.until(|_| true).await.last_schedule_time;
    let mut ahead = Duration::from_secs(2);
    loop {
        let tick = Timestamp::now() + ahead;
        planned.edit(json!({"schedule": tick.strftime("%S %M %H %d %m *").to_string()})).await;
        planned.until_reason("Scheduled").await;
        // On a busy machine the edit is seen too late for its tick.
        let status = planned.until(|_| true).await;
        let is_next = status.next_schedule_time.is_some_and(|next| next.0 <= tick);
        if is_next || status.last_schedule_time != before {
            planned.until(|status| status.last_schedule_time != before).await;
            return format!("r-{}", tick.as_second());
        }
        ahead *= 2;
    }
}

#[tokio::test]
async fn schedules_that_share_a_tick_list_nothing_for_it() {
    const SCHEDULES: usize = 20;
    let (planned, _) = Planned::once(json!({})).await;
    let first = planned.api.get("r").await.unwrap();
    // A record that is older than the tick makes it due, however long this takes.
    let since = first.metadata.creation_timestamp.clone().unwrap();
    for number in 1..SCHEDULES {
        let name = format!("r{number}");
        let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        let copy = DynamicObject { metadata, ..first.clone() };
        let uid = planned.api.create(&Default::default(), &copy).await.unwrap().metadata.uid;
        let record = json!({"schedule": uid, "through": since, "skipped": 0});
        let record = json!({"version": 1, "write": "0", "value": record}).to_string();
        let patch = json!({"metadata": {"annotations": {"kube-tasks.io/ticks": record}}});
        planned.api.patch(&name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }
    let _scheduler = planned.scheduler();
    let ticked = || async {
        let all = planned.api.list(&Default::default()).await.unwrap().items;
        all.iter().all(|it| it.data["status"]["active"].is_array()).then_some(all)
    };
    let all = eventually("every schedule's task", ticked).await.unwrap();
    assert!(all.iter().all(|it| it.data["status"]["skippedTicks"].is_null()));
    let requests = planned.scene.proxy.requests();
    let count = |verb| requests.iter().filter(|r| r.verb == verb && r.resource == "chores").count();
    // The one list begins the watch, and each task has one patch, its release.
    let counts = [Verb::List, Verb::Get, Verb::Create, Verb::Patch].map(count);
    assert_eq!(counts, [1, 0, SCHEDULES, SCHEDULES]);
}

#[tokio::test]
async fn a_task_whose_deletion_the_watch_has_missed_holds_up_no_tick() {
    let planned = Planned::new(0, quiet()).await;
    let _scheduler = planned.scheduler();
    let first = tick(&planned).await;
    // A pass after the release shows that the watch has delivered it.
    planned.edit(json!({"failedHistoryLimit": 1})).await;
    planned.until_reason("Scheduled").await;
    planned.scene.proxy.watches_of("chores").drop_events();
    planned.delete_tasks().await;
    let second = tick(&planned).await;
    assert_eq!(planned.created(), [first, second]);
    assert_eq!(planned.until(|_| true).await.skipped_ticks, None);
}

#[tokio::test]
async fn a_task_that_the_watch_never_showed_forbids_the_next_even_after_a_suspension() {
    let planned = Planned::new(0, json!({})).await;
    planned.scene.proxy.watches_of("chores").drop_events();
    let _scheduler = planned.scheduler();
    planned.until_reason("Overlapping").await;
    planned.edit(json!({"suspend": true})).await;
    planned.until_reason("Suspended").await;
    planned.edit(json!({"suspend": false})).await;
    planned.until_reason("Overlapping").await;
    assert_eq!(planned.created().len(), 1);
}

#[tokio::test]
async fn a_task_of_another_process_that_the_watch_never_showed_forbids_the_next() {
    let planned = Planned::new(0, quiet()).await;
    let (scene, watches) = (&planned.scene, planned.scene.proxy.watches());
    let _scheduler = planned.scheduler();
    planned.until_reason("Scheduled").await;
    watches.drop_events();
    let controller = ScheduleController::<Routine>::new();
    let other = Operator::start(controller, scene.namespace.name(), scene.cluster.config());
    let task = tick(&planned).await;
    other.kill();

    scene.proxy.watches_of("routines").release();
    planned.edit(json!({"schedule": EVERY_SECOND})).await;
    assert!(planned.until_reason("Overlapping").await.contains(&task));
    let tasks = scene.namespace.api::<Chore>().list(&Default::default()).await.unwrap();
    assert_eq!(tasks.items.len(), 1);
}
