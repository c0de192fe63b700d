use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{at, job};
use crate::completion::{Ending, ending};

const FAILED: &[(&str, &str)] = &[("Failed", "BackoffLimitExceeded")];

fn pod(phase: &str, exits: &[(&str, i32, &str)]) -> Pod {
    let statuses = exits.iter().map(|(name, code, reason)| {
        let end = json!({"exitCode": code, "reason": reason, "finishedAt": at(0)});
        json!({"name": name, "state": {"terminated": end}})
    });
    let status = json!({"phase": phase, "containerStatuses": statuses.collect::<Vec<_>>()});
    serde_json::from_value(json!({"metadata": {"name": "p"}, "status": status})).unwrap()
}

fn deleted(mut pod: Pod, seconds: i64) -> Pod {
    pod.metadata.deletion_timestamp = Some(Time(at(seconds + 30)));
    pod.metadata.deletion_grace_period_seconds = Some(30);
    pod
}

fn read(job: &Job, pods: &[&Pod], seconds: i64) -> String {
    match ending(job, pods, Some("main"), at(seconds)) {
        Ending::Ended(end) => {
            format!("{} {}", if end.failed { "failed" } else { "ok" }, end.reason)
        }
        Ending::Open(None) => "open".to_owned(),
        Ending::Open(Some(until)) => {
            format!("open until {}", until.as_second() - at(0).as_second())
        }
    }
}

#[test]
fn only_the_followed_container_counts() {
    let once = job(json!({"backoffLimit": 0}), &[]);
    assert_eq!(read(&once, &[&pod("Running", &[("main", 0, "Completed")])], 1), "ok Completed");
    let killed = pod("Running", &[("main", 137, "OOMKilled")]);
    assert_eq!(read(&once, &[&killed], 1), "failed OOMKilled");
    assert_eq!(ending(&once, &[&killed], None, at(1)), Ending::Open(None));
    assert_eq!(read(&once, &[&pod("Running", &[("proxy", 1, "Error")])], 1), "open");

    let failed = job(json!({}), FAILED);
    let proxy_failed = pod("Failed", &[("proxy", 1, "Error"), ("main", 0, "Completed")]);
    assert_eq!(read(&failed, &[&proxy_failed], 1), "ok Completed");
    let both = pod("Failed", &[("proxy", 1, "Error"), ("main", 137, "OOMKilled")]);
    assert_eq!(read(&failed, &[&both], 1), "failed OOMKilled");
}

#[test]
fn a_failure_that_will_be_retried_is_not_the_end() {
    let retried = job(json!({"backoffLimit": 2}), &[]);
    assert_eq!(read(&retried, &[&pod("Failed", &[("main", 1, "Error")])], 600), "open");
    let lives_on = pod("Running", &[("main", 1, "Error")]);
    let restarts = json!({"spec": {"containers": [], "restartPolicy": "OnFailure"}});
    let restarted = job(json!({"backoffLimit": 0, "template": restarts}), &[]);
    assert_eq!(read(&restarted, &[&lives_on], 600), "open");

    // A sidecar that never stops keeps the retry from ever coming.
    assert_eq!(read(&retried, &[&lives_on], 1), "open until 60");
    assert_eq!(read(&retried, &[&lives_on], 60), "failed Error");
}

#[test]
fn one_pod_of_many_is_not_the_end() {
    let done = pod("Succeeded", &[("main", 0, "Completed")]);
    assert_eq!(read(&job(json!({"completions": 2}), &[]), &[&done], 1), "open");
}

