//! What a person asks of a task: its jobs, its policy and its brakes.

mod brakes;
mod builder;
mod jobs;
mod policy;
mod rules;
mod window;

use std::fmt::Display;

pub use brakes::{Brakes, Cancel, Predecessor, Rerun, Resolution};
pub use jobs::{check_jobs, name_jobs};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
pub use policy::{Canary, Concurrency, Policy, Pool, Timeouts, ZonePolicy};
pub(crate) use rules::shard_label;
pub use rules::{Amount, Rules};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;
pub use window::Window;
#[cfg(feature = "schedule")]
pub(crate) use window::time_zone;

/// The jobs and the policy of a task, ready to be flattened into the spec of a new CRD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskSpec {
    /// The jobs to run, one after the other. Edits have no effect once the task has started.
    #[serde(default)]
    pub jobs: Vec<TaskJob>,
    /// When, how fast and how carefully the jobs run.
    #[serde(flatten)]
    pub policy: Policy,
}

impl TaskSpec {
    /// These jobs under the default policy.
    pub fn new(jobs: impl IntoIterator<Item = TaskJob>) -> Self {
        Self { jobs: jobs.into_iter().collect(), policy: Policy::default() }
    }
}

/// One command with its arguments, and the pods to run it on.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use kube_tasks::TaskJob;
///
/// let job = TaskJob::new("compact").named("big").arg("table", "orders").in_zones(["rack-a"]);
/// ```
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
// Keeps the example out of CRDs.
#[schemars(description = "One command with its arguments, and the pods to run it on.")]
#[non_exhaustive]
pub struct TaskJob {
    /// What status and events call this job. Defaults to the command.
    pub name: Option<String>,
    /// The name under which the operator registered the command.
    pub command: String,
    /// The command's arguments.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "free_form_object")]
    pub args: Map<String, Value>,
    /// Narrows the job to some of the target's pods.
    pub pods: Option<PodFilter>,
    /// The task stops before this job until a person approves it.
    pub approval: Option<bool>,
}

/// The job that runs the command of this name.
impl From<&str> for TaskJob {
    fn from(command: &str) -> Self {
        Self::new(command)
    }
}

impl TaskJob {
    /// A job that runs `command` on every pod, without arguments.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// Names the job.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Takes the arguments from a struct's fields. `()` and `None` give none. Anything else that is no
    /// JSON object gives one argument that no command has, so the task fails.
    #[must_use]
    pub fn with_args(mut self, args: &impl Serialize) -> Self {
        self.args = match serde_json::to_value(args).unwrap_or_else(|e| e.to_string().into()) {
            Value::Object(args) => args,
            Value::Null => Map::new(),
            other => Map::from_iter([("(not an object)".to_owned(), other)]),
        };
        self
    }

    /// Narrows the job to these pods. With none at all, the task fails and nothing runs.
    #[must_use]
    pub fn on_pods(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let all = self.pods.get_or_insert_default().names.get_or_insert_default();
        all.extend(names.into_iter().map(Into::into));
        self
    }

    /// Narrows the job to these zones. With none at all, the task fails and nothing runs.
    #[must_use]
    pub fn in_zones(mut self, zones: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let all = self.pods.get_or_insert_default().zones.get_or_insert_default();
        all.extend(zones.into_iter().map(Into::into));
        self
    }

    /// Narrows the job to the pods that have these labels. An empty selector fails the task.
    #[must_use]
    pub fn selecting(mut self, labels: LabelSelector) -> Self {
        self.pods.get_or_insert_default().selector = Some(labels);
        self
    }

    /// Sets one argument.
    #[must_use]
    pub fn arg(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.args.insert(name.into(), value.into());
        self
    }
}

/// Which pods a job runs on. A pod must match each of names, zones and selector that is set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PodFilter {
    /// Only these pods. Each must belong to the target.
    pub names: Option<Vec<String>>,
    /// Only the pods of these zones. Each must have a pod.
    pub zones: Option<Vec<String>>,
    /// Only pods with these labels.
    pub selector: Option<LabelSelector>,
    /// Pods with these labels wait until all others have ended. The labels are read anew before
    /// each pod, and some pod of the target must have them.
    pub last: Option<LabelSelector>,
    /// Takes the pods in the order of `names`, and not by zone and name. It is no field of a CRD.
    #[serde(skip)]
    pub in_given_order: bool,
}

fn free_form_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// Bad input, with the field that holds it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    field: String,
    problem: String,
}

impl Invalid {
    /// Blames `field` for `problem`.
    pub fn new(field: impl Into<String>, problem: impl Display) -> Self {
        Self { field: field.into(), problem: problem.to_string() }
    }
}

#[test]
fn arguments_that_are_no_object_are_not_dropped() {
    assert!(TaskJob::new("wipe").with_args(&()).args.is_empty());
    assert_eq!(TaskJob::new("wipe").with_args(&["orders"]).args["(not an object)"][0], "orders");
}
