//! An admitted task's way through its jobs, and the reasons for which it stops.

use std::ops::Range;

use jiff::Timestamp;

use super::turn::Turn;
use super::{Pods, TargetState, summary};
use crate::ledger::{End, Ending, JobPlan, Note, Part, Roster, Run, Scope, Slot, Stage, Stop};
use crate::spec::{Cancel, Resolution};
use crate::time::after;
use crate::{Reason, annotations, limits, wording};

/// Works on the current job of a run.
pub(super) struct Runner<'t, 'r, 'a> {
    pub turn: &'t mut Turn<'r, 'a>,
    pub run: &'t mut Run,
    pub job: &'t JobPlan,
    pub roster: &'t Roster,
    /// `None` if the target is gone.
    pub pods: Option<&'a Pods>,
    /// The after hook has ended in this turn, and whether it succeeded.
    after_hook: Option<bool>,
}

/// Takes the run as far as it can go now.
pub(super) fn advance(turn: &mut Turn<'_, '_>, run: &mut Run) -> Option<End> {
    turn.keep_place();
    turn.guard = true;
    let overstayed = turn.deletion_deadline().is_some_and(|deadline| turn.reached(deadline));
    let abandoned = overstayed || turn.task.brakes.cancel == Some(Cancel::Abandon);
    match turn.snapshot.target {
        TargetState::Loading if !abandoned => {
            turn.undecided = true;
            return None;
        }
        TargetState::Unreadable(error) if !abandoned => {
            turn.wait(Reason::ApiError, error.clone(), None);
            return None;
        }
        _ => {}
    }
    let plan = run.plan.clone();
    loop {
        let (job, roster) = plan.job(run.job())?;
        let mut runner = Runner::new(turn, run, job, roster);
        runner.notice_interruptions();
        runner.apply_resolutions();
        for position in runner.positions() {
            runner.follow(position);
        }
        let completed = if abandoned { Some(runner.abandon()) } else { runner.proceed() };
        let Some(completed) = completed else {
            runner.report_stop();
            runner.declare_disruptions();
            return None;
        };
        if completed && run.stop.is_none() && run.begin_next_job() {
            continue;
        }
        let (reason, message) = summary::conclude(run, completed);
        return Some(turn.end(reason, &message));
    }
}

impl<'t, 'r, 'a> Runner<'t, 'r, 'a> {
    pub fn new(
        turn: &'t mut Turn<'r, 'a>,
        run: &'t mut Run,
        job: &'t JobPlan,
        roster: &'t Roster,
    ) -> Self {
        let target = turn.target().filter(|target| target.uid == run.plan.target.uid);
        Self { pods: target.map(|target| &target.pods), turn, run, job, roster, after_hook: None }
    }

    /// Starts what may start. Once the job is over, returns whether all of it went well.
    fn proceed(&mut self) -> Option<bool> {
        loop {
            if let Some(succeeded) = self.after_hook {
                return Some(succeeded && self.all_done() && self.run.states.tally().bad() == 0);
            }
            self.enforce_failure_budget();
            let before = (self.run.part, self.run.stop.is_some(), self.run.states.tally());
            self.release_stopped_slots();
            let (idle, stopped) = (self.run.slots.is_empty(), self.run.stop.is_some());
            match self.run.part {
                Part::Before if idle && stopped => return Some(false),
                Part::Work if idle && (stopped || self.all_done()) => {
                    (self.run.part, self.run.blocked) = (Part::After, None);
                    self.run.awaited.clear();
                }
                Part::After if idle && self.pods.is_none() => return Some(false),
                _ => self.launch(),
            }
            let now = (self.run.part, self.run.stop.is_some(), self.run.states.tally());
            if now == before && self.after_hook.is_none() {
                return None;
            }
        }
    }

    fn all_done(&self) -> bool {
        self.run.states.as_slice().iter().all(Option::is_some)
    }

