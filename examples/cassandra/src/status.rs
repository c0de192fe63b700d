//! Progress in the shape that cass-operator reports it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_tasks::conditions::{self, COMPLETE, Draft, FAILED, RUNNING};
use kube_tasks::status::{Conclusion, PodProgress, PodState, Reason};
use kube_tasks::{Progress, Recalled, Status};
use serde_json::{Value, json};

use crate::arguments::NO_FILTER;
use crate::crd::{CassandraTaskStatus, PodStatus};

/// Up to this many pods are all listed during a run, and up to the second number at its end. The
/// API server's cost for every write grows with the list.
const LISTED: (usize, usize) = (50, 1000);

impl CassandraTaskStatus {
    fn set(&mut self, progress: &Progress<'_>, type_: &str, status: bool, message: &str) {
        let draft = Draft::new(type_, status, type_).message(message);
        conditions::set(&mut self.conditions, draft, progress.now());
    }

    fn show_run(&mut self, progress: &Progress<'_>) {
        let (jobs, pods, over) = (progress.jobs(), progress.pods(), progress.phase().is_final());
        let on_pods = || jobs.iter().filter(|job| job.on_pods).map(|job| job.counts);
        self.start_time = progress.started().map(Time);
        self.succeeded = Some(on_pods().map(|pods| pods.succeeded).sum()).filter(|&n| n > 0);
        let failed = on_pods().map(|pods| pods.failed + if over { pods.unknown } else { 0 });
        self.failed = Some(failed.sum()).filter(|&n| n > 0);
        self.set(progress, RUNNING, !over, "");
        let refreshing = |job: &kube_tasks::status::TaskJobProgress<'_>| {
            let asked = job.current && pods.iter().any(|pod| pod.state == PodState::Running);
            job.command == "refresh" && (asked || job.counts.succeeded > 0)
        };
        if jobs.iter().any(refreshing) {
            self.set(progress, "DatacenterUpdated", true, "");
        }
        if jobs.iter().any(|job| job.current && job.on_pods) {
            let whole = pods.len() <= if over { LISTED.1 } else { LISTED.0 };
            let notable = |pod: &&PodProgress<'_>| pod.since.is_some() || pod.state.is_trouble();
            let listed = pods.iter().filter(|pod| whole || notable(pod)).take(LISTED.1);
            self.pod_statuses = listed.map(|pod| (pod.name.to_owned(), pod_status(pod))).collect();
        }
    }

    fn show_end(&mut self, progress: &Progress<'_>, end: Conclusion<'_>) {
        self.completion_time = Some(Time(end.at));
        let report = if end.reason == Reason::DryRun { end.message } else { "" };
        self.set(progress, COMPLETE, true, report);
        self.set(progress, RUNNING, false, "");
        let message = match (end.reason, self.failed) {
            (Reason::Succeeded | Reason::DryRun, _) => return,
            (Reason::WorkFailed, Some(pods)) => format!("{pods} pods failed during processing"),
            _ if end.message.ends_with(NO_FILTER) => format!("terminal error: {NO_FILTER}"),
            _ => format!("terminal error: {}", end.message),
        };
        // Parent operators tell failure by this counter.
        self.failed.get_or_insert(1);
        self.set(progress, FAILED, true, &message);
    }
}

impl Status for CassandraTaskStatus {
    fn update(&mut self, progress: &Progress<'_>) {
        if progress.started().is_some() {
            self.show_run(progress);
        }
        self.active = progress.sequence().map(|_| 1).or(self.active);
        progress.set_admitted_condition(&mut self.conditions);
        progress.set_waiting_condition(&mut self.conditions);
        if let Some(end) = progress.conclusion() {
            self.active = None;
            self.show_end(progress, end);
        }
        // cass-operator's clients read these three by their position.
        self.conditions.sort_by_key(|it| ![RUNNING, COMPLETE, FAILED].contains(&&*it.type_));
    }

    fn recall(&self) -> Recalled {
        match (&self.completion_time, Recalled::admitted(&self.conditions), &self.start_time) {
            (Some(end), ..) => Recalled::ended(end.0, self.failed.unwrap_or(0) == 0),
            (_, Some(started), _) => started,
            (.., Some(start)) => Recalled::foreign(start.0),
            _ => Recalled::Fresh,
        }
    }

    fn footprint(&self) -> Option<Value> {
        let start = self.start_time.as_ref()?;
        Some(json!([start, self.succeeded, self.failed, self.pod_statuses]))
    }
}

fn pod_status(pod: &PodProgress<'_>) -> PodStatus {
    let status = match pod.state {
        PodState::Starting | PodState::Running => "RUNNING",
        PodState::Succeeded => "COMPLETED",
        state if state.is_trouble() => "ERROR",
        _ => "WAITING",
    };
    PodStatus {
        status: status.to_owned(),
        job_id: pod.handle.map(str::to_owned),
        retries: pod.attempts.checked_sub(1).filter(|&retries| retries > 0),
        error: pod.message.filter(|_| pod.state != PodState::Succeeded).map(str::to_owned),
        start_time: pod.started.map(Time),
        completion_time: pod.ended.map(Time),
    }
}
