//! An owner whose spec lists its Jobs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use kube_tasks::jobs::{
    DesiredJob, JobContext, JobOwner, JobPolicy, JobReport, JobView, OwnerStatus,
};
use kube_tasks::{Gate, Result, async_trait, conditions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Batch", namespaced)]
#[kube(status = "BatchStatus")]
pub struct BatchSpec {
    /// A JSON list of `{name, key, zone, repeatable, spec, pod, container}`.
    pub jobs: String,
    /// A ConfigMap that must exist before a Job starts.
    pub needs: Option<String>,
    /// The schema takes any string, so that a test can store an owner that cannot be parsed.
    #[schemars(with = "Option<String>")]
    pub address: Option<std::net::Ipv4Addr>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BatchStatus {
    pub conditions: Vec<Condition>,
    /// `<state> <reason>` by name.
    pub jobs: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Hooks {
    pub policy: JobPolicy,
    /// `<name> <key> <attempt> <outcome>` for each call.
    pub results: Arc<Mutex<Vec<String>>>,
    /// The name for which the result hook panics.
    pub broken: Arc<Mutex<String>>,
}

fn with(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    base
}

pub fn job(entry: &Value) -> Value {
    let container = with(json!({"name": "work", "image": "one"}), &entry["container"]);
    let pod = with(json!({"containers": [container]}), &entry["pod"]);
    let spec = with(json!({"template": {"spec": pod}}), &entry["spec"]);
    json!({"metadata": {"name": entry["name"], "labels": {"app": "batch"}}, "spec": spec})
}

#[async_trait]
impl JobOwner<Hooks> for Batch {
    async fn jobs(&self, _: &JobContext<Hooks>) -> Result<Vec<DesiredJob>> {
        let desire = |entry: &Value| {
            let key = entry["key"].as_str().unwrap_or("1");
            let desired = DesiredJob::new(serde_json::from_value(job(entry)).unwrap(), key)
                .zone(entry["zone"].as_str().unwrap_or_default());
            if entry["repeatable"] == true { desired.repeatable() } else { desired }
        };
        Ok(serde_json::from_str::<Vec<Value>>(&self.spec.jobs)?.iter().map(desire).collect())
    }

    fn policy(&self, context: &JobContext<Hooks>) -> JobPolicy {
        context.data().policy.clone()
    }

    async fn gate(&self, context: &JobContext<Hooks>) -> Result<Gate> {
        let Some(name) = &self.spec.needs else { return Ok(Gate::open()) };
        let found = context.get::<ConfigMap>(context.namespace(), name).await?;
        Ok(found.map_or_else(|| Gate::wait(format!("{name} is missing")), |_| Gate::open()))
    }

    async fn on_result(&self, context: &JobContext<Hooks>, result: &JobView) -> Result<()> {
        let JobView { name, key, attempt, state, .. } = result;
        let broken = context.data().broken.lock().unwrap().clone();
        assert!(*name != broken, "the hook is broken");
        context.data().results.lock().unwrap().push(format!("{name} {key} {attempt} {state:?}"));
        Ok(())
    }
}

#[async_trait]
impl OwnerStatus<Hooks> for Batch {
    type Status = BatchStatus;

    async fn update_status(
        &self,
        _: &JobContext<Hooks>,
        report: &JobReport,
        status: &mut BatchStatus,
    ) -> Result<()> {
        for draft in report.conditions() {
            conditions::set(&mut status.conditions, draft, jiff::Timestamp::now());
        }
        let jobs = report.jobs.iter();
        status.jobs =
            jobs.map(|j| (j.name.clone(), format!("{:?} {}", j.state, j.reason))).collect();
        Ok(())
    }

    fn own_labels(&self, _: &JobContext<Hooks>) -> BTreeMap<String, String> {
        [("seen".to_owned(), "yes".to_owned())].into()
    }
}
