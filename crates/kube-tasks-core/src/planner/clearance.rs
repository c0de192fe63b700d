//! The health checks before a pod: the budget of unavailable pods, the gate and the soak.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::memory::{Basis, Question, Setback};
use super::runner::Runner;
use super::{Clearance, Pods, Reply, Request, Verdict};
use crate::ledger::{Ending, Part, Run, Scope};
use crate::time::after;
use crate::{Reason, wording};

/// An answer of the gate that could not be acted on within this time is asked for again.
const ANSWER_LIFETIME: Duration = Duration::from_secs(5);

/// What one pass over the next pods has found out.
pub(super) struct Permit {
    /// Since when the next pod had been held back before this pass.
    blocked: Option<Timestamp>,
    /// A live view of the pods, which serves every start of the pass.
    census: Option<Arc<Pods>>,
}

impl Permit {
    pub fn new(blocked: Option<Timestamp>) -> Self {
        Self { blocked, census: None }
    }
}

/// The positions of the pods that a run keeps down, or may.
fn disrupted(run: &Run) -> impl Iterator<Item = usize> {
    let slots = run.slots.iter().filter(|(_, slot)| run.part == Part::Work && slot.occupies());
    slots.map(|(&position, _)| position)
}

impl<'t> Runner<'t, '_, '_> {
    /// Whether the pod at `position` may start now.
    ///
    /// Disruptive work first reserves the pod in the claim, so that other tasks count it, and then
    /// reads the pods live, so that it counts theirs whatever the cache says.
    pub fn clear(&mut self, position: usize, permit: &mut Permit) -> bool {
        if self.job.disruptive {
            if let Some(shortage) = self.shortage(position, permit.census.as_deref(), true) {
                // Waiting for our own pods in flight is just the pace of the task.
                if self.shortage(position, permit.census.as_deref(), false).is_some() {
                    self.hold_back(Reason::PodsUnavailable, shortage, permit);
                } else if permit.census.is_some() && self.shortage(position, None, true).is_none() {
                    self.turn.reached(after(self.turn.now, ANSWER_LIFETIME));
                }
                return false;
            }
            if !self.reserve(position) {
                self.run.blocked = permit.blocked;
                return false;
            }
        }
        let needs_census = self.job.disruptive && permit.census.is_none();
        if self.is_gated() || needs_census {
            let Some(clearance) = self.consult(position, self.job.disruptive, permit) else {
                return false;
            };
            permit.census = clearance.census;
            let census = permit.census.as_deref().filter(|_| self.job.disruptive);
            if let Some(shortage) = census.and_then(|_| self.shortage(position, census, true)) {
                self.set_back(Reason::PodsUnavailable, shortage, permit);
                return false;
            }
        }
        (self.turn.memory.gate.setback, permit.blocked) = (None, None);
        true
    }

    fn is_gated(&self) -> bool {
        self.turn.memory.gate.ungated != Some(self.run.job())
    }

    /// Why the budget has no room for the pod at `position`.
    pub fn shortage(&self, position: usize, census: Option<&Pods>, ours: bool) -> Option<String> {
        let (pods, name) = (self.pods?, self.pod(position));
        let uid = &self.turn.task.id.uid;
        // A release counts once it is stored, since only that makes us count the pods anew.
        let claims = [&self.turn.snapshot.claim.claim, self.turn.next_claim];
        let others = || claims.iter().flat_map(|c| &c.holders).filter(|o| o.task.uid != *uid);
        if let Some(other) = others().find(|other| other.pods.contains(name)) {
            return Some(format!("{} {} is disrupting {name}", other.task.kind, other.task.name));
        }
        let live = census.unwrap_or(pods);
        if self.job.scope == Scope::Pod {
            if live.uid(name) != pods.uid(name) || live.is_up(name) != pods.is_up(name) {
                return Some(format!("pod {name} has just changed"));
            }
            if self.job.repair && !pods.is_up(name) {
                return None;
            }
        }
        let mut down: BTreeSet<&str> = pods.down().chain(live.down()).collect();
        // A repeat is in everybody's count already. If it waited for pods that merely may be down,
        // two repeats would wait for each other.
        let repeat = self.is_in_doubt(position);
        if !repeat {
            down.extend(others().flat_map(|other| &other.pods).map(String::as_str));
        }
        let counted = |at: &usize| !repeat || self.run.slots.get(at).is_some_and(|s| !s.rests());
        for own in disrupted(self.run).filter(counted).map(|at| self.pod(at)) {
            if ours {
                down.insert(own);
            } else {
                down.remove(own);
            }
        }
        if self.job.scope == Scope::Pod {
            down.remove(name);
        }
        let budgets = others().filter_map(|other| other.max_unavailable);
        let budget = budgets.fold(self.budget(), usize::min);
        (down.len() >= budget).then(|| {
            let (subject, down) = (self.subject(position), wording::list(down));
            format!("{subject} has to wait: maxUnavailable is {budget}, and down are {down}")
        })
    }

