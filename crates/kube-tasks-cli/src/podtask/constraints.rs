//! What the API server refuses at apply time. The operator checks all of it again.

mod grammar;

pub use grammar::add_to_schedule;
use kube::core::Rule;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::crd::{HttpMethod, Scheme};

const ACTIONS: [&str; 4] = ["exec", "http", "restart", "job"];
const CHECKS: [&str; 3] = ["gate", "jobs.*.pods.lastIf", "jobs.*.pods.onlyIf"];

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
    grammar::constrain_policy(&mut spec);
}

fn constrain_jobs(spec: &mut Spec<'_>) {
    spec.set("target.name", json!({"minLength": 1}));
    spec.rule("target", "has(self.kind) == has(self.name)", "needs both kind and name, or neither");
    let one_of_them = "needs a kind and a name, or a selector that is not empty";
    spec.rule("target", "has(self.name) || has(self.selector)", one_of_them);
    // To Kubernetes an empty selector means every pod, but here it is likelier a template's mistake.
    for selector in ["target.selector", "jobs.*.pods.selector", "jobs.*.pods.last"] {
        spec.rule(
            selector,
            "has(self.matchLabels) && size(self.matchLabels) > 0 \
             || has(self.matchExpressions) && size(self.matchExpressions) > 0",
            "must be a selector that is not empty",
        );
    }
    for list in ["jobs.*.pods.names", "jobs.*.pods.zones"] {
        spec.set(list, json!({"minItems": 1}));
        spec.set(&format!("{list}.*"), json!({"minLength": 1}));
    }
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
    for check in CHECKS {
        spec.one_of(check, &ACTIONS[..2]);
        spec.rule(
            &format!("{check}.exec"),
            "!has(self.durable) || !self.durable",
            "only a step can be durable",
        );
    }
    spec.rule(
        "jobs.*",
        "!has(self.steps) || !has(self.repeatable) && !has(self.discardOutput)",
        "set repeatable and discardOutput on each step",
    );
    spec.rule("jobs.*", "!has(self.steps) || !has(self.result)", "set result on one step");
    for place in ["jobs.*", "jobs.*.steps.*", "jobs.*.finally.*"].into_iter().chain(CHECKS) {
        spec.set(&format!("{place}.exec.command"), json!({"minItems": 1}));
        spec.rule(
            &format!("{place}.exec"),
            "!has(self.stdin) || !has(self.stdinFrom)",
            "takes only one of stdin and stdinFrom",
        );
        spec.rule(
            &format!("{place}.http.tls"),
            "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify",
            "takes only one of ca and insecureSkipVerify",
        );
        grammar::word::<HttpMethod>(spec, &format!("{place}.http.method"));
        grammar::word::<Scheme>(spec, &format!("{place}.http.scheme"));
        spec.set(&format!("{place}.http.port"), json!({"minimum": 1, "maximum": 65535}));
    }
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

    fn one_of(&mut self, path: &str, fields: &[&str]) {
        let given: Vec<_> =
            fields.iter().map(|name| format!("(has(self.{name}) ? 1 : 0)")).collect();
        let message = format!("needs exactly one of {}", fields.join(", "));
        self.rule(path, &format!("{} == 1", given.join(" + ")), &message);
    }
}
