//! Checks a Job's end against its pods. Kubernetes takes any exit with 0 for a success, even that
//! of a program which was told to stop before its work was done.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Ending, JobOutcome, condition, ending, failed_container};
use crate::containers::own_exit;

pub(crate) const POD_STOPPED: &str = "PodStopped";
pub(crate) const POD_VANISHED: &str = "PodVanished";

/// Why a Job that is `Complete` is not known to have done its work.
#[derive(Clone, Copy, Debug)]
pub enum Doubt<'a> {
    Stopped(&'a Pod),
    /// The pod is gone, as an evicted one soon is.
    Unseen,
}

pub(crate) fn needs_one_pod(spec: &JobSpec) -> bool {
    spec.completions.or(spec.parallelism).is_none_or(|count| count <= 1)
}

/// `Failed` keeps a second pod from starting beside one that stops, but then Kubernetes believes the
/// exit code of an evicted pod. So it is only for a Job that may retry and that [`doubt`] can check.
pub fn replacement_policy(spec: &JobSpec) -> &'static str {
    let may_overlap = spec.backoff_limit != Some(0) && needs_one_pod(spec);
    // The API server allows no other beside a failure policy.
    if may_overlap || spec.pod_failure_policy.is_some() { "Failed" } else { "TerminatingOrFailed" }
}

/// `pods` must have been read after `job`. The pods of a Job that needs several may rightly be gone
/// by its end, so it is not checked.
pub fn doubt<'a>(job: &Job, pods: &[&'a Pod]) -> Option<Doubt<'a>> {
    let complete = condition(job, "Complete")?;
    job.spec.as_ref().filter(|spec| needs_one_pod(spec))?;
    if pods.iter().any(|pod| has_succeeded(pod) && !gave_up(job, pod)) {
        return None;
    }
    if let Some(pod) = pods.iter().find(|pod| has_succeeded(pod)) {
        return Some(Doubt::Stopped(pod));
    }
    let had_a_pod = job.status.as_ref()?.succeeded.unwrap_or(0) > 0;
    let deleted = job.metadata.deletion_timestamp.as_ref();
    let went_with_it = deleted.is_some() && deleted >= complete.last_transition_time.as_ref();
    (had_a_pod && !went_with_it).then_some(Doubt::Unseen)
}

/// How `job` ended, with what its pods add. Without `expects_pod`, their absence proves nothing.
pub fn proven_ending(
    job: &Job,
    pods: &[&Pod],
    expects_pod: bool,
    now: Timestamp,
) -> Option<Ending> {
    let end = ending(job, now)?;
    let (outcome, reason, message) = match (doubt(job, pods), cause(job, pods)) {
        (Some(Doubt::Stopped(pod)), _) => (JobOutcome::Failed, POD_STOPPED, stop_message(pod)),
        (Some(Doubt::Unseen), _) if expects_pod => {
            (JobOutcome::Unknown, POD_VANISHED, UNSEEN.to_owned())
        }
        (_, Some(cause)) if end.reason == "BackoffLimitExceeded" => {
            (end.outcome, &*end.reason, format!("{}: {cause}", end.message))
        }
        _ => return Some(end),
    };
    Some(Ending::new(outcome, reason, &message, end.at))
}

pub(crate) const UNSEEN: &str =
    "the Job is complete, but its pod went before its end was seen, and may have been evicted";

/// What failed the newest pod that says so, in the words of the cluster or of the container.
pub fn cause(job: &Job, pods: &[&Pod]) -> Option<String> {
    let of_pod = |pod: &Pod| {
        if gave_up(job, pod) {
            return Some(stop_message(pod));
        }
        let status = pod.status.as_ref().filter(|_| !has_succeeded(pod))?;
        let of_cluster =
            disruption(pod).and_then(|it| it.message.clone()).or(status.message.clone());
        let parts = failed_container(job, pod).into_iter().chain(of_cluster);
        parts.reduce(|container, cluster| format!("{container}; {cluster}"))
    };
    let causes =
        pods.iter().filter_map(|pod| Some((&pod.metadata.creation_timestamp, of_pod(pod)?)));
    causes.max_by_key(|(created, _)| *created).map(|(_, cause)| cause)
}

pub(crate) fn stop_message(pod: &Pod) -> String {
    let name = pod.metadata.name.as_deref().unwrap_or_default();
    let why = disruption(pod).and_then(|it| it.message.as_deref()).unwrap_or("it was deleted");
    format!("pod {name} was told to stop before it exited with code 0: {why}")
}

fn has_succeeded(pod: &Pod) -> bool {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Succeeded")
}

/// Whether the pod has succeeded and nobody has deleted it yet. That is worth remembering, since a
/// pod that is deleted no longer shows which of the two came first.
pub fn has_exited_undisturbed(pod: &Pod) -> bool {
    has_succeeded(pod) && pod.metadata.deletion_timestamp.is_none()
}

/// Whether the pod's phase is `Succeeded` although it was told to stop.
pub(crate) fn gave_up(job: &Job, pod: &Pod) -> bool {
    let exited = job.spec.as_ref().and_then(|spec| own_exit(spec, pod)?.1.finished_at.as_ref());
    let counted = || condition(job, "Complete")?.last_transition_time.as_ref();
    has_succeeded(pod) && exited.or_else(counted).is_some_and(|at| was_stopped(job, pod, at.0))
}

fn disruption(pod: &Pod) -> Option<&PodCondition> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == "DisruptionTarget" && it.status == "True")
}

/// Whether the pod was told to stop by the time that it `exited`. Times are in whole seconds, so a
/// tie proves nothing.
pub(crate) fn was_stopped(job: &Job, pod: &Pod, exited: Timestamp) -> bool {
    let shifted =
        |time: &Time, seconds| time.0.checked_add(SignedDuration::from_secs(seconds)).ok();
    // A pod that has ended is deleted with no grace, so there the end wins a tie.
    let grace = pod.metadata.deletion_grace_period_seconds.filter(|&grace| grace > 0).unwrap_or(-1);
    let (spec, deleted) = (job.spec.as_ref(), pod.metadata.deletion_timestamp.as_ref());
    let overdue = || {
        let allowed = spec?.template.spec.as_ref()?.active_deadline_seconds?;
        shifted(pod.status.as_ref()?.start_time.as_ref()?, allowed)
    };
    let disrupted = disruption(pod).and_then(|it| Some(it.last_transition_time.as_ref()?.0));
    let mut told = (disrupted.into_iter())
        .chain(deleted.and_then(|deadline| shifted(deadline, grace.saturating_neg())))
        .chain(overdue());
    // Suspending a Job that has ended stops nothing.
    let suspended =
        spec.is_some_and(|it| it.suspend == Some(true)) && ending(job, exited).is_none();
    (deleted.is_some() && suspended) || told.any(|at| at <= exited)
}
