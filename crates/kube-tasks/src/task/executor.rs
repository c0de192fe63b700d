//! Doing one thing to one pod, or to one target.

mod attempt;
pub(crate) mod call;
mod delegate;
mod delete_volumes;
#[cfg(feature = "exec")]
mod exec;
pub(crate) mod pods;
#[cfg(feature = "http")]
mod probe;
mod restart;
mod revisions;
mod roll;
mod rollout;
mod run_job;
mod scale_in;
mod successor;
mod surge;

use async_trait::async_trait;
pub use attempt::Attempt;
pub(crate) use attempt::AttemptTarget;
pub use delegate::Delegate;
pub use delete_volumes::DeletePodAndVolumes;
#[cfg(feature = "exec")]
pub use exec::{Exec, ExecOutput};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
#[cfg(feature = "http")]
pub use probe::Probe;
pub use restart::Restart;
pub use roll::Roll;
pub use rollout::RestartStatefulSet;
pub use run_job::RunJob;
pub use scale_in::ScaleIn;
pub(crate) use successor::AwaitSuccessor;

use crate::executors::{Handle, Impact};
use crate::{Error, Result};

/// What an executor has found out about an attempt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// Success was observed.
    Succeeded,
    /// The work does not apply to this pod, for the reason given.
    Skipped(String),
    /// The work goes on. The handle is stored and then polled.
    Running(Handle),
    /// Like `Running`, but the work is stuck for the reason given, which status shows.
    Stuck(Handle, String),
    /// The work was seen to fail. The error says whether to try again.
    Failed(Error),
    /// The work has had no effect, for the reason given. It is started again later, and spends no
    /// retry.
    NotStarted(String),
    /// The work is over, and nobody can tell how it ended, as when a server has forgotten it.
    /// Repeatable work runs again; any other waits for a person.
    Unknown(String),
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::Succeeded
    }
}

/// Does one thing to one pod.
///
/// A *blocking* executor does all of its work in [`start`](Self::start). Any async function or
/// closure that takes `(Pod, Attempt)` is one. It returns `Result<()>`, or `Result<Outcome>` to say
/// more, such as that it skips the pod.
///
/// A *polled* executor returns a [`Handle`] from `start`, and is then polled: at once, then
/// quickly, and in the end every ten seconds. Prefer that for long work, because a handle survives
/// a restart of the operator.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::executors::Handle;
/// use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, async_trait};
/// # async fn submit(_: &Pod, _: &str) -> Result<String> { Ok(String::new()) }
/// # async fn find(_: &Pod, _: &str) -> Result<Option<String>> { Ok(None) }
/// # async fn state(_: &Pod, _: &str) -> Result<String> { Ok(String::new()) }
///
/// struct Cleanup;
///
/// #[async_trait]
/// impl PodExecutor for Cleanup {
///     async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
///         Ok(Outcome::Running(Handle::new(submit(pod, attempt.key()).await?)))
///     }
///
///     async fn poll(&self, pod: &Pod, _: &Attempt, job: &Handle) -> Result<Outcome> {
///         Ok(match state(pod, job.id()).await?.as_str() {
///             "done" => Outcome::Succeeded,
///             "failed" => Outcome::Failed(Error::possible_effect("the cleanup failed")),
///             _ => Outcome::Running(job.clone()),
///         })
///     }
///
///     async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
///         Ok(match find(pod, attempt.key()).await? {
///             Some(job) => Outcome::Running(Handle::new(job)),
///             None => Outcome::NotStarted("the server has no job of this key".into()),
///         })
///     }
/// }
/// ```
///
/// A handle is dropped when its pod goes away, but survives a restart of the container. So put
/// something into it that tells this run from others, such as the server's boot id.
///
/// Every built-in executor but `Roll` and `ScaleIn`, which pick their own pods, can be wrapped in
/// one of your own. A wrapper has to pass on [`impact`](Self::impact), or `Restart` and
/// `DeletePodAndVolumes` refuse to run.
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait PodExecutor: Send + Sync + 'static {
    /// Begins the work. The attempt is already in the ledger. The future is dropped once the
    /// attempt's deadline and the grace have passed.
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome>;

    /// Looks at the work. An `Err` means only that the poll failed. The engine polls again until
    /// the deadline, and never starts a second copy of the work. Work that failed is
    /// [`Outcome::Failed`].
    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        Err(cannot_poll())
    }

    /// Asks the work to stop, after a timeout or a cancel. Return [`Outcome::Failed`] if it has
    /// stopped, or [`Outcome::Running`] to be polled on. The default only polls.
    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.poll(pod, attempt, handle).await
    }

    /// Looks up work whose `start` never returned a clear answer, perhaps by [`Attempt::key`].
    /// It is called after a crash too.
    ///
    /// | The work | Return |
    /// |---|---|
    /// | Is found | What `poll` would |
    /// | Certainly never began | [`Outcome::NotStarted`], and it is started again under its key |
    /// | Cannot be looked up, which is the default | [`Outcome::Unknown`] |
    ///
    /// After an `Err`, repeatable work runs again. Any other is looked up again until its deadline.
    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Ok(cannot_recover())
    }

    /// Returns an error if the work cannot be done on `pod`, judged by that object alone, as when it
    /// lacks a port. The task is then refused before its first effect. An executor that wraps another
    /// passes this on.
    fn validate(&self, pod: &Pod) -> Result<()> {
        Ok(())
    }

    /// Like [`validate`](Self::validate), for what only the pod itself can tell, as whether it has a shell. Each
    /// pod that is Ready is asked, also in a dry run, so this must leave no effect. Only a
    /// [terminal](Error::terminal) error refuses the task. An executor that wraps another passes this on.
    async fn check(&self, pod: &Pod, client: &kube::Client) -> Result<()> {
        Ok(())
    }

    /// What it does to its pod. An executor that wraps another passes this on.
    fn impact(&self) -> Impact {
        Impact::Harmless
    }

    /// Whether its job [passes PodDisruptionBudgets](crate::Work::ignore_disruption_budgets). An
    /// executor that wraps another passes this on.
    fn ignores_disruption_budgets(&self) -> bool {
        false
    }

    /// The rights that it needs, which `manifests` grants. An executor that wraps another passes
    /// them on.
    fn rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }
}

