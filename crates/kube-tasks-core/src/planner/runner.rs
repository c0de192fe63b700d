//! An admitted task's way through its jobs.

use std::ops::Range;

use super::task_planner::TaskPlanner;
use super::{Pods, TargetState, summary};
use crate::Reason;
use crate::ledger::{End, JobPlan, Part, Roster, Run, Scope};
use crate::spec::Cancel;
use crate::time::after;

/// Works on the current job of a run.
pub(super) struct Runner<'t, 'r, 'a> {
    pub planner: &'t mut TaskPlanner<'r, 'a>,
    pub run: &'t mut Run,
    pub job: &'t JobPlan,
    pub roster: &'t Roster,
    /// `None` if the target is gone or cannot be read.
    pub pods: Option<&'a Pods>,
    /// The after hook has ended in this round, and whether it succeeded.
    pub after_hook: Option<bool>,
}

/// Takes the run as far as it can go now.
pub(super) fn advance(planner: &mut TaskPlanner<'_, '_>, run: &mut Run) -> Option<End> {
    planner.keep_place();
    planner.wants_finalizer = true;
    let deletion_deadline_passed =
        planner.deletion_deadline().is_some_and(|deadline| planner.reached(deadline));
    let abandoned = deletion_deadline_passed || planner.task.brakes.cancel == Some(Cancel::Abandon);
    let mut patient = false;
    match planner.snapshot.target {
        TargetState::Loading if !abandoned => {
            planner.undecided = true;
            return None;
        }
        TargetState::Unreadable(error) => {
            planner.wait(Reason::ApiError, error.clone(), None);
            let since = *planner.memory.blind_since.get_or_insert(planner.now);
            patient = !planner.reached(after(since, planner.rules.target_timeout));
        }
        _ => planner.memory.blind_since = None,
    }
    let plan = run.plan.clone();
    loop {
        let (job, roster) = plan.job(run.job())?;
        let mut runner = Runner::new(planner, run, job, roster);
        runner.notice_interruptions();
        // Work is not judged unseen for a short trouble, unless somebody wants it to end.
        if patient && runner.run.stop.as_ref().is_none_or(|stop| stop.interrupted.is_none()) {
            return None;
        }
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
        let pods = runner.pods;
        if completed && run.stop.is_none() && run.begin_next_job() {
            continue;
        }
        let (reason, message) = summary::conclude(run, completed, pods);
        return Some(planner.end(reason, &message));
    }
}

impl<'t, 'r, 'a> Runner<'t, 'r, 'a> {
    pub fn new(
        planner: &'t mut TaskPlanner<'r, 'a>,
        run: &'t mut Run,
        job: &'t JobPlan,
        roster: &'t Roster,
    ) -> Self {
        let target = planner.target().filter(|target| target.uid == run.plan.target.uid);
        Self {
            pods: target.map(|target| &target.pods),
            planner,
            run,
            job,
            roster,
            after_hook: None,
        }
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
                Part::After if idle && self.target_is_gone() => return Some(false),
                _ => self.launch(),
            }
            let now = (self.run.part, self.run.stop.is_some(), self.run.states.tally());
            if now == before && self.after_hook.is_none() {
                return None;
            }
        }
    }

    pub fn target_is_gone(&self) -> bool {
        let known =
            matches!(self.planner.snapshot.target, TargetState::Missing | TargetState::Present(_));
        known && self.pods.is_none()
    }

    /// The step that the work at `position` is at.
    pub fn step(&self, position: usize) -> usize {
        self.run.slots.get(&position).map_or(0, |slot| slot.step)
    }

    fn all_done(&self) -> bool {
        self.run.states.as_slice().iter().all(Option::is_some)
    }

    pub fn positions(&self) -> Vec<usize> {
        self.run.slots.keys().copied().collect()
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
