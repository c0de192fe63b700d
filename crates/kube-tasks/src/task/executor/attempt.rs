use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::DynamicObject;
use kube::{Api, Client, Resource};
use kube_tasks_core::ledger::{Scope, WorkEnd};
use kube_tasks_core::workload::Successor;
use kube_tasks_core::{time, view};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::executors::{Impact, Secrets};
use crate::runtime::nodes::Nodes;
use crate::status::PodState;
use crate::task::headway::CallHeadway;
use crate::task::output::{OutputSink, Piece, Stream};
use crate::task::shard::{self, Shard};
use crate::task::values::{CallValues, Room};
use crate::{Error, Result, ValueKey};

/// One try of one step, as an executor sees it.
#[derive(Clone)]
pub struct Attempt {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) key: String,
    pub(crate) number: u32,
    /// When the checks that allowed the attempt expire.
    pub(crate) cleared_until: Timestamp,
    pub(crate) began: Timestamp,
    pub(crate) deadline: Timestamp,
    pub(crate) call_timeout: Duration,
    pub(crate) pod_uid: Option<String>,
    /// What the engine has seen take the place of that pod.
    pub(crate) successor: Option<Successor>,
    /// The pod's zone, or its StatefulSet in a rollout.
    pub(crate) group: String,
    pub(crate) task_started: Timestamp,
    pub(crate) stop: Option<watch::Receiver<bool>>,
    pub(crate) output: Option<OutputSink>,
    /// The task, if it can own objects beside the pod.
    pub(crate) owner: Option<OwnerReference>,
    pub(crate) scope: Scope,
    /// The most that the engine has made its checks for.
    pub(crate) impact: Impact,
    /// The pod's workload lets no pod be down, so its successor has to come first.
    pub(crate) new_first: bool,
    /// The engine has entered the pod in its PodDisruptionBudgets, which would refuse its eviction.
    pub(crate) has_room: bool,
    pub(crate) never_evicts: bool,
    pub(crate) repairs: bool,
    pub(crate) target: Option<AttemptTarget>,
    pub(crate) values: CallValues,
    pub(crate) work_end: Option<WorkEnd>,
    pub(crate) shard: Option<Shard>,
    pub(crate) headway: CallHeadway,
    pub(crate) nodes: Option<Arc<Nodes>>,
}

#[derive(Clone)]
pub(crate) struct AttemptTarget {
    pub api: Api<DynamicObject>,
    pub name: String,
    pub pods: Arc<dyn Fn() -> BoxFuture<'static, Result<Vec<Pod>>> + Send + Sync>,
}

impl Attempt {
    /// An attempt outside any task, to call an executor from your own reconciler or from a test.
    ///
    /// Nothing is stored for it, so pass the same `key` whenever you mean the same work. Its output
    /// is dropped, and it is asked to stop at its deadline.
    ///
    /// ```
    /// use kube_tasks::executors::RunJob;
    /// use kube_tasks::{Attempt, Outcome, PodExecutor, Result};
    ///
    /// async fn back_up(job: &RunJob, client: &kube::Client, pod: &k8s_openapi::api::core::v1::Pod) -> Result<Outcome> {
    ///     let attempt = Attempt::standalone(client, "backup-2026-01", pod, std::time::Duration::from_secs(3600));
    ///     match job.recover(pod, &attempt).await? {
    ///         Outcome::NotStarted(_) => job.start(pod, &attempt).await,
    ///         so_far => Ok(so_far),
    ///     }
    /// }
    /// ```
    pub fn standalone(client: &Client, key: &str, pod: &Pod, timeout: Duration) -> Self {
        let now = Timestamp::now();
        let uid = pod.metadata.uid.as_deref().unwrap_or_default();
        Self {
            client: client.clone(),
            key: crate::names::object(&format!("{uid}-{key}")),
            namespace: pod.metadata.namespace.clone().unwrap_or_default(),
            number: 1,
            cleared_until: Timestamp::MAX,
            began: now,
            successor: None,
            deadline: time::after(now, timeout),
            call_timeout: timeout.min(Duration::from_secs(30)),
            pod_uid: pod.metadata.uid.clone(),
            group: String::new(),
            task_started: now,
            stop: None,
            output: None,
            owner: None,
            scope: Scope::Pod,
            impact: Impact::Replaces,
            new_first: false,
            has_room: false,
            never_evicts: false,
            repairs: false,
            target: None,
            values: CallValues::new(Arc::default(), pod.metadata.name.as_deref(), Room::Any),
            work_end: None,
            shard: None,
            headway: CallHeadway::default(),
            nodes: None,
        }
    }

    /// The controller's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The API for objects of kind `K` in the pod's namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Names this piece of work for good, in at most 63 characters that suit a URL or a label.
    ///
    /// It is the same after a restart, and when work whose end was not seen runs again, so a
    /// receiver can use it to recognise a repeat. A retry after a clear failure has a new one.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Counts the starts of this step on this pod, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// When the attempt times out, unless a [checkpoint](Self::checkpoint) gives it longer.
    pub fn deadline(&self) -> Timestamp {
        self.deadline
    }

    /// The UID that the pod had when the attempt began. `None` for work on a target.
    pub fn pod_uid(&self) -> Option<&str> {
        self.pod_uid.as_deref()
    }

