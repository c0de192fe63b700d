//! A StatefulSet names its pods by ordinal, so a successor has the name of the pod before it.

use std::ops::Range;

use jiff::Timestamp;
use serde_json::Value;

use super::{Family, Kind, count};
use crate::pods::PodView;

#[derive(Debug)]
pub(super) struct StatefulSet {
    ordinals: Range<u32>,
    /// It creates a pod only while all those before it are available.
    ordered: bool,
    /// The revision that its controller rolls its pods to, and how many of the first it leaves out.
    rolls_to: Option<(String, u32)>,
    /// The revision of its next pod.
    next: Option<String>,
    unobserved: bool,
}

/// The ordinals that a set wants. `data` has its `spec`.
pub fn ordinals(data: &Value) -> Range<u32> {
    let first = count(&data["spec"]["ordinals"]["start"]).unwrap_or(0);
    first..first.saturating_add(count(&data["spec"]["replicas"]).unwrap_or(1))
}

pub fn is_ordered(data: &Value) -> bool {
    data["spec"]["podManagementPolicy"] != "Parallel"
}

/// The set and the ordinal in a pod's name.
pub fn split_name(pod: &str) -> Option<(&str, u32)> {
    let (set, ordinal) = pod.rsplit_once('-')?;
    Some((set, ordinal.parse().ok()?))
}

impl StatefulSet {
    pub fn read(data: &Value, unobserved: bool) -> Self {
        let strategy = &data["spec"]["updateStrategy"];
        let rolls = strategy["type"] != "OnDelete";
        let revision = data["status"]["updateRevision"].as_str().filter(|_| rolls);
        let partition = count(&strategy["rollingUpdate"]["partition"]).unwrap_or(0);
        Self {
            ordinals: ordinals(data),
            ordered: is_ordered(data),
            rolls_to: revision.map(|revision| (revision.to_owned(), partition)),
            next: data["status"]["updateRevision"].as_str().map(str::to_owned),
            unobserved: rolls && unobserved,
        }
    }
}

impl Kind for StatefulSet {
    fn size(&self) -> Option<usize> {
        Some(self.ordinals.len())
    }

    fn ordinals(&self) -> Option<Range<u32>> {
        Some(self.ordinals.clone())
    }

    fn is_rolling(&self, family: Family<'_>) -> bool {
        let Some((new, partition)) = &self.rolls_to else { return self.unobserved };
        let rolled = self.ordinals.start.saturating_add(*partition)..self.ordinals.end;
        self.unobserved
            || family.members().any(|(name, pod)| {
                pod.revision.as_deref().is_some_and(|revision| revision != new)
                    && split_name(name).is_some_and(|(_, ordinal)| rolled.contains(&ordinal))
            })
    }

    fn is_behind(&self, pod: &PodView) -> bool {
        pod.revision.as_ref().zip(self.next.as_ref()).is_some_and(|(own, next)| own != next)
    }

    fn awaited<'a>(&self, family: Family<'a>, name: &str, now: Timestamp) -> Option<&'a str> {
        let (_, ordinal) = split_name(name).filter(|_| self.ordered)?;
        let lower = self.ordinals.start..ordinal.min(self.ordinals.end);
        let down = family.pods.unavailable(now).filter(|(_, pod)| family.has(pod));
        let numbered = down.filter_map(|(name, _)| Some((split_name(name)?.1, name)));
        numbered.filter(|(ordinal, _)| lower.contains(ordinal)).min().map(|(_, name)| name)
    }
}
