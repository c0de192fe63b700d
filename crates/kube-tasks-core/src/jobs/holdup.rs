//! Why a Job does not end, though nothing keeps its pods from starting.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::Pod;

use super::is_active;
use crate::containers::{exit, exit_of, own, regular};

/// Unlike an [`Obstacle`](super::Obstacle), it does not count towards the start timeout.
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
