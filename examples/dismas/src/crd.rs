//! The fields of dismas's resource.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "crd.dismas.org", version = "v1", kind = "Job", namespaced)]
#[kube(status = "JobStatus", doc = "A command that every agent runs")]
pub struct JobSpec {
    /// The program. A bare name is looked up on PATH, and there is no shell.
    pub command: String,
    /// Its arguments.
    pub args: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobStatus {
    pub output: Option<Output>,
}

/// Each map has the agents' names as its keys.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    pub stdouts: Option<BTreeMap<String, String>>,
    pub stderrs: Option<BTreeMap<String, String>>,
    /// Why the command did not start, or did not exit with 0.
    pub errors: Option<BTreeMap<String, String>>,
}
