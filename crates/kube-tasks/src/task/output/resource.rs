#![allow(missing_docs, reason = "the derive documents no field of its struct")]

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The output of some of a task's pods.
// A kind of its own, because the role `view` reads ConfigMaps, and a right on Secrets opens them all.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "kube-tasks.io", version = "v1", kind = "TaskOutput", namespaced)]
#[kube(doc = "What pods have printed for a task. `kubectl task logs` shows it.")]
pub struct TaskOutputSpec {
    /// The end of each stream in base64, under JOB.POD.stdout or JOB.POD.stderr, where JOB counts from 0.
    #[schemars(with = "BTreeMap<String, String>", extend("x-kubernetes-map-type" = "atomic"))]
    pub tails: BTreeMap<String, ByteString>,
}
