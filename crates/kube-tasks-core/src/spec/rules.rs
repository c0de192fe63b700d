use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::window::Windows;
use super::{Concurrency, Invalid, Policy, ZonePolicy};
use crate::pool::Terms;
use crate::time::{after, parse_duration};
use crate::{RetryPolicy, grammar, limits};

/// Stands for no limit where the engine needs a time.
const DECADE: Duration = Duration::from_hours(10 * 365 * 24);

/// A [`Policy`] that is known to be valid, with its defaults filled in.
#[derive(Clone, Debug, educe::Educe)]
#[educe(Default)]
pub struct Rules {
    pub not_before: Option<Timestamp>,
    pub after: Vec<String>,
    #[educe(Default = true)]
    pub exclusive: bool,
    pub priority: i32,
    #[educe(Default = Amount::Count(1))]
    pub max_in_flight: Amount,
    #[educe(Default = true)]
    pub one_zone: bool,
    pub zone_label: Option<String>,
    pub shard_label: Option<String>,
    pub pool: Option<Terms>,
    #[educe(Default = Amount::Count(1))]
    pub max_unavailable: Amount,
    pub settle: Option<Duration>,
    #[educe(Default = Some(1))]
    pub stop_after_failures: Option<usize>,
    /// That is only the default.
    #[educe(Default = true)]
    pub stops_by_default: bool,
    pub canary_pods: usize,
    pub soak: Duration,
    pub canary_approval: bool,
    pub pause_between_pods: Duration,
    pub(crate) windows: Windows,
    retries: Option<u32>,
    retry_delay: Option<Duration>,
    #[educe(Default = Duration::from_secs(30))]
    pub call_timeout: Duration,
    pub attempt_timeout: Option<Duration>,
    #[educe(Default = Duration::from_mins(1))]
    pub grace: Duration,
    pub task_timeout: Option<Duration>,
    #[educe(Default = Duration::from_mins(5))]
    pub target_timeout: Duration,
    #[educe(Default = Duration::from_mins(10))]
    pub pod_timeout: Duration,
    /// The same for read-only work, which is for looking at a cluster that lacks pods.
    #[educe(Default = Duration::from_secs(10))]
    pub(crate) query_pod_timeout: Duration,
    pub gate_timeout: Option<Duration>,
    #[educe(Default = Duration::from_hours(24))]
    pub unknown_timeout: Duration,
    #[educe(Default = Duration::from_mins(5))]
    pub hook_timeout: Duration,
    #[educe(Default = Duration::from_mins(5))]
    pub cleanup_timeout: Duration,
    pub approval_timeout: Option<Duration>,
    pub owned_by_target: bool,
    ttl_after_success: Option<Duration>,
    ttl_after_failure: Option<Duration>,
    pub dry_run: bool,
}

