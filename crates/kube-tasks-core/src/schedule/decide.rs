//! What to do about a schedule, given all that is stored and the time.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::calendar::{Calendar, MOST_COUNTED, as_in_cron_job, split_zone};
use super::{Overlap, ScheduleResult, ScheduleSpec, Triggers};
use crate::event::Notice;
use crate::format;
use crate::spec::{Invalid, time_zone};
use crate::time::{after, between, parse_duration};

const HISTORY: u32 = 3;
const FAILED: &str = "Failed";
/// A waiting tick can pass its deadline, and a broken watch can miss a deletion.
const RECHECK: Duration = Duration::from_mins(1);
const MESSAGE_BYTES: usize = 512;

/// What a schedule remembers, since its tasks may be deleted.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The schedule's UID, so that a record copied from another schedule is ignored.
    pub schedule: String,
    /// The zone and the line in force, or why none is. When it changes, missed ticks are dropped.
    pub basis: Option<String>,
    /// Every tick up to here has its task or is skipped.
    pub through: Timestamp,
    pub last_tick: Option<Timestamp>,
    pub skipped: i64,
    pub last_skip: Option<String>,
    pub last_result: Option<ScheduleResult>,
    /// When a task of a tick last ended well.
    pub last_success: Option<Timestamp>,
    /// Since when the basis holds.
    pub since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "crate::ledger::is_default")]
    pub triggers: Triggers,
}

/// A task of the schedule.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub name: String,
    pub tick: Timestamp,
    /// Whether it succeeded, once it has ended.
    pub succeeded: Option<bool>,
    pub ended: Option<Timestamp>,
    /// What it has kept as its result.
    pub output: Option<String>,
}

impl Child {
    fn result(&self) -> Option<ScheduleResult> {
        let outcome = if self.succeeded? { "Succeeded" } else { FAILED }.to_owned();
        let (task, output) = (self.name.clone(), self.output.clone());
        Some(ScheduleResult { task, schedule_time: Time(self.tick), outcome, output })
    }
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Or why it cannot be read.
    pub spec: Result<ScheduleSpec, String>,
    /// What every task from its template would fail for.
    pub template_error: Option<Invalid>,
    pub record: Record,
    pub children: Vec<Child>,
}

/// The record is stored first. It covers every child, so any of them may go afterwards.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub record: Record,
    /// To publish once the record is stored.
    pub notices: Vec<Notice>,
    pub cancel: Vec<String>,
    pub create: Option<Timestamp>,
    pub delete: Vec<String>,
    pub active: Vec<String>,
    pub next_tick: Option<Timestamp>,
    /// By when a task has to succeed, or the schedule has missed a success. `None` while it is suspended.
    pub success_due: Option<Timestamp>,
    /// When to decide again, if nothing changes before.
    pub wake: Option<Timestamp>,
    pub state: ScheduleState,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScheduleState {
    #[default]
    Scheduled,
    /// A tick waits for an earlier task.
    Overlapping,
    Suspended,
    InvalidSpec,
}

impl ScheduleState {
    pub(super) fn reason(self) -> String {
        format!("{self:?}")
    }
}

struct Timing {
    basis: String,
    calendar: Calendar,
    deadline: Duration,
    overlap: Overlap,
}

impl Timing {
    fn new(spec: &ScheduleSpec, now: Timestamp) -> Result<Self, Invalid> {
        let (in_line, line) = split_zone(&spec.schedule);
        let (field, zone) = match (in_line, spec.time_zone.as_deref()) {
            (Some(one), Some(other)) if one != other => {
                return Err(Invalid::new("timeZone", format!("the schedule names another, {one}")));
            }
            (Some(zone), _) => ("schedule", zone),
            (None, zone) => ("timeZone", zone.unwrap_or("UTC")),
        };
        let clock = time_zone(zone).map_err(|problem| Invalid::new(field, problem))?;
        let calendar = Calendar::new(&as_in_cron_job(line), clock, now)?;
        let deadline = spec.starting_deadline.as_deref().map(parse_duration).transpose();
        let deadline = deadline.map_err(|problem| Invalid::new("startingDeadline", problem))?;
        // No tick is on time to less than a second.
        let deadline = deadline
            .filter(|it| !it.is_zero())
            .map_or(Duration::MAX, |it| it.max(Duration::from_secs(1)));
        let basis = format!("{zone} {}", spec.schedule);
        Ok(Self { basis, calendar, deadline, overlap: spec.overlap_policy.unwrap_or_default() })
    }
}

