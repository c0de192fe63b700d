//! The phases, conditions and counters of a CoherenceJob.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube_tasks::conditions::{self, Draft};
use kube_tasks::jobs::{JobContext, JobReport, JobState, OwnerStatus};
use kube_tasks::{Result, async_trait};

use crate::crd::{CoherenceJob, CoherenceJobStatus, Phase};
use crate::job::HASH_LABEL;
use crate::{Settings, ready};

#[async_trait]
impl OwnerStatus<Settings> for CoherenceJob {
    type Status = CoherenceJobStatus;

    async fn update_status(
        &self,
        cx: &JobContext<Settings>,
        report: &JobReport,
        status: &mut CoherenceJobStatus,
    ) -> Result<()> {
        if let Some(error) = &report.error {
            // The report may then lack the Job, so the counters stay as they were.
            self.enter(Phase::Failed, "Error", error.clone(), status);
            return Ok(());
        }
        let (view, replicas) = (report.job(&self.job_name()), self.spec.replicas);
        let counts = view.and_then(|view| view.job.as_ref()?.status.clone()).unwrap_or_default();
        let [active, ready, succeeded, failed] =
            [counts.active, counts.ready, counts.succeeded, counts.failed].map(|n| n.unwrap_or(0));
        (status.active, status.succeeded, status.failed) =
            (Some(active), Some(succeeded), Some(failed));
        (status.current_replicas, status.ready_replicas) = (Some(active + succeeded), Some(ready));
        (status.replicas, status.selector) = (Some(replicas), Some(self.selector()));
        (status.coherence_cluster, status.role) = (Some(self.cluster()), Some(self.role()));
        status.r#type = Some("Job".to_owned());

        status.job_probes = None;
        if let Some((action, view)) = self.spec.ready_action.as_ref().zip(view) {
            let may_run = view.state == JobState::Running
                && succeeded + ready >= action.ready_count.unwrap_or(replicas);
            let probes = ready::probe(cx.client(), action, &view.pods, may_run).await;
            status.job_probes = Some(probes).filter(|probes| !probes.is_empty());
        }
        let executed = status.job_probes.is_some() || status.actions_executed == Some(true);
        status.actions_executed = Some(executed && replicas > 0);

        let (phase, reason, message) = self.phase(report, status);
        match (status.phase, phase) {
            (Some(Phase::Waiting), Phase::Waiting) | (Some(Phase::Created | Phase::Ready), _) => {}
            (_, Phase::Waiting) => cx.event("Waiting", &message),
            (_, Phase::Created) => cx.event("Created", format!("created Job {}", self.job_name())),
            _ => {}
        }
        self.enter(phase, reason, message, status);
        status.hash = Some(self.hash());
        Ok(())
    }

    fn own_labels(&self, _: &JobContext<Settings>) -> BTreeMap<String, String> {
        BTreeMap::from([(HASH_LABEL.to_owned(), self.hash())])
    }
}

impl CoherenceJob {
    /// With the reason and the message of its condition.
    fn phase<'a>(
        &self,
        report: &'a JobReport,
        last: &CoherenceJobStatus,
    ) -> (Phase, &'a str, String) {
        if let errors @ [_, ..] = &report.errors()[..] {
            return (Phase::Failed, "Error", errors.join("\n"));
        }
        let Some(view) = report.job(&self.job_name()).filter(|_| self.spec.replicas > 0) else {
            let completed = last.phase == Some(Phase::Completed);
            let phase = if completed { Phase::Completed } else { Phase::Stopped };
            return (phase, "ScaledToZero", String::new());
        };
        let all_ready =
            last.replicas == last.ready_replicas && last.replicas == last.current_replicas;
        let edited = view.job.as_ref().is_some_and(|job| job.metadata.generation > Some(1));
        let phase = match view.state {
            JobState::Gated => return (Phase::Waiting, "StatusQuorum", view.message.clone()),
            JobState::Succeeded => Phase::Completed,
            JobState::Failed | JobState::Unknown => Phase::Failed,
            JobState::Running if all_ready => Phase::Ready,
            JobState::Running if edited => Phase::RollingUpgrade,
            JobState::Running => Phase::Created,
            _ => Phase::Initialized,
        };
        (phase, &view.reason, view.message.clone())
    }

    fn enter(&self, phase: Phase, reason: &str, message: String, status: &mut CoherenceJobStatus) {
        let list = status.conditions.get_or_insert_default();
        let mut set = |phase: Phase, holds, reason: &str, message: String| {
            let draft = Draft::new(format!("{phase:?}"), holds, reason).message(message);
            conditions::set(
                list,
                draft.observed_generation(self.metadata.generation),
                Timestamp::now(),
            );
        };
        match status.phase.replace(phase) {
            None => set(Phase::Initialized, true, "Initialized", String::new()),
            Some(Phase::Initialized | Phase::Created) => {}
            Some(left) if left == phase => {}
            Some(left) => set(left, false, &format!("{phase:?}"), String::new()),
        }
        set(phase, true, reason, message);
    }
}
