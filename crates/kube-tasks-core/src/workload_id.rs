//! How ledgers, claims and messages name a workload.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};

/// Stands for the UID of a workload among pods that no controller would bring back.
pub const BARE: &str = "bare-pods";

/// One incarnation of a workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadId {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl WorkloadId {
    pub fn of_owner(owner: &OwnerReference) -> Self {
        let OwnerReference { api_version, kind, name, uid, .. } = owner.clone();
        Self { api_version, kind, name, uid }
    }

    pub fn bare() -> Self {
        Self { uid: BARE.to_owned(), ..Self::default() }
    }

    pub(crate) fn of_object(kind: &str, metadata: &ObjectMeta) -> Self {
        Self {
            api_version: "apps/v1".to_owned(),
            kind: kind.to_owned(),
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
        }
    }

    pub fn is(&self, kind: &str) -> bool {
        self.api_version == "apps/v1" && self.kind == kind
    }

    /// Whether it is of a kind that `Workload::read` knows.
    pub fn is_built_in(&self) -> bool {
        ["StatefulSet", "Deployment", "DaemonSet"].iter().any(|kind| self.is(kind))
    }

    pub fn owner_reference(&self) -> OwnerReference {
        let Self { api_version, kind, name, uid } = self.clone();
        OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() }
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.uid == BARE {
            return f.write_str("no controller");
        }
        write!(f, "{} {}", self.kind, self.name)
    }
}
