//! Reads how a Job ended, and why a pod does not start.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::Pod;

use super::{Ending, JobOutcome};
use crate::containers::{culprit, own_exit};

/// What keeps a pod from starting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: String,
    pub message: String,
    pub since: Timestamp,
}

/// How `job` ended, if it has. `now` stands in for a missing time.
pub fn ending(job: &Job, now: Timestamp) -> Option<Ending> {
    let end = condition(job, "Complete").or_else(|| condition(job, "Failed"))?;
    let at = end.last_transition_time.as_ref().map_or(now, |time| time.0);
    let (reason, message) = (end.reason.as_deref(), end.message.as_deref().unwrap_or_default());
    Some(match end.type_.as_str() {
        "Complete" => Ending::new(JobOutcome::Succeeded, "", "", at),
        _ => Ending::new(JobOutcome::Failed, reason.unwrap_or("Failed"), message, at),
    })
}

/// The Job's condition of this type, if it is true.
pub(crate) fn condition<'a>(job: &'a Job, type_: &str) -> Option<&'a JobCondition> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == type_ && condition.status == "True")
}

/// Whether the pod's containers run or may yet run.
pub fn is_active(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
}

/// Whether the Job's own containers in this pod run or may yet run.
pub fn is_working(job: &Job, pod: &Pod) -> bool {
    is_active(pod) && job.spec.as_ref().and_then(|spec| own_exit(spec, pod)).is_none()
}

/// Which container failed the pod, and how.
pub fn failed_container(job: &Job, pod: &Pod) -> Option<String> {
    let (name, end) = culprit(job.spec.as_ref()?, pod)?;
    Some(format!("container {name} exited with code {}", end.exit_code))
}

/// Why a pending pod does not start, in the scheduler's or the kubelet's words.
pub fn obstacle(pod: &Pod) -> Option<Obstacle> {
    let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Pending"))?;
    let unscheduled = (status.conditions.iter().flatten())
        .filter(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
        .map(|condition| (condition.reason.as_deref(), condition.message.as_deref()));
    let waiting = (status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
        .filter_map(|container| container.state.as_ref()?.waiting.as_ref())
        .map(|waiting| (waiting.reason.as_deref(), waiting.message.as_deref()))
        .filter(|(reason, _)| !matches!(reason, Some("ContainerCreating" | "PodInitializing")));
    let (reason, message) = unscheduled.chain(waiting).next()?;
    let (name, reason) = (pod.metadata.name.as_deref()?, reason.unwrap_or("Pending"));
    Some(Obstacle {
        reason: reason.to_owned(),
        message: format!("pod {name}: {}", message.unwrap_or(reason)),
        since: pod.metadata.creation_timestamp.as_ref()?.0,
    })
}