pub fn decide(snapshot: Snapshot, now: Timestamp) -> Decision {
    let Snapshot { spec, template_error, mut record, mut children } = snapshot;
    children.sort_by_key(|child| child.tick);
    record.since.get_or_insert(record.through);
    let successes = children.iter().filter(|child| child.succeeded == Some(true));
    record.last_success =
        successes.filter_map(|child| child.ended).chain(record.last_success).max();
    if let Some(newest) = children.last() {
        record.through = record.through.max(newest.tick);
        record.last_tick = record.last_tick.max(Some(newest.tick));
    }
    let results =
        record.last_result.take().into_iter().chain(children.iter().filter_map(Child::result));
    record.last_result = results.max_by_key(|result| result.schedule_time.0);
    let active = children.iter().filter(|child| child.succeeded.is_none());
    let mut decision = Decision {
        record,
        active: active.map(|child| child.name.clone()).collect(),
        delete: spec.iter().flat_map(|spec| surplus(spec, &children)).collect(),
        ..Decision::default()
    };
    let suspended = spec.as_ref().is_ok_and(|spec| spec.suspend == Some(true));
    let timing = spec.and_then(|spec| Timing::new(&spec, now).map_err(|it| it.to_string()));
    let template_error =
        template_error.map(|template_error| format!("the template is invalid: {template_error}"));
    match timing.and_then(|timing| template_error.map_or(Ok(timing), Err)) {
        Err(problem) => {
            decision.state = ScheduleState::InvalidSpec;
            decision.message = format::fit(&problem, MESSAGE_BYTES);
            if decision.rebase(decision.message.clone(), now) {
                decision.notices.push(Notice::warning(decision.state.reason(), &decision.message));
            }
            decision.success_due = decision.failed_tick().or(decision.record.since);
        }
        Ok(_) if suspended => {
            decision.state = ScheduleState::Suspended;
            decision.rebase("suspended".to_owned(), now);
        }
        Ok(mut timing) => {
            decision.rebase(timing.basis.clone(), now);
            // It is the latest tick, or the time from which this line holds.
            timing.calendar.start_at(decision.record.through);
            decision.tick(&timing, now);
            decision.next_tick = timing.calendar.next(now.max(decision.record.through));
            decision.wake = decision.wake.into_iter().chain(decision.next_tick).min();
            // A tick's task has until the tick after it.
            let Record { since, last_success, .. } = decision.record;
            let first = since.max(last_success).and_then(|clear| timing.calendar.next(clear));
            let second = first.and_then(|tick| timing.calendar.next(tick));
            decision.success_due = decision.failed_tick().or(second);
        }
    }
    decision
}

impl Decision {
    fn failed_tick(&self) -> Option<Timestamp> {
        let last = self.record.last_result.as_ref().filter(|last| last.outcome == FAILED)?;
        Some(last.schedule_time.0)
    }

    /// Says whether the basis is new.
    fn rebase(&mut self, basis: String, now: Timestamp) -> bool {
        let record = &mut self.record;
        let is_new = record.basis.as_ref() != Some(&basis);
        if record.basis.replace(basis).is_some() && is_new {
            record.through = record.through.max(now);
            record.since = Some(now);
        }
        is_new
    }

    /// Only the latest of the ticks that are due can get a task.
    fn tick(&mut self, timing: &Timing, now: Timestamp) {
        let Some(tick) = timing.calendar.last(self.record.through, now) else { return };
        let blocker = self.active.first().filter(|_| timing.overlap == Overlap::Forbid).cloned();
        let unended = blocker.map(|task| format!("{task} has not ended"));
        if between(tick, now) > timing.deadline {
            let late = format!("the deadline of {} has passed", format::duration(timing.deadline));
            let why = unended.map_or(late.clone(), |why| format!("{late}, and {why}"));
            return self.skip(timing, tick, &why);
        }
        if let Ok(before) = tick.checked_sub(Duration::from_secs(1)) {
            self.skip(timing, before, unended.as_deref().unwrap_or("a later tick is due"));
        }
        if let Some(why) = unended {
            self.state = ScheduleState::Overlapping;
            self.wake = Some(after(now, RECHECK));
            self.message = format!("the tick of {} waits: {why}", format::time(tick));
            return;
        }
        if timing.overlap == Overlap::Replace {
            self.cancel.clone_from(&self.active);
        }
        self.create = Some(tick);
    }

    fn skip(&mut self, timing: &Timing, until: Timestamp, why: &str) {
        let record = &mut self.record;
        let Some(last) = timing.calendar.last(record.through, until) else { return };
        let count = timing.calendar.count(record.through, last);
        let at_least = if count == MOST_COUNTED { "at least " } else { "" };
        let ticks = format::count(count, "tick");
        let message = format!("skipped {at_least}{ticks} up to {}: {why}", format::time(last));
        record.through = last;
        record.skipped = record.skipped.saturating_add(count.try_into().unwrap_or(i64::MAX));
        record.last_skip = Some(message.clone());
        self.notices.push(Notice::warning("TicksSkipped", message));
    }
}

/// The ended tasks beyond the history limits. `children` are oldest first.
fn surplus(spec: &ScheduleSpec, children: &[Child]) -> Vec<String> {
    let beyond = |(succeeded, limit): (bool, Option<u32>)| {
        let alike = children.iter().rev().filter(move |child| child.succeeded == Some(succeeded));
        alike.skip(limit.unwrap_or(HISTORY) as usize).map(|child| child.name.clone())
    };
    let limits = [(true, spec.successful_history_limit), (false, spec.failed_history_limit)];
    limits.into_iter().flat_map(beyond).collect()
}
