use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, Serialize};

/// Delays beyond this many repeat the last one.
const KEPT_DELAYS: usize = 16;
/// A backoff that yields more delays than this counts as endless.
const COUNTED_DELAYS: usize = 10_000;

/// How often a failed attempt is tried again, and with what backoff.
///
/// The default is three retries, after 1, 2 and 4 seconds. A policy is stored with the plan, so a
/// restart of the operator neither resets nor shortens it.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use kube_tasks::{RetryPolicy, backon};
///
/// let policy = RetryPolicy::new(backon::ConstantBuilder::new().with_max_times(2));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryPolicy {
    retries: u32,
    delays_ms: Vec<u32>,
}

impl RetryPolicy {
    /// Takes the count and the first 16 delays of any policy of backon 1, which is re-exported as
    /// `kube_tasks::backon`. Later retries repeat the 16th.
    pub fn new(backoff: impl BackoffBuilder) -> Self {
        let mut delays = backoff.build();
        let delays_ms: Vec<u32> = (delays.by_ref().take(KEPT_DELAYS))
            .map(|delay| u32::try_from(delay.as_millis()).unwrap_or(u32::MAX))
            .collect();
        let rest =
            if delays_ms.len() < KEPT_DELAYS { 0 } else { delays.take(COUNTED_DELAYS).count() };
        let retries = match rest {
            COUNTED_DELAYS => u32::MAX,
            rest => u32::try_from(delays_ms.len() + rest).unwrap_or(u32::MAX),
        };
        Self { retries, delays_ms }
    }

    /// The first failure is final.
    pub fn never() -> Self {
        Self { retries: 0, delays_ms: Vec::new() }
    }

    /// Retries after `first`, then after twice as long each time, up to five minutes.
    pub fn exponential(retries: u32, first: Duration) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(first.max(Duration::from_secs(300)))
            .with_max_times(KEPT_DELAYS);
        let mut policy = Self::new(backoff).with_retries(retries);
        policy.delays_ms.dedup();
        policy
    }

    /// The same delays with another number of retries.
    #[must_use]
    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The number of attempts after the first.
    pub(crate) fn retries(&self) -> u32 {
        self.retries
    }

    /// The delay before the next attempt when `spent` retries are used up, if one is left.
    pub(crate) fn delay(&self, spent: u32) -> Option<Duration> {
        let millis = self.delays_ms.get(spent as usize).or(self.delays_ms.last());
        (spent < self.retries)
            .then(|| Duration::from_millis(millis.map_or(1000, |&millis| millis.into())))
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self::exponential(3, Duration::from_secs(1))
    }
}

/// Keeps the intervals, the multiplier and the cap of a policy of backoff 0.4. `max_elapsed_time`
/// bounds the sum of the delays, and the randomisation factor is dropped.
#[cfg(feature = "backoff")]
impl From<backoff::ExponentialBackoff> for RetryPolicy {
    fn from(backoff: backoff::ExponentialBackoff) -> Self {
        Self::new(
            ExponentialBuilder::new()
                .with_min_delay(backoff.initial_interval)
                .with_factor(backoff.multiplier as f32)
                .with_max_delay(backoff.max_interval)
                .with_total_delay(backoff.max_elapsed_time)
                .without_max_times(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(policy: &RetryPolicy) -> Vec<u64> {
        (0..20).map_while(|spent| policy.delay(spent)).map(|delay| delay.as_secs()).collect()
    }

    #[test]
    fn delays_double_up_to_the_cap() {
        assert_eq!(seconds(&RetryPolicy::default()), [1, 2, 4]);
        let slow = RetryPolicy::exponential(5, Duration::from_secs(100));
        assert_eq!(seconds(&slow), [100, 200, 300, 300, 300]);
        assert_eq!(
            seconds(&RetryPolicy::new(backon::ConstantBuilder::new().with_max_times(2))),
            [1, 1]
        );
        assert_eq!(RetryPolicy::never().delay(0), None);
    }

    #[test]
    fn an_endless_backoff_never_runs_out() {
        let policy = RetryPolicy::new(ExponentialBuilder::new().without_max_times());
        assert_eq!(policy.delay(1_000_000), Some(Duration::from_secs(60)));
    }

    #[cfg(feature = "backoff")]
    #[test]
    fn a_backoff_crate_policy_keeps_its_intervals_and_its_total() {
        let backoff = backoff::ExponentialBackoffBuilder::new()
            .with_initial_interval(Duration::from_secs(2))
            .with_multiplier(3.0)
            .with_max_interval(Duration::from_secs(20))
            .with_max_elapsed_time(Some(Duration::from_secs(70)))
            .build();
        assert_eq!(seconds(&backoff.into()), [2, 6, 18, 20, 20]);
    }
}