    pub fn budget(&self) -> usize {
        self.turn.rules.max_unavailable.of(self.pods.map_or(0, |pods| pods.by_name.len()))
    }

    /// Asks for the pod in the claim. Returns whether the stored claim has it.
    fn reserve(&mut self, position: usize) -> bool {
        if self.run.plan.exclusive {
            return true;
        }
        let name = self.pod(position);
        if let Some(holder) = &mut self.turn.holder {
            holder.pods.insert(name.to_owned());
        }
        let reserved = self.turn.stored_holder().is_some_and(|holder| holder.pods.contains(name));
        if !reserved {
            self.turn.await_write("reserve the next pod", self.turn.snapshot.claim.error.as_ref());
        }
        reserved
    }

    /// Tells the other holders which pods are down by our hand. A pod leaves the claim only after
    /// the end of its work is stored.
    pub fn declare_disruptions(&mut self) {
        let stored = self.turn.task.run().into_iter();
        let names = |run: &Run| -> Vec<String> {
            let disruptive = run.plan.job(run.job()).is_some_and(|(job, _)| job.disruptive);
            let pods = disrupted(run).filter(|_| disruptive);
            pods.filter_map(|at| run.pod_name(run.job(), at).map(str::to_owned)).collect()
        };
        let pods: Vec<String> = stored.chain([&*self.run]).flat_map(names).collect();
        let budget = self.job.disruptive.then(|| self.budget());
        if let Some(holder) = self.turn.holder.as_mut().filter(|holder| !holder.exclusive) {
            holder.pods.extend(pods);
            holder.max_unavailable = budget;
        }
    }

    /// The gate's fresh "open" for the pod at `position`, or `None` while there is none.
    fn consult(&mut self, position: usize, census: bool, permit: &mut Permit) -> Option<Clearance> {
        let setback = self.turn.memory.gate.setback.clone();
        let due = setback.as_ref().is_none_or(|setback| self.turn.reached(setback.retry_at));
        let Some(clearance) = due.then(|| self.ask_gate(position, census)).flatten() else {
            // The last answer stands until there is a new one.
            match setback {
                Some(setback) => self.hold_back(setback.reason, setback.message, permit),
                None => self.run.blocked = permit.blocked,
            }
            return None;
        };
        let subject = self.subject(position);
        let (reason, message) = match &clearance.verdict {
            Verdict::Open | Verdict::Ungated => return Some(clearance),
            Verdict::Closed(why) => (Reason::GateClosed, format!("{subject} has to wait: {why}")),
            Verdict::Error(why) => (Reason::GateError, format!("cannot clear {subject}: {why}")),
        };
        self.set_back(reason, message, permit);
        None
    }

