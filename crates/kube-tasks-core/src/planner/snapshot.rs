use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::decision::TaskDecision;
use super::memory::Memory;
use super::prerequisites::Prerequisites;
use crate::Recalled;
use crate::claim::{Claims, TaskId};
use crate::history::History;
use crate::ledger::{DecodeError, Handle, Ledger, Part, Run};
use crate::pods::Pods;
use crate::spec::{Brakes, Invalid, Predecessor, Rules};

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

#[derive(Clone, Debug, Default)]
pub struct TargetView {
    pub uid: String,
    /// The reason given for a freeze.
    pub frozen: Option<String>,
    pub pods: Arc<Pods>,
    /// When a live read last showed the target, no newer than it is here.
    pub confirmed: Timestamp,
    /// Why live reads of the target fail.
    pub unconfirmable: Option<String>,
}

/// The claims on the present target and its workloads, as last read or written.
#[derive(Clone, Debug, Default)]
pub struct ClaimView {
    pub claims: Claims,
    /// The last write may or may not be stored.
    pub in_doubt: bool,
    /// Changes whenever a stored claim does.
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
    /// It has work that nobody is known to have asked for.
    Edited(String),
    /// The store did not answer.
    Unreadable(String),
}

/// What another controller did to one pod in the first job of a task that is taken over.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inherited {
    /// It succeeded, and is not run again.
    Succeeded,
    /// It failed with this message, and is not run again.
    Failed(String),
    /// It is under way, and the first step's executor can poll this handle.
    Running(Handle),
    /// It was begun and has no handle, as after a crash of our own.
    Interrupted,
    /// Only a person can tell how far it came. Their verdict is on all of the pod's steps: success
    /// runs none of them, and a retry runs them all.
    Unknown,
}

/// What is known of another controller's work on a task.
#[derive(Clone, Debug, Default)]
pub struct Foreign {
    /// Its progress has been seen to move, and the ledger does not say so yet.
    pub advancing: bool,
    pub pods: BTreeMap<String, Inherited>,
}

/// One task, as last read or written. By default nothing has happened to it.
#[derive(Clone, Debug, educe::Educe)]
#[educe(Default)]
pub struct TaskState {
    pub id: TaskId,
    /// An owner has asked for it, and waits to hear whether there is anything to do.
    pub is_run: bool,
    /// A node drain waits for it, so it goes ahead of other tasks at their next pod.
    pub is_urgent: bool,
    /// What its pods print is stored, so it matters whether that is whole.
    pub keeps_output: bool,
    pub created: Timestamp,
    /// Orders tasks of the same second, until a ledger holds it.
    pub ticket: u64,
    /// Changes when the spec or the steering annotations do.
    pub revision: u64,
    pub deleted: Option<Timestamp>,
    /// When this process first saw the deletion. A deleted task's time to clean up counts from
    /// then, so that no downtime uses it up.
    pub deletion_seen: Option<Timestamp>,
    pub has_finalizer: bool,
    #[educe(Default = Recalled::Fresh)]
    pub recalled: Recalled,
    #[educe(Default = Ok(Rules::default()))]
    pub policy: Result<Rules, Invalid>,
    /// What is wrong with the target or the jobs, as far as can be told without a handler.
    pub validation_error: Option<Invalid>,
    pub brakes: Brakes,
    /// Why a run is not known to be what its owner wants.
    pub unasked: Option<String>,
    #[educe(Default = Stored::Nothing)]
    pub stored: Stored,
    /// Why the last write to the task failed.
    pub write_error: Option<String>,
    pub foreign: Foreign,
    pub prerequisites: Prerequisites,
    /// What its pool has last said of it.
    pub pool: Option<crate::pool::Standing>,
    pub memory: Memory,
    /// It may be ahead of what is stored.
    pub history: History,
}

impl TaskState {
    /// Takes over a decision whose ledger, if it has one, is stored.
    pub fn commit(&mut self, decision: &mut TaskDecision) {
        if let Some(ledger) = decision.ledger.take() {
            self.stored = Stored::Ledger(Box::new(ledger));
        }
        self.history.add_attempts(&self.id.uid, &decision.attempts);
        self.memory = std::mem::take(&mut decision.memory);
    }

    /// Whether a person wants it to end, by a cancel or a deletion.
    pub fn is_cancelled(&self) -> bool {
        self.deleted.is_some() || self.brakes.cancel.is_some()
    }

    /// The stored ledger, if it is this task's own.
    pub fn ledger(&self) -> Option<&Ledger> {
        match &self.stored {
            Stored::Ledger(ledger) if ledger.task == self.id.uid => Some(ledger),
            _ => None,
        }
    }

    /// Whether the stored ledger is as late as any that the task is known to have had.
    pub(super) fn is_trusted(&self) -> bool {
        self.ledger().map(|ledger| ledger.sequence) >= self.known_sequence()
    }

    /// The latest write of the ledger that status or memory knows of.
    pub(crate) fn known_sequence(&self) -> Option<u64> {
        match self.recalled {
            Recalled::Started { sequence } => self.memory.high_water.max(Some(sequence)),
            _ => self.memory.high_water,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        self.ledger()?.run.as_ref()
    }

    /// A typo holds a running task, and must not end it by a default that its author had replaced.
    /// One that is ending anyway needs the defaults to get there.
    pub(super) fn policy_in_force(&self) -> Cow<'_, Rules> {
        let working = |run: &Run| run.stop.is_none() && run.part != Part::After;
        match &self.policy {
            Ok(policy) => Cow::Borrowed(policy),
            Err(_) if !self.is_cancelled() && self.run().is_some_and(working) => {
                Cow::Owned(Rules::patient())
            }
            Err(_) => Cow::Owned(Rules::default()),
        }
    }

    /// The run whose place it takes.
    pub(super) fn predecessor(&self) -> Option<&Predecessor> {
        self.brakes.follows.as_ref().filter(|_| self.is_run)
    }

    /// Holders first, then started tasks, then by priority and arrival.
    pub(super) fn place_in_line(&self, claims: &Claims) -> impl Ord + use<'_> {
        let (policy, predecessor) = (self.policy.as_ref().ok(), self.predecessor());
        let arrival = predecessor.map_or(self.created, |it| it.since);
        (
            claims.holders().all(|holder| holder.task.uid != self.id.uid),
            self.run().is_none() && !matches!(self.recalled, Recalled::Foreign { .. }),
            Reverse(policy.map_or(0, |policy| policy.priority)),
            policy.and_then(|policy| policy.not_before).max(Some(arrival)),
            predecessor.is_none(),
            self.ledger().map_or(self.ticket, |ledger| ledger.ticket),
            &self.id.name,
        )
    }
}
