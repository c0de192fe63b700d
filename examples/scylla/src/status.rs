//! The conditions that the gate reads, and the two that we write.

use kube_tasks::conditions::{self, Draft};
use kube_tasks::jobs::{JobContext, JobReport, JobState, JobView, OwnerStatus};
use kube_tasks::{Result, async_trait};

use crate::Flags;
use crate::crd::{ScyllaCluster, Status};

const PROGRESSING: &str = "JobControllerProgressing";
const DEGRADED: &str = "JobControllerDegraded";

/// Why no cleanup may start.
pub fn unrest(cluster: &ScyllaCluster) -> Vec<&'static str> {
    let Status { observed_generation, conditions } = cluster.status.clone().unwrap_or_default();
    // Our own trouble is merged into Degraded, and must not keep us from mending it.
    let healthy = conditions::find(&conditions, "Degraded").is_some_and(|degraded| {
        degraded.status == "False" || degraded.reason.split(',').all(|r| r.starts_with(DEGRADED))
    });
    let rolling = conditions::is_true(&conditions, "StatefulSetControllerProgressing");
    let causes = [
        (observed_generation != cluster.metadata.generation, "The status is out of date."),
        (rolling, "The StatefulSets are still changing."),
        (!conditions::is_true(&conditions, "Available"), "The cluster is not available."),
        (!healthy, "The cluster may be degraded."),
    ];
    causes.into_iter().filter_map(|(holds, cause)| holds.then_some(cause)).collect()
}

#[async_trait]
impl OwnerStatus<Flags> for ScyllaCluster {
    type Status = Status;

    async fn update_status(
        &self,
        context: &JobContext<Flags>,
        report: &JobReport,
        status: &mut Status,
    ) -> Result<()> {
        let gate =
            report.gate.iter().map(|why| Draft::new(PROGRESSING, true, "Progressing").message(why));
        let waits = report.jobs.iter().filter_map(|job| wait(job, context.namespace()));
        let progressing = conditions::merge(PROGRESSING, false, gate.chain(waits));

        let failed = report.jobs.iter().filter(|job| job.state == JobState::Retrying);
        let mut errors = report.errors();
        errors
            .extend(failed.map(|job| format!("Job {}: {}: {}", job.name, job.reason, job.message)));
        let reason = if errors.is_empty() { "AsExpected" } else { "Error" };
        let degraded = Draft::new(DEGRADED, !errors.is_empty(), reason).message(errors.join("\n"));

        for draft in [progressing, degraded] {
            let draft = draft.observed_generation(self.metadata.generation);
            conditions::set(&mut status.conditions, draft, jiff::Timestamp::now());
        }
        Ok(())
    }
}

fn wait(job: &JobView, namespace: &str) -> Option<Draft> {
    let waiting = format!("Waiting for Job \"{namespace}/{}\" to complete.", job.name);
    let (reason, message) = match job.state {
        JobState::Gated | JobState::Succeeded => return None,
        JobState::Stopping if job.reason == "Pruned" => return None,
        JobState::Undecided => (job.reason.as_str(), job.message.clone()),
        // The message says why its pod does not start, if it does not.
        JobState::Running => ("WaitingForJobCompletion", format!("{waiting}\n{}", job.message)),
        _ => ("WaitingForJobCompletion", waiting),
    };
    Some(Draft::new(PROGRESSING, true, reason).message(message))
}
