//! From a new task to a fixed plan that holds the target.

use std::time::Duration;

use super::memory::{Backoff, Preparation};
use super::task_planner::TaskPlanner;
use super::waiting::Unstored;
use super::{Proposal, Reply, Request, TargetState, TargetView, dry_run};
use crate::claim::Holder;
use crate::ledger::{End, Ledger, Run};
use crate::time::after;
use crate::{Reason, format};

/// A plan that could not be admitted within this time is made anew.
const PLAN_LIFETIME: Duration = Duration::from_mins(1);

/// A task that is further ahead in line, whether it runs or waits.
pub(super) struct QueuedAhead<'a> {
    pub name: &'a str,
    pub exclusive: bool,
}

impl TaskPlanner<'_, '_> {
    /// Gives the ledger a run or an end, or leaves the task waiting.
    pub fn admit(&mut self, ledger: &mut Ledger) {
        if self.leave_to_other(ledger) {
            return;
        }
        match self.try_admit() {
            Ok(Some(proposal)) if self.rules.dry_run => dry_run::report(self, proposal, ledger),
            Ok(Some(Proposal { plan, warnings, .. })) => {
                let mut run = Run::new(plan.clone(), self.now);
                if let Err(problem) = self.inherit(&mut run) {
                    ledger.end = Some(self.end(Reason::InvalidSpec, &problem));
                    return;
                }
                let jobs = format::list(plan.jobs().map(|(job, _)| &job.name));
                let message = format!("running {jobs} on {}", self.snapshot.target_name);
                self.notice(false, "Started", message, None);
                self.notices.extend(warnings);
                (self.memory.preparation, self.memory.wait) = (Preparation::default(), None);
                ledger.run = Some(run);
            }
            Ok(None) => {}
            Err(end) => ledger.end = Some(end),
        }
    }

    fn try_admit(&mut self) -> Result<Option<Proposal>, End> {
        let task = self.task;
        if task.deleted.is_some() || task.brakes.cancel.is_some() {
            return Err(self.end(Reason::Cancelled, "cancelled before it started"));
        }
        let validation_error = task.validation_error.as_ref().or(task.rules.as_ref().err());
        if let Some(invalid) = validation_error.or(task.brakes.invalid.as_ref()) {
            return Err(self.end(Reason::InvalidSpec, &invalid.to_string()));
        }
        if self.rules.dry_run {
            let Some(target) = self.await_target(true)? else { return Ok(None) };
            return self.prepare(target, true);
        }

        let early = self.rules.not_before.filter(|&start| start > self.now);
        if let Some(start) = early {
            let message = format!("starts no earlier than {}", format::time(start));
            self.wait(Reason::Scheduled, message, Some(start));
        }
        // A task that could not start anyway lets others pass.
        self.in_line = !self.is_held() && early.is_none();
        let Some(target) = self.await_target(self.in_line)? else { return Ok(None) };
        let blocker = self.blocker();
        let first = self.in_line && blocker.is_none();
        if let Some(blocker) = blocker {
            self.wait(Reason::Queued, format!("waiting for {blocker}"), None);
        }
        let proposal = self.prepare(target, first)?;
        if !first {
            return Ok(None);
        }
        self.keep_place();
        let Some(proposal) = proposal else { return Ok(None) };
        self.owned = proposal.owned;
        match self.secure() {
            Ok(()) => return Ok(Some(proposal)),
            Err(Unstored::Soon) => self.undecided = true,
            Err(Unstored::Failing(why)) => self.wait_or_end(Reason::ApiError, &why)?,
        }
        Ok(None)
    }

    /// The nearest task ahead that this one cannot run beside. Naming the nearest, and not the
    /// head, keeps the rest of a long queue's messages as they are when the head ends.
    pub fn blocker(&self) -> Option<String> {
        let exclusive = self.exclusive();
        let queued = self.ahead.iter().rev().find(|queued| exclusive || queued.exclusive);
        queued
            .map(|queued| format!("{} {}", self.task.id.kind, queued.name))
            .or_else(|| self.obstacle())
    }

