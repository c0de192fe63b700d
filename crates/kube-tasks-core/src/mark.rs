//! The mark on a pod that a task is disrupting, by which tasks on other targets know of it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::time::after;

/// The annotation of the pod.
pub const KEY: &str = "kube-tasks.io/disruption";
/// A mark that nobody renews blocks others for this long.
pub const LIFETIME: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// What messages call the task.
    pub by: String,
    /// The UIDs of the task and of its target.
    pub task: String,
    pub target: String,
    pub until: Timestamp,
}

impl Mark {
    pub fn text(pod: &ObjectMeta) -> Option<&String> {
        pod.annotations.as_ref()?.get(KEY)
    }

    pub fn on(pod: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(Self::text(pod)?).ok()
    }

    /// Whether it holds the pod against tasks on `target`. Those of one target have their claim. No
    /// operator writes an end that is far ahead.
    pub fn bars(&self, target: &str, now: Timestamp) -> bool {
        self.target != target && now < self.until && self.until < after(now, 2 * LIFETIME)
    }
}

#[test]
fn stored_marks_still_open() {
    let text =
        r#"{"by":"PodTask roll","task":"5b1e","target":"7d0c","until":"2026-01-05T12:05:00Z"}"#;
    let pod = ObjectMeta {
        annotations: Some([("kube-tasks.io/disruption".into(), text.into())].into()),
        ..Default::default()
    };
    assert_eq!(serde_json::to_string(&Mark::on(&pod).unwrap()).unwrap(), text);
}
