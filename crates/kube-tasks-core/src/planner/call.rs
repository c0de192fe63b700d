//! What the planner asks of handlers, and what they answer.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Pods;
use crate::ledger::{Handle, Part, Plan, Tally};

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
    /// Ask the command's gate about the next pod. Has no effect.
    Clear {
        plan: Arc<Plan>,
        job: usize,
        position: usize,
        gate: bool,
        census: bool,
    },
    Attempt(AttemptCall),
}

#[derive(Clone, Debug)]
pub struct AttemptCall {
    pub verb: Verb,
    pub plan: Arc<Plan>,
    pub job: usize,
    pub part: Part,
    pub position: usize,
    pub step: usize,
    pub key: String,
    pub number: u32,
    pub pod_uid: Option<String>,
    pub deadline: Timestamp,
    pub handle: Option<Handle>,
    /// How the job's pods have ended so far.
    pub tally: Tally,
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
    Prepared(Result<Arc<Plan>, Refusal>),
    Cleared(Clearance),
    Attempted(Report),
}

/// Why a task could not be prepared.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub message: String,
    pub retry: bool,
}

#[derive(Clone, Debug)]
pub struct Clearance {
    pub verdict: Verdict,
    /// The target's pods, read live after the gate had answered.
    pub census: Option<Arc<Pods>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Open,
    /// Open for the rest of the job.
    Ungated,
    Closed(String),
    Error(String),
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
    /// The driver recorded the intent but did not call the handler.
    NotCalled,
}

impl Request {
    /// Whether it begins work, as opposed to asking about it.
    pub fn starts(&self) -> bool {
        matches!(self, Self::Attempt(call) if call.verb == Verb::Start)
    }
}
