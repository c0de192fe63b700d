//! Which pods are a target's members, and from when each is available.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::pods::{PodView, Pods, SetView, generated_prefix};
use crate::limits;
use crate::mark::Mark;
use crate::time::after;

/// What a target says of itself.
pub struct ObservedTarget<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub expected: Option<usize>,
    pub rolling: bool,
}

/// A pod that the target owns.
pub struct ObservedPod<'a> {
    pub metadata: &'a ObjectMeta,
    /// `None` unless it is Ready and is not being deleted.
    pub ready_since: Option<Timestamp>,
    /// From when the target counts it as available.
    pub available_at: Option<Timestamp>,
    /// Its phase is `Succeeded` or `Failed`.
    pub ended: bool,
    pub node: Option<&'a str>,
}

/// A StatefulSet whose pods the target owns.
pub struct ObservedSet<'a> {
    pub name: &'a str,
    pub view: SetView,
    pub min_ready_seconds: Option<i32>,
    /// The revision that its controller rolls its pods to, and how many of the first it leaves out.
    pub rolls_to: Option<(&'a str, usize)>,
    /// Its controller has yet to see a change that may start a rollout.
    pub unobserved: bool,
}

impl<'a> ObservedSet<'a> {
    /// `data` has the set's `spec` and `status`.
    pub fn read(metadata: &'a ObjectMeta, data: &'a Value) -> Self {
        let (spec, status) = (&data["spec"], &data["status"]);
        let number = |value: &Value| value.as_u64().and_then(|number| u32::try_from(number).ok());
        let first = number(&spec["ordinals"]["start"]).unwrap_or(0);
        let ordinals = first..first.saturating_add(number(&spec["replicas"]).unwrap_or(1));
        let rolls = spec["updateStrategy"]["type"] != "OnDelete";
        let partition = number(&spec["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or(0);
        Self {
            name: metadata.name.as_deref().unwrap_or_default(),
            view: SetView { ordinals, ordered: spec["podManagementPolicy"] != "Parallel" },
            min_ready_seconds: number(&spec["minReadySeconds"]).and_then(|n| n.try_into().ok()),
            rolls_to: status["updateRevision"]
                .as_str()
                .filter(|_| rolls)
                .zip(Some(partition as usize)),
            unobserved: rolls && is_unobserved(metadata, status["observedGeneration"].as_i64()),
        }
    }

    /// The names that it wants. One more than a job may have is enough to refuse it.
    pub fn pod_names(&self) -> impl Iterator<Item = String> {
        let ordinals = self.view.ordinals.clone().take(limits::PODS + 1);
        ordinals.map(|ordinal| format!("{}-{ordinal}", self.name))
    }

    fn is_rolling(&self, pods: &BTreeMap<&str, ObservedPod<'_>>) -> bool {
        let revision = |name: String| {
            pods.get(&*name)?.metadata.labels.as_ref()?.get("controller-revision-hash")
        };
        let outdated = |(new, partition)| {
            let mut revisions = self.pod_names().skip(partition).filter_map(revision);
            revisions.any(|it| !it.is_empty() && it != new)
        };
        self.unobserved || self.rolls_to.is_some_and(outdated)
    }
}

/// Kubernetes' rule for a workload with this `minReadySeconds`.
pub fn after_min_ready(ready_since: Timestamp, seconds: Option<i32>) -> Timestamp {
    after(ready_since, Duration::from_secs(seconds.unwrap_or(0).try_into().unwrap_or(0)))
}

/// Whether a workload's controller has yet to see its latest spec.
pub fn is_unobserved(workload: &ObjectMeta, observed: Option<i64>) -> bool {
    observed.is_some() && observed < workload.generation
}

impl Pods {
    /// The members are the pods that a set wants, even absent ones, and any other until it has ended.
    pub fn new<'a>(
        target: &ObservedTarget<'_>,
        pods: impl IntoIterator<Item = ObservedPod<'a>>,
        sets: &[ObservedSet<'_>],
    ) -> Self {
        let named = |pod: ObservedPod<'a>| (pod.metadata.name.as_deref().unwrap_or_default(), pod);
        let pods: BTreeMap<_, _> = pods.into_iter().map(named).collect();
        let rolling_set = sets.iter().find(|set| set.is_rolling(&pods));
        let mut members = Self {
            by_name: sets
                .iter()
                .flat_map(ObservedSet::pod_names)
                .map(|name| (name, PodView::default()))
                .collect(),
            sets: sets.iter().map(|set| (set.name.to_owned(), set.view.clone())).collect(),
            expected: target.expected,
            generated_names: ["Deployment", "ReplicaSet", "DaemonSet"].contains(&target.kind),
            generated_prefixes: Default::default(),
            family_sizes: Default::default(),
            marks: BTreeMap::new(),
            rolling: (rolling_set.map(|set| format!("StatefulSet {}", set.name)))
                .or(target.rolling.then(|| format!("{} {}", target.kind, target.name))),
        };
        for (name, ObservedPod { metadata, ready_since, available_at, ended, node }) in pods {
            let set = members.wanted_by(name).and_then(|set| sets.iter().find(|it| it.name == set));
            if ended && set.is_none() {
                continue;
            }
            let available_at = ready_since.zip(available_at).map(|(since, by_target)| {
                let at = by_target
                    .max(after_min_ready(since, set.and_then(|set| set.min_ready_seconds)));
                // A node's clock may be ahead of ours, which must not delay a pod that need not wait.
                if at > since { at } else { Timestamp::MIN }
            });
            members.generated_prefixes.extend(family(metadata).filter(|_| set.is_none()));
            let is_daemon =
                metadata.owner_references.iter().flatten().any(|it| it.kind == "DaemonSet");
            let view = PodView {
                daemon_node: node.filter(|_| is_daemon).map(str::to_owned),
                uid: metadata.uid.clone(),
                created: metadata.creation_timestamp.as_ref().map(|time| time.0),
                ready: ready_since.is_some(),
                available_at,
                leaving: metadata.deletion_timestamp.is_some() && set.is_none(),
            };
            members.marks.extend(Mark::on(metadata).map(|mark| (name.to_owned(), mark)));
            members.by_name.insert(name.to_owned(), view);
        }
        members
    }
}

/// How the names of a pod and its siblings begin, if its controller has them generated.
fn family(pod: &ObjectMeta) -> Option<String> {
    pod.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let prefix = generated_prefix(pod.name.as_ref()?)?;
    pod.generate_name.as_ref().filter(|wanted| wanted.starts_with(prefix))?;
    // A rollout changes the hash in the middle.
    let hash = pod.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
    Some(
        hash.and_then(|hash| prefix.strip_suffix(&format!("{hash}-"))).unwrap_or(prefix).to_owned(),
    )
}
