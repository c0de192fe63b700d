use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Foreign, Memory, Pods, TaskDecision};
use crate::Recalled;
use crate::claim::{Claim, TaskId};
use crate::ledger::{DecodeError, Ledger, Part, Run};
use crate::spec::{Brakes, Invalid, Rules};

/// All that the planner knows.
#[derive(Debug)]
pub struct Snapshot<'a> {
    pub now: Timestamp,
    /// The operator is shutting down, so nothing is admitted or started.
    pub draining: bool,
    /// Names this operator process in the ledgers that it writes.
    pub writer: &'a str,
    /// What messages call the target, such as `StatefulSet db`.
    pub target_name: &'a str,
    pub target: &'a TargetState,
    pub claim: &'a ClaimView,
    pub tasks: Vec<&'a TaskState>,
}

#[derive(Clone, Debug)]
pub enum TargetState {
    /// The caches are not filled yet.
    Loading,
    /// The API server does not let us see the target or its pods.
    Unreadable(String),
    Missing,
    Present(TargetView),
}

#[derive(Clone, Debug)]
pub struct TargetView {
    pub uid: String,
    /// The reason given for a freeze.
    pub frozen: Option<String>,
    pub pods: Pods,
    /// When a live read last showed the target, no newer than it is here.
    pub confirmed: Timestamp,
    /// Why live reads of the target fail.
    pub unconfirmable: Option<String>,
}

/// The claim on the present target, as last read or written.
#[derive(Clone, Debug, Default)]
pub struct ClaimView {
    pub claim: Claim,
    /// Changes whenever the stored claim does.
    pub version: String,
    /// Why the last write failed.
    pub error: Option<String>,
    /// Why the stored claim cannot be read. It is then left alone.
    pub unreadable: Option<String>,
    /// Tasks that are known to be deleted or done.
    pub gone: BTreeSet<String>,
    /// Holders that cannot be looked up, with the reason.
    pub unverified: BTreeMap<String, String>,
}

/// What the store holds for a task.
#[derive(Clone, Debug)]
pub enum Stored {
    Nothing,
    Ledger(Box<Ledger>),
    /// The ledger of a finished task that no longer exists, as a restore from a backup leaves it.
    Restored(Box<Ledger>),
    Undecodable(DecodeError),
    /// The store did not answer.
    Unreadable(String),
}

/// One task, as last read or written.
#[derive(Clone, Debug)]
pub struct TaskState {
    pub id: TaskId,
    pub created: Timestamp,
    /// Orders tasks of the same second, until a ledger holds it.
    pub ticket: u64,
    /// Changes when the spec or the steering annotations do.
    pub revision: u64,
    pub deleted: Option<Timestamp>,
    /// When this process first saw the deletion. A deleted task's time to clean up counts from
    /// then, so that no downtime uses it up.
    pub deletion_seen: Option<Timestamp>,
    /// The task has our finalizer.
    pub has_finalizer: bool,
    pub recalled: Recalled,
    pub rules: Result<Rules, Invalid>,
    /// What is wrong with the target or the jobs, as far as can be told without a handler.
    pub validation_error: Option<Invalid>,
    pub brakes: Brakes,
    pub stored: Stored,
    /// Why the last write to the task failed.
    pub write_error: Option<String>,
    pub foreign: Foreign,
    pub memory: Memory,
}

impl TaskState {
    /// Takes over a step whose ledger, if it has one, is stored.
    pub fn commit(&mut self, step: &mut TaskDecision) {
        if let Some(ledger) = step.ledger.take() {
            self.stored = Stored::Ledger(Box::new(ledger));
        }
        self.memory = std::mem::take(&mut step.memory);
    }

    /// The stored ledger, if it is this task's own.
    pub fn ledger(&self) -> Option<&Ledger> {
        match &self.stored {
            Stored::Ledger(ledger) if ledger.task == self.id.uid => Some(ledger),
            _ => None,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        self.ledger()?.run.as_ref()
    }

    /// A typo holds a running task, and must not end it by a default that its author had replaced.
    /// One that is ending anyway needs the defaults to get there.
    pub(super) fn rules_in_force(&self) -> Cow<'_, Rules> {
        let working = |run: &Run| run.stop.is_none() && run.part != Part::After;
        let wanted = self.deleted.is_none() && self.brakes.cancel.is_none();
        match &self.rules {
            Ok(rules) => Cow::Borrowed(rules),
            Err(_) if wanted && self.run().is_some_and(working) => Cow::Owned(Rules::patient()),
            Err(_) => Cow::Owned(Rules::default()),
        }
    }

    /// Holders first, then started tasks, then by priority and arrival.
    pub(super) fn place_in_line(&self, claim: &Claim) -> impl Ord + use<'_> {
        let rules = self.rules.as_ref().ok();
        (
            claim.holder(&self.id.uid).is_none(),
            self.run().is_none() && !matches!(self.recalled, Recalled::Foreign { .. }),
            Reverse(rules.map_or(0, |rules| rules.priority)),
            rules.and_then(|rules| rules.not_before).max(Some(self.created)),
            self.ledger().map_or(self.ticket, |ledger| ledger.ticket),
            &self.id.name,
        )
    }
}
