//! What the planner is told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Ending, Execution, Holdup, JobPolicy, Obstacle, Stage};

/// How long an injected sidecar may take to end by itself.
const SIDECAR_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Timestamp,
    pub policy: JobPolicy,
    /// In starting order, and distinct by name.
    pub wanted: Vec<Wanted>,
    /// Names that are neither started nor pruned. `None` stands for every name.
    pub undecided: Option<BTreeSet<String>>,
    pub jobs: BTreeMap<String, Seen>,
    /// Names with a pod that has not stopped, whether or not its Job still exists.
    pub with_pods: BTreeSet<String>,
    /// Names whose Job is not in `jobs` and may exist all the same.
    pub unsure: BTreeSet<String>,
    /// Names whose Job cannot be created for now.
    pub refused: BTreeSet<String>,
    /// The name, key and attempt of results that the owner's hook has taken.
    pub reported: BTreeSet<(String, String, u32)>,
    /// Why nothing may start.
    pub gate: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub name: String,
    pub key: String,
    pub zone: String,
    pub repeatable: bool,
    /// A hash of the immutable fields.
    pub shape: String,
    /// A hash of the mutable ones.
    pub settings: String,
    pub ttl: Option<i32>,
}

/// A Job that the owner controls.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub key: String,
    pub attempt: u32,
    pub shape: String,
    pub settings: String,
    pub ttl: Option<i32>,
    /// Whether it has our finalizer.
    pub held: bool,
    pub terminating: bool,
    pub end: Option<Ending>,
    /// How its own containers ended beside an injected sidecar, which may keep it from ending.
    pub work_end: Option<Ending>,
    pub obstacle: Option<Obstacle>,
    pub holdup: Option<Holdup>,
    pub has_running_pod: bool,
    /// It is suspended or scaled to zero, so it cannot end by itself.
    pub paused: bool,
}

impl Seen {
    /// Whether an immutable field should change. Of an adopted Job, that may not be known.
    pub(super) fn differs_from(&self, wanted: &Wanted) -> bool {
        !self.shape.is_empty() && self.shape != wanted.shape
    }

    /// Nothing is left to do but wait for it to go.
    pub(super) fn is_discarded(&self) -> bool {
        self.terminating && !self.held
    }

    pub(super) fn sidecar_deadline(&self) -> Option<Timestamp> {
        Some(crate::time::after(self.work_end.as_ref()?.at, SIDECAR_GRACE))
    }

    pub(super) fn start_deadline(&self, policy: &JobPolicy) -> Option<(Timestamp, &Obstacle)> {
        let obstacle = self.obstacle.as_ref().filter(|_| !self.has_running_pod)?;
        Some((crate::time::after(obstacle.since, policy.start_timeout?), obstacle))
    }
}

impl Snapshot {
    pub fn wanted(&self, name: &str) -> Option<&Wanted> {
        self.wanted.iter().find(|wanted| wanted.name == name)
    }

    pub(super) fn is_undecided(&self, name: &str) -> bool {
        self.undecided.as_ref().is_none_or(|names| names.contains(name))
    }

    pub(super) fn job_of(&self, run: &Execution) -> Option<&Seen> {
        self.jobs.get(&run.name).filter(|job| run.is_of(job))
    }

    pub(super) fn wants(&self, run: &Execution) -> bool {
        self.is_undecided(&run.name) || self.wanted(&run.name).is_some_and(|w| w.key == run.key)
    }

    /// Whether the run is kept only to be remembered.
    pub(super) fn has_retired(&self, run: &Execution) -> bool {
        run.stage == Stage::Reported
            && !self.wants(run)
            && self.job_of(run).is_none_or(Seen::is_discarded)
    }

    pub(super) fn is_retry_due(&self, run: &Execution, wanted: &Wanted) -> bool {
        run.retry_at(wanted, &self.policy).is_some_and(|at| at <= self.now)
    }
}
