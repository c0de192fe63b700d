//! The next step of one delivery.

use std::time::Duration;

use backon::ExponentialBuilder;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;

use super::{Answer, Completion, Delivery, Earlier, Ending, FINALIZER, REDELIVER, State, Verdict};
use crate::RetryPolicy;
use crate::format::fit;
use crate::time::after;

/// The pods of a deleted Job run on for as long as it is held.
const HOLD_OF_UNFINISHED: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Rules {
    pub retry: RetryPolicy,
    pub timeout: Duration,
    /// For how long an undelivered completion holds up a deletion.
    pub hold: Duration,
    pub delete_after: Option<Duration>,
}

impl Default for Rules {
    /// Ten attempts that are quick after a hiccup, and yet outlast an outage of an hour.
    fn default() -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_secs(1))
            .with_factor(3.0)
            .with_max_delay(Duration::from_mins(30))
            .with_max_times(9);
        Self {
            retry: RetryPolicy::new(backoff),
            timeout: Duration::from_secs(30),
            hold: Duration::from_mins(10),
            delete_after: None,
        }
    }
}

#[derive(Debug)]
pub struct Facts<'a> {
    pub now: Timestamp,
    pub job: &'a Job,
    pub stored: Option<&'a Delivery>,
    /// These two count only until a completion is stored.
    pub ending: Ending,
    pub earlier: Earlier,
    pub answer: Option<&'a Answer>,
}

/// A write counts only if the Job is still as it was in the facts.
#[derive(Debug, PartialEq, Eq)]
pub enum DeliveryAction {
    Store(Delivery),
    /// Store this, and only then make an attempt. So a stale Job sends nothing.
    Send(Delivery),
    Delete,
    /// Until this time, or until something changes.
    Wait(Option<Timestamp>),
}

pub fn decide(rules: &Rules, facts: Facts<'_>) -> DeliveryAction {
    let Facts { now, job, stored, ending, earlier, answer } = facts;
    let metadata = &job.metadata;
    let ttl = job.spec.as_ref().and_then(|spec| spec.ttl_seconds_after_finished);
    let fresh =
        Delivery { job: metadata.uid.clone().unwrap_or_default(), ttl, ..Default::default() };
    let mut next = stored.unwrap_or(&fresh).clone();
    let mut wake = None;

    match ending {
        _ if next.completion.is_some() => {}
        Ending::Open(recheck) => wake = recheck,
        Ending::Ended(completion) => {
            next.completion = Some(completion);
            next.attempts = earlier.attempts;
            if earlier.delivered {
                next.state = State::Delivered;
            }
        }
    }
    if let Some(answer) = answer {
        take_answer(rules, &mut next, answer);
    }
    let is_asked_again = metadata.annotations.as_ref().is_some_and(|it| it.contains_key(REDELIVER));
    if is_asked_again {
        next = Delivery { completion: next.completion, ttl: ttl.or(next.ttl), ..fresh };
    }

    // The hold counts from here, so that an operator's downtime does not use it up.
    if next.state == State::Pending && metadata.deletion_timestamp.is_some() {
        next.deletion_seen_at.get_or_insert(now);
    }
    if let (State::Pending, Some(completion)) = (next.state, &next.completion) {
        match next_attempt(rules, &next, release_time(rules, &next, completion)) {
            None => next.state = State::GivenUp,
            Some(due) if due <= now => {
                return DeliveryAction::Send(begin_attempt(rules, next, now));
            }
            Some(due) => wake = Some(due),
        }
    }
    if next.state == State::Delivered {
        next.ttl = None;
    }
    let is_held = metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER);
    if stored != Some(&next) || is_asked_again || is_held && next.state != State::Pending {
        return DeliveryAction::Store(next);
    }
    match expiry(rules, job, &next) {
        Some(expiry) if expiry <= now => DeliveryAction::Delete,
        expiry => DeliveryAction::Wait(expiry.or(wake)),
    }
}

fn take_answer(rules: &Rules, delivery: &mut Delivery, answer: &Answer) {
    // Otherwise it is stored already, or belongs to an attempt that has been superseded.
    if !delivery.in_flight || delivery.attempted_at != answer.attempted_at {
        return;
    }
    let (state, error, delay) = match &answer.verdict {
        Verdict::Acknowledged => (State::Delivered, None, None),
        Verdict::Failed(why) => (State::Pending, Some(why), rules.retry.delay(delivery.attempts)),
        Verdict::Hopeless(why) => (State::GivenUp, Some(why), None),
    };
    delivery.state = state;
    delivery.error = error.map(|why| fit(why, 768));
    delivery.not_before = delay.map(|delay| after(answer.ended_at, delay));
    delivery.attempts = delivery.attempts.saturating_add(1);
    delivery.in_flight = false;
}

/// When the next attempt is due, if there is to be one. The last is made at `release`.
fn next_attempt(
    rules: &Rules,
    delivery: &Delivery,
    release: Option<Timestamp>,
) -> Option<Timestamp> {
    if delivery.attempts > rules.retry.retries() {
        return None;
    }
    let due = delivery.not_before.unwrap_or(Timestamp::MIN);
    match (release, delivery.attempted_at) {
        (None, _) => Some(due),
        (Some(release), Some(began)) if delivery.in_flight => {
            Some(due.min(release.max(after(began, rules.timeout))))
        }
        (Some(release), Some(began)) if began >= release => None,
        (Some(release), _) => Some(due.min(release)),
    }
}

/// Sets the next attempt's time already, so that after a crash it neither overlaps this one nor
/// comes early.
fn begin_attempt(rules: &Rules, delivery: Delivery, now: Timestamp) -> Delivery {
    let pause = rules.retry.delay(delivery.attempts).unwrap_or_default().max(rules.timeout);
    let not_before = Some(after(now, pause));
    Delivery { attempted_at: Some(now), in_flight: true, not_before, ..delivery }
}

fn release_time(rules: &Rules, delivery: &Delivery, completion: &Completion) -> Option<Timestamp> {
    let is_unfinished = completion.reason == Completion::JOB_DELETED;
    let hold = if is_unfinished { rules.hold.min(HOLD_OF_UNFINISHED) } else { rules.hold };
    Some(after(delivery.deletion_seen_at?, hold))
}

/// When to delete the Job. An owner might make it again, so its Jobs are left to it.
fn expiry(rules: &Rules, job: &Job, delivery: &Delivery) -> Option<Timestamp> {
    let has_owner = job.metadata.owner_references.as_ref().is_some_and(|it| !it.is_empty());
    if delivery.state != State::Delivered || has_owner || job.metadata.deletion_timestamp.is_some()
    {
        return None;
    }
    Some(after(delivery.completion.as_ref()?.finished_at, rules.delete_after?))
}
