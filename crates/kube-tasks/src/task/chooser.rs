//! The live choice of the next pod.

use kube::Client;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::planner::Deferral;

use crate::Result;
use crate::task::packed_pod::PackedPod;

/// Ranks a job's pending pods by their live state, and may defer some of them.
///
/// It is asked whenever a slot is free, and again directly before a pod starts, so it must have no
/// effect. An error makes the task wait. Any async closure that takes [`Candidates`] and returns them
/// is one, and [`choosers`](crate::choosers) has ready-made ones.
///
/// The [front page](crate) has an example.
#[async_trait]
pub trait Chooser: Send + Sync + 'static {
    /// Returns `pods`, rearranged.
    async fn choose(&self, pods: Candidates) -> Result<Candidates>;
}

#[async_trait]
impl<F, Fut> Chooser for F
where
    F: Fn(Candidates) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Candidates>> + Send,
{
    async fn choose(&self, pods: Candidates) -> Result<Candidates> {
        self(pods).await
    }
}

/// The pods of a job that have not begun, as the API server has them now.
///
/// They come in the planned order. A pod that is missing has a name, and no UID, spec or status.
#[derive(Clone)]
#[must_use]
pub struct Candidates {
    pub(crate) pending: Vec<Candidate>,
    in_flight: Vec<Arc<PackedPod>>,
    pub(crate) setting: Setting,
}

/// What it takes to ask pods for their roles.
#[derive(Clone)]
pub(crate) struct Setting {
    pub client: Client,
    /// All pods of the shard, whether or not they are the job's.
    pub shard: Vec<Arc<PackedPod>>,
    /// The position of the pod that starts if it is not deferred.
    pub next: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Candidate {
    pub position: usize,
    pub pod: Arc<PackedPod>,
    deferred: Option<String>,
    /// Why it was put last. It then keeps no other pod that goes last waiting.
    pub last: Option<String>,
}

impl Candidate {
    pub fn name(&self) -> &str {
        self.pod.name()
    }

    pub fn reason(&self) -> Option<&str> {
        self.deferred.as_deref().or(self.last.as_deref())
    }

    pub fn deferral(self) -> Option<Deferral> {
        self.deferred.map(Deferral::Other).or(self.last.map(Deferral::Last))
    }
}

impl Candidates {
    /// Each pending pod comes with its position in the plan.
    pub(crate) fn new(
        pending: impl IntoIterator<Item = (usize, Arc<PackedPod>)>,
        in_flight: Vec<Arc<PackedPod>>,
        setting: Setting,
    ) -> Self {
        let candidate = |(position, pod)| Candidate { position, deferred: None, pod, last: None };
        Self { pending: pending.into_iter().map(candidate).collect(), in_flight, setting }
    }

    /// The pods that may start, best first. Those that are put last are [deferred](Self::deferred).
    pub fn ranked(&self) -> impl Iterator<Item = Pod> {
        self.pending.iter().filter(|it| it.reason().is_none()).map(|it| it.pod.unpack())
    }

    /// The names of the pods that are deferred, each with its reason.
    pub fn deferred(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pending.iter().filter_map(|it| Some((it.pod.name(), it.reason()?)))
    }

    /// The pods on which this job's work or cleanup has begun and not ended.
    pub fn in_flight(&self) -> impl Iterator<Item = Pod> {
        self.in_flight.iter().map(|pod| pod.unpack())
    }

    /// Puts the pod with the lowest key first. Pods with equal keys keep their order.
    ///
    /// A rank is a preference: a later pod may start first while an earlier one is not Ready.
    /// To rule that out, defer it.
    pub fn sort_by_key<K: Ord>(mut self, mut key: impl FnMut(&Pod) -> K) -> Self {
        self.pending.sort_by_cached_key(|it| key(&it.pod.unpack()));
        self
    }

    /// Keeps each pod for which `why` gives a reason from starting now. Status shows the reason,
    /// and the other pods go on.
    pub fn defer(mut self, mut why: impl FnMut(&Pod) -> Option<String>) -> Self {
        for candidate in self.pending.iter_mut().filter(|it| it.deferred.is_none()) {
            candidate.deferred = why(&candidate.pod.unpack());
        }
        self
    }

    /// Defers the pods that `is_last` picks, for the reason `why`, until all others have ended.
    /// Pods that an earlier call has put last go later still. In a [repair](crate::Work::repair),
    /// a pod that is broken goes first all the same.
    pub fn put_last(mut self, mut is_last: impl FnMut(&Pod) -> bool, why: &str) -> Self {
        let open = self.pending.iter_mut().filter(|it| it.last.is_none());
        let (last, others): (Vec<_>, Vec<_>) = open.partition(|it| is_last(&it.pod.unpack()));
        if !others.is_empty() || self.in_flight.iter().any(|pod| !is_last(&pod.unpack())) {
            last.into_iter().for_each(|candidate| candidate.last = Some(why.to_owned()));
        }
        self
    }
}

impl fmt::Debug for Candidates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.pending.iter().map(|it| (it.pod.name(), it.reason()))).finish()
    }
}
