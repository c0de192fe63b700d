//! Overlap, history, suspension and bad input.

use k8s_openapi::api::events::v1::Event;
use kube::api::Patch;
use kube_tasks::{Error, Phase};
use kube_tasks_testkit::{Fault, Verb, eventually};
use serde_json::json;

use super::routine::{EVERY_SECOND, Planned};

#[tokio::test]
async fn forbid_waits_for_the_running_task_and_reports_what_it_skips() {
    let planned = Planned::new(1, json!({})).await;
    let receiver = &planned.scene.receiver;
    receiver.hold(&["db-0"]);
    let _both = (planned.scheduler(), planned.engine(receiver.blocking()));
    let first = planned.until_created(1).await.remove(0);
    let why = format!("{first} has not ended");
    let status =
        planned.until(|it| it.last_skip.as_ref().is_some_and(|it| it.ends_with(&why))).await;
    assert!(status.skipped_ticks > Some(0) && status.conditions[0].reason == "Overlapping");
    assert_eq!((planned.created(), status.active), (vec![first.clone()], vec![first]));
    planned.scene.event("r", "TicksSkipped").await;
    receiver.release("db-0");
    receiver.until_started(2).await;
}

#[tokio::test]
async fn replace_cancels_the_unended_task() {
    let later = json!({"notBefore": "2999-01-01T00:00:00Z"});
    let spec = json!({"overlapPolicy": "Replace", "failedHistoryLimit": 100, "template": later});
    let planned = Planned::new(1, spec).await;
    let _both = (planned.scheduler(), planned.engine(planned.scene.receiver.blocking()));
    let created = planned.until_created(2).await;
    assert_eq!(planned.scene.ended(&created[0]).await.phase, Some(Phase::Cancelled));
}

#[tokio::test]
async fn history_is_limited_and_suspension_stops_the_ticks() {
    let planned = Planned::new(1, json!({"successfulHistoryLimit": 2})).await;
    let receiver = &planned.scene.receiver;
    let _both = (planned.scheduler(), planned.engine(receiver.blocking()));
    planned.until_created(4).await;
    planned.edit(json!({"suspend": true})).await;
    planned.until_reason("Suspended").await;
    let status = planned.until(|status| status.active.is_empty()).await;
    let created = planned.created();
    planned.until_tasks(&created[created.len() - 2..]).await;
    assert_eq!((receiver.started_count(), status.next_schedule_time), (created.len(), None));

    planned.edit(json!({"suspend": false})).await;
    planned.until_created(created.len() + 1).await;
}

#[tokio::test]
async fn bad_input_shows_in_status_until_it_is_mended() {
    let planned = Planned::new(0, json!({"schedule": "61 * * * *"})).await;
    let _scheduler = planned.scheduler();
    assert!(planned.until_reason("InvalidSpec").await.starts_with("schedule: "));
    planned.edit(json!({"schedule": EVERY_SECOND, "timeZone": "Mars/Olympus"})).await;
    assert!(planned.until_reason("InvalidSpec").await.starts_with("timeZone: "));
    planned.edit(json!({"timeZone": "Asia/Tokyo", "template": {"address": "nowhere"}})).await;
    assert!(planned.until_reason("InvalidSpec").await.contains("spec.template.address"));
    planned.edit(json!({"template": {"address": null, "fleet": "panic"}})).await;
    assert!(planned.until_reason("WriteFailed").await.contains("panicked"));
    assert_eq!(planned.created(), [""; 0]);
    planned.edit(json!({"template": {"fleet": "db"}})).await;
    planned.until_created(1).await;
}

#[tokio::test]
async fn nothing_is_written_between_ticks() {
    let (planned, _) = Planned::once(json!({})).await;
    let _scheduler = planned.scheduler();
    planned.until(|status| !status.active.is_empty()).await;
    let proxy = &planned.scene.proxy;
    let writes = || proxy.writes().iter().filter(|it| it.resource != "events").count();
    let passes = || proxy.requests().iter().filter(|it| it.verb == Verb::Get).count();
    let before = writes();
    for poke in ["a", "b", "c"] {
        let (seen, patch) =
            (passes(), Patch::Merge(json!({"metadata": {"labels": {"poke": poke}}})));
        planned.api.patch("r", &Default::default(), &patch).await.unwrap();
        eventually("a pass", || async { (passes() > seen).then_some(()) }).await.unwrap();
    }
    assert_eq!(writes(), before);
}