/// Does one thing to a whole target. The methods are those of [`PodExecutor`], and any async
/// function or closure that takes an `Attempt` is one.
///
/// ```
/// use kube_tasks::{Attempt, Work};
///
/// let work = Work::once(|attempt: Attempt| async move {
///     println!("taking snapshot {}", attempt.key());
///     Ok(())
/// });
/// ```
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait TargetExecutor: Send + Sync + 'static {
    /// See [`PodExecutor::start`].
    async fn start(&self, attempt: &Attempt) -> Result<Outcome>;

    /// See [`PodExecutor::poll`].
    async fn poll(&self, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        Err(cannot_poll())
    }

    /// See [`PodExecutor::cancel`].
    async fn cancel(&self, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.poll(attempt, handle).await
    }

    /// See [`PodExecutor::recover`].
    async fn recover(&self, attempt: &Attempt) -> Result<Outcome> {
        Ok(cannot_recover())
    }

    /// See [`PodExecutor::rules`].
    fn rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }
}

fn cannot_poll() -> Error {
    Error::terminal("the executor returned a handle but does not implement poll")
}

fn cannot_recover() -> Outcome {
    Outcome::Unknown("the executor cannot look the work up".to_owned())
}

#[async_trait]
impl<F, Fut, R> PodExecutor for F
where
    F: Fn(Pod, Attempt) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<Outcome>,
{
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self(pod.clone(), attempt.clone()).await.map(Into::into)
    }
}

#[async_trait]
impl<F, Fut, R> TargetExecutor for F
where
    F: Fn(Attempt) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<Outcome>,
{
    async fn start(&self, attempt: &Attempt) -> Result<Outcome> {
        self(attempt.clone()).await.map(Into::into)
    }
}

/// Lets the driver call both kinds of executor in one way.
pub(crate) struct OnTarget<E>(pub E);

#[async_trait]
impl<E: TargetExecutor> PodExecutor for OnTarget<E> {
    async fn start(&self, _: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.start(attempt).await
    }

    async fn poll(&self, _: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.poll(attempt, handle).await
    }

    async fn cancel(&self, _: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.cancel(attempt, handle).await
    }

    async fn recover(&self, _: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.recover(attempt).await
    }

    fn rules(&self) -> Vec<PolicyRule> {
        self.0.rules()
    }
}
