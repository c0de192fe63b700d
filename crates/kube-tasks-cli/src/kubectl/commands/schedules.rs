//! `list` and `describe` for PodTaskSchedules.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use kube_tasks::schedule::ScheduleStatus;
use kube_tasks::{conditions, names};
use kube_tasks_core::well_known::SCHEDULE;
use kube_tasks_core::{format, time};
use serde::Deserialize;

use super::args::ListFlags;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, kinds};
use crate::kubectl::failure::{Failure, Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};
use crate::kubectl::snapshot::{TaskSnapshot, target_of};

pub fn is_their_kind(word: &str) -> bool {
    let names = ["pts", "schedule", "schedules", "podtaskschedule", "podtaskschedules"];
    names.contains(&word.to_lowercase().trim_end_matches(".kube-tasks.io"))
}

/// `reference` is `NAME` or `KIND/NAME`.
pub fn name_in(reference: &str) -> Result<&str> {
    let name = match reference.split_once('/') {
        Some((word, name)) if is_their_kind(word) => name,
        Some(_) => return fail(format!("{reference} is not a PodTaskSchedule")),
        None => reference,
    };
    find::check_name(name)?;
    Ok(name)
}

pub fn absent(session: &Session, name: &str) -> Failure {
    Failure::new(format!("there is no PodTaskSchedule {name} in namespace {}", session.namespace()))
}

pub async fn one(session: &Session, reference: &str) -> Result<DynamicObject> {
    let name = name_in(reference)?;
    let found = session.call(session.api(&kinds::schedule()).get_opt(name)).await?;
    found.ok_or_else(|| absent(session, name))
}

/// The newest task that the schedule has created, for a tick or a trigger.
pub async fn latest_task(session: &Session, schedule: &DynamicObject) -> Result<TaskSnapshot> {
    let (name, api) = (schedule.name_any(), session.api(&kinds::pod_task()));
    let ours = ListParams::default().labels(&format!("{SCHEDULE}={}", names::label_value(&name)));
    let tasks = session.call(api.list(&ours)).await?.items.into_iter();
    let tasks = tasks.map(|task| TaskSnapshot::new(&kinds::pod_task(), task));
    // One that waits in the queue has printed nothing.
    let latest = tasks.max_by_key(|task| {
        (task.run.as_ref().map(|run| run.started), task.object.creation_timestamp())
    });
    latest.ok_or_else(|| Failure::new(format!("the schedule {name} has no task now")))
}

pub async fn all(session: &Session, flags: &ListFlags) -> Result<Vec<DynamicObject>> {
    let api = find::Namespaces::of(flags.all_namespaces).api(session, &kinds::schedule());
    let params = ListParams::default().labels(flags.selector.as_deref().unwrap_or_default());
    match session.call(api.list(&params)).await {
        Err(failure) if failure.code == Some(404) => Err(kinds::not_installed()),
        list => Ok(list?.items),
    }
}

pub async fn list(session: &Session, flags: &ListFlags) -> Result<()> {
    let all = all(session, flags).await?;
    match session.flags.output.filter(|&format| format != Format::Wide) {
        Some(format) => terminal::objects(format, &all)?,
        None if all.is_empty() => Stream::Err.line(Line::new(Tone::Plain, "No schedules found")),
        None => Stream::Out.lines(&table(&all, flags)),
    }
    Ok(())
}

pub fn table(all: &[DynamicObject], flags: &ListFlags) -> Vec<Line> {
    let headings = ["NAMESPACE", "NAME", "TARGET", "SCHEDULE", "STATE", "LAST RESULT", "NEXT"];
    let row = |schedule: &DynamicObject| {
        let (status, spec) = (status(schedule), &schedule.data["spec"]);
        let cells = [
            schedule.namespace(),
            Some(terminal::reference(schedule)),
            target_of(&spec["template"]),
            spec["schedule"].as_str().map(str::to_owned),
            conditions::find(&status.conditions, "Ready").map(|ready| ready.reason.clone()),
            status.last_result.map(|it| format!("{} {}", it.outcome, relative(&it.schedule_time))),
            status.next_schedule_time.as_ref().map(relative),
        ];
        cells.map(|text| text.unwrap_or_else(|| "-".to_owned()))
    };
    let rows = (!flags.no_headers)
        .then(|| headings.map(str::to_owned))
        .into_iter()
        .chain(all.iter().map(row));
    let first = usize::from(!flags.all_namespaces);
    terminal::table(
        rows.map(|row| row[first..].iter().map(|it| Line::new(Tone::Plain, it)).collect())
            .collect(),
    )
}

pub fn describe(session: &Session, schedule: &DynamicObject) -> Result<()> {
    if session.flags.output.is_some() {
        return session.show(schedule);
    }
    let (status, spec) = (status(schedule), &schedule.data["spec"]);
    let zone = spec["timeZone"].as_str().unwrap_or("UTC");
    let ready = conditions::find(&status.conditions, "Ready");
    let when = |at: &Time| format!("{} ({})", format::time(at.0), relative(at));
    let facts = [
        ("Name:", Some(terminal::reference(schedule))),
        ("Namespace:", schedule.namespace()),
        ("Target:", target_of(&spec["template"])),
        ("Schedule:", spec["schedule"].as_str().map(|line| format!("{line} in {zone}"))),
        ("State:", ready.map(|it| format!("{} {}", it.reason, it.message))),
        ("Active:", (!status.active.is_empty()).then(|| format::list(&status.active))),
        (
            "Last result:",
            status
                .last_result
                .as_ref()
                .map(|it| format!("{}, by {} at {}", it.outcome, it.task, when(&it.schedule_time))),
        ),
        ("Its output:", status.last_result.as_ref().and_then(|it| it.output.clone())),
        ("Last success:", status.last_success_time.as_ref().map(when)),
        ("Next tick:", status.next_schedule_time.as_ref().map(when)),
        ("Skipped:", status.last_skip.clone()),
    ];
    let row = |(name, value): (&str, Option<String>)| {
        Some(vec![Line::new(Tone::Plain, name), Line::new(Tone::Plain, value?)])
    };
    Stream::Out.lines(&terminal::table(facts.into_iter().filter_map(row).collect()));
    Ok(())
}

pub fn status(schedule: &DynamicObject) -> ScheduleStatus {
    ScheduleStatus::deserialize(&schedule.data["status"]).unwrap_or_default()
}

/// `in 3h` or `5m ago`
fn relative(&Time(at): &Time) -> String {
    match Timestamp::now() {
        now if at > now => format!("in {}", brief(time::between(now, at))),
        now => format!("{} ago", brief(time::between(at, now))),
    }
}
