//! Exponential backoff for requests and reconciles that keep failing.

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::time::{after, between};

use super::clock::now;
use crate::Error;

/// How long to wait after each failure in a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delays {
    /// How many failures are retried at once and not reported, because a conflict is routine.
    pub free_failures: u32,
    /// The delay after the next failure. It doubles from there, up to `longest`.
    pub first: Duration,
    pub longest: Duration,
}

impl Delays {
    /// For a single request.
    pub const REQUEST: Self = Self {
        free_failures: 2,
        first: Duration::from_millis(25),
        longest: Duration::from_secs(10),
    };
    /// For a whole reconcile, which makes several.
    pub const RECONCILE: Self = Self {
        free_failures: 0,
        first: Duration::from_millis(250),
        longest: Duration::from_secs(60),
    };

    pub const fn constant(delay: Duration) -> Self {
        Self { free_failures: 0, first: delay, longest: delay }
    }
}

/// Paces one kind of work while it keeps failing. The default has [`Delays::REQUEST`].
#[derive(Debug, educe::Educe)]
#[educe(Default)]
pub(crate) struct Backoff {
    #[educe(Default = Delays::REQUEST)]
    delays: Delays,
    failures: u32,
    last: Option<Failure>,
}

#[derive(Debug)]
struct Failure {
    message: String,
    since: Timestamp,
    retry_at: Timestamp,
}

impl Backoff {
    pub fn new(delays: Delays) -> Self {
        Self { delays, failures: 0, last: None }
    }

    pub fn is_due(&self) -> bool {
        self.remaining().is_zero()
    }

    pub fn is_failing(&self) -> bool {
        self.last.is_some()
    }

    /// When the next try is due, if the last one failed.
    pub fn retry_at(&self) -> Option<Timestamp> {
        self.last.as_ref().map(|last| last.retry_at)
    }

    /// How long it is until the next try is due.
    pub fn remaining(&self) -> Duration {
        self.retry_at().map_or(Duration::ZERO, |at| between(now(), at))
    }

    /// When to set a timer for. A retry that was due before this round `began` needs none.
    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.retry_at().filter(|&at| at >= began)
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.delays);
    }

    /// Starts afresh after a success, and [fails](Self::fail) otherwise.
    pub fn note<T>(&mut self, doing: &str, result: &Result<T, Error>) {
        match result {
            Ok(_) => self.reset(),
            Err(error) => self.fail(doing, error),
        }
    }

    /// Counts a failure and logs it.
    pub fn fail(&mut self, doing: &str, error: &Error) {
        self.count(error);
        match self.last_error() {
            None => tracing::debug!(error = error.to_string(), "cannot {doing}"),
            Some(_) => tracing::warn!(error = error.to_string(), "cannot {doing}"),
        }
    }

    /// Counts a failure that the caller reports itself.
    pub fn count(&mut self, error: &impl ToString) {
        let (Delays { free_failures, first, longest }, now) = (self.delays, now());
        let doublings = self.failures.checked_sub(free_failures);
        let delay = doublings.map_or(Duration::ZERO, |n| (first * (1 << n.min(10))).min(longest));
        let since = self.last.as_ref().map_or(now, |last| last.since);
        self.failures = self.failures.saturating_add(1);
        self.last =
            Some(Failure { message: error.to_string(), since, retry_at: after(now, delay) });
    }

    /// The last error and when the failures began, once the free failures are used up.
    pub fn last_error(&self) -> Option<(&str, Timestamp)> {
        let last = self.last.as_ref().filter(|_| self.failures > self.delays.free_failures)?;
        Some((&last.message, last.since))
    }

    pub fn error(&self) -> Option<String> {
        self.last_error().map(|(message, _)| message.to_owned())
    }
}

#[test]
fn a_retry_that_falls_due_in_the_middle_of_a_round_sets_a_timer_once() {
    let began = now() - Duration::from_secs(2);
    let retry_at = began + Duration::from_secs(1);
    let last = Some(Failure { message: String::new(), since: began, retry_at });
    let backoff = Backoff { failures: 5, last, ..Backoff::default() };
    assert_eq!((backoff.wake(began), backoff.wake(now())), (Some(retry_at), None));
}
