//! What ties a successor with another name to the pod that was disrupted.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::is_default;

/// How the pod's workload stood before the pod left.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Lineage {
    /// Its UID. If that is empty, the pod's name has to tell.
    pub workload: String,
    /// The node of a DaemonSet's pod.
    pub node: Option<String>,
    /// When the API server had created its newest pod.
    pub newest: Timestamp,
    /// How many pods it kept.
    pub size: usize,
    /// How many of those were missing or starting for another cause.
    #[serde(skip_serializing_if = "is_default")]
    pub vacant: usize,
    /// The pod stays until its successor has settled.
    #[serde(skip_serializing_if = "is_default")]
    pub new_first: bool,
    /// The name of the pod that was seen to take its place.
    pub successor: Option<String>,
}
