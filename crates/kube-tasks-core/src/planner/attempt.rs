//! One attempt, from its intent to what is known of its end.

use std::time::Duration;

use jiff::Timestamp;

use super::memory::Contact;
use super::runner::Runner;
use super::{AttemptCall, Reply, Report, Request, Verb};
use crate::ledger::{Ending, Handle, Part, Scope, Slot, Stage};
use crate::time::{after, between};
use crate::{Reason, annotations, limits, wording};

/// Repeats after an unseen end that spend no retry. Bounded, because the work may be what
/// crashes the pod or the operator.
const FREE_REPEATS: u32 = 5;
/// However short the grace, a request to stop gets this long to be answered.
const LAST_WORD: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(10);

/// Polls come quickly at first, and then each time the work has grown a fifth older.
fn poll_delay(age: Duration) -> Duration {
    let early = (age + Duration::from_millis(25)).min(Duration::from_millis(150));
    (age / 5).max(early).min(SLOWEST_POLL)
}

fn note(text: &str) -> Option<String> {
    Some(wording::fit(text, limits::NOTE_BYTES))
}

impl Runner<'_, '_, '_> {
    /// Records the intent of the next attempt at `position`, and asks for its handler.
    pub fn start(&mut self, position: usize) {
        let now = self.turn.now;
        let timeout = self.turn.rules.attempt_timeout.unwrap_or(self.job.attempt_timeout());
        let on_pod = self.run.part == Part::Work && self.job.scope == Scope::Pod;
        let pod_uid = self.pods.filter(|_| on_pod).and_then(|pods| pods.uid(self.pod(position)));
        let slot = self.run.slots.entry(position).or_insert_with(|| Slot::new(now));
        slot.attempts = slot.attempts.saturating_add(1);
        slot.pod_uid = pod_uid.map(str::to_owned);
        slot.stage = Stage::Starting { deadline: after(now, timeout) };
        self.run.awaited.remove(&position);
        let mut contact = Contact { informed: true, ..Contact::new(now) };
        self.ask(position, Verb::Start, &mut contact);
        self.turn.memory.contacts.insert(position, contact);
        self.follow(position);
    }

    fn ask(&mut self, position: usize, verb: Verb, contact: &mut Contact) {
        let Some(slot) = self.run.slots.get(&position) else { return };
        let Some((deadline, handle)) = slot.under_way() else { return };
        let (job, part, step, round) = (self.run.job(), self.run.part, slot.step, slot.round);
        let place = match part {
            Part::Before => "before".to_owned(),
            Part::Work => position.to_string(),
            Part::After => "after".to_owned(),
        };
        let call = AttemptCall {
            verb,
            plan: self.run.plan.clone(),
            job,
            part,
            position,
            step,
            key: format!("{}-{job}-{place}-{step}-{round}", self.turn.task.id.uid),
            number: slot.attempts,
            pod_uid: slot.pod_uid.clone(),
            deadline,
            handle,
            tally: if part == Part::After { self.run.states.tally() } else { Default::default() },
        };
        contact.call = Some((verb, self.turn.call(Request::Attempt(call))));
        contact.last_verb = Some(verb);
        contact.pod = self.pods.and_then(|pods| pods.by_name.get(self.pod(position))).cloned();
    }

    /// Takes in what has been heard of the slot at `position`, and keeps its clocks.
    pub fn follow(&mut self, position: usize) {
        if self.run.slots.get(&position).and_then(Slot::under_way).is_some() {
            let contacts = &mut self.turn.memory.contacts;
            let mut contact = contacts.remove(&position).unwrap_or(Contact::new(self.turn.now));
            self.hear(position, &mut contact);
            self.pursue(position, &mut contact);
            if self.run.slots.get(&position).and_then(Slot::under_way).is_some() {
                self.turn.memory.contacts.insert(position, contact);
            }
        }
        let Some(slot) = self.run.slots.get(&position) else { return };
        let (subject, why) = (self.subject(position), slot.note.clone().unwrap_or_default());
        match (&slot.stage, slot.refused) {
            (&Stage::Lingering { since }, _) => self.linger(position, since, why),
            (&Stage::Unknown { since }, _) => self.await_person(position, since, why),
            (_, Some(_)) => self.turn.wait(Reason::Refused, format!("{subject}: {why}"), None),
            (&Stage::Resting { until }, None) if until > self.turn.now => {
                let message = format!("attempt {} on {subject} failed: {why}", slot.attempts);
                self.turn.wait(Reason::RetryBackoff, message, Some(until));
            }
            _ => {}
        }
    }

    fn hear(&mut self, position: usize, contact: &mut Contact) {
        let Some((verb, id)) = contact.call else { return };
        let Some((Reply::Attempted(report), _)) = self.turn.memory.take_reply(id) else { return };
        let now = self.turn.now;
        self.turn.replayable &= verb == Verb::Poll;
        (contact.call, contact.informed, contact.trouble) = (None, true, None);
        contact.next_call = after(now, poll_delay(between(contact.since, now)));
        if verb == Verb::Start {
            (contact.since, contact.next_call) = (now, now);
        }
        let repeatable = self.is_repeatable(position);
        match report {
            Report::Succeeded => self.complete_step(position, None),
            Report::Skipped(why) => self.finish(position, Ending::Skipped, Some(why)),
            Report::Running(handle) => {
                contact.cancel_delivered |= verb == Verb::Cancel;
                self.keep_handle(position, handle);
            }
            Report::Failed { message, retry } => self.fail(position, &message, retry),
            Report::NotStarted(why) => match (&contact.unclear_start, verb) {
                (Some(error), Verb::Recover) => self.fail(position, error, true),
                (None, Verb::Recover) => self.take_back(position),
                _ => self.refuse(position, &why),
            },
            Report::NotCalled => self.take_back(position),
            Report::Unclear(error) if verb == Verb::Start => contact.unclear_start = Some(error),
            Report::Unclear(_) if verb == Verb::Recover && repeatable => {
                self.lose_start(position, contact);
            }
            Report::Lost(_) if verb == Verb::Recover => self.lose_start(position, contact),
            Report::Lost(why) => self.lose(position, &why, Loss::Over),
            Report::Unclear(error) => contact.trouble = Some(error),
        }
    }

    /// Polls, recovers, cancels or gives up, as the clocks say.
    fn pursue(&mut self, position: usize, contact: &mut Contact) {
        let Some(slot) = self.run.slots.get(&position) else { return };
        let Some((deadline, handle)) = slot.under_way() else { return };
        let (now, name) = (self.turn.now, self.pod(position));
        if let (Some(handle), Some(pods), Some(uid)) = (&handle, self.pods, &slot.pod_uid) {
            if !handle.outlives_pod() && pods.uid(name) != Some(uid) {
                return self.lose(position, "the pod was deleted during the work", Loss::Over);
            }
            if handle.outlives_pod() && pods.by_name.get(name) != contact.pod.as_ref() {
                contact.next_call = now;
            }
        }

        let stop_at = self.interrupted().map_or(deadline, |since| since.min(deadline));
        // After a restart the work may have ended long ago, so ask once before judging it.
        if self.turn.reached(stop_at) && contact.informed {
            if !self.wind_down(position, contact, stop_at, handle.is_some()) {
                return;
            }
        } else if let Some(trouble) = &contact.trouble {
            let message = format!("no news of the work on {}: {trouble}", self.subject(position));
            self.turn.wait(Reason::PollFailing, message, Some(deadline));
        }
        self.turn.undecided |= !contact.informed;

        if contact.call.is_none() && self.turn.reached(contact.next_call) {
            // A cancel that keeps failing takes turns with polls, which may yet see the end.
            let cancel = contact.stopping.is_some()
                && !contact.cancel_delivered
                && contact.last_verb != Some(Verb::Cancel);
            let verb = match handle {
                None => Verb::Recover,
                Some(_) if cancel => Verb::Cancel,
                Some(_) => Verb::Poll,
            };
            self.ask(position, verb, contact);
        }
    }

    /// Asks the attempt to stop. Returns whether it still has time to.
    fn wind_down(
        &mut self,
        position: usize,
        contact: &mut Contact,
        since: Timestamp,
        has_handle: bool,
    ) -> bool {
        let now = self.turn.now;
        if contact.stopping.is_none() && has_handle {
            // The end is near, so polls become quick again.
            (contact.call, contact.since, contact.next_call) = (None, now, now);
        }
        let asked = *contact.stopping.get_or_insert(now);
        if let Some((_, call)) = contact.call {
            self.turn.memory.interrupt(call);
        }
        let give_up = after(since, self.turn.rules.grace).max(after(asked, LAST_WORD));
        let interrupted = self.interrupted().is_some();
        let mut why = if interrupted { "was told to stop" } else { "timed out" }.to_owned();
        why.push_str(" and may still be running");
        if let Some(trouble) = contact.trouble.as_ref().or(contact.unclear_start.as_ref()) {
            why = format!("{why}: {trouble}");
        }
        if !self.turn.reached(give_up) {
            if let Some(last_look) = give_up.checked_sub(LAST_WORD).ok().filter(|&at| at > now) {
                contact.next_call = contact.next_call.min(last_look);
            }
            let message = format!("the work on {} {why}", self.subject(position));
            self.turn.wait(Reason::AttemptOverdue, message, Some(give_up));
            return true;
        }
        // Even repeatable work is not started again: that would be a second copy.
        if interrupted {
            self.finish(position, Ending::Unknown, Some(why));
        } else if self.is_repeatable(position) {
            self.finish(position, Ending::Failed, Some(why));
        } else {
            self.lose(position, &why, Loss::OutOfReach);
        }
        false
    }

    fn is_repeatable(&self, position: usize) -> bool {
        let step = self.run.slots.get(&position).map_or(0, |slot| slot.step);
        self.run.part != Part::Work || self.job.repeatable.get(step) == Some(&true)
    }

    fn keep_handle(&mut self, position: usize, handle: Handle) {
        if wording::json_len(handle.id()) > limits::HANDLE_BYTES {
            let why = format!("the executor's handle is over {} bytes", limits::HANDLE_BYTES);
            return self.lose(position, &why, Loss::OutOfReach);
        }
        let Some(slot) = self.run.slots.get_mut(&position) else { return };
        if let Some((deadline, _)) = slot.under_way() {
            (slot.stage, slot.refused) = (Stage::Running { deadline, handle }, None);
        }
    }

    /// Moves on to the next step of the sequence, if there is one.
    pub fn complete_step(&mut self, position: usize, note: Option<String>) {
        let steps = if self.run.part == Part::Work { self.job.repeatable.len() } else { 1 };
        match self.run.slots.get_mut(&position) {
            Some(slot) if slot.step + 1 < steps => {
                *slot = Slot { step: slot.step + 1, since: slot.since, ..Slot::new(self.turn.now) };
            }
            _ => self.finish(position, Ending::Succeeded, note),
        }
    }

    pub fn rest(&mut self, position: usize, until: Timestamp, edit: impl FnOnce(&mut Slot)) {
        if let Some(slot) = self.run.slots.get_mut(&position) {
            slot.stage = Stage::Resting { until };
            edit(slot);
        }
    }

    /// The attempt never happened.
    fn take_back(&mut self, position: usize) {
        self.rest(position, self.turn.now, |slot| slot.attempts = slot.attempts.saturating_sub(1));
    }

    fn refuse(&mut self, position: usize, why: &str) {
        let now = self.turn.now;
        let since = self.run.slots.get(&position).and_then(|slot| slot.refused).unwrap_or(now);
        if let Some(timeout) = self.turn.rules.gate_timeout
            && between(since, now) >= timeout
        {
            let why = format!("refused for more than {}: {why}", wording::duration(timeout));
            self.stop(Reason::GateTimeout, &format!("{} was {why}", self.subject(position)));
            // A stop releases neither a sequence that has begun nor the after hook.
            let begun = self.run.slots.get(&position).is_some_and(|slot| slot.step > 0);
            if begun || self.run.part == Part::After {
                return self.finish(position, Ending::Failed, Some(why));
            }
        }
        // Each try costs two writes, so they come more slowly than polls.
        let delay = (between(since, now) / 2).clamp(Duration::from_millis(500), 3 * SLOWEST_POLL);
        self.rest(position, after(now, delay), |slot| {
            slot.attempts = slot.attempts.saturating_sub(1);
            (slot.refused, slot.note) = (Some(since), note(why));
        });
    }

    fn fail(&mut self, position: usize, message: &str, retry: bool) {
        let Some(slot) = self.run.slots.get(&position) else { return };
        let now = self.turn.now;
        let overdue = slot.under_way().is_some_and(|(deadline, _)| deadline <= now);
        let message = if overdue { format!("timed out: {message}") } else { message.to_owned() };
        match self.job.retry.delay(slot.retries).filter(|_| retry) {
            None => self.finish(position, Ending::Failed, Some(message)),
            Some(delay) => self.rest(position, after(now, delay), |slot| {
                (slot.retries, slot.round) = (slot.retries + 1, slot.round.saturating_add(1));
                (slot.note, slot.doubt, slot.refused) = (note(&message), false, None);
            }),
        }
    }

    fn lose_start(&mut self, position: usize, contact: &Contact) {
        match &contact.unclear_start {
            Some(error) => self.lose(position, error, Loss::Unanswered),
            None => self.lose(position, "the operator stopped during the attempt", Loss::Crash),
        }
    }

    /// The attempt's outcome will never be known.
    fn lose(&mut self, position: usize, why: &str, loss: Loss) {
        let (now, repeatable) = (self.turn.now, self.is_repeatable(position));
        let Some(slot) = self.run.slots.get_mut(&position) else { return };
        (slot.note, slot.refused, slot.doubt) = (note(why), None, loss != Loss::Over);
        let free = matches!(loss, Loss::Over | Loss::Crash)
            && slot.attempts.saturating_sub(slot.retries) <= FREE_REPEATS;
        if !repeatable {
            slot.stage = Stage::Unknown { since: now };
        } else if loss == Loss::OutOfReach {
            slot.stage = Stage::Lingering { since: now };
        } else if free {
            slot.stage = Stage::Resting { until: now };
        } else if let Some(delay) = self.job.retry.delay(slot.retries) {
            slot.retries += 1;
            slot.stage = Stage::Resting { until: after(now, delay) };
        } else if slot.doubt {
            slot.stage = Stage::Lingering { since: now };
        } else {
            self.finish(position, Ending::Failed, Some(why.to_owned()));
        }
    }

    fn linger(&mut self, position: usize, since: Timestamp, why: String) {
        let interrupted = self.interrupted();
        let until = after(interrupted.map_or(since, |at| at.min(since)), self.turn.rules.grace);
        if self.turn.reached(until) {
            let ending = if interrupted.is_some() { Ending::Unknown } else { Ending::Failed };
            return self.finish(position, ending, Some(why));
        }
        let message = format!("the work on {} may still be running: {why}", self.subject(position));
        self.turn.wait(Reason::AttemptOverdue, message, Some(until));
    }

    fn await_person(&mut self, position: usize, since: Timestamp, why: String) {
        let (subject, rules) = (self.subject(position), self.turn.rules);
        let patience = after(since, rules.unknown_timeout);
        let until = self.interrupted().map_or(patience, |at| patience.min(after(at, rules.grace)));
        if self.turn.reached(until) {
            self.stop(Reason::OutcomeUnknown, &format!("nobody settled the outcome on {subject}"));
            return self.finish(position, Ending::Unknown, Some(why));
        }
        let message = format!(
            "the outcome on {subject} is unknown: {why}; find out what happened, then annotate \
             the task with {}={subject}=succeeded, =failed or =retry",
            annotations::RESOLVE
        );
        self.turn.wait(Reason::OutcomeUnknown, message, Some(until));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Loss {
    /// The work is not running any more.
    Over,
    /// The operator stopped during the start, for which the handler is not to blame.
    Crash,
    /// The start ended without a clear answer.
    Unanswered,
    /// The work was last seen running, so a repeat would be a second copy.
    OutOfReach,
}
