//! From a new task to a fixed plan that holds the target: the queue, and the preparation.

mod dry_run;
pub(super) mod takeover;
pub(super) mod untrusted;

use std::time::Duration;

use super::call::{Blame, Proposal, Refusal, Reply, Request};
use super::decision::Notice;
use super::memory::{Backoff, Preparation};
use super::prerequisites::{Prerequisites, TaskEnd};
use super::snapshot::{TargetState, TargetView};
use super::task::TaskPlanner;
use super::{pool, queue};
use crate::ledger::{End, Ledger, Run};
use crate::time::after;
use crate::{Reason, format};

/// A plan that could not be admitted within this time is made anew.
const PLAN_LIFETIME: Duration = Duration::from_mins(1);
const NEEDLESS: &str = "no pod needs the work";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    /// Nothing keeps it from starting.
    First,
    /// It starts if it is a repair, since the holders wait for one.
    Passing,
    Queued,
    /// It could not start anyway, and lets others pass.
    Aside,
}

/// Gives the ledger a run or an end, or leaves the task waiting.
pub(super) fn admit(task: &mut TaskPlanner, ledger: &mut Ledger) {
    if takeover::await_quiet(task, ledger).is_err() {
        return;
    }
    match try_admit(task, ledger) {
        Ok(Some(proposal)) if task.policy.dry_run => {
            ledger.end = dry_run::report(task, ledger, proposal)
        }
        Ok(Some(Proposal { plan, warnings, .. })) => {
            task.is_read_only = plan.is_read_only();
            let mut run = Run::new(plan.clone(), task.now);
            if let Err(problem) = takeover::inherit(task, &mut run) {
                ledger.end = Some(task.end(Reason::InvalidSpec, &problem));
                return;
            }
            let jobs = format::list(plan.jobs().map(|(job, _)| &job.name));
            let message = format!("running {jobs} on {}", task.snapshot.target_name);
            task.decision.notices.push(Notice::normal("Started", message));
            task.decision.notices.extend(warnings);
            task.memory.preparation = Preparation::default();
            task.waits.leave_queue();
            ledger.succeeded_before.clear();
            ledger.run = Some(run);
        }
        Ok(None) => {}
        Err(end) => ledger.end = Some(end),
    }
}

