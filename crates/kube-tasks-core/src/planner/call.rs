//! What the planner asks of handlers, and what they answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::event::Notice;
use crate::ledger::{Handle, Headway, Member, Part, Plan, Values, WorkEnd};
use crate::pods::Pods;
use crate::workload::Successor;
use crate::{Counts, format, limits};

/// How long a check is trusted for, from the moment that it was made to the effect that it allows.
pub(super) const FRESH: Duration = Duration::from_secs(5);

/// Distinct among the calls of one task in one process.
pub type CallId = u64;

#[derive(Clone, Debug)]
pub struct Call {
    pub id: CallId,
    /// Bounds each call into a handler, except a start, which the planner drops in due time.
    pub timeout: Duration,
    pub request: Request,
}

#[derive(Clone, Debug)]
pub enum Request {
    /// Validate every job and fix its pods. Has no effect.
    Prepare,
    /// Make the last checks before a step. Has no effect.
    Preflight(PreflightCall),
    Attempt(AttemptCall),
}

#[derive(Clone, Debug)]
pub struct PreflightCall {
    pub plan: Arc<Plan>,
    pub job: usize,
    /// `None` for a question that comes after the pods' work.
    pub position: Option<usize>,
    /// The shard that it is about. Empty for the whole target.
    pub shard: Arc<str>,
    pub step: usize,
    pub question: Question,
    /// The job's pods by state.
    pub counts: Counts,
    /// The end of an earlier attempt of this step was not seen.
    pub resumes: bool,
    pub values: Arc<Values>,
    /// For a ranking: the positions to rank, and those in flight.
    pub pending: Vec<usize>,
    pub in_flight: Vec<usize>,
    /// For a ranking in a repair: those of the pending pods that are broken.
    pub broken: Vec<usize>,
    /// For a reading: the pods that may be disrupted on the strength of it.
    pub batch: Vec<usize>,
}

/// What a preflight is to find out, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Question {
    /// Ask the command's gate.
    pub gate: bool,
    /// Have the pending pods ranked.
    pub rank: bool,
    /// Ask the step's guard.
    pub guard: bool,
    /// Read the pods live.
    pub pods: bool,
    /// Find the outdated pods of a roll. It comes alone.
    pub outdated: bool,
}

/// The pending pods of a job with a live order, by position.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranking {
    /// Those that may start, best first.
    pub order: Vec<usize>,
    /// The others, each with its reason.
    pub deferred: BTreeMap<usize, String>,
}

/// Why a chooser holds a pod back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deferral {
    /// It waits for the other pods.
    Last(String),
    Other(String),
}

impl Ranking {
    /// From the pods in a chooser's order. One that is `broken` waits for no other, since they may be
    /// waiting for it.
    pub fn new(
        ranked: impl IntoIterator<Item = (usize, Option<Deferral>)>,
        broken: &[usize],
    ) -> Self {
        let (mut ranking, broken) = (Self::default(), BTreeSet::from_iter(broken));
        for (position, deferral) in ranked {
            match deferral {
                Some(Deferral::Last(_)) if broken.contains(&position) => {
                    ranking.order.push(position)
                }
                Some(Deferral::Last(why) | Deferral::Other(why)) => {
                    ranking.deferred.insert(position, format::fit(&why, limits::NOTE_BYTES));
                }
                None => ranking.order.push(position),
            }
        }
        ranking
    }
}

/// The pods that a roll would take if it began now.
#[derive(Clone, Debug)]
pub struct Outdated {
    /// As in [`Goal::Revision`](crate::ledger::Goal::Revision).
    pub revision: String,
    pub pods: Vec<Member>,
}

/// The names and the JSON of the values that a handler has set.
pub type Written = Vec<(String, String)>;

#[derive(Clone, Debug)]
pub struct AttemptCall {
    pub verb: Verb,
    pub plan: Arc<Plan>,
    pub job: usize,
    pub part: Part,
    pub position: usize,
    pub step: usize,
    pub repeatable: bool,
    pub key: String,
    pub number: u32,
    pub pod_uid: Option<String>,
    /// What has taken the place of the pod with that UID.
    pub successor: Option<Successor>,
    /// The pod's workload lets no pod be down, so its successor has to come first.
    pub new_first: bool,
    /// When the checks that allowed the attempt expire. After that its effect must not begin.
    pub cleared_until: Timestamp,
    pub began: Timestamp,
    pub deadline: Timestamp,
    pub handle: Option<Handle>,
    /// As JSON, where an earlier attempt of this step has come to.
    pub checkpoint: Option<String>,
    /// The job's pods by state.
    pub counts: Counts,
    pub values: Arc<Values>,
    /// For cleanup: how the pod's work has ended.
    pub work_end: Option<WorkEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Start,
    Poll,
    Cancel,
    Recover,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Prepared(Result<Proposal, Refusal>),
    /// The task is valid, and its jobs pick their own pods and have found none.
    Needless,
    Checked(Preflight),
    Attempted(Report, Written),
    /// The call goes on.
    Advanced(Headway),
}

