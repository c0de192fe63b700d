//! The durable record of an owner's runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{JobPolicy, Seen, Wanted};
use crate::{format, time};

pub const MAX_KEY_BYTES: usize = 256;
/// Half of what an object's annotations may hold.
pub(super) const MAX_BYTES: usize = 128 * 1024;
const REASON_BYTES: usize = 32;
const MESSAGE_BYTES: usize = 400;
/// The most that a run takes beside its name, key, zone and message.
const RUN_BYTES: usize = 185;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The owner's UID.
    pub owner: String,
    /// The owner's namespace and name, which a restore keeps and a copy does not.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub place: String,
    /// Counts the writes.
    #[serde(default, skip_serializing_if = "crate::ledger::is_default")]
    pub sequence: u64,
    /// One for each name and key, oldest first.
    pub runs: Vec<Execution>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Execution {
    pub name: String,
    pub key: String,
    /// Counts from 1.
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub zone: String,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// The Job is about to be created, and may exist.
    Intended,
    Started,
    /// We delete the Job, so its disappearance is no loss.
    Stopping,
    /// The result is known, and the owner's hook has yet to take it.
    Ended,
    Reported,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: JobOutcome,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// How a Job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobOutcome {
    /// It was seen to complete.
    Succeeded,
    /// It was seen to fail, or could not start in time.
    Failed,
    /// Someone else removed it or its pod before its end was seen, so it may have done any part of its work.
    #[serde(rename = "Lost")]
    Unknown,
}

impl Ending {
    pub fn new(outcome: JobOutcome, reason: &str, message: &str, at: Timestamp) -> Self {
        Self {
            outcome,
            at: Timestamp::from_second(at.as_second()).unwrap_or(at),
            reason: format::fit(reason, REASON_BYTES),
            message: format::fit(message, MESSAGE_BYTES),
        }
    }
}

impl Execution {
    pub(super) fn new(name: &str, key: &str, attempt: u32, zone: &str, stage: Stage) -> Self {
        Self { name: name.into(), key: key.into(), attempt, zone: zone.into(), stage, end: None }
    }

    pub(super) fn is_of(&self, job: &Seen) -> bool {
        self.key == job.key && self.attempt == job.attempt
    }

    /// When the next attempt is due, if there is to be one.
    pub fn retry_at(&self, wanted: &Wanted, policy: &JobPolicy) -> Option<Timestamp> {
        let end = self.end.as_ref().filter(|end| match end.outcome {
            JobOutcome::Succeeded => false,
            JobOutcome::Failed => true,
            JobOutcome::Unknown => wanted.repeatable,
        })?;
        Some(time::after(end.at, policy.retry.delay(self.attempt.saturating_sub(1))?))
    }

    /// The most that it can grow to, without a message.
    pub(super) fn reserved_bytes(&self) -> usize {
        RUN_BYTES + self.name.len() + format::json_len(&self.key) + format::json_len(&self.zone)
    }
}

impl Record {
    /// The record to go by, of that `on_owner` and its `spare`. `self` is the owner's blank one.
    /// `None` if there is only that of another object.
    pub fn resume(self, on_owner: Option<Self>, spare: Option<Self>) -> Option<Self> {
        let is_restored = |record: &Self| record.place == self.place;
        let newest = match (on_owner, spare.filter(|spare| spare.owner == self.owner)) {
            (Some(own), Some(spare))
                if own.owner == self.owner && own.sequence >= spare.sequence =>
            {
                own
            }
            (_, Some(spare)) => spare,
            (Some(own), None) if own.owner == self.owner || is_restored(&own) => own,
            (Some(_), None) => return None,
            (None, None) => return Some(self),
        };
        Some(Self { runs: newest.runs, sequence: newest.sequence, ..self })
    }

    pub fn find(&self, name: &str, key: &str) -> Option<&Execution> {
        self.runs.iter().find(|run| run.name == name && run.key == key)
    }

    /// Replaces the run of the same name and key.
    pub(super) fn put(&mut self, new: Execution) {
        match self.runs.iter_mut().find(|run| run.name == new.name && run.key == new.key) {
            Some(run) => *run = new,
            None => self.runs.push(new),
        }
    }

    /// Forgets the oldest retired runs beyond `remember` or the size limit, then messages.
    pub(super) fn trim(&mut self, remember: usize, is_retired: impl Fn(&Execution) -> bool) {
        let mut bytes: usize = self.runs.iter().map(Execution::reserved_bytes).sum();
        let mut retired = self.runs.iter().filter(|run| is_retired(run)).count();
        self.runs.retain(|run| {
            let forget = (retired > remember || bytes > MAX_BYTES) && is_retired(run);
            if forget {
                retired -= 1;
                bytes -= run.reserved_bytes();
            }
            !forget
        });
        for end in self.runs.iter_mut().rev().filter_map(|run| run.end.as_mut()) {
            match bytes + format::json_len(&end.message) {
                with_message @ ..=MAX_BYTES => bytes = with_message,
                _ => end.message.clear(),
            }
        }
    }
}
