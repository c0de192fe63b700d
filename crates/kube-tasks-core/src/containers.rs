//! Tells the containers that do a Job's work from the sidecars beside them.
//!
//! A Job's own are the regular containers of its template. A webhook injects others into the pod
//! only. Of the pod just the status is read, since a cache may keep no more.

use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};

/// A container's name and its end.
pub type Exit<'a> = (&'a str, &'a ContainerStateTerminated);

pub fn own(spec: &JobSpec) -> impl Iterator<Item = &str> {
    spec.template.spec.iter().flat_map(|pod| &pod.containers).map(|it| it.name.as_str())
}

pub fn regular(pod: &Pod) -> &[ContainerStatus] {
    pod.status.as_ref().and_then(|it| it.container_statuses.as_deref()).unwrap_or_default()
}

fn init(pod: &Pod) -> &[ContainerStatus] {
    pod.status.as_ref().and_then(|it| it.init_container_statuses.as_deref()).unwrap_or_default()
}

pub fn exit(container: &ContainerStatus) -> Option<Exit<'_>> {
    Some((&container.name, container.state.as_ref()?.terminated.as_ref()?))
}

pub fn exit_of<'a>(pod: &'a Pod, name: &str) -> Option<Exit<'a>> {
    regular(pod).iter().chain(init(pod)).find(|it| it.name == name).and_then(exit)
}

pub fn has_injected(spec: &JobSpec, pod: &Pod) -> bool {
    regular(pod).iter().any(|container| own(spec).all(|name| name != container.name))
}

/// Once all of the Job's own containers have ended: the first that failed, or else the last to end.
pub fn own_exit<'a>(spec: &JobSpec, pod: &'a Pod) -> Option<Exit<'a>> {
    let exits: Vec<_> = own(spec).map(|name| exit_of(pod, name)).collect::<Option<_>>()?;
    let last = || exits.iter().copied().max_by_key(|(_, end)| end.finished_at.as_ref());
    exits.iter().copied().find(is_failure).or_else(last)
}

/// The container whose failure failed the pod. The kubelet stops a native sidecar once the work is
/// over, so its exit code is never the cause.
pub fn culprit<'a>(spec: &JobSpec, pod: &'a Pod) -> Option<Exit<'a>> {
    let mut exits = regular(pod).iter().filter_map(exit).peekable();
    if exits.peek().is_some() {
        return exits.filter(is_failure).min_by_key(|(name, _)| own(spec).all(|own| own != *name));
    }
    let is_native_sidecar = |name| restart_policy(spec, name) == Some("Always");
    // They start in order, and none after one that fails.
    init(pod).iter().filter_map(exit).rfind(|it| is_failure(it) && !is_native_sidecar(it.0))
}

/// The container's own restart policy, which overrides that of its pod.
pub fn restart_policy<'a>(spec: &'a JobSpec, name: &str) -> Option<&'a str> {
    let pod = spec.template.spec.as_ref()?;
    let mut containers = pod.containers.iter().chain(pod.init_containers.iter().flatten());
    containers.find(|it| it.name == name)?.restart_policy.as_deref()
}

pub fn is_failure((_, end): &Exit<'_>) -> bool {
    end.exit_code != 0
}
