//! A task's history, as its readers see it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::history::{Attempt, Entry, History, Place};
use crate::ledger::{Part, Plan};
use crate::{AttemptOutcome, Progress};

/// One thing that has happened to a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type")]
pub enum HistoryEntry<'a> {
    Attempt(AttemptRecord<'a>),
    Brake(BrakeRecord<'a>),
}

/// One attempt of a step or a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct AttemptRecord<'a> {
    pub job: &'a str,
    /// The pod, the StatefulSet in a rollout, or the target for a job that runs once. `None` for a hook.
    pub pod: Option<&'a str>,
    /// The step's name, or `before` or `after` for a hook. `None` if the work has no names.
    pub step: Option<&'a str>,
    /// Counts the starts of this step on this pod, from 1.
    pub number: u32,
    /// When it was recorded in the ledger, directly before its start.
    pub started: Timestamp,
    /// When the engine learned of its end, or gave it up.
    pub ended: Timestamp,
    pub outcome: AttemptOutcome,
    /// Its error, or why it was skipped or refused.
    pub message: Option<&'a str>,
}

/// One use of an [annotation](crate::annotations) that steers the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct BrakeRecord<'a> {
    /// When the operator saw it.
    pub at: Timestamp,
    pub annotation: &'a str,
    /// `None` if it was removed.
    pub value: Option<&'a str>,
    /// The field manager that set it. Kubernetes keeps none for a removal.
    pub manager: Option<&'a str>,
    /// Who has signed it, if it is an approval.
    pub user: Option<&'a str>,
}

/// The names of an attempt's job, pod and step.
pub fn names(
    plan: &Plan,
    job: usize,
    place: Place,
    step: usize,
) -> Option<(&str, Option<&str>, Option<&str>)> {
    let (job, roster) = plan.job(job)?;
    Some(match place {
        Place::Hook(part) => {
            (&job.name, None, Some(if part == Part::Before { "before" } else { "after" }))
        }
        Place::Position(at) => {
            (&job.name, Some(job.subject(roster.members().get(at)?)), job.step_name(step))
        }
    })
}

impl Attempt {
    pub(crate) fn span(&self, history: &History) -> (Timestamp, Timestamp) {
        let started = history.time(self.4);
        (started, crate::time::after(started, Duration::from_millis(self.5)))
    }
}

/// The attempts that have ended and the uses of brakes, in order, and how many more were dropped.
pub fn entries<'a>(progress: &Progress<'a>) -> (Vec<HistoryEntry<'a>>, u64) {
    let Some(history) = progress.history else { return (Vec::new(), 0) };
    let plan = progress.run.map(|run| &*run.plan);
    let record = |attempt: &'a Attempt| {
        let Attempt(job, place, step, number, .., outcome, ref message) = *attempt;
        let (job, pod, step) = names(plan?, job, place, step)?;
        let (started, ended) = attempt.span(history);
        let message = Some(message.as_str()).filter(|it| !it.is_empty());
        Some(AttemptRecord { job, pod, step, number, started, ended, outcome, message })
    };
    let view = |entry: &'a Entry| match entry {
        Entry::Attempt(attempt) => record(attempt).map(HistoryEntry::Attempt),
        Entry::Brake(brake) => Some(HistoryEntry::Brake(BrakeRecord {
            at: history.time(brake.at),
            annotation: &brake.annotation,
            value: brake.value.as_deref(),
            manager: brake.manager.as_deref(),
            user: brake.user.as_deref(),
        })),
    };
    (history.entries.iter().filter_map(view).collect(), history.dropped)
}