/// A plan that may be admitted, and what was found out while it was made.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Arc<Plan>,
    /// A job was left out, since no pod needs it now.
    pub is_partial: bool,
    /// The target is to own the task.
    pub owned: bool,
    /// What the operator could not check.
    pub warnings: Vec<Notice>,
    /// For a dry run: what only the API server would refuse.
    pub blockers: Vec<String>,
}

/// Why a task could not be prepared.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub message: String,
    pub blame: Blame,
    /// The job names a zone that no pod is known to be in.
    pub lacks_zone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The task can never run, so it fails even in the queue.
    Spec,
    /// It does not fit the cluster as that is now, and fails if that is so when it is due.
    Cluster,
    /// It is asked again, until the target timeout.
    Moment,
}

impl Refusal {
    pub fn of_spec(why: impl ToString) -> Self {
        Self { message: why.to_string(), blame: Blame::Spec, lacks_zone: false }
    }

    pub fn of_cluster(why: impl ToString) -> Self {
        Self { blame: Blame::Cluster, ..Self::of_spec(why) }
    }

    pub fn for_now(why: impl ToString) -> Self {
        Self { blame: Blame::Moment, ..Self::of_spec(why) }
    }

    #[must_use]
    pub fn context(self, what: impl std::fmt::Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Preflight {
    pub verdict: Verdict,
    /// Taken after the gate had answered.
    pub reading: Option<Arc<LivePods>>,
    pub ranking: Option<Arc<Ranking>>,
    pub outdated: Option<Arc<Outdated>>,
    /// When the answer was true, which may be long before the planner sees it.
    pub given: Timestamp,
}

/// The target's pods, read live.
#[derive(Clone, Debug, Default)]
pub struct LivePods {
    pub pods: Arc<Pods>,
    /// The zone of each pod that has one.
    pub zones: BTreeMap<String, String>,
    /// The shard of each pod that has one, if the job has shards.
    pub shards: BTreeMap<String, String>,
    /// By UID, the shard of each workload whose template has the label.
    pub template_shards: BTreeMap<String, String>,
    /// The pods whose nodes were looked at.
    pub batch: BTreeSet<String>,
    /// Those of them that their node would not take again, each with the reason.
    pub barred: BTreeMap<String, String>,
    /// Those of them that are held against node drains, each with the name of its budget.
    pub held: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Open,
    /// Open for every pod that can start now.
    OpenToAll,
    /// Open for the rest of the job.
    Ungated,
    Closed(String),
    Error(String),
    /// The step's guard says to wait.
    Guarded(String),
    /// The guard says to leave the pod out.
    Skip(String),
    /// The guard says to go back to the first step.
    StartOver(String),
}

/// What became of an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Succeeded,
    Skipped(String),
    Running(Handle),
    /// Running, but held up for the reason given.
    Stuck(Handle, String),
    /// The work was seen to end badly.
    Failed {
        message: String,
        retry: bool,
    },
    /// The work has had no effect and may be started later.
    NotStarted(String),
    /// Nobody will ever tell how the work ended.
    Lost(String),
    /// This call told nothing about the work.
    Unclear(String),
    /// A start gave up waiting for its answer, so the work is likely to be running still.
    TimedOut(String),
    /// Like `TimedOut`, but the work is to fail once its grace is over.
    GaveUp(String),
    /// The driver recorded the intent but did not call the handler.
    NotCalled,
}

impl Preflight {
    pub fn new(verdict: Verdict, given: Timestamp) -> Self {
        Self { verdict, reading: None, ranking: None, outdated: None, given }
    }
}

impl Verdict {
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open | Self::OpenToAll | Self::Ungated)
    }
}

impl AttemptCall {
    /// Whether this is a start that must not be made any more.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.verb == Verb::Start && self.cleared_until < now
    }
}

impl Request {
    /// Whether it begins work, as opposed to asking about it.
    pub fn starts(&self) -> bool {
        matches!(self, Self::Attempt(call) if call.verb == Verb::Start)
    }

    /// Whether it must not follow from a cached target that has since been frozen or replaced.
    pub(super) fn relies_on_target(&self) -> bool {
        match self {
            Self::Prepare => false,
            Self::Preflight(call) => call.question.pods && call.position.is_some(),
            Self::Attempt(call) => {
                call.verb == Verb::Start && call.part != Part::After && call.work_end.is_none()
            }
        }
    }
}
