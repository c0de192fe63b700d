//! The wall clock, as records hold it.

use std::time::Duration;

use jiff::Timestamp;

/// The time, to the millisecond, which keeps ledgers short.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// Sleeps until `time`, but not for long, since the wall clock may jump.
pub(crate) async fn sleep_towards(time: Option<Timestamp>) {
    match time {
        Some(time) => {
            let wait = kube_tasks_core::time::between(now(), time);
            tokio::time::sleep(wait.min(Duration::from_mins(1))).await;
        }
        None => std::future::pending().await,
    }
}
