use jiff::Timestamp;

use super::call::Call;
use super::memory::Memory;
use crate::Wait;
use crate::claim::{Claims, TaskId};
pub use crate::event::Notice;
use crate::history::AttemptEnd;
use crate::ledger::{End, Ledger};

/// What should happen next on one target.
#[derive(Debug, Default)]
pub struct Decision {
    /// The claims to store, if any differs from the stored one. None may be written after one that
    /// has failed, so two tasks that want the same ones cannot each get a part.
    pub claims: Option<Claims>,
    /// Holders of the claim that are not in the snapshot, and may be gone.
    pub verify: Vec<TaskId>,
    pub tasks: Vec<TaskDecision>,
    /// The target should be read live and the round planned again, before any of this is done.
    pub reread_target: bool,
    /// When to plan again if nothing changes.
    pub wake: Option<Timestamp>,
}

/// What should happen next to one task. Nothing of it counts until its ledger is stored.
#[derive(Debug, Default)]
pub struct TaskDecision {
    pub uid: String,
    /// The ledger to store, if it differs from the stored one.
    pub ledger: Option<Ledger>,
    pub memory: Memory,
    pub calls: Vec<Call>,
    pub notices: Vec<Notice>,
    /// The attempts whose end this decision records.
    pub attempts: Vec<AttemptEnd>,
    pub wait: Option<Wait>,
    /// The stored ledger is not to be trusted, and nothing is done.
    pub halted: bool,
    /// The end of a halted task, which only its status can hold.
    pub halted_end: Option<End>,
    pub wants_finalizer: bool,
    /// With the finalizer, the task should get its target as an owner.
    pub owned: bool,
    /// The task has been deleted for so long that its finalizer must go, even if no ledger can be
    /// stored.
    pub deletion_deadline_passed: bool,
    /// The task has no bearing on the others. It may be left out of the rounds until this time, or until
    /// it, its prerequisites, or its target's UID or freeze change.
    pub rests_until: Option<Timestamp>,
}

impl TaskDecision {
    pub fn starts_work(&self) -> bool {
        self.calls.iter().any(|call| call.request.starts())
    }
}
