//! The fields of upstream's resources that its Job controller uses.

use k8s_openapi::api::batch::v1::PodFailurePolicy;
use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, Probe};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "coherence.oracle.com", version = "v1", kind = "CoherenceJob", namespaced)]
#[kube(plural = "coherencejob", shortname = "cohjob", status = "CoherenceJobStatus")]
#[kube(doc = "A Coherence application that runs to completion")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"))]
#[serde(rename_all = "camelCase")]
pub struct CoherenceJobSpec {
    /// The Job's parallelism. 0 deletes the Job, and raising it again starts a new run.
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// Makes completions equal replicas.
    pub sync_completions_to_replicas: Option<bool>,
    pub completions: Option<i32>,
    pub completion_mode: Option<String>,
    pub backoff_limit: Option<i32>,
    pub suspend: Option<bool>,
    pub ttl_seconds_after_finished: Option<i32>,
    pub pod_failure_policy: Option<PodFailurePolicy>,
    pub active_deadline_seconds: Option<i64>,
    /// Defaults to Never.
    pub restart_policy: Option<String>,
    /// Defaults to the operator's setting.
    pub image: Option<String>,
    pub env: Option<Vec<EnvVar>>,
    pub env_from: Option<Vec<EnvFromSource>>,
    pub ports: Option<Vec<NamedPort>>,
    pub coherence: Option<Endpoints>,
    /// Without a handler, it asks Coherence's health endpoint.
    pub readiness_probe: Option<Probe>,
    /// Defaults to the resource's name.
    pub cluster: Option<String>,
    /// Defaults to the resource's name.
    pub role: Option<String>,
    /// What must be up before the Job is created.
    pub start_quorum: Option<Vec<Quorum>>,
    /// Runs once each time a pod becomes Ready.
    pub ready_action: Option<ReadyActionSpec>,
}

fn one() -> i32 {
    1
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NamedPort {
    pub name: String,
    /// Only metrics and management have a default.
    pub port: Option<i32>,
}

/// Where Coherence serves its well-known ports.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Endpoints {
    pub metrics: Option<Endpoint>,
    pub management: Option<Endpoint>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    pub port: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Quorum {
    /// The name of a Coherence resource.
    pub deployment: String,
    pub namespace: Option<String>,
    /// The Ready pods that suffice. Without it, the resource's phase must be Ready.
    pub pod_count: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadyActionSpec {
    /// How many pods must be Ready or have succeeded first. Defaults to replicas.
    pub ready_count: Option<i32>,
    #[serde(flatten)]
    pub probe: Probe,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CoherenceJobStatus {
    pub phase: Option<Phase>,
    pub conditions: Option<Vec<Condition>>,
    pub coherence_cluster: Option<String>,
    pub role: Option<String>,
    pub r#type: Option<String>,
    pub selector: Option<String>,
    pub replicas: Option<i32>,
    pub current_replicas: Option<i32>,
    pub ready_replicas: Option<i32>,
    pub active: Option<i32>,
    pub succeeded: Option<i32>,
    pub failed: Option<i32>,
    pub hash: Option<String>,
    pub actions_executed: Option<bool>,
    pub job_probes: Option<Vec<JobProbe>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Initialized,
    Waiting,
    Created,
    Ready,
    RollingUpgrade,
    Completed,
    Stopped,
    Failed,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobProbe {
    pub pod: String,
    pub last_ready_time: Option<Time>,
    pub last_probe_time: Option<Time>,
    pub success: Option<bool>,
    pub error: Option<String>,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "coherence.oracle.com", version = "v1", kind = "Coherence", namespaced)]
#[kube(plural = "coherence", status = "CoherenceStatus")]
#[kube(doc = "A Coherence deployment, as far as a start quorum reads it")]
pub struct CoherenceSpec {
    pub replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CoherenceStatus {
    pub phase: Option<String>,
    pub ready_replicas: Option<i32>,
}