impl Rules {
    /// Checks every field of `policy`.
    pub fn new(policy: &Policy) -> Result<Self, Invalid> {
        let default = Self::default();
        let timeouts = policy.timeouts.clone().unwrap_or_default();
        let canary = policy.canary.clone().unwrap_or_default();
        if canary.pods == Some(0) {
            return Err(Invalid::new("canary.pods", "must be at least 1"));
        }
        let after_success = ttl("ttlAfterFinished", &policy.ttl_after_finished)?;
        Ok(Self {
            not_before: policy.not_before.as_ref().map(|time| time.0),
            after: task_names(policy.after.as_deref().unwrap_or_default())?,
            exclusive: policy.concurrency_policy != Some(Concurrency::Allow),
            priority: policy.priority.unwrap_or(default.priority),
            max_in_flight: Amount::new("maxInFlight", &policy.max_in_flight)?,
            one_zone: policy.zone_policy != Some(ZonePolicy::Across),
            zone_label: policy.zone_label.clone(),
            shard_label: policy.shard_label.as_deref().map(shard_label).transpose()?,
            pool: policy.pool.as_ref().map(Terms::new).transpose()?,
            max_unavailable: Amount::new("maxUnavailable", &policy.max_unavailable)?,
            settle: duration("settle", &policy.settle)?,
            stops_by_default: policy.stop_after_failures.is_none(),
            stop_after_failures: match policy.stop_after_failures {
                None => default.stop_after_failures,
                Some(0) => None,
                Some(failures) => Some(failures as usize),
            },
            canary_pods: policy.canary.as_ref().map_or(0, |_| canary.pods.unwrap_or(1) as usize),
            soak: duration("canary.soak", &canary.soak)?.unwrap_or_default(),
            canary_approval: canary.approval == Some(true),
            pause_between_pods: duration("pauseBetweenPods", &policy.pause_between_pods)?
                .unwrap_or_default(),
            windows: Windows::new(policy.windows.as_deref())?,
            retries: policy.retries,
            retry_delay: duration("retryDelay", &policy.retry_delay)?,
            call_timeout: limit("timeouts.call", &timeouts.call)?.unwrap_or(default.call_timeout),
            attempt_timeout: limit("timeouts.attempt", &timeouts.attempt)?,
            grace: duration("timeouts.grace", &timeouts.grace)?.unwrap_or(default.grace),
            task_timeout: limit("timeouts.task", &timeouts.task)?.filter(|&it| it != DECADE),
            target_timeout: limit("timeouts.target", &timeouts.target)?
                .unwrap_or(default.target_timeout),
            pod_timeout: limit("timeouts.pod", &timeouts.pod)?.unwrap_or(default.pod_timeout),
            query_pod_timeout: limit("timeouts.pod", &timeouts.pod)?
                .unwrap_or(default.query_pod_timeout),
            gate_timeout: limit("timeouts.gate", &timeouts.gate)?.filter(|&it| it != DECADE),
            unknown_timeout: duration("timeouts.unknown", &timeouts.unknown)?
                .unwrap_or(default.unknown_timeout),
            hook_timeout: duration("timeouts.hook", &timeouts.hook)?
                .unwrap_or(default.hook_timeout),
            cleanup_timeout: duration("timeouts.cleanup", &timeouts.cleanup)?
                .unwrap_or(default.cleanup_timeout),
            approval_timeout: limit("timeouts.approval", &timeouts.approval)?
                .filter(|&it| it != DECADE),
            owned_by_target: policy.owned_by_target.unwrap_or(default.owned_by_target),
            ttl_after_success: after_success,
            ttl_after_failure: match policy.ttl_after_failed {
                Some(_) => ttl("ttlAfterFailed", &policy.ttl_after_failed)?,
                None => after_success,
            },
            dry_run: policy.dry_run.unwrap_or(default.dry_run),
        })
    }

    /// Rules that never give up on anything.
    pub(crate) fn patient() -> Self {
        Self {
            stop_after_failures: None,
            grace: Duration::MAX,
            pod_timeout: Duration::MAX,
            query_pod_timeout: Duration::MAX,
            unknown_timeout: Duration::MAX,
            cleanup_timeout: Duration::MAX,
            ..Self::default()
        }
    }

    /// The command's retry policy, as far as the task does not override it.
    pub fn retry(&self, command: RetryPolicy) -> RetryPolicy {
        let retries = self.retries.unwrap_or(command.retries());
        match self.retry_delay {
            Some(first) => RetryPolicy::exponential(retries, first),
            None => command.with_retries(retries),
        }
    }

    /// When a task that ended at `ended` is to be deleted.
    pub fn expiry(&self, ended: Timestamp, succeeded: bool) -> Option<Timestamp> {
        let ttl = if succeeded { self.ttl_after_success } else { self.ttl_after_failure };
        ttl.map(|ttl| after(ended, ttl))
    }
}

