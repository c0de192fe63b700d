//! One attempt: its intent, its calls and their replies.

use std::time::Duration;

use jiff::Timestamp;

use super::memory::Contact;
use super::polling::poll_delay;
use super::runner::Runner;
use super::unknown_outcome::Loss;
use super::{
    AttemptCall, AttemptEnd, AttemptOutcome, FRESH, Impact, Reply, Report, Request, Successor, Verb,
};
use crate::ledger::{Ending, Handle, Part, Scope, Slot, Stage};
use crate::time::{after, between};
use crate::{Reason, format, limits};

impl Runner<'_, '_, '_> {
    /// Records the intent of the next attempt at `position`, and asks for its handler. `checked` is
    /// the time of the oldest answer that allows it.
    pub fn start(&mut self, position: usize, checked: Timestamp) {
        let (now, timeout) = (self.planner.now, self.attempt_timeout());
        let on_pod = self.run.part == Part::Work && self.job.scope == Scope::Pod;
        let pod_uid = self.pods.filter(|_| on_pod).and_then(|pods| pods.uid(self.pod(position)));
        let evicts = on_pod && self.impact(position) == Some(Impact::Evicts);
        let slot = self.run.slots.entry(position).or_insert_with(|| Slot::new(now));
        slot.attempts = slot.attempts.saturating_add(1);
        // A pod that was replaced since the first intent has had its restart.
        slot.pod_uid = slot.pod_uid.take().filter(|_| evicts).or(pod_uid.map(str::to_owned));
        let unused = self.planner.unused_intents.remove(&position);
        let kept = unused.filter(|&deadline| between(now, deadline) >= timeout / 2);
        slot.stage = Stage::Starting { deadline: kept.unwrap_or(after(now, timeout)) };
        if unused != kept {
            self.blame_slow_api(position);
        }
        self.run.awaited.remove(&position);

        // The after hook is owed whatever has changed.
        let target = self.planner.target().filter(|_| self.run.part != Part::After);
        let cleared_until =
            target.map_or(Timestamp::MAX, |it| after(checked.min(it.confirmed), FRESH));
        let mut contact =
            Contact { informed: true, reused: kept.is_some(), cleared_until, ..Contact::new(now) };
        self.call(position, Verb::Start, &mut contact);
        self.planner.memory.contacts.insert(position, contact);
        self.follow(position);
    }

    fn blame_slow_api(&mut self, position: usize) {
        let message = format!(
            "the API server is too slow: the checks for {} expire before its work can start",
            self.subject(position)
        );
        self.planner.wait(Reason::ApiError, message, None);
    }

    /// What has taken the place of the pod that the attempt at `position` began on.
    pub fn successor(&self, position: usize) -> Option<Successor> {
        let uid = self.run.slots.get(&position)?.pod_uid.as_ref()?;
        Some(self.pods?.successor(self.pod(position), uid, self.planner.now))
    }

    pub fn call(&mut self, position: usize, verb: Verb, contact: &mut Contact) {
        let Some(slot) = self.run.slots.get(&position) else { return };
        let Some((deadline, handle)) = slot.under_way() else { return };
        let (job, part, step, round) = (self.run.job(), self.run.part, slot.step, slot.round);
        let place = match part {
            Part::Before => "before".to_owned(),
            Part::Work => position.to_string(),
            Part::After => "after".to_owned(),
        };
        contact.successor = self.successor(position);
        let call = AttemptCall {
            verb,
            plan: self.run.plan.clone(),
            job,
            part,
            position,
            step,
            key: format!("{}-{job}-{place}-{step}-{round}", self.planner.task.id.uid),
            number: slot.attempts,
            pod_uid: slot.pod_uid.clone(),
            successor: contact.successor.clone(),
            cleared_until: contact.cleared_until,
            began: self.began(deadline),
            deadline,
            handle,
            tally: if part == Part::After { self.run.states.tally() } else { Default::default() },
        };
        contact.call = Some((verb, self.planner.call(Request::Attempt(call))));
        contact.last_verb = Some(verb);
    }

    /// Takes in what has been heard of the slot at `position`, and keeps its clocks.
    pub fn follow(&mut self, position: usize) {
        if let Some(slot) = self.run.slots.get(&position)
            && let Some((deadline, _)) = slot.under_way()
        {
            let (begun, on_work) = ((slot.step, slot.attempts), self.run.part == Part::Work);
            let contacts = &mut self.planner.memory.contacts;
            let mut contact = contacts.remove(&position).unwrap_or(Contact::new(self.planner.now));
            self.hear(position, &mut contact);
            self.pursue(position, &mut contact);
            if self.run.slots.get(&position).and_then(Slot::under_way).is_some() {
                self.planner.memory.contacts.insert(position, contact);
            } else if let Some(outcome) = self.outcome(position, begun).filter(|_| on_work) {
                let took = between(self.began(deadline), self.planner.now);
                let command = self.job.command.clone();
                self.planner.attempts.push(AttemptEnd { command, outcome, took });
            }
        }
        let Some(slot) = self.run.slots.get(&position) else { return };
        let (subject, why) = (self.subject(position), slot.note.clone().unwrap_or_default());
        match (&slot.stage, slot.refused) {
            (&Stage::Lingering { since }, _) => self.linger(position, since, why),
            (&Stage::Unknown { since }, _) => self.await_person(position, since, why),
            (_, Some(_)) => self.planner.wait(Reason::Refused, format!("{subject}: {why}"), None),
            (&Stage::Resting { until }, None) if until > self.planner.now => {
                let message = format!("attempt {} on {subject} failed: {why}", slot.attempts);
                self.planner.wait(Reason::RetryBackoff, message, Some(until));
            }
            _ => {}
        }
    }

    fn attempt_timeout(&self) -> Duration {
        self.planner.rules.attempt_timeout.unwrap_or(self.job.attempt_timeout())
    }

    fn began(&self, deadline: Timestamp) -> Timestamp {
        deadline.checked_sub(self.attempt_timeout()).unwrap_or(deadline)
    }

    /// How the attempt with this step and number has just ended, unless it was taken back.
    fn outcome(&self, position: usize, (step, number): (usize, u32)) -> Option<AttemptOutcome> {
        let Some(slot) = self.run.slots.get(&position) else {
            return Some(match (*self.run.states.as_slice().get(position)?)? {
                Ending::Succeeded => AttemptOutcome::Succeeded,
                Ending::Failed => AttemptOutcome::Failed,
                Ending::Skipped => AttemptOutcome::Skipped,
                Ending::Unknown => AttemptOutcome::Unknown,
            });
        };
        match slot {
            _ if slot.step > step => Some(AttemptOutcome::Succeeded),
            _ if slot.attempts < number => slot.refused.map(|_| AttemptOutcome::Refused),
            _ if slot.doubt || !slot.rests() => Some(AttemptOutcome::Unknown),
            _ => Some(AttemptOutcome::Failed),
        }
    }

    fn hear(&mut self, position: usize, contact: &mut Contact) {
        let Some((verb, id)) = contact.call else { return };
        let Some((Reply::Attempted(report), _)) = self.planner.memory.take_reply(id) else {
            return;
        };
        let now = self.planner.now;
        self.planner.replayable &= verb == Verb::Poll || report == Report::NotCalled;
        (contact.call, contact.informed, contact.trouble) = (None, true, None);
        contact.next_call = after(now, poll_delay(between(contact.since, now)));
        if verb == Verb::Start {
            (contact.since, contact.next_call) = (now, now);
        }
        let repeatable = self.is_repeatable(position);
        contact.obstacle =
            if let Report::Stuck(_, why) = &report { Some(why.clone()) } else { None };
        match report {
            Report::Succeeded => self.complete_step(position, None),
            Report::Skipped(why) => self.finish(position, Ending::Skipped, Some(why)),
            Report::Running(handle) | Report::Stuck(handle, _) => {
                contact.cancel_delivered |= verb == Verb::Cancel;
                self.keep_handle(position, handle);
            }
            Report::Failed { message, retry } => self.fail(position, &message, retry),
            Report::NotStarted(why) => match (&contact.unclear_start, verb) {
                (Some(error), Verb::Recover) => self.retry_under_same_key(position, error),
                (None, Verb::Recover) => self.take_back(position),
                _ => self.refuse(position, &why),
            },
            Report::NotCalled => {
                let stored = self.run.slots.get(&position).and_then(Slot::under_way);
                self.planner
                    .unused_intents
                    .extend(stored.map(|(deadline, _)| (position, deadline)));
                self.take_back(position);
                if contact.reused {
                    self.blame_slow_api(position);
                }
            }
            Report::TimedOut(error) => {
                (contact.unclear_start, contact.timed_out) = (Some(error), true)
            }
            Report::GaveUp(why) => self.give_up(position, &why),
            Report::Unclear(error) if verb == Verb::Start => contact.unclear_start = Some(error),
            Report::Unclear(_) if verb == Verb::Recover && repeatable => {
                self.lose_start(position, contact);
            }
            Report::Lost(_) if verb == Verb::Recover => self.lose_start(position, contact),
            Report::Lost(why) => self.lose(position, &why, Loss::Over),
            Report::Unclear(error) => contact.trouble = Some(error),
        }
    }

    fn keep_handle(&mut self, position: usize, handle: Handle) {
        if format::json_len(handle.id()) > limits::HANDLE_BYTES {
            let why = format!("the executor's handle is over {} bytes", limits::HANDLE_BYTES);
            return self.lose(position, &why, Loss::OutOfReach);
        }
        let Some(slot) = self.run.slots.get_mut(&position) else { return };
        if let Some((deadline, _)) = slot.under_way() {
            (slot.stage, slot.refused) = (Stage::Running { deadline, handle }, None);
        }
    }
}
