//! The fields of a ScyllaCluster that cleanups use.

use k8s_openapi::api::core::v1::{Affinity, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "scylla.scylladb.com", version = "v1", kind = "ScyllaCluster", namespaced)]
#[kube(status = "Status", schema = "disabled")]
pub struct Spec {
    pub datacenter: Datacenter,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Datacenter {
    pub name: String,
    pub racks: Vec<Rack>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rack {
    pub name: String,
    pub members: u16,
    pub placement: Placement,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Placement {
    #[serde(flatten)]
    pub affinity: Affinity,
    pub tolerations: Option<Vec<Toleration>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
}
