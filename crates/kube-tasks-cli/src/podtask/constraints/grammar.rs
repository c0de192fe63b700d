//! The forms of durations, times, counts and cron lines that the API server lets through.

use schemars::Schema;
use serde_json::json;

use super::Spec;

const DURATION: &str = r"([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+";

/// Adds to the schema of a PodTaskSchedule's spec. Only the operator can judge a line in full.
pub fn add_to_schedule(schema: &mut Schema) {
    let mut spec = Spec(schema);
    spec.set("schedule", json!({"maxLength": 256}));
    let line = matches(r"\s*(@[a-z]+|\S+(\s+\S+){4,5})\s*");
    spec.rule("schedule", &line, "must be a cron line such as 0 2 * * *, or @daily");
    spec.set("timeZone", json!({"minLength": 1, "maxLength": 64}));
    duration(&mut spec, "startingDeadline");
}

pub(super) fn constrain_policy(spec: &mut Spec<'_>) {
    let timeouts = [
        "call", "attempt", "grace", "task", "target", "pod", "gate", "unknown", "hook", "cleanup",
        "approval",
    ];
    let others = ["pauseBetweenPods", "retryDelay", "ttlAfterFinished", "canary.soak"];
    let timeouts = timeouts.map(|name| format!("timeouts.{name}"));
    for field in timeouts.iter().map(String::as_str).chain(others) {
        duration(spec, field);
    }
    spec.set("ttlAfterFailed", json!({"maxLength": 32}));
    let or_never = matches(&format!("never|{DURATION}"));
    spec.rule("ttlAfterFailed", &or_never, "must be a duration such as 7d, or never");
    for field in ["maxInFlight", "maxUnavailable"] {
        let rule = format!("type(self) == int ? self >= 1 : {}", matches("([1-9][0-9]?|100)%"));
        spec.rule(field, &rule, "must be a number from 1, or a percentage from 1% to 100%");
    }
    spec.set("after", json!({"maxItems": 50}));
    spec.set("canary.pods", json!({"minimum": 1}));
    spec.set("windows", json!({"maxItems": 50}));
    for (field, more) in [("windows.*.start", ""), ("windows.*.end", "|24:00")] {
        spec.set(field, json!({"maxLength": 5}));
        let clock = matches(&format!("([01][0-9]|2[0-3]):[0-5][0-9]{more}"));
        spec.rule(field, &clock, "must be a time such as 22:00");
    }
}

fn duration(spec: &mut Spec<'_>, path: &str) {
    spec.set(path, json!({"maxLength": 32}));
    spec.rule(path, &matches(DURATION), "must be a duration such as 90s, 1h30m or 7d");
}

fn matches(pattern: &str) -> String {
    format!("self.matches(r'^({pattern})$')")
}
