use kube_tasks_core::limits;

use crate::{Policy, TargetRef, TaskJob, TaskSpec};

/// Leaves room in the names of the Lease and the conditions.
const NAME_BYTES: usize = 30;
/// Leaves room in the Lease's annotations for the ledger and the status.
const SPEC_BYTES: usize = 32 * 1024;

/// The run that an owner wants.
///
/// ```
/// use kube_tasks::{Policy, TargetRef, TaskJob, runs::DesiredRun};
///
/// let run = DesiredRun::new("backup", "2026-01-31")
///     .target(TargetRef::named("db-replicas"))
///     .job(TaskJob::new("back-up").arg("bucket", "nightly"))
///     .policy(Policy::default().max_in_flight(2));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DesiredRun {
    pub(super) name: String,
    pub(super) key: String,
    pub(super) target: Option<TargetRef>,
    pub(super) task: TaskSpec,
    pub(super) recurs: bool,
}

impl DesiredRun {
    /// `name` says what the run is for, in up to 30 lower-case letters, digits and dashes. An owner
    /// has one run of each name at a time. `key` is any text of up to 253 bytes that changes when
    /// the work has to be done again.
    pub fn new(name: impl Into<String>, key: impl ToString) -> Self {
        let (name, key) = (name.into(), key.to_string());
        Self { name, key, target: None, task: TaskSpec::default(), recurs: false }
    }

    /// Lets a key run again once another has come between. That is for a key which names a state to
    /// reach, such as a number of shards, since the same state may be wanted again later.
    pub fn recurring(self) -> Self {
        Self { recurs: true, ..self }
    }

    /// Adds a job, which may be just the name of a command. The jobs are fixed when the run is admitted.
    pub fn job(mut self, job: impl Into<TaskJob>) -> Self {
        self.task.jobs.push(job.into());
        self
    }

    /// When, how fast and how carefully it runs. A change reaches a run that is under way. The TTLs
    /// do not apply.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.task.policy = policy;
        self
    }

    /// By default the target has the owner's name.
    pub fn target(self, target: TargetRef) -> Self {
        Self { target: Some(target), ..self }
    }

    /// What keeps it from being stored at all. Any other mistake fails the run, as it would a task.
    pub(super) fn check(&self) -> Result<(), String> {
        let Self { name, key, task, .. } = self;
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let begins_well = name.starts_with(|c: char| c.is_ascii_lowercase());
        if !begins_well || name.len() > NAME_BYTES || !name.chars().all(allowed) {
            let rule = format!(
                "a letter and up to {} more lower-case letters, digits and dashes",
                NAME_BYTES - 1
            );
            Err(format!("{name:?} cannot be the name of a run; use {rule}"))
        } else if key.len() > limits::NAME_BYTES {
            Err(format!(
                "the key is over {} bytes; pass it through names::digest",
                limits::NAME_BYTES
            ))
        } else if serde_json::to_vec(task).is_ok_and(|json| json.len() > SPEC_BYTES) {
            Err(format!("the jobs and the policy are over {SPEC_BYTES} bytes"))
        } else {
            Ok(())
        }
    }
}
