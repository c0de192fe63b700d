//! The pace of a sync that keeps failing.

use std::time::Duration;

/// Half a second after the first failure, doubling up to a minute.
pub(crate) fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(250) * (1 << failures.min(8))).min(Duration::from_secs(60))
}
