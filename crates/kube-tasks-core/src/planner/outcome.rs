//! What a clear answer does to a slot, and to the record of the run.

use std::time::Duration;

use jiff::Timestamp;

use super::runner::Runner;
use crate::ledger::{Ending, Note, Part, Slot, Stage};
use crate::time::{after, between};
use crate::{Reason, format, limits};

impl Runner<'_, '_, '_> {
    /// Moves on to the next step of the sequence, if there is one.
    pub fn complete_step(&mut self, position: usize, note: Option<String>) {
        let steps = if self.run.part == Part::Work { self.job.repeatable.len() } else { 1 };
        match self.run.slots.get_mut(&position) {
            Some(slot) if slot.step + 1 < steps => {
                *slot =
                    Slot { step: slot.step + 1, since: slot.since, ..Slot::new(self.planner.now) };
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
    pub fn take_back(&mut self, position: usize) {
        self.rest(position, self.planner.now, |slot| {
            slot.attempts = slot.attempts.saturating_sub(1)
        });
    }

    pub fn refuse(&mut self, position: usize, why: &str) {
        let now = self.planner.now;
        let since = self.run.slots.get(&position).and_then(|slot| slot.refused).unwrap_or(now);
        if let Some(timeout) = self.planner.rules.gate_timeout
            && between(since, now) >= timeout
        {
            let why = format!("refused for more than {}: {why}", format::duration(timeout));
            self.stop(Reason::GateTimeout, &format!("{} was {why}", self.subject(position)));
            // A stop releases neither a sequence that has begun nor the after hook.
            if self.step(position) > 0 || self.run.part == Part::After {
                return self.finish(position, Ending::Failed, Some(why));
            }
        }
        // Each try costs two writes, so they come more slowly than polls.
        let delay =
            (between(since, now) / 2).clamp(Duration::from_millis(500), Duration::from_secs(30));
        self.rest(position, after(now, delay), |slot| {
            slot.attempts = slot.attempts.saturating_sub(1);
            slot.refused = Some(since);
            slot.set_note(why);
        });
    }

    /// The delay before the next attempt at `position`, if it may have one.
    pub fn retry_delay(&self, position: usize) -> Option<Duration> {
        self.job.retry.delay(self.run.slots.get(&position)?.retries).or_else(|| self.hook_delay())
    }

    pub fn fail(&mut self, position: usize, message: &str, retry: bool) {
        let Some(slot) = self.run.slots.get(&position) else { return };
        let now = self.planner.now;
        let overdue = slot.under_way().is_some_and(|(deadline, _)| deadline <= now);
        let message = if overdue { format!("timed out: {message}") } else { message.to_owned() };
        match self.retry_delay(position).filter(|_| retry) {
            None => self.finish(position, Ending::Failed, Some(message)),
            Some(delay) => self.rest(position, after(now, delay), |slot| {
                (slot.retries, slot.round) =
                    (slot.retries.saturating_add(1), slot.round.saturating_add(1));
                (slot.doubt, slot.refused) = (false, None);
                slot.set_note(&message);
            }),
        }
    }

    /// The start was not found, but may yet arrive. The key lets its receiver see the repeat.
    pub fn retry_under_same_key(&mut self, position: usize, message: &str) {
        let round = self.run.slots.get(&position).map_or(0, |slot| slot.round);
        self.fail(position, message, true);
        self.run.slots.entry(position).and_modify(|slot| slot.round = round);
    }

    /// Frees the slot at `position` for good.
    pub fn finish(&mut self, position: usize, ending: Ending, note: Option<String>) {
        let slot = self.run.slots.remove(&position);
        self.run.awaited.remove(&position);
        self.planner.memory.contacts.remove(&position);
        match self.run.part {
            Part::Work => self.record(position, ending, slot, note),
            Part::Before | Part::After => self.finish_hook(ending, &note.unwrap_or_default()),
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
            self.run.last_end = Some(self.planner.now);
        }
        let Some(text) = note.map(|note| format::fit(&note, limits::NOTE_BYTES)) else { return };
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
        self.planner.notice(is_bad(ending), format!("Pod{ending:?}"), message, Some(subject));
        self.run.notes.push(Note { job, pod: position, ending, attempts, text });
    }
}