    /// The answer to the open question, which is put now if it has not been.
    pub fn ask_gate(&mut self, position: usize, census: bool) -> Option<Clearance> {
        let (now, job) = (self.turn.now, self.run.job());
        let claim = &self.turn.snapshot.claim.version;
        let disruptions =
            census.then(|| (self.run.states.tally(), disrupted(self.run).collect(), claim.clone()));
        let basis = Basis { job, position, disruptions };
        let mut question = self.turn.memory.gate.question.take().filter(|q| q.basis == basis);
        match question.as_ref().and_then(|question| self.turn.memory.take_reply(question.call)) {
            Some((Reply::Cleared(clearance), at)) if now < after(at, ANSWER_LIFETIME) => {
                if clearance.verdict == Verdict::Ungated {
                    self.turn.memory.gate.ungated = Some(job);
                }
                self.turn.replayable = false;
                return Some(clearance);
            }
            Some(_) => question = None,
            None => {}
        }
        let (plan, gate) = (self.run.plan.clone(), self.is_gated());
        let question = question.unwrap_or_else(|| {
            let call = self.turn.call(Request::Clear { plan, job, position, gate, census });
            Question { call, asked: now, basis }
        });
        self.turn.memory.gate.question = Some(question);
        (self.turn.question_wanted, self.turn.undecided) = (true, true);
        None
    }

    fn set_back(&mut self, reason: Reason, message: String, permit: &Permit) {
        let gate = &mut self.turn.memory.gate;
        let setback = Setback::after(gate.setback.as_ref(), reason, message.clone(), self.turn.now);
        let retry_at = gate.setback.insert(setback).retry_at;
        self.turn.reached(retry_at);
        self.hold_back(reason, message, permit);
    }

    /// Waits, and stops the task if that has gone on for too long with nothing in flight.
    fn hold_back(&mut self, reason: Reason, message: String, permit: &Permit) {
        if self.run.slots.values().any(|slot| !slot.rests()) {
            return self.turn.wait(reason, message, None);
        }
        let since = *self.run.blocked.insert(permit.blocked.unwrap_or(self.turn.now));
        let timeout = self.turn.rules.gate_timeout;
        match timeout {
            Some(timeout) if self.turn.reached(after(since, timeout)) => {
                let waited = wording::duration(timeout);
                self.stop(Reason::GateTimeout, &format!("gave up after {waited} ({message})"));
            }
            timeout => self.turn.wait(reason, message, timeout.map(|time| after(since, time))),
        }
    }

    /// Whether the canaries have been healthy for long enough. A relapse resets the clock.
    pub fn soak(&mut self, next: usize, succeeded: usize, permit: &mut Permit) -> bool {
        let (now, rules) = (self.turn.now, self.turn.rules);
        if self.run.soaked || rules.canary_pods == 0 || succeeded < rules.canary_pods {
            return true;
        }
        if let Some(canary) = self.sick_canary() {
            self.hold_back(Reason::PodNotReady, format!("canary {canary} is not Ready"), permit);
            return false;
        }
        let look = self.turn.memory.gate.next_look.filter(|_| self.run.soaking.is_some());
        let mut healthy = true;
        if self.is_gated() && look.is_none_or(|look| self.turn.reached(look)) {
            healthy = self.consult(next, false, permit).is_some();
            if healthy {
                let interval = (rules.soak / 10).clamp(Duration::from_millis(100), ANSWER_LIFETIME);
                self.turn.memory.gate.setback = None;
                self.turn.memory.gate.next_look = Some(after(now, interval));
                self.turn.reached(after(now, interval));
            } else if self.turn.memory.gate.setback.is_some() {
                self.run.soaking = None;
            }
        }
        if healthy {
            self.run.soaking.get_or_insert(now);
            permit.blocked = None;
        }
        let Some(until) = self.run.soaking.map(|since| after(since, rules.soak)) else {
            return false;
        };
        self.run.soaked = self.turn.reached(until) && healthy;
        if !self.run.soaked {
            let message = format!("watching the canaries until {}", wording::time(until));
            self.turn.wait(Reason::Soaking, message, Some(until));
        }
        self.run.soaked
    }

    /// Resets the soak's clock, even while a pause or a window keeps us from the next pod.
    pub fn notice_relapse(&mut self) {
        if self.run.soaking.is_some() && !self.run.soaked && self.sick_canary().is_some() {
            self.run.soaking = None;
        }
    }

    fn sick_canary(&self) -> Option<&'t str> {
        let pods = self.pods?;
        (self.run.states.as_slice().iter().enumerate())
            .filter(|(_, state)| **state == Some(Ending::Succeeded))
            .map(|(position, _)| self.pod(position))
            .find(|name| pods.by_name.get(*name).is_some_and(|pod| !pod.up))
    }
}
