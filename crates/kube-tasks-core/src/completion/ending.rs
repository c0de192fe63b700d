//! Reads how a Job ended from its conditions and its pods.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition, JobSpec};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod};
use serde::{Deserialize, Serialize};

use super::{DELIVERY, State};
use crate::containers::{culprit, exit_of, has_injected, is_failure, own_exit, restart_policy};
use crate::format::fit;
use crate::jobs::proof::{self, UNSEEN, gave_up, needs_one_pod, stop_message, was_stopped};
use crate::jobs::{Doubt, condition, doubt, is_active};
use crate::time::after;

/// How long past its grace period a pod may take to show that it has stopped.
const SETTLING: Duration = Duration::from_secs(30);
const DEFAULT_GRACE_SECONDS: i64 = 30;
const DEFAULT_BACKOFF_LIMIT: i32 = 6;

/// How a Job ended. Once recorded, it never changes.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Completion {
    /// Whether the work failed.
    pub failed: bool,
    /// One word from the container, the pod or the Job, such as `Completed`, `Error`, `OOMKilled`,
    /// `Evicted` or `DeadlineExceeded`, or one of the constants here.
    pub reason: String,
    /// Up to 512 bytes of the text that came with the reason.
    pub message: Option<String>,
    /// The container's exit code, if it was seen.
    pub exit_code: Option<i32>,
    /// The name of the pod that decided it.
    pub pod: Option<String>,
    /// When it ended.
    pub finished_at: Timestamp,
}

impl Completion {
    /// `PodVanished`: the reason when the Job's pod went before its end was seen.
    pub const POD_VANISHED: &str = proof::POD_VANISHED;
    /// `PodStopped`: the reason when the pod exited with 0, but only after it was evicted or deleted.
    pub const POD_STOPPED: &str = proof::POD_STOPPED;
    /// The reason when the Job was deleted before it ended.
    pub const JOB_DELETED: &str = "JobDeleted";

    fn failure(reason: &str, message: Option<&str>, finished_at: Timestamp) -> Self {
        let (reason, message) = (fit(reason, 128), message.map(|text| fit(text, 512)));
        Self { failed: true, reason, message, exit_code: None, pod: None, finished_at }
    }

    fn of_stopped(pod: &Pod, at: Timestamp) -> Self {
        let failure = Self::failure(Self::POD_STOPPED, Some(&stop_message(pod)), at);
        Self { pod: pod.metadata.name.clone(), ..failure }
    }