fn try_admit(task: &mut TaskPlanner, ledger: &mut Ledger) -> Result<Option<Proposal>, End> {
    let state = task.state;
    if state.is_cancelled() {
        return Err(task.end(Reason::Cancelled, "cancelled before it started"));
    }
    if state.brakes.superseded {
        return Err(task.end(Reason::Superseded, "another run was wanted before it started"));
    }
    // Not even a command's checks see it, and it takes no place in line.
    if let Some(why) = &state.unasked {
        task.show_wait(Reason::NotAskedFor, why, None);
        return Ok(None);
    }
    let invalid = state.validation_error.as_ref().or(state.policy.as_ref().err());
    if let Some(invalid) = invalid.or(state.brakes.invalid.as_ref()) {
        return Err(task.end(Reason::InvalidSpec, &invalid.to_string()));
    }
    if task.policy.dry_run {
        let Some(target) = await_target(task, Turn::First)? else { return Ok(None) };
        let proposal = prepare(task, target, Turn::First)?;
        let needless = task.memory.preparation.needless;
        return if needless { Err(task.end(Reason::DryRun, NEEDLESS)) } else { Ok(proposal) };
    }

    let early = task.policy.not_before.filter(|&start| start > task.now);
    if let Some(start) = early {
        let message = format!("starts no earlier than {}", format::time(start));
        task.show_wait(Reason::Scheduled, &message, early);
    }
    let awaited = pending_prerequisites(task, ledger)?;
    if let Some(tasks) = &awaited {
        task.show_wait(Reason::AwaitingTasks, &format!("waiting for {tasks} to succeed"), None);
    }
    task.in_line = task.obey_brakes().is_ok() && early.is_none() && awaited.is_none();
    let blocker = queue::blocker(task).filter(|_| !state.is_urgent);
    // It asks its pool only when it could start, and lets others pass until it has a place.
    let has_asked = task.ticket.as_ref().is_some_and(|ticket| ticket.wanted);
    if task.in_line && (blocker.is_none() || (has_asked && queue::may_be_passed(task))) {
        task.in_line = pool::await_place(task).is_ok();
    }
    let turn = match blocker {
        _ if !task.in_line => Turn::Aside,
        Some(_) if queue::may_be_passed(task) => Turn::Passing,
        Some(_) => Turn::Queued,
        None => Turn::First,
    };
    let Some(target) = await_target(task, turn)? else { return Ok(None) };
    if let Some(blocker) = &blocker {
        task.show_wait(Reason::Queued, &format!("waiting for {blocker}"), None);
    }
    let proposal = prepare(task, target, turn)?;
    // The turn was judged by what the task was taken for before.
    let is_read_only = task.memory.preparation.is_read_only;
    if std::mem::replace(&mut task.is_read_only, is_read_only) != is_read_only {
        task.wake_at(after(task.now, Duration::from_millis(1)));
        if turn != Turn::First || !is_read_only {
            return Ok(None);
        }
    }
    // It may have something to do by the time that it starts. A run would then have another key.
    let is_due = turn == Turn::First || (state.is_run && early.is_none() && awaited.is_none());
    if task.memory.preparation.needless && is_due {
        return Err(task.end(Reason::Succeeded, NEEDLESS));
    }
    if turn == Turn::First || proposal.is_some() {
        task.keep_place();
    }
    let Some(proposal) = proposal.filter(|_| pool::await_place(task).is_ok()) else {
        return Ok(None);
    };
    task.decision.owned = proposal.owned;
    let unclaimed = task.claim_target();
    // It joins the other holders without a turn, and takes the target once they have yielded.
    if let Some(hold) = task.hold.as_mut().filter(|_| state.is_urgent) {
        (hold.yields, hold.urgent) = (true, true);
    }
    match unclaimed {
        None => return Ok(Some(proposal)),
        Some((_, None)) => task.waits.keep_last(),
        Some((what, Some(error))) => {
            wait_or_end(task, Reason::ApiError, &format!("cannot {what}: {error}"))?;
        }
    }
    Ok(None)
}

fn await_target<'a>(
    task: &mut TaskPlanner<'_, 'a>,
    turn: Turn,
) -> Result<Option<&'a TargetView>, End> {
    match task.snapshot.target {
        TargetState::Present(target) => return Ok(Some(target)),
        TargetState::Loading => task.waits.keep_last(),
        _ if turn == Turn::Aside => {}
        TargetState::Unreadable(error) => wait_or_end(task, Reason::ApiError, error)?,
        TargetState::Missing => {
            let message = format!("{} does not exist", task.snapshot.target_name);
            wait_or_end(task, Reason::TargetMissing, &message)?;
        }
    }
    Ok(None)
}

fn wait_or_end(task: &mut TaskPlanner, reason: Reason, message: &str) -> Result<(), End> {
    let deadline = after(task.waits.since(reason), task.policy.target_timeout);
    if deadline <= task.now {
        let waited = format::duration(task.policy.target_timeout);
        return Err(task.end(reason, &format!("gave up after {waited}: {message}")));
    }
    task.show_wait(reason, message, Some(deadline));
    Ok(())
}

