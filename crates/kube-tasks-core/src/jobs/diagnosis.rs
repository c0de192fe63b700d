//! Reads how a Job ended, or why it does not start or does not end.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition, JobSpec};
use k8s_openapi::api::core::v1::Pod;

use super::{Ending, JobOutcome};
use crate::containers::{culprit, exit, exit_of, own, own_exit, regular};
use crate::pods::hindrance;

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
pub(crate) fn failed_container(job: &Job, pod: &Pod) -> Option<String> {
    let (name, end) = culprit(job.spec.as_ref()?, pod)?;
    let reason = end.reason.as_deref().filter(|reason| *reason != "Error");
    let words = reason.into_iter().chain(end.message.as_deref()).map(str::trim);
    let exit = format!("container {name} exited with code {}", end.exit_code);
    Some(words.filter(|it| !it.is_empty()).fold(exit, |text, more| format!("{text}: {more}")))
}

/// Why a pending pod does not start, in the scheduler's or the kubelet's words.
pub fn obstacle(pod: &Pod) -> Option<Obstacle> {
    pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Pending"))?;
    let (reason, message) = hindrance(pod)?;
    let (name, reason) = (pod.metadata.name.as_deref()?, reason.unwrap_or("Pending"));
    Some(Obstacle {
        reason: reason.to_owned(),
        message: format!("pod {name}: {}", message.unwrap_or(reason)),
        since: pod.metadata.creation_timestamp.as_ref()?.0,
    })
}

/// Why a Job does not end. Unlike an [`Obstacle`], it does not count towards the start timeout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holdup {
    pub reason: &'static str,
    pub message: String,
}

/// Whether the Job is suspended or scaled to zero.
pub fn is_paused(spec: &JobSpec) -> bool {
    spec.suspend == Some(true) || spec.parallelism == Some(0)
}

pub fn holdup<'a>(
    job: &Job,
    pods: impl IntoIterator<Item = &'a Pod>,
    now: Timestamp,
) -> Option<Holdup> {
    let spec = job.spec.as_ref()?;
    if is_paused(spec) {
        let message = "the Job is suspended or scaled to zero".to_owned();
        return Some(Holdup { reason: "Suspended", message });
    }
    pods.into_iter().filter(|pod| is_active(pod)).find_map(|pod| {
        let (reason, what) = of_pod(spec, pod, now)?;
        Some(Holdup { reason, message: format!("pod {}: {what}", pod.metadata.name.as_ref()?) })
    })
}

fn of_pod(spec: &JobSpec, pod: &Pod, now: Timestamp) -> Option<(&'static str, String)> {
    if let Some(deadline) = &pod.metadata.deletion_timestamp {
        let what = "it has not stopped within its grace period";
        return (deadline.0 < now).then(|| ("Terminating", what.to_owned()));
    }
    let crashing = regular(pod).iter().find(|container| {
        let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
        waiting.is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"))
    });
    if let Some(container) = crashing {
        return Some(("CrashLoopBackOff", format!("container {} keeps failing", container.name)));
    }
    // By convention the first container does the work.
    let (name, end) = exit_of(pod, own(spec).next()?)?;
    let (code, other) = (end.exit_code, &regular(pod).iter().find(|it| exit(it).is_none())?.name);
    let what = format!("container {name} exited with code {code}, and {other} still runs");
    Some(("SidecarRunning", what))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reason(deleted_until: Option<i64>, work: Value) -> Option<&'static str> {
        let at = |second| Timestamp::from_second(second).unwrap();
        let job = json!({"spec": {"template": {"spec": {"containers": [{"name": "work"}]}}}});
        let statuses =
            json!([{"name": "proxy", "state": {"running": {}}}, {"name": "work", "state": work}]);
        let pod = json!({
            "metadata": {"name": "p", "deletionTimestamp": deleted_until.map(at)},
            "status": {"phase": "Running", "containerStatuses": statuses},
        });
        let (job, pod) =
            (serde_json::from_value(job).unwrap(), serde_json::from_value(pod).unwrap());
        holdup(&job, [&pod], at(100)).map(|holdup| holdup.reason)
    }

    #[test]
    fn only_a_pod_that_cannot_get_on_has_a_holdup() {
        let (runs, done) = (json!({"running": {}}), json!({"terminated": {"exitCode": 0}}));
        assert_eq!(reason(None, runs.clone()), None);
        assert_eq!(reason(None, done.clone()), Some("SidecarRunning"));
        assert_eq!(reason(Some(101), done), None);
        assert_eq!(reason(Some(99), runs), Some("Terminating"));
        let crashing = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        assert_eq!(reason(None, crashing), Some("CrashLoopBackOff"));
    }
}
