use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{Roster, is_default, roster};
use crate::spec::Invalid;
use crate::{RetryPolicy, limits};

/// Room for the ledger's own fields, a stop and an end.
const FIXED_BYTES: usize = 1024 + 2 * limits::MESSAGE_BYTES;
/// Room for the tally of a finished job.
const TALLY_BYTES: usize = 40;
/// Room for a finished pod's note.
const NOTE_BYTES: usize = limits::NOTE_BYTES + 96;
/// Room for a pod in flight.
pub(super) const SLOT_BYTES: usize = limits::HANDLE_BYTES + limits::NOTE_BYTES + 384;

/// What a run will do, fixed at admission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    pub target: TargetId,
    pub exclusive: bool,
    /// How many pods in flight the ledger has room for.
    pub slots: usize,
    #[serde(deserialize_with = "roster::deserialize_all")]
    rosters: Vec<Roster>,
    jobs: Vec<JobPlan>,
}

/// Where a target is found.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetKey {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

/// One incarnation of a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetId {
    #[serde(flatten)]
    pub key: TargetKey,
    pub uid: String,
}

/// What one attempt covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[default]
    Pod,
    /// All pods of one StatefulSet, which is their group in the roster.
    Set,
    /// The target, which is the only member of the roster.
    Target,
}

/// One job of a plan.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobPlan {
    pub name: String,
    pub command: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub args: Map<String, Value>,
    /// An index into the plan's rosters, set by [`Plan::new`].
    pub roster: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// For each step of the work, whether it may run again after an unclear end.
    pub repeatable: Vec<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disruptive: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repair: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_on_failure: bool,
    pub max_in_flight: Option<usize>,
    pub attempt_timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: RetryPolicy,
}

impl JobPlan {
    pub(crate) fn attempt_timeout(&self) -> Duration {
        self.attempt_timeout_ms.map_or(Duration::from_hours(1), Duration::from_millis)
    }

    /// Adds the steps of `next`, and keeps the limits of both.
    pub fn append(&mut self, next: Self) {
        if next.scope != self.scope {
            // Admission refuses work whose steps and flags do not pair up.
            self.repeatable.clear();
        }
        if next.attempt_timeout() > self.attempt_timeout() {
            self.attempt_timeout_ms = next.attempt_timeout_ms;
        }
        if is_default(&self.retry) {
            self.retry = next.retry;
        }
        self.repeatable.extend(next.repeatable);
        self.disruptive |= next.disruptive;
        self.stop_on_failure |= next.stop_on_failure;
        self.max_in_flight = self.max_in_flight.into_iter().chain(next.max_in_flight).min();
    }
}

impl Plan {
    /// Refuses a plan whose ledger could outgrow its limit later, when effects have been made.
    pub fn new(
        target: TargetId,
        exclusive: bool,
        jobs: Vec<(JobPlan, Roster)>,
    ) -> Result<Self, Invalid> {
        let mut plan =
            Self { target, exclusive, slots: limits::IN_FLIGHT, rosters: vec![], jobs: vec![] };
        for (job, roster) in jobs {
            let known = plan.rosters.iter().position(|known| *known == roster);
            plan.jobs.push(JobPlan { roster: known.unwrap_or(plan.rosters.len()), ..job });
            if known.is_none() {
                plan.rosters.push(roster);
            }
        }
        plan.check().map_err(|problem| Invalid::new("jobs", problem))?;
        let needed = plan.worst_case_without_slots() + SLOT_BYTES;
        let Some(room) = limits::LEDGER_BYTES.checked_sub(needed) else {
            let problem = format!(
                "the task's record could grow to {needed} bytes and may have {}; \
                 split the task, or shorten its arguments",
                limits::LEDGER_BYTES
            );
            return Err(Invalid::new("jobs", problem));
        };
        plan.slots = plan.slots.min(1 + room / SLOT_BYTES);
        Ok(plan)
    }

    fn worst_case_without_slots(&self) -> usize {
        let largest = self.rosters.iter().map(|roster| roster.members().len()).max().unwrap_or(0);
        serde_json::to_vec(self).map_or(limits::LEDGER_BYTES, |plan| plan.len())
            + FIXED_BYTES
            + self.jobs.len() * TALLY_BYTES
            + largest
            + self.pods().min(limits::NOTES) * NOTE_BYTES
    }

    /// The pods of all jobs, each counted once a job.
    pub fn pods(&self) -> usize {
        self.jobs().map(|(_, roster)| roster.members().len()).sum()
    }

    /// Each job with its pods.
    pub fn jobs(&self) -> impl Iterator<Item = (&JobPlan, &Roster)> {
        (0..self.jobs.len()).filter_map(|index| self.job(index))
    }

    pub fn job(&self, index: usize) -> Option<(&JobPlan, &Roster)> {
        let job = self.jobs.get(index)?;
        Some((job, self.rosters.get(job.roster)?))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let sizes = || self.rosters.iter().map(|roster| roster.members().len());
        let steps = || self.jobs.iter().map(|job| job.repeatable.len());
        for (what, count, limit) in [
            ("jobs", self.jobs.len(), limits::JOBS),
            ("pods in a job", sizes().max().unwrap_or(0), limits::PODS),
            ("pods in all distinct pod lists", sizes().sum(), limits::LISTED_PODS),
            ("steps in a sequence", steps().max().unwrap_or(0), limits::STEPS),
            ("slots", self.slots, limits::IN_FLIGHT),
        ] {
            if !(1..=limit).contains(&count) {
                return Err(format!("there are {count} {what}, and there must be 1 to {limit}"));
            }
        }
        let distinct = |roster: &Roster| {
            let mut seen = BTreeSet::new();
            roster.members().iter().all(|member| seen.insert(&member.name))
        };
        if !self.rosters.iter().all(distinct) {
            return Err("a job lists a pod twice".to_owned());
        }
        let runnable = |(job, roster): (&JobPlan, &Roster)| {
            !roster.members().is_empty()
                && !job.repeatable.is_empty()
                && job.max_in_flight != Some(0)
        };
        if !(0..self.jobs.len()).all(|index| self.job(index).is_some_and(runnable)) {
            return Err("a job has no pods or no steps".to_owned());
        }
        Ok(())
    }
}
