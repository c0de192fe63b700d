//! Which work starts next, and how much of it at once.

mod approval;
mod binding;
pub(super) mod budget;
mod canary;
mod order;
mod preflight;
pub(super) mod presence;
mod shards;

use self::order::Order;
use self::preflight::Checks;
use self::presence::{Awaited, Presence};
use super::attempt::{self, SKIPPED, Signal};
use super::job::JobPlanner;
use super::waiting::{Held, Proceed};
use super::{passing, pool, queue, service};
use crate::ledger::{Ending, Part, Run, Slot, Stage};
use crate::time::after;
use crate::{Reason, Recalled, format};

/// Starts every attempt that may start now.
pub(super) fn launch(job: &mut JobPlanner) {
    if job.task.snapshot.draining {
        return job.task.waits.keep_last();
    }
    match job.run.part {
        Part::Before => return launch_before_hook(job),
        Part::After if job.plan.no_hooks => return end_without_hook(job),
        Part::After => return launch_cleanup(job, 0),
        Part::Work => job.slots(Slot::cleans_up).into_iter().for_each(|at| launch_cleanup(job, at)),
    }
    if hold_target(job, Purpose::Work).is_ok() && binding::await_workloads(job).is_ok() {
        shards::take_turns(job);
    }
    service::ask_gate(job);
    passing::repeat_hook(job);
}

#[derive(PartialEq, Eq)]
enum Purpose {
    Work,
    Cleanup,
}

/// Asks for all that must be stored before an effect: finalizer, claim and the mark in status.
fn hold_target(job: &mut JobPlanner, purpose: Purpose) -> Proceed {
    if purpose == Purpose::Work {
        passing::stand_aside(job)?;
    }
    let (task, cleans_up) = (&mut *job.task, purpose == Purpose::Cleanup);
    let target = job.pods.and(task.target()).ok_or(Held)?;
    let readable = task.snapshot.claim.unreadable.is_none();
    // While the claim cannot be read, no other task can take the target either.
    if cleans_up && !readable {
        return Ok(());
    }
    // One that holds a part joins the rest, since a rival there may be waiting for its pod.
    if let Some(other) =
        queue::active_rival(task).filter(|_| readable && task.stored_hold().is_none())
    {
        return task.wait(Reason::Queued, &format!("lost the target to {other}"), None);
    }
    let (state, unclaimed) = (task.state, task.claim_target());
    let unconfirmed = target.unconfirmable.as_ref().filter(|_| !cleans_up);
    let unmarked = !matches!(state.recalled, Recalled::Started { .. });
    let missing = (unconfirmed.map(|error| ("read the target", Some(error))).or(unclaimed))
        .or(unmarked.then_some(("mark the task as started", state.write_error.as_ref())));
    missing.map_or(Ok(()), |(what, error)| task.await_write(what, error))
}

/// The positions whose next attempt is due. Sets a timer for the others.
fn take_due(job: &mut JobPlanner) -> Vec<usize> {
    for slot in job.run.slots.values() {
        if let Stage::Resting { until } = slot.stage {
            job.task.wake_at(until);
        }
    }
    job.own_slots(|slot| matches!(slot.stage, Stage::Resting { until } if until <= job.task.now))
}

fn launch_before_hook(job: &mut JobPlanner) {
    job.give_way();
    let (free, fresh) = (hold_target(job, Purpose::Work), job.run.slots.is_empty());
    if (fresh || !take_due(job).is_empty())
        && free.is_ok()
        && job.run.stop.is_none()
        && (!fresh || job.run.passed || !job.plan.approval || approval::await_approval(job).is_ok())
        && job.task.obey_brakes().is_ok()
        && (!fresh || passing::make_way(job).is_ok())
        && pool::await_place(job.task).is_ok()
        && passing::take_back(job).is_ok()
    {
        if job.plan.no_hooks {
            job.finish(0, Ending::Succeeded, None);
        } else {
            attempt::start(job, 0, job.task.now);
        }
    }
}

/// The next job replaces the states of this one's pods, so whoever watches is shown those first.
fn end_without_hook(job: &mut JobPlanner) {
    let is_shown = |stored: &Run| (stored.job(), stored.part) == (job.run.job(), Part::After);
    if job.run.plan.job(job.run.job() + 1).is_none() || job.task.state.run().is_some_and(is_shown) {
        job.finish(0, Ending::Succeeded, None);
    }
}

/// Starts the after hook or a pod's cleanup, if it is due. No brake, gate or budget holds it.
fn launch_cleanup(job: &mut JobPlanner, position: usize) {
    let (now, mut free) = (job.task.now, hold_target(job, Purpose::Cleanup));
    if job.run.slots.contains_key(&position) && !take_due(job).contains(&position) {
        return;
    }
    if job.run.part == Part::Work {
        // A task yields only while every try was turned away. So there is nothing of its own to undo,
        // and it must not undo what the repair is doing.
        if let Some(other) = passing::passer(job) {
            return attempt::signal(job, position, Signal::Skipped(format!("{other} has passed")));
        }
        free = free.and_then(|()| passing::take_back(job));
    }
    if free.is_ok() {
        attempt::start(job, position, now);
    } else if job.run.part == Part::Work && job.target_is_gone() {
        attempt::end(job, position, Ending::Failed, "the target is gone".to_owned());
    } else if let Some(wait) = job.task.waits.shown().cloned() {
        // The slot keeps the clock.
        job.run.slots.entry(position).or_insert(Slot::new(now)).set_note(&wait.message);
        match job.cleanup_deadline(position) {
            Some(at) if at <= now => attempt::end(job, position, Ending::Failed, wait.message),
            deadline => job.task.wake_at(deadline),
        }
    }
}

