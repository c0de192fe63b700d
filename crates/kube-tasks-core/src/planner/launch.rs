//! Which work starts next, and how much of it at once.

use std::time::Duration;

use super::PodView;
use super::clearance::Permit;
use super::presence::{Awaited, Presence};
use super::runner::Runner;
use super::waiting::Unstored;
use crate::ledger::{Ending, Part, Scope, Slot, Stage};
use crate::time::after;
use crate::{Reason, Recalled, format};

impl Runner<'_, '_, '_> {
    /// Starts every attempt that may start now.
    pub fn launch(&mut self) {
        self.planner.undecided |= self.planner.snapshot.draining;
        if self.planner.snapshot.draining {
            return;
        }
        if self.run.part != Part::Work {
            return self.launch_hook();
        }
        if self.pods.is_none() || !self.may_act() {
            return;
        }
        // These clocks go on only for as long as their cause is met again.
        let awaited = std::mem::take(&mut self.run.awaited);
        let mut permit = Permit::new(self.run.blocked.take(), self.planner.now);

        for position in self.positions() {
            if self.run.slots.get(&position).is_some_and(|slot| slot.step == 0 && slot.rests()) {
                self.skip(position);
            }
        }
        let (continuations, retries): (Vec<_>, Vec<_>) =
            self.due_slots().into_iter().partition(|&(_, step)| step > 0);
        for (position, _) in continuations {
            // A repair may have taken the room while this pod was waiting.
            if self.fits(position, &self.slots_where(|_, slot| !slot.rests())) {
                self.try_start(position, &awaited, &mut permit);
            }
        }
        self.enforce_failure_budget();
        self.notice_relapse();
        let in_doubt = self.run.slots.values().any(|s| matches!(s.stage, Stage::Unknown { .. }));
        if self.run.stop.is_none() && !in_doubt && !self.planner.is_held() {
            let retries = retries.into_iter().map(|(position, _)| position).collect();
            self.fill_slots(retries, &awaited, &mut permit);
        }
    }

    /// Whether all is stored that must precede an effect: finalizer, claim and the mark in status.
    pub fn may_act(&mut self) -> bool {
        let planner = &mut *self.planner;
        if planner.snapshot.claim.unreadable.is_none()
            && planner.stored_holder().is_none()
            && let Some(obstacle) = planner.obstacle()
        {
            planner.wait(Reason::Queued, format!("lost the target to {obstacle}"), None);
            return false;
        }
        let mut stored = planner.secure();
        if stored.is_ok() && !matches!(planner.task.recalled, Recalled::Started { .. }) {
            stored =
                Err(Unstored::new("mark the task as started", planner.task.write_error.as_ref()));
        }
        if let Some(error) = planner.target().and_then(|target| target.unconfirmable.as_ref())
            && self.run.part != Part::After
        {
            stored = Err(Unstored::new("read the target", Some(error)));
        }
        stored.map_err(|unstored| planner.await_write(unstored)).is_ok()
    }

    /// The position and step of each slot whose next attempt is due.
    pub fn due_slots(&mut self) -> Vec<(usize, usize)> {
        let slots = self.run.slots.iter().filter(|(_, slot)| match slot.stage {
            Stage::Resting { until } => self.planner.reached(until),
            _ => false,
        });
        slots.map(|(&position, slot)| (position, slot.step)).collect()
    }

    /// How many attempts may be in flight when `succeeded` pods are done.
    pub fn limit(&self, succeeded: usize) -> usize {
        let rules = self.planner.rules;
        let canaries = rules.canary_pods.checked_sub(succeeded).filter(|&left| left > 0);
        let serial = (self.job.scope != Scope::Pod).then_some(1);
        let limits = [self.job.max_in_flight, canaries, serial].into_iter().flatten();
        let policy = rules.max_in_flight.of(self.roster.members().len());
        limits.fold(policy.min(self.run.plan.slots), usize::min)
    }

    fn fill_slots(&mut self, mut retries: Vec<usize>, awaited: &Awaited, permit: &mut Permit) {
        // Repeats and broken pods go first, since the others may have to wait for them.
        retries.sort_by_key(|&position| !self.is_in_doubt(position));
        let (urgent, others): (Vec<_>, Vec<_>) =
            retries.into_iter().partition(|&at| self.is_in_doubt(at) || self.is_broken(at));
        if urgent.into_iter().all(|position| self.retry(position, awaited, permit))
            && self.start_broken(awaited, permit)
            && others.into_iter().all(|position| self.retry(position, awaited, permit))
        {
            self.start_pending(awaited, permit);
        }
    }

    /// Whether the job is a repair, and the pod at `position` is in need of one.
    pub fn is_broken(&self, position: usize) -> bool {
        let broken = |pod: &PodView| pod.uid.is_some() && !pod.ready && !pod.leaving;
        let pod = || self.pods?.by_name.get(self.pod(position));
        self.job.repair && self.job.scope == Scope::Pod && pod().is_some_and(broken)
    }

    /// Returns whether the pods behind this one may be looked at.
    fn retry(&mut self, position: usize, awaited: &Awaited, permit: &mut Permit) -> bool {
        // The policy may have been tightened since this slot was taken. Attempts in doubt do not
        // wait for each other, or none would ever be repeated.
        let taken = match (self.is_in_doubt(position), self.is_broken(position)) {
            (true, _) => self.slots_where(|_, slot| !slot.rests()),
            (false, true) => self.slots_where(|_, slot| !slot.rests() || slot.doubt),
            (false, false) => self.slots_where(|_, slot| slot.occupies()),
        };
        !self.fits(position, &taken) || self.try_start(position, awaited, permit)
    }

    fn slots_where(&self, holds: impl Fn(usize, &Slot) -> bool) -> Vec<usize> {
        self.run.slots.iter().filter(|(at, slot)| holds(**at, slot)).map(|(&at, _)| at).collect()
    }

    /// The pending pods that a repair takes first.
    pub fn broken_pods(&self) -> Vec<usize> {
        let first = self.next_pending(0).filter(|_| self.job.repair);
        let pending = std::iter::successors(first, |&at| self.next_pending(at + 1));
        let mut broken: Vec<usize> = pending.filter(|&at| self.is_broken(at)).collect();
        if let Some(pods) = self.pods.filter(|_| self.job.disruptive) {
            // An ordered set would not bring a later one back.
            broken.sort_by_cached_key(|&at| pods.place_in_order(self.pod(at)));
        }
        broken
    }

    /// Returns whether other pods may be looked at.
    fn start_broken(&mut self, awaited: &Awaited, permit: &mut Permit) -> bool {
        for position in self.broken_pods() {
            if self.skip(position) {
                continue;
            }
            // A healthy pod that is between attempts, or a missing one, may wait for this very pod.
            let taken =
                self.slots_where(|at, slot| !slot.rests() || slot.doubt || self.is_broken(at));
            if self.run.slots.len() >= self.run.plan.slots || !self.fits(position, &taken) {
                break;
            }
            if !self.start_fresh(position, awaited, permit) {
                return false;
            }
        }
        true
    }

    fn start_pending(&mut self, awaited: &Awaited, permit: &mut Permit) {
        let mut next = 0;
        while let Some(position) = self.next_pending(next) {
            next = self.span(position).end;
            if self.is_broken(position) || self.skip(position) {
                continue;
            }
            let waiting = self.run.awaited.keys().filter(|at| !self.run.slots.contains_key(at));
            let taken: Vec<usize> = self.run.slots.keys().chain(waiting).copied().collect();
            if !self.fits(position, &taken) || !self.start_fresh(position, awaited, permit) {
                return;
            }
        }
    }

    /// Starts a pod that has had no attempt yet. Returns whether others may be looked at.
    fn start_fresh(&mut self, position: usize, awaited: &Awaited, permit: &mut Permit) -> bool {
        self.soak(position, permit)
            && self.pause_is_over()
            && self.try_start(position, awaited, permit)
    }

    fn fits(&self, position: usize, taken: &[usize]) -> bool {
        let limit = self.limit(self.run.states.tally().succeeded as usize);
        let same_zone = |&at: &usize| self.group(at) == self.group(position);
        taken.len() < limit && (!self.planner.rules.one_zone || taken.iter().all(same_zone))
    }

    /// Returns whether the pods behind this one may be looked at.
    fn try_start(&mut self, position: usize, awaited: &Awaited, permit: &mut Permit) -> bool {
        match self.await_pod(position, awaited, permit) {
            Presence::There if self.clear(position, permit) => self.start(position, permit.checked),
            Presence::Awaited => {}
            // A failure has to pass the failure budget first; the caller's loop comes back here.
            Presence::There | Presence::Unconfirmed | Presence::GivenUp => return false,
        }
        true
    }

    pub fn next_pending(&self, from: usize) -> Option<usize> {
        let mut position = from;
        while position < self.roster.members().len() {
            if self.run.states.as_slice().get(position)?.is_some() {
                position += 1;
            } else if self.run.slots.contains_key(&position) {
                position = self.span(position).end;
            } else {
                return Some(position);
            }
        }
        None
    }

    pub fn is_skipped(&self, position: usize) -> bool {
        let skip = &self.planner.task.brakes.skip;
        !skip.is_empty()
            && (skip.contains(self.subject(position))
                || self.span(position).any(|member| skip.contains(self.pod(member))))
    }

    fn skip(&mut self, position: usize) -> bool {
        if !self.is_skipped(position) {
            return false;
        }
        match self.run.slots.get_mut(&position) {
            Some(slot) if slot.doubt => {
                slot.stage = Stage::Lingering { since: self.planner.now };
                self.follow(position);
            }
            _ => self.finish(position, Ending::Skipped, Some("skipped on request".to_owned())),
        }
        true
    }

    fn pause_is_over(&mut self) -> bool {
        let pause = self.planner.rules.pause_between_pods;
        let Some(until) = self.run.last_end.map(|ended| after(ended, pause)) else { return true };
        let over = pause == Duration::ZERO || self.planner.reached(until);
        if !over {
            let message = format!("pausing for {} between pods", format::duration(pause));
            self.planner.wait(Reason::PauseBetweenPods, message, Some(until));
        }
        over
    }
}
