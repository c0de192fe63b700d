//! What makes and replaces a target's pods. Each kind answers the same questions in its own module.

mod daemon_set;
mod deployment;
mod other;
mod stateful_set;
mod successor;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use daemon_set::{is_current, repelling_taint};
pub use deployment::ReplicaSet;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::Value;
pub use stateful_set::{is_ordered, ordinals, split_name};
pub use successor::{Departure, Successor};

use crate::freeze;
use crate::pods::{PodView, Pods};
pub use crate::workload_id::{BARE, WorkloadId};

/// The label with the revision of a StatefulSet's or a DaemonSet's pod.
pub const REVISION: &str = "controller-revision-hash";

#[derive(Clone, Debug)]
pub struct Workload {
    pub id: WorkloadId,
    pub kind: Arc<dyn Kind>,
    pub deleting: bool,
    /// The reason given for a freeze.
    pub frozen: Option<String>,
    pub min_ready: Duration,
    /// How many pods its controller counts as available.
    pub available: usize,
    /// How its pods' names begin, if each new pod gets another name.
    pub prefixes: BTreeSet<String>,
}

/// The rules of one kind of workload.
pub trait Kind: fmt::Debug + Send + Sync {
    /// How many pods there should be, if that is known.
    fn size(&self) -> Option<usize>;

    /// How many pods its controller keeps now, which a paused rollout leaves above the size.
    fn kept(&self) -> Option<usize> {
        self.size()
    }

    /// The ordinals of those pods, if they are named by them.
    fn ordinals(&self) -> Option<Range<u32>> {
        None
    }

    /// Whether its own controller is replacing its pods.
    fn is_rolling(&self, _family: Family<'_>) -> bool {
        false
    }

    /// Whether a successor of the same name would have another template.
    fn is_behind(&self, _pod: &PodView) -> bool {
        false
    }

    /// The pod that has to be available before the one called `name` would be created.
    fn awaited<'a>(&self, _family: Family<'a>, _name: &str, _now: Timestamp) -> Option<&'a str> {
        None
    }

    fn replacement(&self) -> Replacement {
        Replacement::OldFirst { at_once: usize::MAX }
    }

    /// How the replacement stands of a pod with a generated name that has left.
    fn successor(&self, family: Family<'_>, departure: Departure<'_>, now: Timestamp) -> Successor {
        successor::by_count(family, departure, now)
    }
}

/// How a workload's strategy has a pod replaced, and how many at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    OldFirst {
        at_once: usize,
    },
    NewFirst {
        at_once: usize,
    },
    /// Only its own controller can keep to the strategy, which this describes.
    Refused(&'static str),
}

/// A workload with its pods.
#[derive(Clone, Copy)]
pub struct Family<'a> {
    pub workload: &'a Workload,
    pub pods: &'a Pods,
}

impl<'a> Family<'a> {
    /// Those that hold one of the workload's places.
    pub fn members(self) -> impl Iterator<Item = (&'a str, &'a PodView)> {
        let all = self.pods.by_name.iter();
        all.filter(move |(_, pod)| self.has(pod)).map(|(name, pod)| (name.as_str(), pod))
    }

    fn has(self, pod: &PodView) -> bool {
        pod.workload.as_deref() == Some(&self.workload.id.uid) && !pod.has_left()
    }
}

impl Workload {
    /// Reads a StatefulSet, Deployment or DaemonSet. `data` has its `spec` and `status`.
    pub fn read(
        kind: &str,
        metadata: &ObjectMeta,
        data: &Value,
        replica_sets: &[ReplicaSet],
    ) -> Option<Self> {
        let id = WorkloadId::of_object(kind, metadata);
        let observed = data["status"]["observedGeneration"].as_i64();
        // Its controller has yet to see a change, which may start a rollout.
        let unobserved = observed.is_some() && observed < metadata.generation;
        let mut prefixes = BTreeSet::from([format!("{}-", id.name)]);
        let mut available = &data["status"]["availableReplicas"];
        let kind: Arc<dyn Kind> = match kind {
            "StatefulSet" => {
                prefixes.clear();
                Arc::new(stateful_set::StatefulSet::read(data, unobserved))
            }
            "Deployment" => {
                let own = || replica_sets.iter().filter(|set| set.workload().uid == id.uid);
                prefixes.extend(own().map(|set| format!("{}-", set.id.name)));
                Arc::new(deployment::Deployment::read(data, unobserved, own()))
            }
            "DaemonSet" => {
                available = &data["status"]["numberAvailable"];
                Arc::new(daemon_set::DaemonSet::read(data, unobserved))
            }
            _ => return None,
        };
        let min_ready = data["spec"]["minReadySeconds"].as_u64().unwrap_or(0);
        Some(Self {
            id,
            kind,
            deleting: metadata.deletion_timestamp.is_some(),
            frozen: freeze::reason(metadata),
            min_ready: Duration::from_secs(min_ready),
            available: count(available).unwrap_or(0),
            prefixes,
        })
    }

    /// A controller of which only its name is known, and perhaps its size.
    pub fn other(id: WorkloadId, size: Option<usize>) -> Self {
        Self {
            id,
            kind: Arc::new(other::Other { size }),
            deleting: false,
            frozen: None,
            min_ready: Duration::ZERO,
            available: usize::MAX,
            prefixes: BTreeSet::new(),
        }
    }

    pub fn renames(&self) -> bool {
        !self.prefixes.is_empty()
    }

    /// The names that it wants. One more than a job may have is enough to refuse it.
    pub fn pod_names(&self) -> impl Iterator<Item = String> {
        let ordinals = self.kind.ordinals().into_iter().flatten().take(crate::limits::PODS + 1);
        ordinals.map(|ordinal| format!("{}-{ordinal}", self.id.name))
    }

    /// Why no task may restart a pod of it that is Ready.
    pub fn refusal(&self) -> Option<String> {
        let Replacement::Refused(strategy) = self.kind.replacement() else { return None };
        let cure = "use kubectl rollout restart, or change the strategy";
        Some(format!("{} {strategy}, which a restart of single pods cannot keep; {cure}", self.id))
    }
}

pub fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// Whether the pod waits beside its successor, for which its Deployment controls it directly.
pub fn is_retired(pod: &ObjectMeta) -> bool {
    controller_of(pod).is_some_and(|owner| WorkloadId::of_owner(owner).is("Deployment"))
}

fn count<N: TryFrom<u64>>(value: &Value) -> Option<N> {
    value.as_u64()?.try_into().ok()
}

/// A strategy's number or percentage of `total`, in hundredths of a pod.
fn hundredths(value: &Value, total: usize) -> Option<usize> {
    match value.as_str() {
        Some(share) => share.strip_suffix('%')?.parse::<usize>().ok()?.checked_mul(total),
        None => count::<usize>(value)?.checked_mul(100),
    }
}
