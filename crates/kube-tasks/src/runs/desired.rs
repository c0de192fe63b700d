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
///
/// | You ask for | Then |
/// |---|---|
/// | The key of the present run | You get its report. A changed policy takes effect; the jobs are fixed at admission. |
/// | A new key | The old run finishes the pods that have begun, with their retries and cleanup. Unless that fails it, it ends as `Cancelled` with the reason `Superseded`. Then the new one starts, in either case. Until then, the message of the old run's wait begins with `another run is wanted`. |
/// | A key that has ended | You get its result, and it does not run again, even if it failed or was cancelled. With `DesiredRun::recurring`, it runs again once another key has come between. A key that was superseded does run again. So does one that never started, through a mistake or a dry run, once you ask for it with other jobs or another policy. If the mistake was in the operator, delete the run's Lease after you have fixed it. |
/// | Nothing any more | A run that is under way goes on until the operator restarts. It then finishes the pods that have begun, and waits to be asked for. |
///
/// A new run inherits a pause, unless a person has cancelled the old one. If it supersedes a run,
/// it also takes that run's skips and its place in line. The last three runs of a name are kept,
/// and the results of the last 100 keys. The jobs and the policy may take 32 KiB together, and
/// `ownedByTarget` does not apply.
///
/// # Deleting and restoring the owner
///
/// | What happens | Result |
/// |---|---|
/// | The owner is deleted | Kubernetes deletes its runs. One that is under way is cancelled, and runs its cleanup first. If the target goes too, the cleanup is given up, and a `CleanupOwed` warning names the pod. |
/// | The owner is restored with its Leases | The owner adopts them by its name. Its last key stays ended, if it asks for that with the same jobs. Earlier keys are forgotten, since its generations count from 1 again. A run that was under way is `Blocked` with the reason `ForeignLedger`, since its work may have gone on after the backup. Cancel it, or delete it to start again. |
/// | The owner is restored without them | Each key that it asks for runs once more. That costs a `Roll` or a `ScaleIn` nothing, but a backup would be taken again. |
///
/// Kubernetes deletes a restored Lease that still names its owner's old UID. So restore it without
/// its owner references.
///
/// # Who can start a run
///
/// A run is a Lease, and starts a pod only while it is what the owner's reconciler has asked of
/// this process. Any other Lease waits with the reason `NotAskedFor`. So does a run with the
/// annotation `policy` or `rerun-*`.
///
/// After a restart, the operator finishes the pods of a run that its owner no longer wants only if
/// it finds its own receipt for that work. Without the policy, whoever may write Leases can still
/// forge a run's status, or delete its Lease so that the owner asks for it again.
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
            let most = limits::NAME_BYTES;
            Err(format!("the key is over {most} bytes; pass it through names::digest"))
        } else if serde_json::to_vec(task).is_ok_and(|json| json.len() > SPEC_BYTES) {
            Err(format!("the jobs and the policy are over {SPEC_BYTES} bytes"))
        } else {
            Ok(())
        }
    }
}
