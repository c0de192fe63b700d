use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::runtime::controller::Action;
use kube_tasks_core::format;

use super::JobState;
use crate::conditions::Draft;

/// The state of an owner's Jobs after a sync.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JobReport {
    /// The desired Jobs in their order, then the undecided and those being pruned.
    pub jobs: Vec<JobView>,
    /// Why the gate holds a Job back, if it does.
    pub gate: Option<String>,
    /// What went wrong for the owner as a whole. `jobs` may then be incomplete.
    pub error: Option<String>,
    /// When to sync again, even if nothing is seen to change.
    pub requeue_after: Option<Duration>,
    /// The owner's metadata after the sync's own writes. Write status under its resourceVersion.
    pub owner: ObjectMeta,
}

/// One Job in a [`JobReport`], or the [result](super::JobOwner::on_result) of one attempt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobView {
    /// Its name.
    pub name: String,
    /// Its run key.
    pub key: String,
    /// Counts from 1, and is 0 before the first.
    pub attempt: u32,
    /// Where it stands. A result outlives the Job.
    pub state: JobState,
    /// Why, in CamelCase: `Unschedulable`, `FailedCreate`, `BackoffLimitExceeded`. It is `Running`
    /// for a running Job that nothing holds up.
    pub reason: String,
    /// The same for people.
    pub message: String,
    /// What cannot be done for it, such as a refused create or a failing hook.
    pub error: Option<String>,
    /// The Job of this name, which is that of an earlier key while this one is queued.
    pub job: Option<Arc<Job>>,
    /// That Job's pods.
    pub pods: Vec<Arc<Pod>>,
    /// Its reason only repeats its state.
    pub(super) is_routine: bool,
}

impl JobReport {
    /// The Job of this name.
    pub fn job(&self, name: &str) -> Option<&JobView> {
        self.jobs.iter().find(|job| job.name == name)
    }

    /// Every error: the owner's, then those of its Jobs.
    pub fn errors(&self) -> Vec<String> {
        let line = |job: &JobView| Some(format!("Job {}: {}", job.name, job.error.as_ref()?));
        self.error.iter().cloned().chain(self.jobs.iter().filter_map(line)).collect()
    }

    /// [`requeue_after`](Self::requeue_after), for a kube reconciler to return.
    pub fn action(&self) -> Action {
        self.requeue_after.map_or_else(Action::await_change, Action::requeue)
    }

    /// `JobsProgressing`, which is true while a Job has yet to end, and `JobsDegraded`, which is true
    /// for an error or a Job that failed or was lost. Each names the first dozen Jobs.
    pub fn conditions(&self) -> [Draft; 2] {
        let entry = |job: &JobView| {
            let message = if job.message.is_empty() { &job.reason } else { &job.message };
            (job.reason.clone(), format!("Job {}: {message}", job.name))
        };
        let mut open: Vec<_> = self.jobs.iter().filter(|job| !job.state.is_final()).collect();
        // What is stuck comes first.
        open.sort_by_key(|job| match job.state {
            JobState::Running if job.is_routine => 1,
            JobState::Queued if job.is_routine => 2,
            _ => 0,
        });
        let failed = (self.jobs.iter()).filter(|job| {
            matches!(job.state, JobState::Retrying | JobState::Failed | JobState::Unknown)
        });
        let errors = self.errors().into_iter().map(|error| ("Error".to_owned(), error));
        [
            self.condition("JobsProgressing", open.into_iter().map(entry).collect()),
            self.condition("JobsDegraded", errors.chain(failed.map(entry)).collect()),
        ]
    }

    fn condition(&self, type_: &str, entries: Vec<(String, String)>) -> Draft {
        let (status, reason) = match entries.first() {
            Some((reason, _)) => (Some(true), reason.as_str()),
            None if self.error.is_some() => (None, "Error"),
            None => (Some(false), "AsExpected"),
        };
        Draft::new(type_, status, reason)
            .message(format::list(entries.iter().map(|(_, message)| message)))
            .observed_generation(self.owner.generation)
    }
}
