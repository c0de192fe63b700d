//! The `readyAction` of a CoherenceJob.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Client, ResourceExt};
use kube_tasks::executors::{Probe, ReadyAction};

use crate::crd::{JobProbe, ReadyActionSpec};
use crate::job::CONTAINER;

const RECORD: &str = "coherence.oracle.com/ready-action";
/// The status hook, which waits for the action, has a minute.
const MAX_SECONDS: i32 = 45;

/// Each pod's last verdict, after running the action where it is due if `may_run`.
pub async fn probe(
    client: &Client,
    spec: &ReadyActionSpec,
    pods: &[Arc<Pod>],
    may_run: bool,
) -> Vec<JobProbe> {
    // A probe without a handler passes, and does nothing.
    let Ok(probe) = Probe::from_spec(&spec.probe) else { return Vec::new() };
    let least = if spec.probe.exec.is_some() { 10 } else { 1 };
    let seconds = spec.probe.timeout_seconds.unwrap_or(0).clamp(least, MAX_SECONDS);
    let timeout = Duration::from_secs(seconds.unsigned_abs().into());
    let action = ReadyAction::new(RECORD, probe.container(CONTAINER).timeout(timeout));
    let action = &action.timeout(timeout + Duration::from_secs(1));
    let entries = pods.iter().map(|pod| async move {
        let verdict = if may_run { action.run(client, pod).await } else { action.verdict(pod) };
        // One pod's error must hide neither the others' verdicts nor the Job's phase.
        let (ready, probed, error) = match verdict.transpose()? {
            Ok(it) => (Some(Time(it.ready_since)), Some(Time(it.started)), it.error),
            Err(error) => (None, None, Some(error.to_string())),
        };
        Some(JobProbe {
            pod: pod.name_any(),
            last_ready_time: ready,
            last_probe_time: probed,
            success: Some(error.is_none()),
            error,
        })
    });
    futures::future::join_all(entries).await.into_iter().flatten().collect()
}