pub(crate) fn shard_label(text: &str) -> Result<String, Invalid> {
    let (key, plain) = (text.trim(), |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let longest = limits::NAME_BYTES + 1 + limits::LABEL_BYTES;
    if key.is_empty() || key.len() > longest || !key.chars().all(plain) {
        return Err(Invalid::new("shardLabel", format!("{text:?} is not the key of a label")));
    }
    Ok(key.to_owned())
}

/// A name that no task can have would be waited for without end.
fn task_names(names: &[String]) -> Result<Vec<String>, Invalid> {
    if names.len() > limits::PREREQUISITES {
        let problem = format!("it may name {} tasks", limits::PREREQUISITES);
        return Err(Invalid::new("after", problem));
    }
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let check = |(index, name): (usize, &String)| match name.trim() {
        name if (1..=limits::NAME_BYTES).contains(&name.len()) && name.chars().all(plain) => {
            Ok(name.to_owned())
        }
        _ => {
            let problem =
                format!("{name:?} is not a task's name; leave out its kind and namespace");
            Err(Invalid::new(format!("after[{index}]"), problem))
        }
    };
    names.iter().enumerate().map(check).collect()
}

fn duration(field: &str, text: &Option<String>) -> Result<Option<Duration>, Invalid> {
    text.as_deref().map(parse_duration).transpose().map_err(|problem| Invalid::new(field, problem))
}

/// For a wait that would fail every task if it had no time at all. As in kubectl, 0 lifts the limit.
fn limit(field: &str, text: &Option<String>) -> Result<Option<Duration>, Invalid> {
    Ok(duration(field, text)?.map(|limit| if limit.is_zero() { DECADE } else { limit }))
}

fn ttl(field: &str, text: &Option<String>) -> Result<Option<Duration>, Invalid> {
    let checked = text.as_deref().map(|text| grammar::TTL.check(text)).transpose();
    let checked = checked.map_err(|problem| Invalid::new(field, problem))?;
    duration(field, &checked.filter(|it| !it.eq_ignore_ascii_case("never")).map(str::to_owned))
}

/// A number of pods, absolute or as a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    fn new(field: &str, value: &Option<IntOrString>) -> Result<Self, Invalid> {
        let text = match value {
            None => return Ok(Self::Count(1)),
            Some(IntOrString::Int(count)) => count.to_string(),
            Some(IntOrString::String(text)) => text.clone(),
        };
        let text = grammar::AMOUNT.check(&text).map_err(|problem| Invalid::new(field, problem))?;
        let number = |text: &str| text.trim().parse().unwrap_or(usize::MAX);
        Ok(text.strip_suffix('%').map_or(Self::Count(number(text)), |it| Self::Percent(number(it))))
    }

    /// Rounds down, since this is a limit, but never to a limit that stalls.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(share) => (total * share / 100).max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rules(policy: Value) -> Result<Rules, Invalid> {
        Rules::new(&serde_json::from_value(policy).unwrap())
    }

    #[test]
    fn bad_values_name_their_field() {
        let window = |start, zone| json!([{"start": start, "end": "04:00", "timeZone": zone}]);
        for (policy, field) in [
            (json!({"maxInFlight": 0}), "maxInFlight"),
            (json!({"maxInFlight": "150%"}), "maxInFlight"),
            (json!({"maxUnavailable": "half"}), "maxUnavailable"),
            (json!({"pauseBetweenPods": "10"}), "pauseBetweenPods"),
            (json!({"canary": {"pods": 0}}), "canary.pods"),
            (json!({"canary": {"soak": "-1m"}}), "canary.soak"),
            (json!({"timeouts": {"call": "5"}}), "timeouts.call"),
            (json!({"after": ["a", "podtask/b"]}), "after[1]"),
            (json!({"ttlAfterFailed": "forever"}), "ttlAfterFailed"),
            (json!({"windows": window("25:00", "UTC")}), "windows[0].start"),
            (json!({"windows": window("22:00", "Mars/Olympus")}), "windows[0].timeZone"),
        ] {
            let message = rules(policy).unwrap_err().to_string();
            assert!(message.starts_with(&format!("{field}: ")), "{message}");
        }
    }

    #[test]
    fn a_timeout_of_zero_is_no_limit_unless_it_can_mean_no_wait() {
        let rules =
            rules(json!({"timeouts": {"task": "0", "attempt": "0s", "grace": "0"}})).unwrap();
        let limits = (rules.task_timeout, rules.attempt_timeout, rules.grace);
        assert_eq!(limits, (None, Some(DECADE), Duration::ZERO));
    }

    #[test]
    fn percentages_round_down_but_not_to_zero() {
        let amount = rules(json!({"maxInFlight": "10%"})).unwrap().max_in_flight;
        assert_eq!([amount.of(3), amount.of(29), amount.of(300)], [1, 2, 30]);
    }

    #[test]
    fn failed_tasks_have_their_own_retention() {
        let end = Timestamp::UNIX_EPOCH;
        let kept = |policy, succeeded| {
            rules(policy).unwrap().expiry(end, succeeded).map(Timestamp::as_second)
        };
        assert_eq!(kept(json!({}), true), None);
        assert_eq!(kept(json!({"ttlAfterFinished": "never"}), false), None);
        assert_eq!(kept(json!({"ttlAfterFinished": "1m"}), false), Some(60));
        let both = json!({"ttlAfterFinished": "1m", "ttlAfterFailed": "1h"});
        assert_eq!((kept(both.clone(), true), kept(both, false)), (Some(60), Some(3600)));
        assert_eq!(kept(json!({"ttlAfterFinished": "1m", "ttlAfterFailed": "never"}), false), None);
    }
}
