use std::time::Duration;

use crate::RetryPolicy;

/// How an owner's Jobs are run. By default all start at once, none is retried, and a running one
/// is left to finish.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use kube_tasks::RetryPolicy;
/// use kube_tasks::jobs::{JobPolicy, OnChange};
///
/// let policy = JobPolicy::new()
///     .max_in_flight(2)
///     .one_zone_at_a_time()
///     .retry(RetryPolicy::default())
///     .on_change(OnChange::Replace);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, educe::Educe)]
#[educe(Default)]
#[must_use]
pub struct JobPolicy {
    #[educe(Default = usize::MAX)]
    pub(super) max_in_flight: usize,
    pub(super) one_zone: bool,
    #[educe(Default = RetryPolicy::never())]
    pub(super) retry: RetryPolicy,
    pub(super) on_change: OnChange,
    pub(super) start_timeout: Option<Duration>,
    #[educe(Default = 256)]
    pub(super) remember: usize,
}

/// What becomes of a running Job when a field that Kubernetes holds immutable should change, or
/// when its name gets a new key. A finished Job is never run again for a change under its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnChange {
    /// It runs to its end, and under the same key its mutable fields still follow. A new key starts
    /// afterwards, or in its place if it is suspended.
    #[default]
    LetFinish,
    /// It is deleted, and created anew once its pods are gone.
    Replace,
    /// It runs on untouched, and the change is reported as an error. A new key starts afterwards.
    Reject,
}

impl JobPolicy {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most so many Jobs at once. A Job keeps its place until its last pod has stopped.
    pub fn max_in_flight(self, max_in_flight: usize) -> Self {
        Self { max_in_flight, ..self }
    }

    /// Starts no Job while one of another zone runs. Zones go in alphabetical order.
    pub fn one_zone_at_a_time(self) -> Self {
        Self { one_zone: true, ..self }
    }

    /// Creates a failed Job anew, and a lost one if it is repeatable.
    pub fn retry(self, policy: impl Into<RetryPolicy>) -> Self {
        Self { retry: policy.into(), ..self }
    }

    /// What to do when a running Job cannot be made to match.
    pub fn on_change(self, on_change: OnChange) -> Self {
        Self { on_change, ..self }
    }

    /// Fails and deletes a Job when none of its pods runs and one has been unable to start for so
    /// long: refused, unschedulable or without its image.
    pub fn start_timeout(self, timeout: Duration) -> Self {
        Self { start_timeout: Some(timeout), ..self }
    }

    /// Keeps the results of so many runs that are no longer desired, 256 by default, so that they
    /// do not run again if they come back. With 0, a key that comes back is a new run.
    pub fn remember(self, remember: usize) -> Self {
        Self { remember, ..self }
    }
}
