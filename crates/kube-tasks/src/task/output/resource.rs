#![allow(missing_docs, reason = "the derive documents no field of its struct")]

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use kube_tasks_core::output::Tail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The output of some of a task's pods.
// A kind of its own, because the role `view` reads ConfigMaps, and a right on Secrets opens them all.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "kube-tasks.io", version = "v1", kind = "TaskOutput", namespaced)]
#[kube(doc = "What pods have printed for a task. `kubectl task logs` shows it.")]
pub struct TaskOutputSpec {
    /// The end of each stream, under JOB.POD.stdout or JOB.POD.stderr, where JOB counts from 0.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub tails: BTreeMap<String, Tail>,
}

/// The CRD of the objects in which [`keep_output`](crate::Controller::keep_output) keeps the pods' output.
pub fn output_crd() -> CustomResourceDefinition {
    TaskOutput::crd()
}
