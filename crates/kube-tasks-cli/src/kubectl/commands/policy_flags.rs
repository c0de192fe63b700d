//! The engine's policy, as flags.

use clap::Args;
use jiff::Timestamp;
use kube_tasks::Policy;
use kube_tasks::spec::Window;
use kube_tasks_core::spec::Rules;
use kube_tasks_core::time::{after, parse_duration};
use serde_json::{Value, json};

use crate::kubectl::failure::{Failure, Result};

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyFlags {
    /// Pods at once, or a percentage [default: 1]
    #[arg(long, value_name = "N|N%")]
    max_in_flight: Option<String>,
    /// Pods that may be down, for any reason, during disruptive work [default: 1]
    #[arg(long, value_name = "N|N%")]
    max_unavailable: Option<String>,
    /// How long a pod must stay Ready after disruptive work [default: from its readiness probe]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    settle: Option<String>,
    /// Let pods of different zones be in flight together
    #[arg(long)]
    across_zones: bool,
    /// The pod label that names a zone [default: topology.kubernetes.io/zone]
    #[arg(long, value_name = "LABEL")]
    zone_label: Option<String>,
    /// The pod label that names a shard; --max-unavailable, the gate and --last then hold within each
    #[arg(long, value_name = "LABEL")]
    shard_label: Option<String>,
    /// Stop when this many pods have failed; 0 never stops [default: 1]
    #[arg(long, value_name = "N")]
    stop_after_failures: Option<u32>,
    /// Try this many pods first
    #[arg(long, value_name = "N")]
    canary: Option<u32>,
    /// How long the canaries must stay healthy before the rest start
    #[arg(long, value_name = "DURATION")]
    soak: Option<String>,
    /// From one pod's end to the next start
    #[arg(long, value_name = "DURATION")]
    pause_between_pods: Option<String>,
    /// Start pods only then, as in "Mon-Fri 22:00-4:00 Europe/Berlin"; may be repeated
    #[arg(long, value_name = "[DAYS] FROM-TO ZONE", value_parser = window)]
    window: Vec<Window>,
    /// The earliest start, as in 2030-01-31T22:00:00Z, or 2h from now
    #[arg(long, value_name = "TIME", value_parser = moment)]
    not_before: Option<Timestamp>,
    /// Higher goes first in the target's queue [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Share the target with other tasks that allow it too
    #[arg(long)]
    allow_concurrent: bool,
    /// How often a pod is tried again, if the work is repeatable [default: 3]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Before the first retry; it then doubles [default: 1s]
    #[arg(long, value_name = "DURATION")]
    retry_delay: Option<String>,
    /// The limit of one attempt on one pod [default: 1h]
    #[arg(long, value_name = "DURATION")]
    attempt_timeout: Option<String>,
    /// The limit of a wait for a gate or a disruption budget
    #[arg(long, value_name = "DURATION")]
    gate_timeout: Option<String>,
    /// The limit of the whole run
    #[arg(long, value_name = "DURATION")]
    deadline: Option<String>,
    /// Delete the task this long after its end [default: never]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
}

impl PolicyFlags {
    pub fn policy(&self) -> Result<Policy> {
        let amount = |text: &Option<String>| {
            text.as_ref().map(|text| text.parse::<i32>().map_or_else(|_| json!(text), Value::from))
        };
        let unless_empty = |group: Value| {
            group.as_object().is_some_and(|it| !it.values().all(Value::is_null)).then_some(group)
        };
        let timeouts = json!({"attempt": self.attempt_timeout, "gate": self.gate_timeout, "task": self.deadline});
        let policy = serde_json::from_value(json!({
            "maxInFlight": amount(&self.max_in_flight),
            "maxUnavailable": amount(&self.max_unavailable),
            "zonePolicy": self.across_zones.then_some("Across"),
            "zoneLabel": self.zone_label,
            "shardLabel": self.shard_label,
            "stopAfterFailures": self.stop_after_failures,
            "canary": unless_empty(json!({"pods": self.canary, "soak": self.soak})),
            "settle": self.settle,
            "pauseBetweenPods": self.pause_between_pods,
            "windows": (!self.window.is_empty()).then_some(&self.window),
            "notBefore": self.not_before,
            "priority": self.priority,
            "concurrencyPolicy": self.allow_concurrent.then_some("Allow"),
            "retries": self.retries,
            "retryDelay": self.retry_delay,
            "timeouts": unless_empty(timeouts),
            "ttlAfterFinished": self.ttl,
        }))?;
        Rules::new(&policy).map_err(|invalid| Failure::new(invalid.to_string()))?;
        Ok(policy)
    }
}

fn window(text: &str) -> std::result::Result<Window, &'static str> {
    let form = "write it as \"22:00-04:00 UTC\" or \"Sat,Sun 22:00-04:00 Europe/Berlin\"";
    let words: Vec<_> = text.split_whitespace().collect();
    let [days @ .., hours, zone] = &words[..] else { return Err(form) };
    let (start, end) = hours.split_once('-').ok_or(form)?;
    let mut window = Window::daily(start, end, *zone);
    if !days.is_empty() {
        window.days = days.join(" ").split_terminator(',').map(|it| it.trim().to_owned()).collect();
    }
    Ok(window)
}

fn duration(text: &str) -> std::result::Result<String, String> {
    parse_duration(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

fn moment(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let relative = || parse_duration(text).map(|wait| after(Timestamp::now(), wait));
    text.parse().or_else(|_| relative()).map_err(|_| "write it as 2030-01-31T22:00:00Z or 2h")
}
