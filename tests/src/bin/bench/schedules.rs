//! A schedule on each target, all with the same tick.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::eventually_within;
use serde_json::{Value, json};

use crate::case::Case;
use crate::fleet::{AT_ONCE, Fleet, target_name};
use crate::trial::{Batch, SILENCE};

/// The label of the tasks that schedules create.
const LABEL: &str = "kube-tasks.io/schedule";
/// A tick that the operator reaches later than this is skipped.
const DEADLINE: &str = "10s";
/// The time to set up: this, and a little for each schedule.
const LEAD: Duration = Duration::from_secs(4);
const LEAD_FOR_EACH: Duration = Duration::from_millis(50);
/// Counting starts this long before the tick, so that no request for the tick is missed.
const MARGIN: Duration = Duration::from_millis(100);

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTaskSchedule"))
}

fn api(fleet: &Fleet) -> Api<DynamicObject> {
    Api::default_namespaced_with(fleet.tasks.clone().into_client(), &resource())
}

/// Creates the schedules, and returns their tick just before it comes.
pub async fn prepare(fleet: &Fleet, case: &Case) -> Result<Timestamp> {
    let lead = LEAD + LEAD_FOR_EACH * case.targets.try_into()?;
    let tick = Timestamp::from_second((Timestamp::now() + lead).as_second())?;
    let schedules = api(fleet);
    let create = async |target: String| -> Result<()> {
        let spec = json!({
            "schedule": tick.strftime("%S %M %H %d %m *").to_string(),
            "startingDeadline": DEADLINE,
            "template": case.task("", &target).data["spec"],
        });
        let schedule = DynamicObject::new(&target, &resource()).data(json!({ "spec": spec }));
        schedules.create(&Default::default(), &schedule).await?;
        Ok(())
    };
    let created = stream::iter((0..case.targets).map(target_name)).map(&create);
    created.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    statuses(fleet, case, |status| status["nextScheduleTime"].is_string()).await?;
    let left = Duration::try_from((tick - MARGIN).duration_since(Timestamp::now()));
    tokio::time::sleep(left.context("the schedules were not ready before their tick")?).await;
    Ok(tick)
}

/// Waits until the tick of every schedule is skipped, or its task has succeeded and is let go.
pub async fn follow(fleet: &Fleet, case: &Case, tick: Timestamp) -> Result<Batch> {
    let is_skipped = |status: &Value| status["skippedTicks"].is_number();
    let ended = statuses(fleet, case, |it| is_skipped(it) || it["lastResult"].is_object()).await?;
    let took = Timestamp::now().duration_since(tick).unsigned_abs();
    for status in ended.iter().filter(|status| !is_skipped(status)) {
        ensure!(status["lastResult"]["outcome"] == "Succeeded", "a task failed: {status}");
    }
    let released = || async {
        let tasks = fleet.tasks.list(&ListParams::default().labels(LABEL)).await.ok()?;
        tasks.items.iter().all(|task| task.finalizers().is_empty()).then_some(tasks)
    };
    let tasks = eventually_within(SILENCE, "the tasks to be let go", released).await?;
    Ok(Batch {
        took,
        overtaken: 0,
        largest_bytes: tasks.iter().map(|task| json!(task).to_string().len()).max().unwrap_or(0),
        skipped_ticks: ended.into_iter().filter(is_skipped).count(),
    })
}

/// The first status of each schedule that `holds`.
async fn statuses(
    fleet: &Fleet,
    case: &Case,
    holds: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let mut changes = pin!(watcher(api(fleet), Default::default()).applied_objects());
    let mut found = HashMap::new();
    while found.len() < case.targets {
        let change = tokio::time::timeout(SILENCE, changes.try_next()).await;
        let schedule = change.context("the schedules are stuck")??.context("no watch")?;
        if holds(&schedule.data["status"]) {
            found.entry(schedule.name_any()).or_insert_with(|| schedule.data["status"].clone());
        }
    }
    Ok(found.into_values().collect())
}

pub async fn clear(fleet: &Fleet) -> Result<()> {
    api(fleet).delete_collection(&Default::default(), &Default::default()).await?;
    let theirs = ListParams::default().labels(LABEL);
    fleet.tasks.delete_collection(&Default::default(), &theirs).await?;
    Ok(())
}