    /// A holder of the claim that this task cannot run beside.
    pub fn obstacle(&self) -> Option<String> {
        (self.next_claim.holders.iter())
            .filter(|holder| holder.task.uid != self.task.id.uid)
            .find(|holder| holder.exclusive || self.exclusive())
            .map(|Holder { task, .. }| match self.snapshot.claim.unverified.get(&task.uid) {
                Some(why) => {
                    format!("{} {}, which cannot be looked up; {why}", task.kind, task.name)
                }
                None => format!("{} {}", task.kind, task.name),
            })
    }

    /// Asks for the finalizer and then for the claim. Succeeds once both are stored.
    pub fn secure(&mut self) -> Result<(), Unstored> {
        let claim = self.snapshot.claim;
        if let Some(why) = &claim.unreadable {
            return Err(Unstored::new("read the claim on the target", Some(why)));
        }
        self.wants_finalizer = true;
        if !self.task.has_finalizer {
            return Err(Unstored::new("add the task's finalizer", self.task.write_error.as_ref()));
        }
        let holder = self.new_holder();
        let stored = self.stored_holder().is_some_and(|held| held.exclusive == holder.exclusive);
        self.holder = Some(holder);
        if stored { Ok(()) } else { Err(Unstored::new("claim the target", claim.error.as_ref())) }
    }
}

impl<'a> TaskPlanner<'_, 'a> {
    fn await_target(&mut self, due: bool) -> Result<Option<&'a TargetView>, End> {
        match self.snapshot.target {
            TargetState::Present(target) => return Ok(Some(target)),
            TargetState::Loading => self.undecided = true,
            TargetState::Unreadable(error) if due => self.wait_or_end(Reason::ApiError, error)?,
            TargetState::Missing if due => {
                let message = format!("{} does not exist", self.snapshot.target_name);
                self.wait_or_end(Reason::TargetMissing, &message)?;
            }
            TargetState::Unreadable(_) | TargetState::Missing => {}
        }
        Ok(None)
    }

    fn wait_or_end(&mut self, reason: Reason, message: &str) -> Result<(), End> {
        let deadline = after(self.since(reason), self.rules.target_timeout);
        if self.reached(deadline) {
            let waited = format::duration(self.rules.target_timeout);
            return Err(self.end(reason, &format!("gave up after {waited}: {message}")));
        }
        self.wait(reason, message.to_owned(), Some(deadline));
        Ok(())
    }

    /// Has the handlers check the task at once, so that bad input fails even in the queue, and
    /// again when it is `first`, so that the plan is fresh.
    fn prepare(&mut self, target: &TargetView, first: bool) -> Result<Option<Proposal>, End> {
        let mut state = std::mem::take(&mut self.memory.preparation);
        let basis = (self.task.revision, target.uid.clone());
        if state.basis != basis {
            state = Preparation { basis, ..Preparation::default() };
        }
        if let Some((reply, at)) = state.call.and_then(|call| self.memory.take_reply(call)) {
            (state.call, state.checked) = (None, true);
            match reply {
                Reply::Prepared(Ok(proposal)) => {
                    (state.proposal, state.backoff) = (Some((proposal, at)), None);
                }
                Reply::Prepared(Err(refusal)) if refusal.retry => {
                    let (last, reason) = (state.backoff.as_ref(), Reason::PreparationFailed);
                    state.backoff = Some(Backoff::after(last, reason, refusal.message, at));
                }
                Reply::Prepared(Err(refusal)) => {
                    return Err(self.end(Reason::InvalidSpec, &refusal.message));
                }
                Reply::Cleared(_) | Reply::Attempted(_) => {}
            }
        }
        state.proposal =
            state.proposal.filter(|(_, made)| first && self.now < after(*made, PLAN_LIFETIME));
        state.backoff = state.backoff.filter(|_| first);

        let mut due = state.proposal.is_none() && (first || !state.checked);
        if let Some(backoff) = &state.backoff {
            self.wait_or_end(backoff.reason, &backoff.message)?;
            due &= self.reached(backoff.retry_at);
        }
        if due && state.call.is_none() {
            state.call = Some(self.call(Request::Prepare));
        }
        self.undecided |= state.proposal.is_none();
        let proposal = state.proposal.as_ref().map(|(proposal, _)| proposal.clone());
        self.memory.preparation = state;
        Ok(proposal)
    }
}
