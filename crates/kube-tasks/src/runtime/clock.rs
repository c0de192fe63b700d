//! The wall clock, as records hold it.

use jiff::Timestamp;

/// The time, to the millisecond, which keeps ledgers short.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
