//! The mark on a pod, by which an operator learns that its watch is current.
//!
//! Until ledger format 3 a mark also told other tasks of a disruption, for the time that it gave. One
//! that a pod still has is honoured for that time.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use crate::time::after;

/// The annotation of the pod.
pub const KEY: &str = "kube-tasks.io/disruption";
/// No operator wrote an end that was further ahead, whatever its clock.
const LONGEST: Duration = Duration::from_mins(10);

/// A mark that tells of a disruption.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Mark {
    /// What messages call the task.
    pub by: String,
    /// The task's UID.
    pub task: String,
    pub until: Timestamp,
}

/// A mark that only proves the watch current. `nonce` makes sure that it changes the pod.
pub fn text(task: &str, nonce: &str) -> String {
    serde_json::json!({"task": task, "write": nonce}).to_string()
}

pub fn is_on(pod: &ObjectMeta) -> bool {
    stored(pod).is_some()
}

/// Whether the task with this UID has a mark of either kind on the pod.
pub fn is_by(pod: &ObjectMeta, task: &str) -> bool {
    stored(pod).is_some_and(|text| text.contains(task))
}

fn stored(pod: &ObjectMeta) -> Option<&String> {
    pod.annotations.as_ref()?.get(KEY)
}

impl Mark {
    pub fn on(pod: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(stored(pod)?).ok()
    }

    /// Whether it holds the pod against the task with this UID.
    pub fn bars(&self, task: &str, now: Timestamp) -> bool {
        self.task != task && now < self.until && self.until < after(now, LONGEST)
    }
}

#[test]
fn a_stored_mark_holds_its_pod_against_other_tasks_until_its_end() {
    let on = |text: &str| {
        let annotations = Some([("kube-tasks.io/disruption".into(), text.into())].into());
        Mark::on(&ObjectMeta { annotations, ..Default::default() })
    };
    let stored =
        r#"{"by":"PodTask roll","task":"5b1e","target":"7d0c","until":"2026-01-05T12:05:00Z"}"#;
    let bars = |task, time: &str| on(stored).unwrap().bars(task, time.parse().unwrap());
    assert!(bars("other", "2026-01-05T12:04:00Z"));
    assert!(!bars("5b1e", "2026-01-05T12:04:00Z") && !bars("other", "2026-01-05T12:05:00Z"));
    assert_eq!(on(&text("5b1e", "1")), None);
}
