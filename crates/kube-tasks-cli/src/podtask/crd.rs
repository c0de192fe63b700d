//! The PodTask resource. Its doc comments are what `kubectl explain` shows.

#![allow(clippy::duplicated_attributes, reason = "printer columns may share a type")]

use std::collections::BTreeMap;

use clap::ValueEnum;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use kube_tasks::spec::PodFilter;
use kube_tasks::{Policy, TaskStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::constraints::{self, frozen};

/// What to run on which pods, and how carefully.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "kube-tasks.io", version = "v1", kind = "PodTask", namespaced, shortname = "pt")]
#[kube(status = "TaskStatus", doc = "Maintenance that runs once across pods.")]
#[kube(printcolumn(name = "Target", type_ = "string", json_path = ".spec.target.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Waiting", type_ = "string", json_path = ".status.waiting.reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(validation = frozen("target"), validation = frozen("jobs"), validation = frozen("gate"))]
#[schemars(transform = constraints::add)]
pub struct PodTaskSpec {
    /// The pods that are worked on: a workload's, or all that a selector matches. It cannot be changed.
    pub target: WorkloadRef,
    /// The jobs, which run one after the other, each on all of its pods. They cannot be changed.
    pub jobs: Vec<PodJob>,
    /// A health check that must pass before each pod starts, and after the last pod of disruptive
    /// work. It cannot be changed.
    pub gate: Option<HealthGate>,
    #[serde(flatten)]
    pub policy: Policy,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadRef {
    /// StatefulSet, DaemonSet or Deployment. Leave it and the name out to go by the selector alone.
    pub kind: Option<WorkloadKind>,
    /// Its name, in the task's own namespace.
    pub name: Option<String>,
    /// Works only on the pods with these labels. A workload's other pods still count for
    /// maxUnavailable, and so do those that only NotIn or DoesNotExist leaves out. Alone, it finds
    /// all pods of the namespace that have the labels, and they share one budget. Disruptive work
    /// then refuses a pod whose workload's template lacks the labels, and the task has no owner. A
    /// disrupted pod must get the labels back, or it never counts as available.
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    StatefulSet,
    DaemonSet,
    Deployment,
}

/// One of exec, http, restart, job and steps.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodJob {
    /// What status and events call this job. Defaults to its kind, such as exec. It cannot have a
    /// comma or a space at its edge, or end in /canary.
    pub name: Option<String>,
    /// Narrows this job to some of the pods.
    pub pods: Option<JobPods>,
    /// Several things to do to one pod before the next pod starts, such as drain, restart, verify.
    pub steps: Option<Vec<Step>>,
    /// Steps that undo what the job has prepared, such as an undrain. They run on each pod that has
    /// begun, even after a failure or a cancel, and are retried until timeouts.cleanup. They must be
    /// safe to repeat, and cannot restart the pod.
    pub finally: Option<Vec<Step>>,
    /// The task stops before this job until a person approves it.
    pub approval: Option<bool>,
    /// The job may start on a pod that is not Ready, and takes such pods first.
    pub repair: Option<bool>,
    /// The job does not wait for a PodDisruptionBudget, and a restart deletes its pod. That is for a
    /// budget which is kept closed on purpose. maxUnavailable still applies.
    pub ignore_disruption_budgets: Option<bool>,
    /// The job changes nothing. It takes pods that are not Ready too, and by default goes on after a failure.
    /// A task whose jobs are all read-only waits for no other task and no freeze.
    pub read_only: Option<bool>,
    #[serde(flatten)]
    pub step: Step,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobPods {
    #[serde(flatten)]
    pub filter: PodFilter,
    /// Pods that say yes to this wait until all others have ended. They are asked anew before each pod, and
    /// some pod of the target or shard must say yes.
    pub last_if: Option<PodQuestion>,
    /// Pods that say no to this when their turn comes are skipped. The job fails if all are.
    pub only_if: Option<PodQuestion>,
    /// Runs on one pod only, or on one of each shard.
    pub one: Option<bool>,
}

/// One of exec and http. A pod that gives no answer within 10 seconds has not said no, and waits.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PodQuestion {
    /// Exit code 0 is yes, 1 is no, and any other is no answer. The operator needs --allow-exec.
    pub exec: Option<ExecAction>,
    /// A status from 200 to 299 is yes. 401, 403, 407, 408, 500, 502 and 504 are no answer, and any other is no.
    pub http: Option<HttpAction>,
}

/// One of exec, http, restart and job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Runs a command in the pod, and succeeds on exit code 0. The operator needs --allow-exec.
    pub exec: Option<ExecAction>,
    /// Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
    /// header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
    /// response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
    /// looks complete.
    pub http: Option<HttpAction>,
    /// Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
    /// another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
    /// the pod, and the job cannot have a finally.
    pub restart: Option<RestartAction>,
    /// Runs a batch Job on the pod's node. The template's containers decide the result, and the first
    /// one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
    pub job: Option<JobAction>,
    /// Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
    /// failure is final, and an outcome that was not seen waits for a person.
    pub repeatable: Option<bool>,
    /// It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
    /// restart always does. On a job with steps, this marks all but those that follow a restart.
    pub disruptive: Option<bool>,
    /// Keeps none of the output, for work that may print secrets.
    pub discard_output: Option<bool>,
    /// Shows the last line of its standard output in status, and in a schedule's lastResult, as for
    /// a backup's name. Whoever can read the task can read that line. Only a success sets it, and
    /// it is cut to 254 bytes.
    pub result: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecAction {
    /// The program and its arguments. There is no shell.
    pub command: Vec<String>,
    /// Defaults to the container that kubectl exec would choose.
    pub container: Option<String>,
    /// The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
    /// it. In one without sh it goes over SPDY, which a gateway may refuse.
    pub stdin: Option<String>,
    /// Takes the standard input from a Secret. The operator needs --allow-secrets.
    pub stdin_from: Option<SecretKey>,
    /// Starts the command apart from the connection, so that it survives a restart of the operator, and a
    /// cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
    pub durable: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The name of a Secret in the task's own namespace.
    pub secret: String,
    /// The key of the value in it. The value is read at each use, and output and messages have *** in
    /// its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
    pub key: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretHeader {
    #[serde(flatten)]
    pub value: SecretKey,
    /// A word to go before the value, such as Bearer.
    pub scheme: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpAction {
    /// The number or the name of the pod's port.
    pub port: IntOrString,
    /// The path, which may end in a query as in a URL. Defaults to /.
    pub path: Option<String>,
    /// GET, the default, POST, PUT, PATCH or DELETE.
    #[schemars(with = "Option<String>")]
    pub method: Option<HttpMethod>,
    /// HTTP, the default, or HTTPS, which needs tls.
    #[schemars(with = "Option<String>")]
    pub scheme: Option<Scheme>,
    /// How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
    /// connects, so only the latter works.
    pub tls: Option<TlsSettings>,
    /// The query's names and values, which are encoded.
    pub query: Option<BTreeMap<String, String>>,
    /// The headers. Whoever can read the task can read them.
    pub headers: Option<BTreeMap<String, String>>,
    /// Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
    /// --pod-proxy it cannot send Authorization.
    pub headers_from: Option<BTreeMap<String, SecretHeader>>,
    /// The body, as it is to be sent.
    pub body: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsSettings {
    /// The PEM certificates of the CAs to trust. No others are. The operator needs --allow-secrets.
    pub ca: Option<SecretKey>,
    /// The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
    /// Defaults to the pod's IP.
    pub server_name: Option<String>,
    /// A Secret whose tls.crt and tls.key are shown to the pod. The operator needs --allow-secrets.
    pub client_certificate: Option<SecretName>,
    /// Accepts any certificate, so whoever is on the path can pose as the pod and read the request.
    pub insecure_skip_verify: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    /// The name of a Secret in the task's own namespace.
    pub secret: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "UPPERCASE", try_from = "String")]
#[value(rename_all = "UPPER")]
pub enum HttpMethod {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "UPPERCASE", try_from = "String")]
#[value(rename_all = "UPPER")]
pub enum Scheme {
    Http,
    Https,
}

impl TryFrom<String> for HttpMethod {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        Self::from_str(&word, true)
    }
}

impl TryFrom<String> for Scheme {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        Self::from_str(&word, true)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RestartAction {
    /// Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
    /// Those that are not Ready go first, and are deleted.
    pub outdated: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobAction {
    /// The Job's pod template. It gets the target pod's tolerations, and its containers get
    /// TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
    #[schemars(schema_with = "constraints::free_form_object")]
    pub template: Map<String, Value>,
    /// Runs on any node that the target pod could run on, and not only on its own.
    pub any_node: Option<bool>,
}

/// One of exec and http.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HealthGate {
    /// Passes on exit code 0. The operator needs --allow-exec.
    pub exec: Option<ExecAction>,
    /// Passes on a status from 200 to 299.
    pub http: Option<HttpAction>,
    /// Which of the target's pods must pass, each within 10 seconds: All, the default; Others,
    /// which leaves out the pod that is next; or Next. With shardLabel, All and Others mean the
    /// pods of that pod's shard. 32 pods are asked at a time, and all must answer within
    /// timeouts.call. Others suits a repair. Next suits a very large workload, but never checks a
    /// pod after its work.
    pub pods: Option<GatePods>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum GatePods {
    #[default]
    All,
    Others,
    Next,
}