/// One pass over the pods of a shard. A method that gives [`Held`] ends it.
struct Scheduler<'s, 't, 'r, 'a> {
    job: &'s mut JobPlanner<'t, 'r, 'a>,
    /// The clocks of the pods that the last pass awaited.
    awaited: &'s Awaited,
    checks: Checks,
    /// The places that other shards have taken beside their slots. They hold only pods that have not begun.
    elsewhere: usize,
}

impl Scheduler<'_, '_, '_, '_> {
    fn run(&mut self) -> Proceed {
        // Without cleanup, only the rest of its steps can put a pod that has begun back in service.
        let plan = self.job.plan;
        let undoes = |slot: &Slot| plan.next_cleanup(slot.step, None, slot.reached).is_some();
        for position in
            self.job.own_slots(|slot| !slot.is_busy() && (!slot.has_begun() || undoes(slot)))
        {
            if self.job.is_skipped(position) {
                attempt::signal(self.job, position, Signal::Skip(SKIPPED.to_owned()));
            }
        }
        let due = take_due(self.job).into_iter().filter(|&at| !self.job.cleans_up(at));
        let (later_steps, mut retries): (Vec<_>, Vec<_>) =
            due.partition(|&at| self.job.has_begun(at));
        for position in later_steps {
            let job = &mut *self.job;
            let suspended = job.run.slots.get(&position).filter(|slot| slot.suspended);
            let gives_way = suspended.is_some_and(|slot| slot.can_be_left(plan))
                && job.task.state.brakes.superseded;
            let is_held = gives_way || (suspended.is_some() && job.task.obey_brakes().is_err());
            // A repair may have taken the room while this pod was waiting.
            if !is_held && self.fits(position, &self.job.slots(Slot::is_busy)) {
                // No pod holds another's later step back.
                let _ = self.start(position);
            }
        }
        self.job.enforce_failure_budget();
        self.job.give_way();
        canary::notice_relapse(self.job);
        let is_unknown = |slot: &Slot| matches!(slot.stage, Stage::Unknown { .. });
        // It may turn out to be the failure that stops all shards.
        let unknown = match self.job.failure_budget() {
            Some(_) => self.job.slots(is_unknown),
            None => self.job.own_slots(is_unknown),
        };
        if self.job.run.stop.is_some() || !unknown.is_empty() {
            return Err(Held);
        }
        let job = &*self.job;
        let holds_room = |at| job.run.slots.get(&at).is_some_and(Slot::occupies);
        retries.sort_by_key(|&at| (!job.is_in_doubt(at), !job.is_prepared(at), !holds_room(at)));
        if job.task.state.brakes.superseded {
            retries.retain(|at| !job.run.slots.get(at).is_some_and(|slot| slot.can_be_left(plan)));
            return retries.into_iter().try_for_each(|position| {
                self.job.task.obey_brakes()?;
                self.retry(position)
            });
        }
        self.job.task.obey_brakes()?;

        // Repeats and broken pods go first, since the others may have to wait for them.
        let job = &*self.job;
        let (mut urgent, others): (Vec<_>, Vec<_>) =
            retries.into_iter().partition(|&at| job.is_in_doubt(at) || job.is_broken(at));
        urgent.sort_by_key(|&at| (!job.is_broken(at), job.may_wait_for_another(at)));
        let repeats = urgent.into_iter().try_for_each(|position| self.retry(position));
        // A repeat may be waiting for a broken pod in turn.
        self.job.enforce_failure_budget();
        if self.job.run.stop.is_some() || (repeats.is_err() && self.job.broken_pods().is_empty()) {
            return Err(Held);
        }
        let order = self.order();
        order.iter().try_for_each(|order| self.start_broken_pods(order))?;
        repeats?;
        others.into_iter().try_for_each(|position| self.retry(position))?;
        self.job.elsewhere = self.elsewhere;
        self.start_pending_pods(order?)
    }

    fn order(&mut self) -> Result<Order, Held> {
        let order = Order::of(self.job, &mut self.checks);
        if order.is_err() {
            // The pods that were awaited keep their clocks until the order is known.
            let pending = self.job.pending(0).filter_map(|at| self.awaited.get_key_value(&at));
            let pending: Vec<_> = pending.collect();
            self.job.run.awaited.extend(pending);
        }
        order
    }

    fn fits(&self, position: usize, taken: &[usize]) -> bool {
        self.job.room(taken.len()) > 0 && taken.iter().all(|&at| self.job.may_overlap(at, position))
    }

