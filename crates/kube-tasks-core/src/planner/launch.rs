//! Which work starts next, and how much of it at once.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::clearance::Permit;
use super::runner::Runner;
use crate::ledger::{Ending, Part, Scope, Stage};
use crate::time::after;
use crate::{Reason, Recalled, wording};

type Awaited = BTreeMap<usize, Timestamp>;

enum Presence {
    There,
    Awaited,
    GivenUp,
}

impl Runner<'_, '_, '_> {
    /// Starts every attempt that may start now.
    pub fn launch(&mut self) {
        if self.pods.is_none() || !self.may_act() {
            return;
        }
        if self.run.part != Part::Work {
            let due = self.run.slots.is_empty() || !self.due_slots().is_empty();
            if due && (self.run.part == Part::After || !self.turn.is_held()) {
                self.start(0);
            }
            return;
        }
        // These clocks go on only for as long as their cause is met again.
        let awaited = std::mem::take(&mut self.run.awaited);
        let blocked = self.run.blocked.take();

        let (continuations, retries): (Vec<_>, Vec<_>) =
            self.due_slots().into_iter().partition(|&(_, step)| step > 0);
        for (position, _) in continuations {
            if matches!(self.await_pod(position, false, &awaited), Presence::There) {
                self.start(position);
            }
        }
        let in_doubt = self.run.slots.values().any(|s| matches!(s.stage, Stage::Unknown { .. }));
        if self.run.stop.is_none() && !in_doubt && !self.turn.is_held() {
            let retries = retries.into_iter().map(|(position, _)| position).collect();
            self.fill_slots(retries, &awaited, Permit::new(blocked));
        }
    }

    /// Whether all is stored that must precede an effect: finalizer, claim and the mark in status.
    fn may_act(&mut self) -> bool {
        let turn = &mut *self.turn;
        if turn.stored_holder().is_none()
            && let Some(obstacle) = turn.obstacle()
        {
            turn.wait(Reason::Queued, format!("lost the target to {obstacle}"), None);
            return false;
        }
        if !turn.secure() {
            return false;
        }
        let marked = matches!(turn.task.recalled, Recalled::Started { .. });
        if !marked {
            turn.await_write("mark the task as started", turn.task.write_error.as_ref());
        }
        marked
    }

    /// The position and step of each slot whose next attempt is due.
    fn due_slots(&mut self) -> Vec<(usize, usize)> {
        let slots = self.run.slots.iter().filter(|(_, slot)| match slot.stage {
            Stage::Resting { until } => self.turn.reached(until),
            _ => false,
        });
        slots.map(|(&position, slot)| (position, slot.step)).collect()
    }

    /// How many attempts may be in flight when `succeeded` pods are done.
    pub fn limit(&self, succeeded: usize) -> usize {
        let rules = self.turn.rules;
        let canaries = rules.canary_pods.checked_sub(succeeded).filter(|&left| left > 0);
        let serial = (self.job.scope != Scope::Pod).then_some(1);
        let limits = [self.job.max_in_flight, canaries, serial].into_iter().flatten();
        let policy = rules.max_in_flight.of(self.roster.members().len());
        limits.fold(policy.min(self.run.plan.slots), usize::min)
    }

    fn fill_slots(&mut self, retries: Vec<usize>, awaited: &Awaited, mut permit: Permit) {
        let succeeded = self.run.states.tally().succeeded as usize;
        let limit = self.limit(succeeded);
        for position in retries {
            // The limit may have been lowered since this slot was taken.
            let busy =
                self.run.slots.values().filter(|s| !matches!(s.stage, Stage::Resting { .. }));
            if busy.count() >= limit
                || (!self.skip(position) && !self.try_start(position, awaited, &mut permit))
            {
                return;
            }
        }
        let mut next = 0;
        while let Some(position) = self.next_pending(next) {
            next = self.span(position).end;
            if self.skip(position) {
                continue;
            }
            let waiting = self.run.awaited.keys().filter(|at| !self.run.slots.contains_key(at));
            let taken: Vec<usize> = self.run.slots.keys().chain(waiting).copied().collect();
            let other_zone = |&at: &usize| self.group(at) != self.group(position);
            if taken.len() >= limit
                || (self.turn.rules.one_zone && taken.iter().any(other_zone))
                || !self.soak(position, succeeded, &mut permit)
                || !self.pause_is_over()
                || !self.try_start(position, awaited, &mut permit)
            {
                return;
            }
        }
    }

    /// Returns whether the pods behind this one may be looked at.
    fn try_start(&mut self, position: usize, awaited: &Awaited, permit: &mut Permit) -> bool {
        match self.await_pod(position, !self.job.repair, awaited) {
            Presence::There if self.clear(position, permit) => self.start(position),
            Presence::Awaited => {}
            // A failure has to pass the failure budget first; the caller's loop comes back here.
            Presence::There | Presence::GivenUp => return false,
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
        let skip = &self.turn.task.brakes.skip;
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
                slot.stage = Stage::Lingering { since: self.turn.now };
                self.follow(position);
            }
            _ => self.finish(position, Ending::Skipped, Some("skipped on request".to_owned())),
        }
        true
    }

    fn pause_is_over(&mut self) -> bool {
        let pause = self.turn.rules.pause_between_pods;
        let Some(until) = self.run.last_end.map(|ended| after(ended, pause)) else { return true };
        let over = pause == Duration::ZERO || self.turn.reached(until);
        if !over {
            let message = format!("pausing for {} between pods", wording::duration(pause));
            self.turn.wait(Reason::PauseBetweenPods, message, Some(until));
        }
        over
    }

    /// What keeps work off the pod at `position`, if anything.
    pub fn absence(&self, position: usize, must_be_up: bool) -> Option<(Reason, &'static str)> {
        let (pods, name) = (self.pods?, self.pod(position));
        match self.job.scope {
            Scope::Target => None,
            Scope::Set if !must_be_up => None,
            _ if pods.uid(name).is_none() => Some((Reason::PodMissing, "missing")),
            _ if must_be_up && !pods.is_up(name) => Some((Reason::PodNotReady, "not Ready")),
            _ => None,
        }
    }

    fn await_pod(&mut self, position: usize, must_be_up: bool, awaited: &Awaited) -> Presence {
        let Some((reason, state)) = self.absence(position, must_be_up) else {
            return Presence::There;
        };
        let (name, timeout) = (self.pod(position), self.turn.rules.pod_timeout);
        let since = awaited.get(&position).copied().unwrap_or(self.turn.now);
        let deadline = after(since, timeout);
        if !self.turn.reached(deadline) {
            self.run.awaited.insert(position, since);
            self.turn.wait(reason, format!("pod {name} is {state}"), Some(deadline));
            return Presence::Awaited;
        }
        let shrunk = self.pods.and_then(|pods| pods.shrunk_set(name));
        let (ending, why) = match shrunk.filter(|_| self.job.scope == Scope::Pod) {
            Some(set) => (Ending::Skipped, format!("StatefulSet {set} has shrunk")),
            None => (Ending::Failed, format!("{state} for {}", wording::duration(timeout))),
        };
        self.finish(position, ending, Some(why));
        // The pods behind it have waited too, and keep their clocks.
        let open = |at: usize| self.run.states.as_slice().get(at) == Some(&None);
        let behind: Vec<_> = awaited.range(position + 1..).filter(|(at, _)| open(**at)).collect();
        self.run.awaited.extend(behind);
        Presence::GivenUp
    }
}