    fn notice_interruptions(&mut self) {
        let (task, now) = (self.turn.task, self.turn.now);
        if let Some(deleted) = task.deleted {
            self.interrupt(Reason::Cancelled, "the task was deleted".to_owned(), deleted.min(now));
        } else if task.brakes.cancel.is_some() {
            self.interrupt(Reason::Cancelled, "the task was cancelled".to_owned(), now);
        } else if self.pods.is_none() {
            let message = format!("{} was deleted", self.turn.snapshot.target_name);
            self.interrupt(Reason::TargetGone, message, now);
        } else if let Some(timeout) = self.turn.rules.task_timeout
            && self.turn.reached(after(self.run.started, timeout))
        {
            let message = format!("the task ran for more than {}", wording::duration(timeout));
            self.interrupt(Reason::DeadlineExceeded, message, now);
        }
    }

    /// Starts no further pod. The first reason stands.
    pub fn stop(&mut self, reason: Reason, message: &str) -> &mut Stop {
        let message = wording::fit(message, limits::MESSAGE_BYTES);
        self.run.stop.get_or_insert(Stop { reason, message, interrupted: None })
    }

    fn interrupt(&mut self, reason: Reason, message: String, since: Timestamp) {
        self.stop(reason, &message).interrupted.get_or_insert(since);
    }

    /// Since when the work in flight is asked to stop. The after hook cleans up, so it never is.
    pub fn interrupted(&self) -> Option<Timestamp> {
        let stop = self.run.stop.as_ref()?;
        stop.interrupted.filter(|_| self.run.part != Part::After || self.pods.is_none())
    }

    pub fn enforce_failure_budget(&mut self) {
        let rules = self.turn.rules;
        let strict = self.job.stop_on_failure || (rules.canary_pods > 0 && !self.run.soaked);
        let budget = if strict { Some(1) } else { rules.stop_after_failures };
        if budget.is_some_and(|budget| self.run.states.tally().bad() >= budget) {
            self.stop(Reason::WorkFailed, &format!("job {} failed", self.job.name));
        }
    }

    /// Ends the slots that wait for an attempt which will not come. A sequence that has begun
    /// goes on unless it is interrupted, so that no pod is left drained.
    fn release_stopped_slots(&mut self) {
        let interrupted = self.interrupted().is_some();
        if self.run.stop.is_none() || (self.run.part == Part::After && !interrupted) {
            return;
        }
        for position in self.positions() {
            let Some(slot) = self.run.slots.get_mut(&position) else { continue };
            if !matches!(slot.stage, Stage::Resting { .. }) || (slot.step > 0 && !interrupted) {
                continue;
            }
            if slot.doubt {
                slot.stage = Stage::Lingering { since: self.turn.now };
                self.follow(position);
            } else if slot.step == 0 && slot.attempts == 0 {
                self.run.slots.remove(&position);
            } else {
                let unfinished = || "stopped before the end of its sequence".to_owned();
                let note = slot.note.clone().unwrap_or_else(unfinished);
                self.finish(position, Ending::Failed, Some(note));
            }
        }
    }

    /// Gives up on all work in flight, and on the after hook.
    fn abandon(&mut self) -> bool {
        self.release_stopped_slots();
        for position in self.positions() {
            self.finish(position, Ending::Unknown, Some("abandoned while in flight".to_owned()));
        }
        false
    }

    fn report_stop(&mut self) {
        let Some(stop) = &self.run.stop else { return };
        // With nothing in flight, the after hook is waiting to start, and has said why.
        if self.run.slots.is_empty() {
            return;
        }
        let busy = wording::list(self.run.slots.keys().map(|&position| self.subject(position)));
        let message = format!("{}; waiting for the work on {busy}", stop.message);
        let until = self.interrupted().map(|since| after(since, self.turn.rules.grace));
        self.turn.wait(Reason::Stopping, message, until);
    }

