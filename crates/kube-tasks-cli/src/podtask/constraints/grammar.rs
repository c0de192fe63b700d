//! Gives the API server the forms that the operator and the plugin read.

use clap::ValueEnum;
use kube_tasks_core::grammar::{AMOUNT, CLOSING, DAYS, DURATION, Form, LONGEST, OPENING, TTL};
use schemars::Schema;
use serde_json::json;

use super::Spec;

/// Adds to the schema of a PodTaskSchedule's spec. Only the operator can judge a line in full.
pub fn add_to_schedule(schema: &mut Schema) {
    let mut spec = Spec(schema);
    spec.set("schedule", json!({"maxLength": 256}));
    let line =
        r"self.matches(r'^\s*((CRON_)?TZ=\S+\s+)?(@every\s+\S.*|@[a-z]+|\S+(\s+\S+){4,5})\s*$')";
    spec.rule("schedule", line, "must be a cron line such as 0 2 * * *, or @daily");
    spec.set("timeZone", json!({"minLength": 1, "maxLength": 64}));
    text(&mut spec, "startingDeadline", &DURATION);
}

pub(super) fn constrain_policy(spec: &mut Spec<'_>) {
    let timeouts = [
        "call", "attempt", "grace", "task", "target", "pod", "gate", "unknown", "hook", "cleanup",
        "approval",
    ];
    for name in timeouts {
        text(spec, &format!("timeouts.{name}"), &DURATION);
    }
    for (field, form) in [
        ("pauseBetweenPods", &DURATION),
        ("settle", &DURATION),
        ("retryDelay", &DURATION),
        ("canary.soak", &DURATION),
        ("ttlAfterFinished", &TTL),
        ("ttlAfterFailed", &TTL),
        ("windows.*.start", &OPENING),
        ("windows.*.end", &CLOSING),
        ("windows.*.days.*", &DAYS),
    ] {
        text(spec, field, form);
    }
    for field in ["maxInFlight", "maxUnavailable"] {
        let rule = format!("type(self) == int ? self >= 1 : self.matches(r'{}')", AMOUNT.pattern());
        spec.rule(field, &rule, &format!("must be {}", AMOUNT.expected));
    }
    spec.set("after", json!({"maxItems": 50}));
    spec.set("canary.pods", json!({"minimum": 1}));
    let name = r"^\s*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\s*$";
    spec.set("pool.name", json!({"pattern": name}));
    spec.set("pool.maxRunning", json!({"minimum": 1}));
    spec.set("pool.stopAfterFailures", json!({"maximum": 100}));
    spec.set("windows", json!({"maxItems": 50}));
    spec.set("windows.*.days", json!({"maxItems": 21}));
}

fn text(spec: &mut Spec<'_>, path: &str, form: &Form) {
    spec.set(path, json!({"maxLength": LONGEST}));
    spec.rule(
        path,
        &format!("self.matches(r'{}')", form.pattern()),
        &format!("must be {}", form.expected),
    );
}

/// One of the names of `W`, in any case.
pub(super) fn word<W: ValueEnum>(spec: &mut Spec<'_>, path: &str) {
    let values = W::value_variants().iter().filter_map(W::to_possible_value);
    let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
    spec.set(path, json!({"maxLength": 16}));
    spec.rule(
        path,
        &format!("self.upperAscii() in {names:?}"),
        &format!("must be one of {}", names.join(", ")),
    );
}
