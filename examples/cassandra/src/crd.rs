//! The fields of cass-operator's resources. Of a datacenter, only those that tasks use.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "control.k8ssandra.io", version = "v1alpha1", kind = "CassandraTask", namespaced)]
#[kube(status = "CassandraTaskStatus", doc = "Maintenance on a CassandraDatacenter")]
#[serde(rename_all = "camelCase")]
pub struct CassandraTaskSpec {
    /// The datacenter, which must be in the task's namespace.
    pub datacenter: Option<ObjectReference>,
    /// The earliest start.
    pub scheduled_time: Option<Time>,
    /// The jobs, which run in order.
    pub jobs: Option<Vec<Job>>,
    /// OnFailure, the default, retries a failed pod. Any other value does not.
    pub restart_policy: Option<String>,
    /// Extra attempts for each pod. Defaults to 1.
    pub retries: Option<i32>,
    /// Forbid, the default, or Allow.
    pub concurrency_policy: Option<String>,
    /// Pods of one rack to work on at once. Defaults to 1.
    pub max_concurrent_pods: Option<i32>,
    /// When to delete the finished task. Defaults to a day; 0 keeps it.
    pub ttl_seconds_after_finished: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub name: String,
    pub command: String,
    pub args: Option<Args>,
}

/// The arguments of all commands. Each ignores those of the others.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Args {
    pub keyspace_name: Option<String>,
    pub source_datacenter: Option<String>,
    pub pod_name: Option<String>,
    pub rack: Option<String>,
    pub start_token: Option<String>,
    pub end_token: Option<String>,
    pub tables: Option<Vec<String>>,
    pub jobs: Option<i64>,
    pub no_validate: Option<bool>,
    pub no_snapshot: Option<bool>,
    pub skip_corrupted: Option<bool>,
    pub split_output: Option<bool>,
    pub fast: Option<bool>,
    pub force: Option<bool>,
    pub new_tokens: Option<BTreeMap<String, String>>,
}

/// Go does not tell an empty string from a missing one.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CassandraTaskStatus {
    pub start_time: Option<Time>,
    pub completion_time: Option<Time>,
    pub active: Option<i32>,
    pub succeeded: Option<u32>,
    pub failed: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_statuses: BTreeMap<String, PodStatus>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodStatus {
    /// WAITING, RUNNING, COMPLETED or ERROR.
    pub status: String,
    pub job_id: Option<String>,
    pub retries: Option<u32>,
    pub error: Option<String>,
    pub start_time: Option<Time>,
    pub completion_time: Option<Time>,
}

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "control.k8ssandra.io", version = "v1alpha1", kind = "ScheduledTask")]
#[kube(namespaced, schema = "disabled")]
#[serde(rename_all = "camelCase", default)]
pub struct ScheduledTaskSpec {
    pub schedule: String,
    pub task_details: CassandraTaskSpec,
}

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "cassandra.datastax.com", version = "v1beta1", kind = "CassandraDatacenter")]
#[kube(namespaced, status = "DatacenterStatus", schema = "disabled")]
#[serde(rename_all = "camelCase", default)]
pub struct DatacenterSpec {
    pub cluster_name: String,
    pub server_version: String,
    pub management_api_auth: Auth,
    pub additional_labels: BTreeMap<String, String>,
    pub additional_annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Auth {
    pub insecure: Option<Value>,
    pub manual: Option<ManualAuth>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ManualAuth {
    pub client_secret_name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DatacenterStatus {
    pub node_replacements: Option<Vec<String>>,
    pub conditions: Option<Vec<Value>>,
}
