//! What ties a successor with another name to the pod that was restarted.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::is_default;

/// The pods that can take one pod's place.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lineage {
    /// How their names begin. It is empty if the target is their workload.
    pub family: String,
    /// The node of a DaemonSet's pod.
    pub node: Option<String>,
    /// How many more of them had come than gone during the run, before this restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spare: i32,
}
