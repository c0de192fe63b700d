//! Keeping in touch with an attempt that is under way: polls, recovery and cancels.

use std::time::Duration;

use jiff::Timestamp;

use super::state::{Context, Loss, Signal};
use crate::planner::call::{Report, Verb};
use crate::planner::memory::Contact;
use crate::time::{after, between};

/// However short the grace, a request to stop gets this long to be answered.
const LAST_WORD: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(10);

/// Polls come quickly at first, and then each time the work has grown a fifth older.
fn poll_delay(age: Duration) -> Duration {
    let early = (age + Duration::from_millis(25)).min(Duration::from_millis(150));
    (age / 5).max(early).min(SLOWEST_POLL)
}

/// Takes in the reply to a call, and returns what it means for the slot.
pub(super) fn hear(
    contact: &mut Contact,
    verb: Verb,
    report: Report,
    cx: &Context<'_>,
) -> Option<Signal> {
    contact.call = None;
    contact.informed = true;
    contact.last_error = None;
    contact.next_call = after(cx.now, poll_delay(between(contact.since, cx.now)));
    if verb == Verb::Start {
        contact.since = cx.now;
        contact.next_call = cx.now;
    }
    if matches!(report, Report::Running(_) | Report::Stuck(..)) {
        contact.seen_running = Some(cx.now);
    }
    contact.obstacle = if let Report::Stuck(_, why) = &report { Some(why.clone()) } else { None };
    Some(match (report, verb) {
        (Report::Succeeded, _) => Signal::Succeeded,
        (Report::Skipped(why), _) => Signal::Skipped(why),
        (Report::Running(handle) | Report::Stuck(handle, _), _) => {
            contact.cancel_delivered |= verb == Verb::Cancel;
            Signal::Running(handle)
        }
        (Report::Failed { retry: true, .. }, _)
            if contact.suspending && contact.stopping.is_none() =>
        {
            Signal::Suspended
        }
        (Report::Failed { message, retry }, _) => Signal::Failed { message, retry },
        (Report::GaveUp(why), _) => Signal::GaveUp(why),
        (Report::NotCalled, _) => Signal::NotCalled,
        (Report::NotStarted(_), Verb::Recover) => {
            contact.unclear_start.clone().map_or(Signal::NotCalled, Signal::NotFound)
        }
        (Report::NotStarted(why), _) => Signal::Refused(why),
        (Report::Lost(_), Verb::Recover) => lost_start(contact),
        (Report::Unclear(_), Verb::Recover) if cx.repeatable => lost_start(contact),
        (Report::Lost(why), _) => Signal::Lost(why, Loss::Over),
        (Report::TimedOut(error), _) => {
            contact.unclear_start = Some(error);
            contact.timed_out = true;
            return None;
        }
        (Report::Unclear(error), _) => {
            if verb == Verb::Start {
                contact.unclear_start = Some(error);
            } else {
                contact.last_error = Some(error);
            }
            return None;
        }
    })
}

fn lost_start(contact: &Contact) -> Signal {
    match contact.unclear_start.clone() {
        Some(error) if contact.timed_out => Signal::Lost(error, Loss::TimedOut),
        Some(error) => Signal::Lost(error, Loss::Unanswered),
        None => Signal::Lost("the operator stopped during the attempt".to_owned(), Loss::Crash),
    }
}

/// Has the attempt asked to stop from now on. Returns when it is given up, and what to say of it.
/// Until `patience`, the grace begins anew whenever the work is seen to run.
pub(super) fn wind_down(
    contact: &mut Contact,
    since: Timestamp,
    patience: Option<Timestamp>,
    cx: &Context<'_>,
) -> (Timestamp, String) {
    let (now, policy) = (cx.now, cx.policy);
    if contact.stopping.is_none() && contact.has_handle {
        // The end is near, so polls become quick again.
        contact.call = None;
        contact.since = now;
        contact.next_call = now;
    }
    let asked = *contact.stopping.get_or_insert(now);
    // The grace may have passed while no operator ran, and the cancel is owed all the same.
    let owed =
        if contact.has_handle { policy.grace.min(policy.call_timeout) } else { Duration::ZERO };
    let is_open = contact.call.is_some_and(|(verb, _)| verb == Verb::Start);
    let seen = if is_open { patience } else { contact.seen_running.min(patience) };
    let since = since.max(seen.unwrap_or(since));
    let give_up = after(since, policy.grace).max(after(asked, owed.max(LAST_WORD)));
    if let Some(last_look) = give_up.checked_sub(LAST_WORD).ok().filter(|&at| at > now) {
        contact.next_call = contact.next_call.min(last_look);
    }
    // Only work with a handle gets a cancel. Nothing can tell a command in a container to stop.
    let how = match cx.interrupted {
        Some(_) if contact.cancel_delivered => "was told to stop",
        Some(_) => "has not ended with its task",
        None => "timed out",
    };
    let error = contact.last_error.as_ref().or(contact.unclear_start.as_ref());
    let error = error.map(|error| format!(": {error}")).unwrap_or_default();
    (give_up, format!("{how} and may still be running{error}"))
}

pub(super) fn next_verb(contact: &Contact) -> Verb {
    // A cancel that keeps failing alternates with polls, which may yet see the end.
    let cancel = contact.stopping.is_some()
        && !contact.cancel_delivered
        && contact.last_verb != Some(Verb::Cancel);
    match (contact.has_handle, cancel) {
        (false, _) => Verb::Recover,
        (true, true) => Verb::Cancel,
        (true, false) => Verb::Poll,
    }
}