/// Has the handlers check the task at once, so that bad input fails even in the queue, and again
/// when it may start, so that the plan is fresh. Only then is there a proposal, and only when it is
/// first does the state of the cluster count against it.
fn prepare(
    task: &mut TaskPlanner,
    target: &TargetView,
    turn: Turn,
) -> Result<Option<Proposal>, End> {
    let (mut state, first) = (std::mem::take(&mut task.memory.preparation), turn == Turn::First);
    state.needless = false;
    let basis = (task.state.revision, target.uid.clone());
    if state.basis != basis {
        state = Preparation { basis, ..Preparation::default() };
    }
    // What was asked or found out on the way to the head of the line is asked anew there.
    if !std::mem::replace(&mut state.was_first, first) && first {
        state.call = None;
        state.backoff = None;
    }
    if let Some((reply, at)) = state.call.and_then(|call| task.memory.take_reply(call)) {
        state.call = None;
        state.checked = true;
        state.misfit = match &reply {
            Reply::Prepared(Err(it)) if it.blame == Blame::Cluster => Some(it.message.clone()),
            _ => None,
        };
        let again =
            |last: Option<&Backoff>, why| Backoff::after(last, Reason::PreparationFailed, why, at);
        match reply {
            Reply::Prepared(Ok(proposal)) => {
                let repairs = proposal.plan.repairs();
                // The job that was left out may yet be a repair.
                state.is_routine = !repairs && !proposal.is_partial;
                state.is_read_only = proposal.plan.is_read_only() && !proposal.is_partial;
                state.backoff =
                    (!repairs && !first).then(|| again(state.backoff.as_ref(), String::new()));
                state.proposal = Some((proposal, at));
            }
            Reply::Prepared(Err(Refusal { blame, message, .. })) => {
                if blame == Blame::Spec || (blame == Blame::Cluster && first) {
                    return Err(task.end(Reason::InvalidSpec, &message));
                }
                state.backoff = Some(again(state.backoff.as_ref(), message));
            }
            Reply::Needless => {
                state.needless = true;
                state.backoff = Some(again(state.backoff.as_ref(), String::new()));
            }
            Reply::Checked(_) | Reply::Attempted(..) | Reply::Advanced(_) => {}
        }
    }
    if let Some(why) = state.misfit.as_ref().filter(|_| !first) {
        let warning = "it will fail if this is still so at its turn";
        task.waits.reword(|wait| format!("{wait}; {warning}: {why}"));
    }
    let may_start = first || (turn == Turn::Passing && !state.is_routine);
    state.proposal = state.proposal.filter(|(proposal, made)| {
        may_start && (first || proposal.plan.repairs()) && task.now < after(*made, PLAN_LIFETIME)
    });
    state.backoff = state.backoff.filter(|_| may_start);

    let mut due = state.proposal.is_none() && (may_start || !state.checked);
    if let Some(backoff) = &state.backoff {
        if first && !state.needless {
            wait_or_end(task, backoff.reason, &backoff.message)?;
        }
        task.wake_at(backoff.retry_at);
        due &= backoff.retry_at <= task.now;
    }
    if due && state.call.is_none() {
        state.call = Some(task.call(Request::Prepare));
    }
    let proposal = state.proposal.as_ref().map(|(proposal, _)| proposal.clone());
    if proposal.is_none() {
        task.waits.keep_last();
    }
    task.memory.preparation = state;
    Ok(proposal)
}

/// What the task still waits for, in words. The ledger remembers those that have succeeded.
fn pending_prerequisites(task: &TaskPlanner, ledger: &mut Ledger) -> Result<Option<String>, End> {
    // The task that it runs again has had them, and they may be deleted by now.
    if task.state.brakes.rerun.is_some() {
        return Ok(None);
    }
    let Prerequisites { known, cycle } = &task.state.prerequisites;
    if let Some(cycle) = cycle {
        let message = format!("after: these tasks wait for each other: {}", cycle.join(" -> "));
        return Err(task.end(Reason::InvalidSpec, &message));
    }
    let failed = |why: String| Err(task.end(Reason::PrerequisiteFailed, &why));
    let mut pending = Vec::new();
    for name in &task.policy.after {
        match known.get(name) {
            _ if ledger.succeeded_before.contains(name) => {}
            Some(Some(TaskEnd::Succeeded)) => _ = ledger.succeeded_before.insert(name.clone()),
            Some(Some(TaskEnd::Failed)) => return failed(format!("task {name} did not succeed")),
            Some(Some(TaskEnd::DryRun)) => {
                return failed(format!("task {name} was only a dry run"));
            }
            Some(None) => pending.push(name.clone()),
            None => pending.push(format!("{name} (which does not exist)")),
        }
    }
    Ok((!pending.is_empty()).then(|| format::list(pending)))
}
