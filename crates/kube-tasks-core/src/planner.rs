//! Every decision, as a function from a snapshot of one target to what should happen next.
//!
//! A task's decision depends only on what is stored, never on another write of the same round: a
//! task that needs the claim asks for it in one round and relies on it in a later one. So each
//! write may fail on its own.

mod admission;
mod attempt;
mod call;
mod decision;
pub mod draft;
mod handover;
mod holding;
mod job;
mod memory;
mod passing;
mod pool;
mod prerequisites;
mod questions;
mod queue;
mod rehearsal;
mod run;
mod scheduling;
pub mod selection;
mod service;
mod snapshot;
mod succession;
mod task;
#[cfg(test)]
mod tests;
mod waiting;

use std::time::Duration;

pub use attempt::{ErrorKind, Failure};
pub use call::{
    AttemptCall, Blame, Call, CallId, Deferral, LivePods, Outdated, Preflight, PreflightCall,
    Proposal, Question, Ranking, Refusal, Reply, Report, Request, Verb, Verdict, Written,
};
pub use decision::{Decision, Notice, TaskDecision};
pub use handover::Handover;
pub use holding::left_until;
pub use memory::{Memory, ShardWaits};
pub use prerequisites::{Directory, Listed, Prerequisites};
pub use rehearsal::Rehearsal;
pub use snapshot::{
    ClaimView, Foreign, Inherited, Snapshot, Stored, TargetState, TargetView, TaskState,
};
use task::{QueuedAhead, TaskPlanner};

use crate::Recalled;
use crate::claim::{Fate, Left};
use crate::ledger::{Cause, Ledger};
use crate::time::after;

/// How often a holder of another kind is looked up. No watch tells us that it has vanished.
const VERIFY_INTERVAL: Duration = Duration::from_secs(30);
/// A live reading of the target that is older leaves an intent too little time to be stored.
const TARGET_AGE: Duration = Duration::from_secs(2);

/// Plans one round for a target and all of its tasks.
pub fn plan(snapshot: &Snapshot<'_>) -> Decision {
    let stored = &snapshot.claim.claims;
    let mut claims = stored.clone();
    for holder in stored.entries().filter(|it| snapshot.claim.gone.contains(&it.task.uid)) {
        let untold = |pod: &str| Left::new(pod, &holder.task, Cause::Untold, snapshot.now);
        claims.put(&holder.task, None, |pod| Fate::Left(untold(pod)));
    }

    let mut tasks = snapshot.tasks.clone();
    tasks.sort_by_key(|task| task.place_in_line(stored));
    let mut ahead: Vec<QueuedAhead<'_>> = Vec::new();
    let mut decision = Decision::default();
    for state in &tasks {
        let policy = state.policy_in_force();
        let mut task = TaskPlanner::new(snapshot, state, &policy, &claims, &ahead);
        let ledger = plan_task(&mut task);
        let planned = task.finish(ledger);
        claims.put(&state.id, planned.hold.as_ref(), |pod| holding::fate(state, pod, snapshot.now));
        planned.put_back.iter().for_each(|pod| claims.put_back(pod));
        ahead.extend(planned.in_line);
        decision.wake = decision.wake.into_iter().chain(planned.wake).min();
        decision.tasks.push(planned.decision);
    }

    if !ahead.is_empty() {
        let strangers = (claims.entries().map(|holder| &holder.task))
            .filter(|holder| tasks.iter().all(|task| task.id.uid != holder.uid));
        decision.verify = strangers.cloned().collect();
        decision.verify.sort_by(|a, b| a.uid.cmp(&b.uid));
        decision.verify.dedup();
    }
    let recheck = (!decision.verify.is_empty()).then(|| after(snapshot.now, VERIFY_INTERVAL));
    decision.wake = decision.wake.into_iter().chain(recheck).min();
    let TargetState::Present(target) = snapshot.target else { return decision };
    let mut calls = decision.tasks.iter().flat_map(|task| &task.calls);
    decision.reread_target = after(target.confirmed, TARGET_AGE) < snapshot.now
        && calls.any(|call| call.request.relies_on_target());
    let writable = snapshot.claim.unreadable.is_none();
    decision.claims = (writable && claims != *stored).then_some(claims);
    decision
}

/// Returns the ledger as it should be, or `None` if the stored one is to be left alone.
fn plan_task(task: &mut TaskPlanner) -> Option<Ledger> {
    let state = task.state;
    if matches!(state.recalled, Recalled::Ended { .. })
        || matches!(state.stored, Stored::Restored(_))
        || state.ledger().is_some_and(|ledger| ledger.end.is_some())
    {
        task.memory = Memory::default();
        queue::await_successor(task);
        return None;
    }
    task.memory.first_round.get_or_insert(task.now);
    admission::untrusted::check_ledger(task).ok()?;
    if task.snapshot.draining && state.run().is_none() {
        task.keep_place();
        task.waits.keep_last();
        return None;
    }
    let mut ledger =
        state.ledger().cloned().unwrap_or_else(|| Ledger::blank(&state.id.uid, state.ticket));
    if ledger.run.is_none() {
        admission::admit(task, &mut ledger);
    }
    admission::takeover::stop_if_contested(state, &mut ledger);
    if let Some(run) = ledger.run.as_mut().filter(|_| ledger.end.is_none()) {
        ledger.end = run::advance(task, run);
    }
    pool::settle(task, &mut ledger);
    Some(ledger)
}
