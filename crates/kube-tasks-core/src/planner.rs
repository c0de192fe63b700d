//! Every decision, as a function from a snapshot of one target to what should happen next.
//!
//! Steps depend only on what is stored, never on each other: a task that needs the claim asks for
//! it in one round and relies on it in a later one. So each write may fail on its own.

mod admission;
mod attempt;
mod budget;
mod call;
mod clearance;
mod decision;
mod dry_run;
mod halt;
mod hook;
mod launch;
mod memory;
mod outcome;
mod pods;
mod polling;
mod presence;
mod runner;
mod slot;
mod snapshot;
mod soak;
mod stop;
mod summary;
mod takeover;
mod task_planner;
#[cfg(test)]
mod tests;
mod unknown_outcome;
mod waiting;

pub use call::{
    AttemptCall, Call, CallId, Census, Clearance, Impact, Proposal, Refusal, Reply, Report,
    Request, Verb, Verdict,
};
pub use decision::{AttemptEnd, AttemptOutcome, Decision, Notice, TaskDecision};
pub use memory::Memory;
pub use pods::{PodView, Pods, SetView, Successor};
pub use snapshot::{ClaimView, Snapshot, Stored, TargetState, TargetView, TaskState};
pub use takeover::{Foreign, Inherited};

use std::time::Duration;

use crate::time::after;
use admission::QueuedAhead;
use task_planner::TaskPlanner;

/// How often a holder of another kind is looked up. No watch tells us that it has vanished.
const VERIFY_INTERVAL: Duration = Duration::from_secs(30);

/// How long a check is trusted for, from the moment that it was made to the effect that it allows.
const FRESH: Duration = Duration::from_secs(5);
/// A live reading of the target that is older leaves too little of that time for the intent.
const TARGET_AGE: Duration = Duration::from_secs(2);

/// Plans one round for a target and all of its tasks.
pub fn plan(snapshot: &Snapshot<'_>) -> Decision {
    let stored = &snapshot.claim.claim;
    let mut claim = stored.clone();
    claim.holders.retain(|holder| !snapshot.claim.gone.contains(&holder.task.uid));

    let mut tasks = snapshot.tasks.clone();
    tasks.sort_by_key(|task| task.place_in_line(stored));
    let mut ahead: Vec<QueuedAhead<'_>> = Vec::new();
    let mut decision = Decision::default();
    for task in &tasks {
        let rules = task.rules_in_force();
        let mut planner = TaskPlanner::new(snapshot, task, &rules, &claim, &ahead);
        let ledger = planner.plan_round();
        let planned_task = planner.finish(ledger);
        claim.put(&task.id.uid, planned_task.holder);
        ahead.extend(planned_task.queued);
        decision.wake = decision.wake.into_iter().chain(planned_task.wake).min();
        decision.steps.push(planned_task.step);
    }

    if !ahead.is_empty() {
        let strangers = (claim.holders.iter().map(|holder| &holder.task))
            .filter(|holder| tasks.iter().all(|task| task.id.uid != holder.uid));
        decision.verify = strangers.cloned().collect();
    }
    let recheck = (!decision.verify.is_empty()).then(|| after(snapshot.now, VERIFY_INTERVAL));
    decision.wake = decision.wake.into_iter().chain(recheck).min();
    let TargetState::Present(target) = snapshot.target else { return decision };
    let mut calls = decision.steps.iter().flat_map(|step| &step.calls);
    decision.reread_target = after(target.confirmed, TARGET_AGE) < snapshot.now
        && calls.any(|call| call.request.relies_on_target());
    let writable = snapshot.claim.unreadable.is_none();
    decision.claim = (writable && claim != *stored).then_some(claim);
    decision
}
