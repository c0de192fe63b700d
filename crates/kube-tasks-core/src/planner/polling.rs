//! Keeping in touch with an attempt that is under way: polls, recovery and cancels.

use std::time::Duration;

use jiff::Timestamp;

use super::Verb;
use super::memory::Contact;
use super::runner::Runner;
use super::unknown_outcome::Loss;
use crate::Reason;
use crate::ledger::Ending;
use crate::time::after;

/// However short the grace, a request to stop gets this long to be answered.
const LAST_WORD: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(10);

/// Polls come quickly at first, and then each time the work has grown a fifth older.
pub(super) fn poll_delay(age: Duration) -> Duration {
    let early = (age + Duration::from_millis(25)).min(Duration::from_millis(150));
    (age / 5).max(early).min(SLOWEST_POLL)
}

impl Runner<'_, '_, '_> {
    /// Polls, recovers, cancels or gives up, as the clocks say.
    pub fn pursue(&mut self, position: usize, contact: &mut Contact) {
        let Some(slot) = self.run.slots.get(&position) else { return };
        let Some((deadline, handle)) = slot.under_way() else { return };
        let (now, name) = (self.planner.now, self.pod(position));
        if let (Some(handle), Some(pods), Some(uid)) = (&handle, self.pods, &slot.pod_uid) {
            if !handle.outlives_pod() && pods.uid(name) != Some(uid) {
                return self.lose(position, "the pod was deleted during the work", Loss::Over);
            }
            if handle.outlives_pod() {
                if self.successor(position) != contact.successor {
                    contact.next_call = now;
                }
                if let Some(at) = pods.by_name.get(name).and_then(|pod| pod.available_at) {
                    self.planner.reached(at);
                }
            }
        }

        let stop_at = self.interrupted().map_or(deadline, |since| since.min(deadline));
        // After a restart the work may have ended long ago, so ask once before judging it.
        if self.planner.reached(stop_at) && contact.informed {
            if !self.wind_down(position, contact, stop_at, handle.is_some()) {
                return;
            }
        } else if let Some(trouble) = &contact.trouble {
            let message = format!("no news of the work on {}: {trouble}", self.subject(position));
            self.planner.wait(Reason::PollFailing, message, Some(deadline));
        } else if let Some(obstacle) = &contact.obstacle {
            let message = format!("the work on {} is stuck: {obstacle}", self.subject(position));
            self.planner.wait(Reason::WorkStuck, message, Some(deadline));
        }
        self.planner.undecided |= !contact.informed;

        if contact.call.is_none() && self.planner.reached(contact.next_call) {
            // A cancel that keeps failing alternates with polls, which may yet see the end.
            let cancel = contact.stopping.is_some()
                && !contact.cancel_delivered
                && contact.last_verb != Some(Verb::Cancel);
            let verb = match handle {
                None => Verb::Recover,
                Some(_) if cancel => Verb::Cancel,
                Some(_) => Verb::Poll,
            };
            self.call(position, verb, contact);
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
        let now = self.planner.now;
        if contact.stopping.is_none() && has_handle {
            // The end is near, so polls become quick again.
            (contact.call, contact.since, contact.next_call) = (None, now, now);
        }
        let asked = *contact.stopping.get_or_insert(now);
        if let Some((_, call)) = contact.call {
            self.planner.memory.interrupt(call);
        }
        let rules = self.planner.rules;
        // The grace may have passed while no operator ran, and the cancel is owed all the same.
        let owed = if has_handle { rules.grace.min(rules.call_timeout) } else { Duration::ZERO };
        let give_up = after(since, rules.grace).max(after(asked, owed.max(LAST_WORD)));
        let interrupted = self.interrupted().is_some();
        let mut why = if interrupted { "was told to stop" } else { "timed out" }.to_owned();
        why.push_str(" and may still be running");
        if let Some(trouble) = contact.trouble.as_ref().or(contact.unclear_start.as_ref()) {
            why = format!("{why}: {trouble}");
        }
        if !self.planner.reached(give_up) {
            if let Some(last_look) = give_up.checked_sub(LAST_WORD).ok().filter(|&at| at > now) {
                contact.next_call = contact.next_call.min(last_look);
            }
            let message = format!("the work on {} {why}", self.subject(position));
            self.planner.wait(Reason::AttemptOverdue, message, Some(give_up));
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
}