    /// Acts on the resolve annotation once, so that it cannot settle a later doubt by accident.
    fn apply_resolutions(&mut self) {
        let resolutions = &self.turn.task.brakes.resolve;
        let handled = std::mem::replace(&mut self.run.resolved, !resolutions.is_empty());
        for (name, resolution) in resolutions.iter().filter(|_| !handled) {
            let unknown = self.run.slots.iter().find(|&(&position, slot)| {
                matches!(slot.stage, Stage::Unknown { .. }) && self.subject(position) == name
            });
            let Some((&position, _)) = unknown else {
                let key = annotations::RESOLVE;
                let message = format!("{key} names {name}, whose outcome is not unknown");
                self.turn.notice(true, "ResolutionIgnored", message, None);
                continue;
            };
            let message = format!("{name} was settled as {resolution:?}");
            self.turn.notice(false, "Resolved", message, Some(name));
            let note = Some("settled by a person".to_owned());
            match resolution {
                Resolution::Succeeded => self.complete_step(position, note),
                Resolution::Failed => self.finish(position, Ending::Failed, note),
                Resolution::Retry => self.rest(position, self.turn.now, |slot: &mut Slot| {
                    (slot.doubt, slot.round) = (false, slot.round.saturating_add(1));
                }),
            }
        }
    }

    /// Frees the slot at `position` for good.
    pub fn finish(&mut self, position: usize, ending: Ending, note: Option<String>) {
        let slot = self.run.slots.remove(&position);
        self.run.awaited.remove(&position);
        self.turn.memory.contacts.remove(&position);
        let fine = matches!(ending, Ending::Succeeded | Ending::Skipped);
        match self.run.part {
            Part::Work => return self.record(position, ending, slot, note),
            Part::Before => self.run.part = if fine { Part::Work } else { Part::After },
            Part::After => self.after_hook = Some(fine),
        }
        if !fine {
            let hook = if self.after_hook.is_some() { "after" } else { "before" };
            let (job, why) = (&self.job.name, note.unwrap_or_default());
            let message = format!("the {hook} hook of job {job} failed: {why}");
            match &mut self.run.stop {
                Some(stop) => {
                    let both = format!("{}; {message}", stop.message);
                    stop.message = wording::fit(&both, limits::MESSAGE_BYTES);
                }
                None => drop(self.stop(Reason::HookFailed, &message)),
            }
        }
    }

    fn record(
        &mut self,
        position: usize,
        ending: Ending,
        slot: Option<Slot>,
        note: Option<String>,
    ) {
        self.run.states.set(self.span(position), ending);
        if slot.is_some() {
            self.run.last_end = Some(self.turn.now);
        }
        let Some(text) = note.map(|note| wording::fit(&note, limits::NOTE_BYTES)) else { return };
        let is_bad = |ending| matches!(ending, Ending::Failed | Ending::Unknown);
        let notes = &mut self.run.notes;
        if notes.len() >= limits::NOTES {
            match notes.iter().position(|note| is_bad(ending) && !is_bad(note.ending)) {
                Some(lesser) => drop(notes.remove(lesser)),
                None => return,
            }
        }
        let (job, attempts) = (self.run.job(), slot.map_or(0, |slot| slot.attempts));
        let subject = self.subject(position);
        let message = format!("{subject}: {text}");
        self.turn.notice(is_bad(ending), format!("Pod{ending:?}"), message, Some(subject));
        self.run.notes.push(Note { job, pod: position, ending, attempts, text });
    }

    pub fn positions(&self) -> Vec<usize> {
        self.run.slots.keys().copied().collect()
    }

    /// Whether an earlier attempt at `position` may still be running.
    pub fn is_in_doubt(&self, position: usize) -> bool {
        self.run.slots.get(&position).is_some_and(|slot| slot.doubt)
    }

    /// The members of the roster that the attempt at `position` covers.
    pub fn span(&self, position: usize) -> Range<usize> {
        match self.job.scope {
            Scope::Set => position..self.roster.group_at(position).end,
            Scope::Pod | Scope::Target => position..position + 1,
        }
    }

    pub fn pod(&self, position: usize) -> &'t str {
        self.roster.members().get(position).map_or("", |member| &member.name)
    }

    pub fn group(&self, position: usize) -> &'t str {
        self.roster.members().get(position).map_or("", |member| &member.group)
    }

    /// What messages and the resolve annotation call the work at `position`.
    pub fn subject(&self, position: usize) -> &'t str {
        match (self.run.part, self.job.scope) {
            (Part::Before, _) => "the before hook",
            (Part::After, _) => "the after hook",
            (Part::Work, Scope::Set) => self.group(position),
            (Part::Work, Scope::Pod | Scope::Target) => self.pod(position),
        }
    }
}
