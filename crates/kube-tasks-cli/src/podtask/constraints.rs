//! What the API server refuses at apply time. The operator checks all of it again.

mod grammar;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON,
};
use kube::core::Rule;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::crd::{HttpMethod, Scheme};
pub use grammar::add_to_schedule;

const ACTIONS: [&str; 4] = ["exec", "http", "restart", "job"];

pub fn frozen(field: &str) -> Rule {
    let (new, old) = (format!("self.spec.{field}"), format!("oldSelf.spec.{field}"));
    Rule::new(format!("has({new}) == has({old}) && (!has({new}) || {new} == {old})"))
        .message(&*format!("spec.{field} cannot be changed; create a new task"))
}

pub fn free_form_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// The status of a task that no operator has seen. Without any, Flux would take it for finished.
pub fn unobserved_status() -> Value {
    json!({"observedGeneration": -1})
}

pub fn unobserved_by_default(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let statuses = crd.spec.versions.iter_mut().filter_map(|version| {
        version.schema.as_mut()?.open_api_v3_schema.as_mut()?.properties.as_mut()?.get_mut("status")
    });
    statuses.for_each(|status| status.default = Some(JSON(unobserved_status())));
    crd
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
    spec.rule(
        "target",
        "has(self.name) || has(self.selector) && (has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 \
         || has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0)",
        "needs a kind and a name, or a selector that is not empty",
    );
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
    for place in ["jobs.*", "jobs.*.steps.*", "jobs.*.finally.*", "gate"] {
        spec.set(&format!("{place}.exec.command"), json!({"minItems": 1}));
        spec.rule(
            &format!("{place}.exec"),
            "!has(self.stdin) || !has(self.stdinFrom)",
            "takes only one of stdin and stdinFrom",
        );
        grammar::word::<HttpMethod>(spec, &format!("{place}.http.method"));
        grammar::word::<Scheme>(spec, &format!("{place}.http.scheme"));
        spec.set(&format!("{place}.http.path"), json!({"pattern": "^[^?#]*$"}));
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