    fn of_container(pod: &Pod, end: &ContainerStateTerminated, now: Timestamp) -> Self {
        let failed = end.exit_code != 0;
        let reason = end.reason.as_deref().unwrap_or(if failed { "Error" } else { "Completed" });
        // A container that the kubelet lost has no time, or that of 1970.
        let at = end.finished_at.as_ref().map(|at| at.0).filter(|at| at.as_second() > 0);
        Self {
            failed,
            exit_code: Some(end.exit_code),
            pod: pod.metadata.name.clone(),
            ..Self::failure(reason, end.message.as_deref(), at.unwrap_or(now))
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Ended(Completion),
    /// Not yet. The time is when that may change with no event.
    Open(Option<Timestamp>),
}

/// `pods` are the Job's own, and may include the last state of deleted ones. A pod's absence
/// ends nothing: the Job controller knows better whether there is to be another.
pub fn ending(job: &Job, pods: &[&Pod], container: Option<&str>, now: Timestamp) -> Ending {
    let Some(spec) = &job.spec else { return Ending::Open(None) };
    let candidates =
        [followed(job, spec, pods, container, now), whole(job, spec, pods, container, now)];
    let candidates = || candidates.iter().flatten();
    let found = candidates().find(|(final_at, _)| *final_at <= now).map(|(_, end)| end.clone());
    match (found, job.metadata.deletion_timestamp.as_ref().map(|at| at.0)) {
        (Some(found), None) => Ending::Ended(found),
        // A later failure is the deletion's doing.
        (Some(found), Some(at)) if !found.failed || found.finished_at <= at => Ending::Ended(found),
        (_, Some(at)) => Ending::Ended(Completion::failure(Completion::JOB_DELETED, None, at)),
        (None, None) => Ending::Open(candidates().map(|(final_at, _)| *final_at).min()),
    }
}

/// How the Job's own containers ended beside an injected sidecar, once that counts as its end.
pub fn ending_despite_sidecar(job: &Job, pods: &[&Pod], now: Timestamp) -> Option<Completion> {
    let (final_at, completion) = followed(job, job.spec.as_ref()?, pods, None, now)?;
    (final_at <= now).then_some(completion)
}

/// The end of the followed container, and from when it counts as that of the Job. If none is named,
/// the Job's own are followed in a pod that has others too.
fn followed(
    job: &Job,
    spec: &JobSpec,
    pods: &[&Pod],
    container: Option<&str>,
    now: Timestamp,
) -> Option<(Timestamp, Completion)> {
    if !needs_one_pod(spec) {
        return None;
    }
    let mut ends = pods.iter().filter_map(|&pod| {
        let (name, end) = match container {
            Some(name) => exit_of(pod, name),
            None => own_exit(spec, pod).filter(|_| has_injected(spec, pod)),
        }?;
        Some((pod, restart_policy(spec, name), Completion::of_container(pod, end, now)))
    });
    let success =
        ends.clone().find(|(pod, _, end)| !end.failed && !was_stopped(job, pod, end.finished_at));
    if let Some((.., success)) = success {
        return Some((now, success));
    }
    // The Job controller judges a pod that has ended or is being deleted, but never one that a
    // sidecar keeps running.
    let (_, own_policy, failure) = ends.find(|(pod, own_policy, end)| {
        let restarts = own_policy.map_or(restarts(spec), |policy| policy != "Never");
        end.failed && is_active(pod) && pod.metadata.deletion_timestamp.is_none() && !restarts
    })?;
    let failed_pods = job.status.as_ref().and_then(|status| status.failed).unwrap_or(0);
    // A policy of its own may come with restart rules, which the types of older APIs do not show.
    let is_last_try = failed_pods >= spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)
        && spec.pod_failure_policy.is_none()
        && own_policy.is_none();
    Some((if is_last_try { now } else { settled(spec, failure.finished_at) }, failure))
}

/// The end that the Job controller declares, and from when it counts.
fn whole(
    job: &Job,
    spec: &JobSpec,
    pods: &[&Pod],
    container: Option<&str>,
    now: Timestamp,
) -> Option<(Timestamp, Completion)> {
    let since = |end: &JobCondition| end.last_transition_time.as_ref().map_or(now, |at| at.0);
    if let Some(end) = condition(job, "Complete") {
        // The pods of a Job that ended before a courier saw it may be long gone.
        let state = job.metadata.labels.as_ref().and_then(|labels| labels.get(DELIVERY));
        let completion = match doubt(job, pods) {
            Some(Doubt::Stopped(pod)) => Completion::of_stopped(pod, since(end)),
            Some(Doubt::Unseen) if state.is_some_and(|it| it == State::Pending.label()) => {
                Completion::failure(Completion::POD_VANISHED, Some(UNSEEN), since(end))
            }
            _ => Completion { failed: false, ..Completion::failure("Completed", None, since(end)) },
        };
        return Some((now, completion));
    }
    // `Failed` waits for every pod to stop, which one on a dead node never does.
    let doomed = || condition(job, "FailureTarget").map(|end| (settled(spec, since(end)), end));
    let (final_at, end) = condition(job, "Failed").map(|end| (now, end)).or_else(doomed)?;
    let reason = end.reason.as_deref().unwrap_or("Failed");
    let of_job = Completion::failure(reason, end.message.as_deref(), since(end));
    if !matches!(reason, "BackoffLimitExceeded" | "PodFailurePolicy") || restarts(spec) {
        return Some((final_at, of_job));
    }
    let mut newest_first = pods.to_vec();
    newest_first.sort_by_key(|pod| std::cmp::Reverse(pod.metadata.creation_timestamp.clone()));
    let cause = newest_first.iter().find_map(|pod| {
        if gave_up(job, pod) {
            Some(Completion::of_stopped(pod, since(end)))
        } else {
            failure_of(spec, pod, container, since(end))
        }
    });
    let vanished = || Completion { reason: Completion::POD_VANISHED.to_owned(), ..of_job };
    Some((final_at, cause.unwrap_or_else(vanished)))
}

fn failure_of(
    spec: &JobSpec,
    pod: &Pod,
    container: Option<&str>,
    at: Timestamp,
) -> Option<Completion> {
    let followed = container.and_then(|name| exit_of(pod, name)).filter(is_failure);
    if let Some((_, end)) = followed.or_else(|| culprit(spec, pod)) {
        return Some(Completion::of_container(pod, end, at));
    }
    let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Failed"))?;
    let reason = status.reason.as_deref().unwrap_or("PodFailed");
    let failure = Completion::failure(reason, status.message.as_deref(), at);
    Some(Completion { pod: pod.metadata.name.clone(), ..failure })
}

fn restarts(spec: &JobSpec) -> bool {
    spec.template.spec.as_ref().and_then(|pod| pod.restart_policy.as_deref()) == Some("OnFailure")
}

/// When a pod that began to stop at `since` should have shown it.
fn settled(spec: &JobSpec, since: Timestamp) -> Timestamp {
    let grace = spec.template.spec.as_ref().and_then(|pod| pod.termination_grace_period_seconds);
    let grace = Duration::from_secs(grace.unwrap_or(DEFAULT_GRACE_SECONDS).unsigned_abs());
    after(since, grace.saturating_add(SETTLING))
}
