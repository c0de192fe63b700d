//! Why a pod does not run.

use k8s_openapi::api::core::v1::Pod;

use crate::format;

/// Leaves room in a pod's note for the rest of its message.
const BYTES: usize = 180;

/// The reason and the message of the scheduler or the kubelet, if either is holding the pod up.
pub(crate) fn hindrance(pod: &Pod) -> Option<(Option<&str>, Option<&str>)> {
    let status = pod.status.as_ref()?;
    let unscheduled = (status.conditions.iter().flatten())
        .filter(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
        .map(|condition| (condition.reason.as_deref(), condition.message.as_deref()));
    let waiting = (status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
        .filter_map(|container| container.state.as_ref()?.waiting.as_ref())
        .map(|waiting| (waiting.reason.as_deref(), waiting.message.as_deref()))
        .filter(|(reason, _)| !matches!(reason, Some("ContainerCreating" | "PodInitializing")));
    unscheduled.chain(waiting).next()
}

/// The same as one short text.
pub fn trouble(pod: &Pod) -> Option<String> {
    let (reason, message) = hindrance(pod)?;
    let words: Vec<&str> = reason.into_iter().chain(message).collect();
    (!words.is_empty()).then(|| format::fit(&words.join(": "), BYTES))
}
