use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::runtime::nodes::Nodes;
use crate::runtime::{object, status, timeout};
use crate::status::Counts;
use crate::task::executor::AttemptTarget;
use crate::task::packed_pod::PackedPod;
use crate::task::shard::{self, Shard};
use crate::task::target_snapshot::TargetSnapshot;
use crate::task::values::CallValues;
use crate::{Result, Task, ValueKey};

/// What a command can see of its task and its target.
///
/// It shows them as they were at the call that received it, and so does a clone. An executor that
/// keeps one, and needs today's pods, reads them with [`Attempt::pods`](crate::Attempt::pods).
#[derive(educe::Educe)]
#[educe(Clone(bound(false)))]
pub struct Context<T: Task> {
    pub(crate) client: Client,
    pub(crate) task: Arc<T>,
    pub(crate) snapshot: Arc<TargetSnapshot<T::Target>>,
    pub(crate) target_api: Api<kube::api::DynamicObject>,
    /// `None` in a test without a cluster, where the snapshot is all that there is.
    pub(crate) target_key: Option<TargetKey>,
    pub(crate) zone_label: Option<String>,
    /// The shard that the call is about.
    pub(crate) shard: Option<Shard>,
    pub(crate) counts: Counts,
    pub(crate) resumes: bool,
    pub(crate) values: CallValues,
    pub(crate) nodes: Option<Arc<Nodes>>,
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
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.target().namespace().unwrap_or_default())
    }

    /// Reads the target afresh, and merges what `patch` makes of it into its status. Returns `false`,
    /// having written nothing, if the target changed in between. The operator needs `patch` on the
    /// target's status.
    pub async fn patch_target_status(
        &self,
        patch: impl FnOnce(T::Target) -> serde_json::Value,
    ) -> Result<bool> {
        let live = timeout::api(self.target_api.get(&self.target().name_any())).await?;
        let write = status::write(&self.target_api, &live.metadata, patch(object::parse(&live)?));
        Ok(timeout::api_unless(&[409], write).await?.is_some())
    }

    /// All pods of the target, without `managedFields`. Each is unpacked when the
    /// iterator reaches it, so do not collect thousands.
    ///
    /// A pod that a StatefulSet should have and does not is stood in for by one with a name, a
    /// namespace, the template's labels and its owner, and with no UID, spec or status.
    pub fn pods(&self) -> impl Iterator<Item = Pod> {
        self.snapshot.members().map(PackedPod::unpack)
    }

    /// In a gate: the [shard](crate::Work::shard_label) that it is asked about, if it is not asked about
    /// the whole target.
    pub fn shard(&self) -> Option<&str> {
        self.shard.as_ref().map(|shard| shard.name.as_str())
    }

    /// The [`pods`](Self::pods) of that shard, or all of them without one. A pod whose shard cannot be
    /// told is in every shard. If one of its pods was relabelled, the pods of the new shard are included.
    pub fn shard_pods(&self) -> impl Iterator<Item = Pod> {
        let mut all = self.snapshot.members().map(|pod| &pod.metadata);
        let is_in = shard::membership(self.shard.as_ref(), &mut all);
        self.snapshot.members().filter(move |pod| is_in(&pod.metadata)).map(PackedPod::unpack)
    }

    /// The value for a `key` that is [per shard](ValueKey::per_shard).
    pub fn shard_value<V: DeserializeOwned>(
        &self,
        key: ValueKey<V>,
        shard: &str,
    ) -> Result<Option<V>> {
        self.values.get(key, Some(shard))
    }

    /// The one of the [`pods`](Self::pods) that has this name.
    pub fn pod(&self, name: &str) -> Option<Pod> {
        self.snapshot.member(name).map(PackedPod::unpack)
    }

    /// Whether `pod` counts as up: it has been Ready for its workload's `minReadySeconds`, the
    /// [target](crate::Target::available_at) agrees, and it is not being deleted.
    pub fn is_available(&self, pod: &Pod) -> bool {
        let view = self.snapshot.view();
        view.by_name.get(&pod.name_any()).is_some_and(|it| it.is_available(jiff::Timestamp::now()))
    }

    /// The same as [`Attempt::is_draining`](crate::Attempt::is_draining).
    pub fn is_draining(&self, pod: &Pod) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.draining(pod).is_some())
    }

    /// The zone or rack in the label of `pod`. It is empty if only the pod's node has the label.
    pub fn zone<'p>(&self, pod: &'p Pod) -> &'p str {
        pod.labels().get(self.zone_label()).map_or("", String::as_str)
    }

    /// How far the job is: its pods by state. All are 0 before the task has started.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// In a gate: whether it is asked about an attempt whose end was not seen, as after a crash,
    /// and not about a fresh pod. That attempt may be the very cause of what the gate objects to.
    pub fn resumes_attempt(&self) -> bool {
        self.resumes
    }

    /// The task's value for `key`, if a step or a hook has set it.
    pub fn value<V: DeserializeOwned>(&self, key: ValueKey<V>) -> Result<Option<V>> {
        self.values.get(key, None)
    }

    /// The value for `key` of a pod that is in flight, or whose value is kept.
    pub fn pod_value<V: DeserializeOwned>(&self, key: ValueKey<V>, pod: &str) -> Result<Option<V>> {
        self.values.get(key, Some(pod))
    }

    /// In a hook: sets a value of the task, as [`Attempt::set_value`](crate::Attempt::set_value)
    /// does in a step.
    pub fn set_value<V: Serialize>(&self, key: ValueKey<V>, value: &V) -> Result<()> {
        self.values.set(key, value)
    }

    /// What an executor can reach of the target.
    pub(crate) fn attempt_target(&self) -> AttemptTarget {
        let cx = self.clone();
        let pods = move || {
            let cx = cx.clone();
            let live = async move {
                let Some(key) = &cx.target_key else { return Ok(cx.pods().collect()) };
                let (live, _) = cx.snapshot.reread(&cx.target_api, key).await?;
                Ok(live.members().map(PackedPod::unpack).collect())
            };
            live.boxed()
        };
        let (api, name) = (self.target_api.clone(), self.target().name_any());
        AttemptTarget { api, name, pods: Arc::new(pods) }
    }

    pub(crate) fn zone_label(&self) -> &str {
        self.zone_label.as_deref().unwrap_or(crate::Target::zone_label(self.target()))
    }
}

crate::runtime::debug_fields!(Context<T: Task>, |it| { task: it.task.meta().name });
