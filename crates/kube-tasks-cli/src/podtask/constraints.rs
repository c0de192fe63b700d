//! What the API server refuses at apply time. The operator checks all of it again.

use kube::core::Rule;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

const DURATION: &str = r"([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+";
const ACTIONS: [&str; 4] = ["exec", "http", "restart", "job"];

pub fn frozen(field: &str) -> Rule {
    let (new, old) = (format!("self.spec.{field}"), format!("oldSelf.spec.{field}"));
    Rule::new(format!("has({new}) == has({old}) && (!has({new}) || {new} == {old})"))
        .message(&*format!("spec.{field} cannot be changed; create a new task"))
}

pub fn free_form_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// Adds to the schema of a PodTask's spec.
pub fn add(schema: &mut Schema) {
    let mut spec = Spec(schema);
    constrain_jobs(&mut spec);
    constrain_policy(&mut spec);
}

/// Adds to the schema of a PodTaskSchedule's spec. Only the operator can judge a line in full.
pub fn add_to_schedule(schema: &mut Schema) {
    let mut spec = Spec(schema);
    spec.set("schedule", json!({"maxLength": 256}));
    let line = matches(r"\s*(@[a-z]+|\S+(\s+\S+){4,5})\s*");
    spec.rule("schedule", &line, "must be a cron line such as 0 2 * * *, or @daily");
    spec.set("timeZone", json!({"minLength": 1, "maxLength": 64}));
    spec.duration("startingDeadline");
}

fn constrain_jobs(spec: &mut Spec<'_>) {
    spec.set("target.name", json!({"minLength": 1}));
    spec.set("jobs", json!({"minItems": 1, "maxItems": 100}));
    spec.set("jobs.*.name", json!({"maxLength": 63}));
    spec.set("jobs.*.steps", json!({"minItems": 1, "maxItems": 16}));
    spec.one_of("jobs.*", &[&ACTIONS[..], &["steps"]].concat());
    spec.one_of("jobs.*.steps.*", &ACTIONS);
    spec.set("jobs.*.finally", json!({"minItems": 1, "maxItems": 16}));
    spec.one_of("jobs.*.finally.*", &ACTIONS);
    spec.rule(
        "jobs.*.finally.*",
        "!has(self.restart) && !(has(self.disruptive) && self.disruptive)",
        "cleanup cannot restart or disrupt its pod",
    );
    spec.one_of("gate", &ACTIONS[..2]);
    spec.rule(
        "jobs.*",
        "!has(self.steps) || !has(self.repeatable) && !has(self.discardOutput)",
        "set repeatable and discardOutput on each step",
    );
    spec.rule(
        "",
        "self.target.kind == 'StatefulSet' || self.jobs.all(job, !has(job.restart) && \
         (!has(job.steps) || job.steps.all(step, !has(step.restart))))",
        "only the pods of a StatefulSet can be restarted",
    );
    for place in ["jobs.*", "jobs.*.steps.*", "jobs.*.finally.*", "gate"] {
        spec.set(&format!("{place}.exec.command"), json!({"minItems": 1}));
        spec.set(&format!("{place}.http.path"), json!({"pattern": "^[^?#]*$"}));
        spec.set(&format!("{place}.http.port"), json!({"minimum": 1, "maximum": 65535}));
    }
}

fn constrain_policy(spec: &mut Spec<'_>) {
    let timeouts = [
        "call", "attempt", "grace", "task", "target", "pod", "gate", "unknown", "hook", "cleanup",
        "approval",
    ];
    let others = ["pauseBetweenPods", "retryDelay", "ttlAfterFinished", "canary.soak"];
    let timeouts = timeouts.map(|name| format!("timeouts.{name}"));
    for field in timeouts.iter().map(String::as_str).chain(others) {
        spec.duration(field);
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

fn matches(pattern: &str) -> String {
    format!("self.matches(r'^({pattern})$')")
}

struct Spec<'a>(&'a mut Schema);

impl Spec<'_> {
    /// `path` has dots between fields, and `*` for the items of a list.
    fn at(&mut self, path: &str) -> Option<&mut serde_json::Map<String, Value>> {
        let mut names = path.split('.').filter(|name| !name.is_empty());
        names.try_fold(self.0.as_object_mut()?, |schema, name| match name {
            "*" => schema.get_mut("items")?.as_object_mut(),
            name => schema.get_mut("properties")?.get_mut(name)?.as_object_mut(),
        })
    }

    fn set(&mut self, path: &str, keywords: Value) {
        if let (Some(schema), Value::Object(keywords)) = (self.at(path), keywords) {
            schema.extend(keywords);
        }
    }

    fn rule(&mut self, path: &str, rule: &str, message: &str) {
        let rules =
            self.at(path).map(|at| at.entry("x-kubernetes-validations").or_insert(json!([])));
        if let Some(Value::Array(rules)) = rules {
            rules.push(json!({"rule": rule, "message": message}));
        }
    }

    fn duration(&mut self, path: &str) {
        self.set(path, json!({"maxLength": 32}));
        self.rule(path, &matches(DURATION), "must be a duration such as 90s, 1h30m or 7d");
    }

    fn one_of(&mut self, path: &str, fields: &[&str]) {
        let given: Vec<_> =
            fields.iter().map(|name| format!("(has(self.{name}) ? 1 : 0)")).collect();
        let message = format!("needs exactly one of {}", fields.join(", "));
        self.rule(path, &format!("{} == 1", given.join(" + ")), &message);
    }
}
