use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::planner::Verdict;
use serde::de::DeserializeOwned;

use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Counts, Result, Task, Work};

/// The handler of one named kind of job.
///
/// Only [`work`](Self::work) is required. A command without arguments or hooks needs no type of
/// its own, because a [`Work`] is a command too.
///
/// All methods but the hooks and the executors must be free of effects: they are called in dry
/// runs and for queued tasks, any number of times.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::{Attempt, Command, Context, Error, Result, Task, Work, async_trait};
///
/// struct Flush;
///
/// #[derive(serde::Deserialize)]
/// struct FlushArgs {
///     table: String,
/// }
///
/// #[async_trait]
/// impl<T: Task> Command<T> for Flush {
///     type Args = FlushArgs;
///
///     async fn validate(&self, _: &Context<T>, args: &FlushArgs) -> Result<()> {
///         if args.table.is_empty() {
///             return Err(Error::terminal("args.table must not be empty"));
///         }
///         Ok(())
///     }
///
///     async fn work(&self, _: &Context<T>, args: FlushArgs) -> Result<Work> {
///         let flush = move |pod: Pod, _: Attempt| flush(pod, args.table.clone());
///         Ok(Work::per_pod(flush).repeatable())
///     }
/// }
/// # async fn flush(_: Pod, _: String) -> Result<()> { Ok(()) }
/// ```
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait Command<T: Task>: Send + Sync + 'static {
    /// The job's arguments, or `()` for none. One that is missing, malformed or not a field of
    /// this type fails the task at once. Serde cannot see an unknown one past `flatten`.
    type Args: DeserializeOwned + Send + Sync + 'static;

    /// What the job does, and how it may be treated.
    ///
    /// Called at admission, when the job begins, and again after a restart or an error. The shape
    /// and the properties of the first answer are the ones that count.
    async fn work(&self, cx: &Context<T>, args: Self::Args) -> Result<Work>;

    /// Checks the job before any job of the task starts. A terminal error fails the task; after
    /// any other, the check is repeated until the target timeout.
    async fn validate(&self, cx: &Context<T>, args: &Self::Args) -> Result<()> {
        Ok(())
    }

    /// Whether the job covers `pod`, on top of the job's own filter. If no pod is left, the task
    /// fails.
    fn select(&self, cx: &Context<T>, args: &Self::Args, pod: &Pod) -> bool {
        true
    }

    /// Rearranges the names of the selected pods at admission. They come by zone, then in natural
    /// order, and [`Context::pod`] has each pod.
    ///
    /// That is before any job of the task has run, so a failover in an earlier job is not seen.
    /// With several pods in flight, later pods pass one that is not Ready: to be strict, add
    /// [`Work::max_in_flight`] of 1.
    async fn order(&self, cx: &Context<T>, args: &Self::Args, pods: &mut [String]) -> Result<()> {
        Ok(())
    }

    /// Whether the cluster can bear the work on `next` now. Waiting spends no retries, and an
    /// error waits too.
    ///
    /// `next` is `None` for work on the target, and a StatefulSet's first pod in a rollout.
    async fn gate(&self, cx: &Context<T>, args: &Self::Args, next: Option<&Pod>) -> Result<Gate> {
        Ok(Gate::none())
    }

    /// Runs before the job's first pod. It must be safe to repeat.
    async fn before(&self, cx: &Context<T>, args: &Self::Args) -> Result<()> {
        Ok(())
    }

    /// Runs when the job is over, if `before` was begun, even after a failure or a cancel. It must
    /// be safe to repeat: unless its error is terminal, it is tried again until `timeouts.hook`.
    /// An abandoned task and a deleted target go without it. If it is given up for any other
    /// reason, a `HookFailed` warning says so.
    async fn after(&self, cx: &Context<T>, args: &Self::Args, pods: Counts) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl<T: Task> Command<T> for Work {
    type Args = ();

    async fn work(&self, _: &Context<T>, (): ()) -> Result<Work> {
        Ok(self.clone())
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

    /// Not yet. Status shows `why`, and the gate is asked again.
    pub fn wait(why: impl Into<String>) -> Self {
        Self(Verdict::Closed(why.into()))
    }

    /// This job has no gate, so its pods may start together without asking.
    pub fn none() -> Self {
        Self(Verdict::Ungated)
    }
}

/// What a command can see of its task and its target.
///
/// It shows them as they were at the call that received it, and so does a clone. An executor that
/// keeps one, and needs today's pods, reads them with [`api`](Self::api).
pub struct Context<T: Task> {
    pub(crate) client: Client,
    pub(crate) task: Arc<T>,
    pub(crate) snapshot: Arc<TargetSnapshot<T::Target>>,
    pub(crate) target_api: Api<kube::api::DynamicObject>,
    pub(crate) zone_label: Option<String>,
}

impl<T: Task> Context<T> {
    /// The controller's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The task. Its status may be out of date.
    pub fn task(&self) -> &T {
        &self.task
    }

    /// The target.
    pub fn target(&self) -> &T::Target {
        &self.snapshot.target
    }

    /// The API for objects of kind `K` in the target's namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), &self.target().namespace().unwrap_or_default())
    }

    /// Reads the target afresh, and merges what `patch` makes of it into its status. Returns `false`,
    /// having written nothing, if the target changed in between. The operator needs `patch` on the
    /// target's status.
    pub async fn patch_target_status(
        &self,
        patch: impl FnOnce(T::Target) -> serde_json::Value,
    ) -> Result<bool> {
        let name = self.target().name_any();
        let live = crate::runtime::timeout::api(self.target_api.get(&name)).await?;
        let patch = kube::api::Patch::Merge(serde_json::json!({
            "metadata": {"resourceVersion": live.resource_version()},
            "status": patch(crate::runtime::object::parse(&live)?),
        }));
        crate::runtime::timeout::api(async {
            match self.target_api.patch_status(&name, &Default::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
                reply => reply.map(|_| true),
            }
        })
        .await
    }

    /// All pods of the target, without `managedFields`. Each is unpacked when the
    /// iterator reaches it, so do not collect thousands.
    ///
    /// A pod that a StatefulSet should have and does not is stood in for by one with a name, a
    /// namespace, the template's labels and its owner, and with no UID, spec or status.
    pub fn pods(&self) -> impl Iterator<Item = Pod> {
        self.snapshot.members().map(PackedPod::unpack)
    }

    /// The one of the [`pods`](Self::pods) that has this name.
    pub fn pod(&self, name: &str) -> Option<Pod> {
        self.snapshot.member(name).map(PackedPod::unpack)
    }

    /// The zone or rack in the label of `pod`. It is empty if only the pod's node has the label.
    pub fn zone<'p>(&self, pod: &'p Pod) -> &'p str {
        pod.labels().get(self.zone_label()).map_or("", String::as_str)
    }

    pub(crate) fn zone_label(&self) -> &str {
        self.zone_label.as_deref().unwrap_or(crate::Target::zone_label(self.target()))
    }
}

impl<T: Task> Clone for Context<T> {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            task: self.task.clone(),
            snapshot: self.snapshot.clone(),
            target_api: self.target_api.clone(),
            zone_label: self.zone_label.clone(),
        }
    }
}

crate::runtime::debug_fields!(Context<T: Task>, |it| { task: it.task.meta().name });
