use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::time::after;

use super::now;
use crate::Error;

/// Failures that are tried again at once and not shown: a conflict is routine.
const FREE_FAILURES: u32 = 2;

/// Paces one kind of request while it keeps failing.
#[derive(Debug, Default)]
pub(super) struct Backoff {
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
    pub fn is_due(&self) -> bool {
        self.last.as_ref().is_none_or(|last| last.retry_at <= now())
    }

    pub fn is_failing(&self) -> bool {
        self.last.is_some()
    }

    /// When to try again, unless that was due already when the round `began`, and so had its chance.
    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.last.as_ref().map(|last| last.retry_at).filter(|&at| at >= began)
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn fail(&mut self, doing: &str, error: &Error) {
        self.failures = self.failures.saturating_add(1);
        let delay = match self.failures.checked_sub(FREE_FAILURES + 1) {
            None => {
                tracing::debug!(%error, "cannot {doing}");
                Duration::ZERO
            }
            Some(doublings) => {
                tracing::warn!(%error, "cannot {doing}");
                (Duration::from_millis(25) * (1 << doublings.min(10))).min(Duration::from_secs(10))
            }
        };
        let since = self.last.as_ref().map_or_else(now, |last| last.since);
        let retry_at = after(now(), delay);
        self.last = Some(Failure { message: error.to_string(), since, retry_at });
    }

    /// The error and when the trouble began, once it is worth showing.
    pub fn trouble(&self) -> Option<(&str, Timestamp)> {
        let last = self.last.as_ref().filter(|_| self.failures > FREE_FAILURES)?;
        Some((&last.message, last.since))
    }

    pub fn error(&self) -> Option<String> {
        self.trouble().map(|(message, _)| message.to_owned())
    }
}

#[test]
fn a_retry_that_falls_due_in_the_middle_of_a_round_sets_a_timer_once() {
    let began = now() - Duration::from_secs(2);
    let retry_at = began + Duration::from_secs(1);
    let last = Some(Failure { message: String::new(), since: began, retry_at });
    let backoff = Backoff { failures: 5, last };
    assert_eq!((backoff.wake(began), backoff.wake(now())), (Some(retry_at), None));
}
