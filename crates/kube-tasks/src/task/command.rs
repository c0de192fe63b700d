mod function;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_tasks_core::planner::Verdict;
use serde::de::DeserializeOwned;

pub use self::function::IntoCommand;
use crate::status::Counts;
use crate::{Context, Result, Task, Work};

/// The handler of one named kind of job.
///
/// Implement this only for hooks or for `validate`. A [`Work`] is a command too, and so is [an async
/// function](IntoCommand) that makes one.
///
/// All methods but the hooks and the executors must be free of effects: they are called in dry
/// runs and for queued tasks, any number of times.
///
/// ```
/// use kube_tasks::status::Counts;
/// use kube_tasks::{Command, Context, Restart, Result, Task, Work, async_trait};
/// # async fn set_balancer(_: bool) -> Result<()> { Ok(()) }
///
/// struct QuietRestart;
///
/// #[async_trait]
/// impl<T: Task> Command<T> for QuietRestart {
///     type Args = ();
///
///     async fn before(&self, _: &Context<T>, (): &()) -> Result<()> {
///         set_balancer(false).await
///     }
///     async fn work(&self, _: &Context<T>, (): ()) -> Result<Work> {
///         Ok(Restart::new().work())
///     }
///     async fn after(&self, _: &Context<T>, (): &(), _: Counts) -> Result<()> {
///         set_balancer(true).await
///     }
/// }
/// ```
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait Command<T: Task>: Send + Sync + 'static {
    /// The job's arguments, or `()` for none. One that is missing, malformed or not a field of
    /// this type fails the task at once. Serde cannot see an unknown one past `flatten`.
    type Args: DeserializeOwned + Send + Sync + 'static;

    /// What the job does, and how it may be treated.
    ///
    /// Called at admission, when the job begins, and again after a restart or an error. The steps
    /// and the properties of the first answer are the ones that count, and a later answer is matched
    /// to them by [name](Work::named).
    async fn work(&self, cx: &Context<T>, args: Self::Args) -> Result<Work>;

    /// Checks the job before any job of the task starts. A terminal error fails the task; after any
    /// other, the check is repeated until the target timeout. It is called when the task arrives,
    /// and again at admission.
    async fn validate(&self, cx: &Context<T>, args: &Self::Args) -> Result<()> {
        Ok(())
    }

    /// Whether the cluster can bear the work on `next` now. Waiting spends no retries, and an
    /// error waits too.
    ///
    /// A disrupted pod is not back until the gate is open. So it is also asked after the last pod, and
    /// whenever no next pod can start. `next` is `None` then, and for work on the target. In a rollout
    /// it is a StatefulSet's first pod.
    ///
    /// [`Context::counts`] and [`Context::resumes_attempt`] say where the job stands. The gate is
    /// not asked between a pod's steps; a [guard](Work::guard) is. When an attempt is resumed, a
    /// gate that waits while there is no primary should open, or it would hold the very step that
    /// promotes one. If the gate stays closed after the last pod for `timeouts.pod`, the task fails
    /// with `GateTimeout`, and that pod is left out.
    async fn gate(&self, cx: &Context<T>, args: &Self::Args, next: Option<&Pod>) -> Result<Gate> {
        Ok(Gate::none())
    }

    /// Runs before the job's first pod. It must be safe to repeat.
    async fn before(&self, cx: &Context<T>, args: &Self::Args) -> Result<()> {
        cx.values.mark_void();
        Ok(())
    }

    /// Runs when the job is over, if `before` was begun, even after a failure or a cancel. It must
    /// be safe to repeat: unless its error is terminal, it is tried again until `timeouts.hook`.
    /// An abandoned task and a deleted target go without it. If it is given up for any other
    /// reason, a `HookFailed` warning says so.
    async fn after(&self, cx: &Context<T>, args: &Self::Args, pods: Counts) -> Result<()> {
        cx.values.mark_void();
        Ok(())
    }

    /// Whether [`before`](Self::before) and [`after`](Self::after) are called. A command that has
    /// neither can say `false`, which saves two writes for each job.
    fn has_hooks(&self) -> bool {
        true
    }

    /// The rights that it needs, which `manifests` grants. For built-in executors, return their
    /// [`Work::rules`] or [`PodExecutor::rules`](crate::PodExecutor::rules).
    fn rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }
}

#[async_trait]
impl<T: Task> Command<T> for Work {
    type Args = ();

    async fn work(&self, _: &Context<T>, (): ()) -> Result<Work> {
        Ok(self.clone())
    }

    fn has_hooks(&self) -> bool {
        false
    }

    fn rules(&self) -> Vec<PolicyRule> {
        Work::rules(self)
    }
}

/// The answer of [`Command::gate`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Gate(pub(crate) Verdict);

impl Gate {
    /// The next pod may start.
    pub fn open() -> Self {
        Self(Verdict::Open)
    }

    /// The answer does not depend on the next pod, so all that can start now may do so without
    /// asking again. The gate is still asked before later pods.
    pub fn open_to_all() -> Self {
        Self(Verdict::OpenToAll)
    }

    /// Not yet. Status shows `why`, and the gate is asked again.
    pub fn wait(why: impl Into<String>) -> Self {
        Self(Verdict::Closed(why.into()))
    }

    /// This job has no gate, so it is not asked again.
    pub fn none() -> Self {
        Self(Verdict::Ungated)
    }
}
