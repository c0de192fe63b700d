//! The wall clock, as records hold it.

use std::time::Duration;

use jiff::Timestamp;

/// The wall clock may jump, so no timer for a time of day runs longer.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_mins(1);

/// The time, to the millisecond, which keeps ledgers short.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// Sleeps until `time`, but for at most [`LONGEST_SLEEP`].
pub(crate) async fn sleep_towards(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    tokio::time::sleep(kube_tasks_core::time::between(now(), time).min(LONGEST_SLEEP)).await;
}
