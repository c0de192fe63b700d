//! The pods of a target, and which of them are available.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

use crate::mark::Mark;

/// The pods of a target, with those that a StatefulSet should have and does not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    pub by_name: BTreeMap<String, PodView>,
    pub sets: BTreeMap<String, SetView>,
    /// How many pods the target says that it should have.
    pub expected: Option<usize>,
    /// Each new pod gets a new name, as in a Deployment.
    pub generated_names: bool,
    /// Otherwise, how the names of the pods begin for which that holds.
    pub generated_prefixes: BTreeSet<String>,
    /// How many pods each of those families should have, if a workload of the target says so.
    pub family_sizes: BTreeMap<String, usize>,
    /// The workload whose own controller is replacing its pods, such as `StatefulSet db`.
    pub rolling: Option<String>,
    /// The marks of those that have one.
    pub marks: BTreeMap<String, Mark>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetView {
    /// The ordinals that the StatefulSet wants.
    pub ordinals: Range<u32>,
    /// It creates a pod only while all those before it are available.
    pub ordered: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodView {
    /// `None` while the pod is absent.
    pub uid: Option<String>,
    pub created: Option<Timestamp>,
    /// Ready, and not being deleted.
    pub ready: bool,
    /// From when it is available, if it stays as it is.
    pub available_at: Option<Timestamp>,
    /// It is being deleted, and no StatefulSet wants a pod of its name.
    pub leaving: bool,
    /// The node that a DaemonSet has it for.
    pub daemon_node: Option<String>,
}

/// What has become of a pod's name since the pod was told to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Successor {
    /// The old pod is still there.
    NotYet,
    /// No pod has the name.
    Missing {
        /// The pod that an ordered StatefulSet waits for first.
        behind: Option<String>,
    },
    Unavailable,
    Available,
    /// The successor has this other name, and is not available.
    Renamed(String),
    /// The successor has this other name, and is available.
    Replaced(String),
    /// No pod will have the name again, for the reason given.
    Never(String),
}

impl PodView {
    pub(super) fn is_available(&self, now: Timestamp) -> bool {
        self.available_at.is_some_and(|at| at <= now)
    }
}

impl Pods {
    pub fn uid(&self, name: &str) -> Option<&str> {
        self.by_name.get(name)?.uid.as_deref()
    }

    pub(super) fn is_ready(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|pod| pod.ready)
    }

    /// The pods that are not available. If the target expects a number of pods, one that is leaving
    /// shows in [`missing`](Self::missing) instead, until its replacement exists.
    pub(super) fn down(&self, now: Timestamp) -> impl Iterator<Item = &str> {
        self.counted().filter(move |(_, pod)| !pod.is_available(now)).map(|(name, _)| name.as_str())
    }

    /// How many expected pods do not even have a name.
    pub(super) fn missing(&self) -> usize {
        self.expected.map_or(0, |expected| expected.saturating_sub(self.counted().count()))
    }

    /// What a percentage of the target's pods refers to.
    pub(super) fn size(&self) -> usize {
        self.expected.unwrap_or(self.by_name.len())
    }

    fn counted(&self) -> impl Iterator<Item = (&String, &PodView)> {
        self.by_name.iter().filter(|(_, pod)| !pod.leaving || self.expected.is_none())
    }

    /// When the next pod becomes available by the passing of time alone.
    pub(super) fn next_available(&self, now: Timestamp) -> Option<Timestamp> {
        self.by_name.values().filter_map(|pod| pod.available_at).filter(|&at| at > now).min()
    }

    /// The StatefulSet that has or had a pod of this name, and the pod's ordinal.
    fn set_of<'a>(&self, name: &'a str) -> Option<(&'a str, &SetView, u32)> {
        let (set, ordinal) = name.rsplit_once('-')?;
        Some((set, self.sets.get(set)?, ordinal.parse().ok()?))
    }

    /// The StatefulSet that wants a pod of this name.
    pub fn wanted_by<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (set, view, ordinal) = self.set_of(name)?;
        view.ordinals.contains(&ordinal).then_some(set)
    }

    /// The StatefulSet that no longer wants a pod of this name.
    pub(super) fn shrunk_set<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (set, view, ordinal) = self.set_of(name)?;
        (!view.ordinals.contains(&ordinal)).then_some(set)
    }

    /// Whether the successor of this pod gets another name.
    pub fn is_generated(&self, name: &str) -> bool {
        self.family(name).is_some()
    }

    /// What the generated names of this pod and its siblings have in common.
    pub fn family(&self, name: &str) -> Option<&str> {
        if self.generated_names {
            return Some("");
        }
        let prefix = generated_prefix(name).filter(|_| self.set_of(name).is_none())?;
        // Of those that match, the longest sorts last.
        self.generated_prefixes.iter().rfind(|it| prefix.starts_with(*it)).map(String::as_str)
    }

    /// Whether the family is known to have all the pods that it should.
    pub(super) fn is_whole(&self, family: &str) -> bool {
        let size = self.family_sizes.get(family).copied();
        let present = self.by_name.iter().filter(|(_, pod)| !pod.leaving);
        let present = present.filter(|(name, _)| self.family(name) == Some(family));
        size.or(self.expected.filter(|_| self.generated_names))
            .is_some_and(|n| present.count() >= n)
    }

    /// Why no pod of this name will be there to work on again.
    pub(super) fn gone_for_good(&self, name: &str) -> Option<String> {
        let pod = self.by_name.get(name);
        match self.shrunk_set(name) {
            Some(set) => pod.is_none().then(|| format!("StatefulSet {set} has shrunk")),
            None => (self.is_generated(name) && pod.is_none_or(|pod| pod.leaving))
                .then(|| "the pod is gone, and a replacement has another name".to_owned()),
        }
    }

    /// The pod's ordinal, if its StatefulSet is ordered.
    pub(super) fn place_in_order(&self, name: &str) -> Option<u32> {
        self.set_of(name).filter(|(_, set, _)| set.ordered).map(|(.., ordinal)| ordinal)
    }

    /// Whether an ordered StatefulSet would not create the pod `name` while `other` is down.
    pub(super) fn waits_for(&self, name: &str, other: &str) -> bool {
        let both = self.set_of(name).zip(self.set_of(other));
        both.is_some_and(|((set, view, ordinal), (other_set, _, other))| {
            view.ordered && set == other_set && (view.ordinals.start..ordinal).contains(&other)
        })
    }

    pub(super) fn successor(&self, name: &str, old_uid: &str, now: Timestamp) -> Successor {
        match self.by_name.get(name).filter(|pod| pod.uid.is_some()) {
            Some(pod) if pod.uid.as_deref() == Some(old_uid) => Successor::NotYet,
            Some(pod) if pod.is_available(now) => Successor::Available,
            Some(_) => Successor::Unavailable,
            None => self.gone_for_good(name).map(Successor::Never).unwrap_or_else(|| {
                let behind = self.down(now).find(|other| self.waits_for(name, other));
                Successor::Missing { behind: behind.map(str::to_owned) }
            }),
        }
    }
}

/// `name` without its last five characters, if the API server could have chosen those.
pub(super) fn generated_prefix(name: &str) -> Option<&str> {
    let (prefix, random) = name.split_at_checked(name.len().checked_sub(5)?)?;
    random.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c)).then_some(prefix)
}
