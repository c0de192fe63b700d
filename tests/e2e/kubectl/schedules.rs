//! `trigger`, and schedules in `list` and `describe`.

use kube::api::Patch;
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::plugin::{has_row, running};
use crate::podtask::scene::get;
use crate::podtask::schedule::submit;

#[tokio::test]
async fn a_schedule_shows_its_last_result_and_next_tick_and_can_be_run_now() {
    let (scene, plugin, _operator) = running(1).await;
    let spec = json!({"schedule": "* * * * * *", "template": {"jobs": [get("/a")]}});
    let schedules = submit(&scene, spec).await.unwrap();
    let shows = async |line: &str, text: &str| {
        let shown = || async { Some(plugin.ok(line).await).filter(|it| it.contains(text)) };
        eventually(text, shown).await.unwrap()
    };
    shows("describe s", "Succeeded, by s-").await;
    let yearly =
        Patch::Merge(json!({"spec": {"schedule": "@yearly", "template": {"jobs": [get("/404")]}}}));
    schedules.patch("s", &Default::default(), &yearly).await.unwrap();
    has_row(&shows("describe pts/s", "-01-01T00:00:00Z (in ").await, "Schedule: @yearly in UTC");
    for line in ["list", "list schedules --no-headers"] {
        has_row(
            &plugin.ok(line).await,
            "podtaskschedule/s statefulset/db @yearly Scheduled Succeeded",
        );
    }
    for line in ["list -o name", "list -o json", "list --no-headers"] {
        assert!(!plugin.ok(line).await.contains("yearly"), "{line}");
    }

    let said = plugin.ask("trigger s").await;
    assert!(said.code == 1 && said.err.starts_with("podtask/s-manual-"), "{said:#?}");
    assert_eq!(scene.web.lines().iter().filter(|line| *line == "GET /404").count(), 1);
    plugin.refuses("trigger t", "there is no PodTaskSchedule t").await;
    plugin.refuses("describe t", "there is no task t").await;
}

#[tokio::test]
async fn a_new_schedule_is_not_taken_for_a_task_that_awaits_its_operator() {
    let (scene, plugin, _operator) = running(0).await;
    let spec = json!({"schedule": "@yearly", "template": {"jobs": [get("/a")]}});
    submit(&scene, spec).await.unwrap();
    plugin.refuses("pause pts/s", "a PodTaskSchedule is not a task").await;
    plugin.refuses("pause s", "there is no task s").await;
}