    /// All pods of the target, as the API server has them now. A pod that a StatefulSet should have
    /// and does not has a name, and no UID, spec or status. An error is safe to retry.
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        (self.target()?.pods)().await.map_err(Error::before_effect)
    }

    /// The pod's [shard](crate::Work::shard_label), if the job has shards.
    pub fn shard(&self) -> Option<&str> {
        self.shard.as_ref().map(|shard| shard.name.as_str())
    }

    /// The [`pods`](Self::pods) of that shard, or all of them without one. A pod whose shard cannot be
    /// told is in every shard. If one of its pods was relabelled, the pods of the new shard are included.
    pub async fn shard_pods(&self) -> Result<Vec<Pod>> {
        let mut pods = self.pods().await?;
        let is_in =
            shard::membership(self.shard.as_ref(), &mut pods.iter().map(|pod| &pod.metadata));
        pods.retain(|pod| is_in(&pod.metadata));
        Ok(pods)
    }

    /// Whether the node of `pod` is being drained, so that it is no heir for a hand-over. Nodes are watched
    /// only by a controller with [`on_drain`](crate::Controller::on_drain), in all of its commands.
    pub fn is_draining(&self, pod: &Pod) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.draining(pod).is_some())
    }

    /// Says how far a [resumable](crate::Work::resumable) step has come, in up to 1,024 bytes of JSON.
    ///
    /// It returns at once. The latest checkpoint is stored about once a second and when the call ends,
    /// so a crash loses those of the last second.
    ///
    /// **Pass its error on.** It fails when the step is to stop here, as for a pause or a cancel, and the
    /// checkpoint is then kept. It also fails for a checkpoint that is too large.
    pub fn checkpoint(&self, checkpoint: &impl Serialize) -> Result<()> {
        self.headway.set(checkpoint)?;
        if self.stop.as_ref().is_some_and(|stop| *stop.borrow()) {
            return Err(Error::no_effect("stopped at its checkpoint"));
        }
        Ok(())
    }

    /// The last [checkpoint](Self::checkpoint) of this step on this pod. A pod that has been replaced,
    /// or that a guard has sent back, has none.
    pub fn last_checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.headway.last()
    }

    /// Has status show that `done` of `total` units are done, as in `131/256`. Any step may call it, as
    /// often as it likes.
    pub fn progress(&self, done: u64, total: u64) {
        self.headway.latest.send_modify(|headway| headway.units = Some((done, total)));
    }

    pub(crate) fn target(&self) -> Result<&AttemptTarget> {
        self.target
            .as_ref()
            .ok_or_else(|| Error::terminal("an attempt outside a task has no target"))
    }

    /// The value for `key` that this pod or the task has, if one has been set.
    pub fn value<T: DeserializeOwned>(&self, key: ValueKey<T>) -> Result<Option<T>> {
        self.values.get(key, None)
    }

    /// Sets a value that the work has [declared](crate::Work::stores).
    ///
    /// It is stored in the same write as the result of this call, whatever that is. A crash before
    /// then loses both. A value that is too large or not declared fails the step, even if the error
    /// is ignored.
    pub fn set_value<T: Serialize>(&self, key: ValueKey<T>, value: &T) -> Result<()> {
        self.values.set(key, value)
    }

    /// In [cleanup](crate::Work::finally): how the pod's work has ended, with its error or the
    /// reason for its skip. The state is `Pending` if the task stopped before the work had any
    /// effect, and `Unknown` if the work was not seen to end.
    pub fn work_outcome(&self) -> Option<(PodState, Option<&str>)> {
        self.work_end.as_ref().map(|end| (view::pod_state(end.ending), end.note.as_deref()))
    }

    /// Completes when a blocking `start` is asked to stop, by a timeout or a cancel, or if it is
    /// [resumable](crate::Work::resumable), by a pause or a new key. Returning an
    /// error once the work has really stopped frees its slot without waiting for the grace.
    pub async fn stop_requested(&self) {
        match self.stop.clone() {
            // A closed channel means that nobody waits for this call any more.
            Some(mut stop) => drop(stop.wait_for(|&stop| stop).await),
            None => tokio::time::sleep(time::between(Timestamp::now(), self.deadline)).await,
        }
    }

    /// Asks until there is an answer or an error: ten times a second at first, and in the end every five
    /// seconds. If the attempt is [told to stop](Self::stop_requested) first, the error names `what`
    /// was awaited, and says that the work may have had an effect.
    pub async fn until<T, F>(&self, what: &str, mut ask: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let began = tokio::time::Instant::now();
        loop {
            if let Some(answer) = ask().await? {
                return Ok(answer);
            }
            let pause =
                (began.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(5));
            if tokio::time::timeout(pause, self.stop_requested()).await.is_ok() {
                return Err(Error::possible_effect(format!("stopped while waiting for {what}")));
            }
        }
    }

    /// This attempt, with `secrets` blanked in all that it appends to the pod's output, wherever the
    /// pieces are cut. What could be the start of a value is held back until the result is dropped.
    #[must_use]
    pub fn blanking(&self, secrets: &Secrets) -> Self {
        Self { output: self.output.clone().map(|sink| sink.blanking(secrets)), ..self.clone() }
    }

    /// Appends to the pod's standard output. It is dropped, unless the controller
    /// [keeps output](crate::Controller::keep_output). In a cleanup it goes to standard error.
    pub fn stdout(&self, bytes: impl AsRef<[u8]>) {
        self.print(Piece::Bytes(Stream::Out, bytes.as_ref()));
    }

    /// Like [`stdout`](Self::stdout), for standard error.
    pub fn stderr(&self, bytes: impl AsRef<[u8]>) {
        self.print(Piece::Bytes(Stream::Err, bytes.as_ref()));
    }

    pub(crate) fn print(&self, piece: Piece<'_>) {
        self.output.iter().for_each(|output| output.send(piece));
    }
}

crate::runtime::debug_fields!(Attempt, |it| { key: it.key, number: it.number });