    /// The slots that a broken pod waits for. A try whose end was not seen counts until its repeat has
    /// been held back for the grace.
    fn may_be_running(&mut self) -> Vec<usize> {
        let (job, mut running) = (&mut *self.job, Vec::new());
        for (&position, slot) in &job.run.slots {
            let doubted = match slot.stage {
                Stage::Resting { until } if slot.doubt => Some(after(until, job.task.policy.grace)),
                _ => None,
            };
            job.task.wake_at(doubted);
            running.extend((slot.is_busy() || doubted > Some(job.task.now)).then_some(position));
        }
        running
    }

    fn retry(&mut self, position: usize) -> Proceed {
        // The policy may have been tightened since this slot was taken. Pods that hold room between
        // their attempts do not wait for each other, or none would ever go on.
        let holds_room = self.job.run.slots.get(&position).is_some_and(Slot::occupies);
        let taken = match (holds_room, self.job.is_broken(position)) {
            (true, _) => self.job.slots(Slot::is_busy),
            (false, true) => self.may_be_running(),
            (false, false) => self.job.slots(Slot::occupies),
        };
        if self.fits(position, &taken) { self.start(position) } else { Ok(()) }
    }

    fn start_broken_pods(&mut self, order: &Order) -> Proceed {
        for position in self.job.broken_pods().into_iter().filter(|&at| order.allows(at)) {
            // A pod that is between attempts may wait for this very pod.
            let (running, job) = (self.may_be_running(), &*self.job);
            let mut taken = job.slots(|_| true);
            taken.retain(|at| {
                running.contains(at) || (job.is_broken(*at) && !job.may_wait_for_another(*at))
            });
            let has_room = job.run.slots.len() < job.run.plan.slots && self.fits(position, &taken);
            if !has_room && !job.is_skipped(position) {
                break;
            }
            self.start_pod(position)?;
        }
        Ok(())
    }

    /// Work that disrupts nothing passes the pods that are not there, and returns to them when no
    /// other is left. Only then do their clocks start. Work that its author has made serial keeps
    /// its order.
    fn start_pending_pods(&mut self, mut order: Order) -> Proceed {
        let passes = !self.job.plan.is_disruptive() && self.job.plan.max_in_flight != Some(1);
        let mut passed = Vec::new();
        while let Some(position) = order.next(self.job) {
            let job = &*self.job;
            if passes && presence::absence(job, position).is_some() && !job.is_skipped(position) {
                passed.push(position);
            } else {
                self.offer(position)?;
            }
        }
        for position in passed {
            if self.job.next_pending(position) == Some(position) {
                self.offer(position)?;
            }
        }
        Ok(())
    }

    /// Ends the pass if there is no room for the pod.
    fn offer(&mut self, position: usize) -> Proceed {
        let (job, run) = (&*self.job, &*self.job.run);
        if job.is_broken(position) {
            return Ok(());
        }
        let awaited = run.awaited.range(job.within()).map(|(at, _)| at);
        let waiting = awaited.filter(|at| !run.slots.contains_key(at));
        let taken: Vec<usize> = run.slots.keys().chain(waiting).copied().collect();
        if !job.is_skipped(position) && !self.fits(position, &taken) {
            return Err(Held);
        }
        self.start_pod(position)
    }

    /// Starts a pod that has had no attempt yet, or skips it on request.
    fn start_pod(&mut self, position: usize) -> Proceed {
        if self.job.is_skipped(position) {
            self.job.finish(position, Ending::Skipped, Some(SKIPPED.to_owned()));
            return Ok(());
        }
        canary::soak(self.job, position, &mut self.checks)?;
        let (task, pause) = (&mut *self.job.task, self.job.run.last_end);
        let length = task.policy.pause_between_pods;
        let until = pause.filter(|_| !length.is_zero()).map(|ended| after(ended, length));
        if until > Some(task.now) {
            let message = format!("pausing for {} between pods", format::duration(length));
            return task.wait(Reason::PauseBetweenPods, &message, until);
        }
        self.start(position)
    }

    /// Starts the next attempt at `position`. A pod that is awaited lets those behind it pass.
    fn start(&mut self, position: usize) -> Proceed {
        let is_new = self.job.run.slots.get(&position).is_none_or(Slot::is_untouched);
        // A pod that has begun may be waiting for a broken one.
        let is_needed =
            self.job.is_broken(position) && !self.job.run.slots.values().all(Slot::is_untouched);
        if is_new && !is_needed {
            passing::make_way(self.job)?;
        }
        pool::await_place(self.job.task)?;
        binding::keep_to_pod(self.job, position)?;
        let presence = presence::await_pod(self.job, position, self.awaited, &mut self.checks)?;
        if presence == Presence::There {
            self.checks.clear(self.job, position)?;
            passing::resume(self.job)?;
            self.job.run.gated = self.job.plan.is_disruptive() && self.job.is_gated();
            attempt::start(self.job, position, self.checks.oldest);
        }
        Ok(())
    }
}