#[tokio::test]
async fn each_tick_has_an_event_that_names_its_task() {
    let planned = Planned::new(0, json!({"overlapPolicy": "Allow"})).await;
    let _scheduler = planned.scheduler();
    let second = Some(format!("created {}", planned.until_created(2).await[1]));
    let events = planned.scene.namespace.api::<Event>();
    let told = || async {
        events.list(&Default::default()).await.unwrap().into_iter().find(|it| it.note == second)
    };
    eventually("the second task's event", told).await.unwrap();
}

#[tokio::test]
async fn a_template_that_every_task_would_fail_on_is_not_ready() {
    let windows = |zone| json!({"windows": [{"start": "09:00", "end": "10:00", "timeZone": zone}]});
    let planned = Planned::new(0, json!({"template": windows("Europe/Berln")})).await;
    let _scheduler = planned.scheduler();
    assert!(planned.until_reason("InvalidSpec").await.contains("windows[0].timeZone: "));
    planned.edit(json!({"template": {"windows": null, "priority": 2_147_483_648_u32}})).await;
    assert!(planned.until_reason("InvalidSpec").await.contains("spec.template.priority: "));
    planned.edit(json!({"template": {"priority": null}, "failedHistoryLimit": 1_u64 << 32})).await;
    assert!(planned.until_reason("InvalidSpec").await.contains("spec.failedHistoryLimit: "));
    assert_eq!(planned.created(), [""; 0]);
    planned.edit(json!({"template": windows("Europe/Berlin"), "failedHistoryLimit": null})).await;
    planned.until_created(1).await;
}

#[tokio::test]
async fn the_last_result_is_shown_though_no_history_is_kept() {
    let (planned, task) = Planned::once(json!({"failedHistoryLimit": 0})).await;
    planned.scene.add_set("db", 1, "a").await;
    planned.scene.receiver.fail("db-0", Error::terminal("no"));
    let _both = (planned.scheduler(), planned.engine(planned.scene.receiver.blocking()));
    let status = json!(planned.until(|status| json!(status)["lastResult"].is_object()).await);
    assert_eq!(
        [&status["lastResult"]["task"], &status["lastResult"]["outcome"]],
        [&*task, "Failed"]
    );
    planned.until_tasks(&[]).await;
    planned.edit(json!({"suspend": true})).await;
    planned.until_reason("Suspended").await;
    assert_eq!(json!(planned.until(|_| true).await)["lastResult"], status["lastResult"]);
}

#[tokio::test]
async fn a_schedule_whose_tasks_cannot_be_listed_says_so() {
    let planned = Planned::new(0, json!({})).await;
    let proxy = &planned.scene.proxy;
    proxy.intercept(|it| if it.resource == "chores" { Fault::refuse(403) } else { Fault::pass() });
    let _scheduler = planned.scheduler();
    assert!(planned.until_reason("ReadFailed").await.starts_with("cannot list its tasks"));
    proxy.pass_all();
    planned.until_reason("Overlapping").await;
}

#[tokio::test]
async fn a_task_that_cannot_be_deleted_keeps_no_other_from_going() {
    let planned = Planned::new(1, json!({"successfulHistoryLimit": 100})).await;
    let _both = (planned.scheduler(), planned.engine(planned.scene.receiver.blocking()));
    planned.until_created(3).await;
    planned.edit(json!({"suspend": true})).await;
    planned.until_reason("Suspended").await;
    planned.until(|status| status.active.is_empty()).await;
    let oldest = planned.created().remove(0);
    let kept = oldest.clone();
    planned.scene.proxy.intercept(move |request| {
        let is_refused = request.verb == Verb::Delete && request.name.as_ref() == Some(&kept);
        if is_refused { Fault::refuse(403) } else { Fault::pass() }
    });
    planned.edit(json!({"successfulHistoryLimit": 0})).await;
    planned.until_tasks(&[oldest]).await;
}
