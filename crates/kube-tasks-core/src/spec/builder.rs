//! Sets a [`Policy`] from Rust, with real durations.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Canary, Concurrency, Policy, Pool, Timeouts, Window, ZonePolicy};
use crate::format::duration;

/// Each method sets the field of its name.
macro_rules! setters {
    ($Struct:ident { $($field:ident: $Type:ty => $convert:expr,)* }) => {
        impl $Struct {$(
            #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
            #[must_use]
            pub fn $field(self, value: $Type) -> Self {
                Self { $field: Some($convert(value)), ..self }
            }
        )*}
    };
}

fn pods(count: u16) -> IntOrString {
    IntOrString::Int(count.into())
}

setters!(Policy {
    not_before: Timestamp => Time,
    concurrency_policy: Concurrency => Into::into,
    priority: i32 => Into::into,
    max_in_flight: u16 => pods,
    zone_policy: ZonePolicy => Into::into,
    shard_label: &str => Into::into,
    pool: Pool => Into::into,
    max_unavailable: u16 => pods,
    settle: Duration => duration,
    stop_after_failures: u32 => Into::into,
    canary: Canary => Into::into,
    pause_between_pods: Duration => duration,
    windows: Vec<Window> => Into::into,
    retries: u32 => Into::into,
    retry_delay: Duration => duration,
    timeouts: Timeouts => Into::into,
    ttl_after_finished: Duration => duration,
    ttl_after_failed: Duration => duration,
});

impl Pool {
    /// The pool of this name, with the default limits.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

setters!(Pool {
    max_running: u32 => Into::into,
    stop_after_failures: u32 => Into::into,
    wave: i32 => Into::into,
});

#[test]
fn any_duration_reaches_the_rules_as_it_was_given() {
    for nanos in [0, 1, 1_500, 250_000_000, 90_000_000_000, 400 * 86_400_000_000_001] {
        let time = Duration::from_nanos(nanos);
        let rules = super::Rules::new(&Policy::default().settle(time)).unwrap();
        assert_eq!(rules.settle, Some(time));
    }
}
