//! Says where each Job stands, and why.

use super::{Ending, Execution, JobOutcome, OnChange, Plan, Snapshot, Stage, Wanted};
use crate::format;

/// Where a Job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobState {
    /// Its owner cannot tell yet whether it is needed.
    Undecided,
    /// The gate keeps it from being created.
    Gated,
    /// It waits for a place, for its zone, or for an earlier Job of its name.
    Queued,
    /// It exists and has not ended.
    Running,
    /// It is being pruned or replaced.
    Stopping,
    /// It failed or was lost, and will be created again.
    Retrying,
    /// It completed.
    Succeeded,
    /// It failed for good.
    Failed,
    /// It or its pod was removed before its end was seen, and is not run again.
    Unknown,
}

impl JobState {
    /// Whether the run of its key has ended and will not be retried.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Unknown)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobStatus {
    pub name: String,
    pub key: String,
    pub attempt: u32,
    pub state: JobState,
    /// `None` if the state says it all.
    pub reason: Option<String>,
    pub message: String,
    pub error: Option<String>,
}

/// A state, its reason and its message.
type Standing<'a> = (JobState, Option<&'a str>, String);

impl Ending {
    pub fn state(&self) -> JobState {
        match self.outcome {
            JobOutcome::Succeeded => JobState::Succeeded,
            JobOutcome::Failed => JobState::Failed,
            JobOutcome::Unknown => JobState::Unknown,
        }
    }
}

impl JobStatus {
    fn new(name: &str, key: &str, attempt: u32, (state, reason, message): Standing<'_>) -> Self {
        let (name, key, reason) = (name.to_owned(), key.to_owned(), reason.map(str::to_owned));
        Self { name, key, attempt, state, reason, message, error: None }
    }
}

/// The desired Jobs in their order, then those that only exist.
pub fn statuses(plan: &Plan, snapshot: &Snapshot) -> Vec<JobStatus> {
    let desired = snapshot.wanted.iter().map(|wanted| {
        let run = plan.record.find(&wanted.name, &wanted.key);
        let (attempt, standing) = (run.map_or(0, |it| it.attempt), describe(wanted, run, snapshot));
        let error = error(wanted, plan, snapshot).map(str::to_owned);
        JobStatus { error, ..JobStatus::new(&wanted.name, &wanted.key, attempt, standing) }
    });
    let others = snapshot.jobs.iter().filter(|(name, _)| snapshot.wanted(name).is_none());
    let others = others.map(|(name, job)| {
        let standing = if snapshot.is_undecided(name) {
            (JobState::Undecided, None, "it is left as it is".to_owned())
        } else {
            (JobState::Stopping, Some("Pruned"), "it is no longer desired".to_owned())
        };
        JobStatus::new(name, &job.key, job.attempt, standing)
    });
    desired.chain(others).collect()
}

fn describe<'a>(
    wanted: &Wanted,
    run: Option<&'a Execution>,
    snapshot: &'a Snapshot,
) -> Standing<'a> {
    if let Some((run, end)) = run.and_then(|run| Some((run, run.end.as_ref()?))) {
        let message = end.message.clone();
        return match (end.state(), run.retry_at(wanted, &snapshot.policy)) {
            (_, Some(at)) => {
                let next = format!("{message}; the next attempt is due at {}", format::time(at));
                (JobState::Retrying, Some(&end.reason), next)
            }
            (JobState::Succeeded, _) => (JobState::Succeeded, None, message),
            (state, _) => (state, Some(&end.reason), message),
        };
    }
    let job = snapshot.jobs.get(&wanted.name);
    let name_is_taken = job.is_some() || snapshot.with_pods.contains(&wanted.name);
    let earlier = job.filter(|job| job.key != wanted.key && job.end.is_none());
    if let Some(obstacle) = earlier.and_then(|job| job.obstacle.as_ref()) {
        let message = format!("an earlier Job cannot start: {}", obstacle.message);
        return (JobState::Queued, Some(&obstacle.reason), message);
    }
    let is_next = run.is_none() && snapshot.gate.is_none();
    if is_next && let Some(holdup) = earlier.and_then(|job| job.holdup.as_ref()) {
        let message = format!("an earlier Job has yet to end: {}", holdup.message);
        return (JobState::Queued, Some(holdup.reason), message);
    }
    let (state, reason, message): (_, Option<&str>, &str) = match run.map(|run| run.stage) {
        Some(Stage::Started) => match job.map(|job| (&job.obstacle, &job.holdup)) {
            Some((Some(it), _)) => (JobState::Running, Some(&it.reason), &it.message),
            Some((_, Some(it))) => (JobState::Running, Some(it.reason), &it.message),
            _ => (JobState::Running, None, ""),
        },
        Some(Stage::Stopping) => (JobState::Stopping, Some("Replaced"), "its pods are stopping"),
        _ if let Some(why) = &snapshot.gate => (JobState::Gated, None, why),
        _ if snapshot.refused.contains(&wanted.name) => {
            (JobState::Queued, Some("Error"), "it cannot be created")
        }
        _ if name_is_taken => {
            (JobState::Queued, Some("EarlierRun"), "an earlier Job has yet to end")
        }
        _ => (JobState::Queued, None, "it waits for its turn"),
    };
    (state, reason, message.to_owned())
}

fn error(wanted: &Wanted, plan: &Plan, snapshot: &Snapshot) -> Option<&'static str> {
    if plan.overflow.contains(&wanted.name) {
        return Some("the owner's record is full; desire fewer Jobs, or shorten names and keys");
    }
    let job = snapshot.jobs.get(&wanted.name).filter(|job| job.end.is_none())?;
    let changed = job.key == wanted.key && job.differs_from(wanted);
    (changed && snapshot.policy.on_change == OnChange::Reject)
        .then_some("an immutable field cannot change while the Job runs")
}