#[test]
fn a_container_that_was_told_to_stop_has_not_succeeded() {
    let (done, open) = (pod("Running", &[("main", 0, "Completed")]), job(json!({}), &[]));
    assert_eq!(read(&open, &[&deleted(done.clone(), 5)], 9), "ok Completed");
    assert_eq!(read(&open, &[&deleted(done.clone(), -5)], 9), "open");
    assert_eq!(read(&open, &[&deleted(done.clone(), 0)], 9), "open");
    let mut removed = deleted(done.clone(), -30);
    removed.metadata.deletion_grace_period_seconds = Some(0);
    assert_eq!(read(&open, &[&removed], 9), "ok Completed");
    let mut evicted = json!(done);
    evicted["status"]["startTime"] = json!(at(-60));
    let limited = |seconds| json!({"template": {"spec": {"containers": [], "activeDeadlineSeconds": seconds}}});
    let overdue = serde_json::from_value(evicted.clone()).unwrap();
    assert_eq!(read(&job(limited(60), &[]), &[&overdue], 9), "open");
    assert_eq!(read(&job(limited(61), &[]), &[&overdue], 9), "ok Completed");
    evicted["status"]["conditions"] =
        json!([{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": at(-1)}]);
    assert_eq!(read(&open, &[&serde_json::from_value(evicted).unwrap()], 9), "open");
    let suspended = job(json!({"suspend": true, "backoffLimit": 0}), &[]);
    for pod in [done, pod("Running", &[("main", 143, "Error")])] {
        assert_eq!(read(&suspended, &[&deleted(pod, 0)], 600), "open");
    }
}

#[test]
fn without_a_terminated_container_the_job_decides() {
    assert_eq!(read(&job(json!({}), &[]), &[], 600), "open");
    assert_eq!(read(&job(json!({}), &[("Complete", "")]), &[], 1), "ok Completed");
    assert_eq!(read(&job(json!({}), FAILED), &[], 1), "failed PodVanished");
    let late = job(json!({}), &[("Failed", "DeadlineExceeded")]);
    assert_eq!(read(&late, &[], 1), "failed DeadlineExceeded");

    let mut evicted = pod("Failed", &[]);
    evicted.status.as_mut().unwrap().reason = Some("Evicted".to_owned());
    assert_eq!(read(&job(json!({}), FAILED), &[&evicted], 1), "failed Evicted");

    let doomed = job(json!({}), &[("FailureTarget", "BackoffLimitExceeded")]);
    let on_dead_node = deleted(pod("Running", &[]), 0);
    assert_eq!(read(&doomed, &[&on_dead_node], 1), "open until 60");
    assert_eq!(read(&doomed, &[&on_dead_node], 60), "failed PodVanished");
}

#[test]
fn a_deletion_is_the_cause_only_of_what_follows_it() {
    let failure = pod("Failed", &[("main", 1, "Error")]);
    for (conditions, seconds, expected) in [
        (&[][..], 0, "failed JobDeleted"),
        (FAILED, -1, "failed JobDeleted"),
        (FAILED, 0, "failed Error"),
    ] {
        let mut job = job(json!({}), conditions);
        job.metadata.deletion_timestamp = Some(Time(at(seconds)));
        let pods = if conditions.is_empty() { vec![] } else { vec![&failure] };
        assert_eq!(read(&job, &pods, 1), expected);
    }
}

/// A Job of one try, whose template has these containers and the native sidecar `mesh`.
fn job_of(containers: &[&str], conditions: &[(&str, &str)]) -> Job {
    let containers: Vec<_> = containers.iter().map(|name| json!({"name": name})).collect();
    let init = json!([{"name": "mesh", "restartPolicy": "Always"}, {"name": "setup"}]);
    let template = json!({"spec": {"containers": containers, "initContainers": init}});
    job(json!({"backoffLimit": 0, "template": template}), conditions)
}

fn exit_code(job: &Job, pod: &Pod) -> Option<Option<i32>> {
    match ending(job, &[pod], None, at(1)) {
        Ending::Ended(end) => Some(end.exit_code),
        Ending::Open(_) => None,
    }
}

#[test]
fn an_injected_sidecar_neither_hides_nor_changes_the_end() {
    let beside_proxy = |exits: &[_]| {
        let mut pod = pod("Running", exits);
        let proxy = serde_json::from_value(json!({"name": "proxy", "state": {"running": {}}}));
        pod.status.as_mut().unwrap().container_statuses.as_mut().unwrap().push(proxy.unwrap());
        pod
    };
    let (done, failed) = (("a", 0, "Completed"), ("b", 7, "Error"));
    assert_eq!(exit_code(&job_of(&["a"], &[]), &beside_proxy(&[done])), Some(Some(0)));
    assert_eq!(exit_code(&job_of(&["a", "proxy"], &[]), &beside_proxy(&[done])), None);
    assert_eq!(exit_code(&job_of(&["a", "b"], &[]), &beside_proxy(&[done])), None);
    assert_eq!(exit_code(&job_of(&["a", "b"], &[]), &beside_proxy(&[done, failed])), Some(Some(7)));
    assert_eq!(exit_code(&job_of(&["a"], &[]), &deleted(beside_proxy(&[done]), -5)), None);
    let proxy_failed = pod("Failed", &[("proxy", 1, "Error"), done]);
    assert_eq!(exit_code(&job_of(&["a"], FAILED), &proxy_failed), Some(Some(0)));
}

#[test]
fn a_sidecar_is_not_blamed_for_a_failure() {
    let failed = job_of(&["main"], FAILED);
    let with_init = |init: &[_], regular: &[_]| {
        let mut both = pod("Failed", regular);
        let init = pod("", init).status.unwrap().container_statuses;
        both.status.as_mut().unwrap().init_container_statuses = init;
        exit_code(&failed, &both).unwrap()
    };
    let (mesh, injected, main) = (("mesh", 143, ""), ("agent", 143, ""), ("main", 7, ""));
    assert_eq!(with_init(&[mesh], &[injected, main]), Some(7));
    assert_eq!(with_init(&[injected, mesh, ("setup", 7, "")], &[]), Some(7));
    assert_eq!(with_init(&[injected, mesh], &[("main", 0, "")]), None);
    assert_eq!(with_init(&[mesh], &[]), None);
}

#[test]
fn a_container_with_a_restart_policy_of_its_own_is_left_to_restart() {
    let with = |own: &str, of_pod: &str| {
        let pod = json!({"containers": [{"name": "main", "restartPolicy": own}], "restartPolicy": of_pod});
        job(json!({"backoffLimit": 0, "template": {"spec": pod}}), &[])
    };
    let failed = pod("Running", &[("main", 1, "Error")]);
    assert_eq!(read(&with("OnFailure", "Never"), &[&failed], 600), "open");
    // Its rules may restart it all the same.
    assert_eq!(read(&with("Never", "Never"), &[&failed], 1), "open until 60");
    assert_eq!(read(&with("Never", "OnFailure"), &[&failed], 60), "failed Error");
}

#[test]
fn a_complete_job_whose_pod_was_stopped_has_not_succeeded() {
    let (done, mut complete) =
        (pod("Succeeded", &[("main", 0, "Completed")]), job_of(&["main"], &[("Complete", "")]));
    assert_eq!(read(&complete, &[&deleted(done.clone(), -5)], 9), "failed PodStopped");
    assert_eq!(read(&complete, &[&deleted(done.clone(), -5), &done], 9), "ok Completed");

    // Only of a Job that was followed from before its end is a pod expected.
    complete.status.as_mut().unwrap().succeeded = Some(1);
    assert_eq!(read(&complete, &[], 9), "ok Completed");
    complete.metadata.labels =
        Some([(crate::completion::DELIVERY.into(), "pending".into())].into());
    assert_eq!(read(&complete, &[], 9), "failed PodVanished");
    complete.metadata.deletion_timestamp = Some(Time(at(0)));
    assert_eq!(read(&complete, &[], 9), "ok Completed");
}
