//! The pods of a target, their workloads, and which of them are available.

mod membership;
mod probe;
#[cfg(test)]
mod tests;
mod trouble;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
pub use membership::{ObservedPod, ObservedTarget};
pub use probe::Probe;
use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};
pub(crate) use trouble::hindrance;
pub use trouble::trouble;

use self::membership::Shape;
use crate::ledger::{Lineage, PlannedWorkload};
use crate::mark::Mark;
use crate::workload::{Departure, Family, Successor, Workload, WorkloadId, split_name};

/// The pods of a target, with those that a StatefulSet should have and does not.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// A clone shares it, so that a view with one pod changed costs little.
    pub by_name: RedBlackTreeMapSync<String, PodView>,
    /// The same pods by the time from which they are available, which is `MAX` for never.
    by_availability: RedBlackTreeSetSync<(Timestamp, String)>,
    /// By the workload's UID and by whether they have left, how many pods there are.
    counts: BTreeMap<(String, bool), usize>,
    /// `None` once a pod has told of a workload or a prefix, which would have to go with the last such pod.
    shape: Option<Shape>,
    /// By UID.
    pub workloads: BTreeMap<String, Workload>,
    /// The UIDs of the StatefulSets, by name.
    sets: BTreeMap<String, String>,
    /// How many pods the target says that it should have.
    pub expected: Option<usize>,
    /// What is replacing its own pods, such as `StatefulSet db`.
    pub rolling: Option<String>,
    /// The marks that stand for a disruption.
    pub marks: BTreeMap<String, Mark>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodView {
    /// `None` while the pod is absent.
    pub uid: Option<String>,
    /// The UID of its workload.
    pub workload: Option<String>,
    pub standing: Standing,
    /// By the API server's clock.
    pub created: Option<Timestamp>,
    /// By our clock: since when it is Ready and not being deleted.
    pub ready_at: Option<Timestamp>,
    /// By our clock: from when it is available, if it stays as it is.
    pub available_at: Option<Timestamp>,
    pub health: Health,
    pub probe: Probe,
    /// Its `terminationGracePeriodSeconds`.
    pub termination: Duration,
    pub node: Option<String>,
    pub revision: Option<String>,
    /// What keeps it from running, in the words of the scheduler or the kubelet.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Member,
    /// It has lost the target's labels, and is known only because a task has a hand in it.
    Stray,
    /// Its ReplicaSet has let go of it, and it serves until its successor does.
    Retired,
    /// It is being deleted, and no StatefulSet wants a pod of its name.
    Leaving,
}

/// Changes whenever a pod falters, even if nobody sees it down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Health {
    /// By its node's clock. `None` unless it is Ready and is not being deleted.
    pub ready_since: Option<Timestamp>,
    /// Of all its containers.
    pub restarts: u32,
}

impl PodView {
    /// Since when it is sure to have been Ready, to somebody who has `watched` it from then on. For
    /// the time before, there is only the word of its node, whose clock may be behind.
    pub(crate) fn seen_ready_at(&self, watched: Timestamp) -> Option<Timestamp> {
        Some(self.ready_at?.max(watched))
    }

    pub fn is_available(&self, now: Timestamp) -> bool {
        self.available_at.is_some_and(|at| at <= now)
    }

    pub fn is_ready(&self) -> bool {
        self.ready_at.is_some() && self.standing != Standing::Stray
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.standing == Standing::Leaving
    }

    /// Whether its place is free for a successor.
    pub(crate) fn has_left(&self) -> bool {
        matches!(self.standing, Standing::Leaving | Standing::Retired)
    }
}

impl Pods {
    pub fn uid(&self, name: &str) -> Option<&str> {
        self.by_name.get(name)?.uid.as_deref()
    }

    pub fn is_ready(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(PodView::is_ready)
    }

    /// ` (why)` for a pod that is in trouble, and otherwise nothing.
    pub fn cause(&self, name: &str) -> String {
        let trouble = self.by_name.get(name).and_then(|pod| pod.trouble.as_ref());
        trouble.map(|why| format!(" ({why})")).unwrap_or_default()
    }

    /// The workload that has the pod, or else whose pods have such names.
    pub fn family(&self, name: &str) -> Option<Family<'_>> {
        let workload = match self.by_name.get(name).and_then(|pod| pod.workload.as_ref()) {
            Some(uid) => self.workloads.get(uid),
            None => self.set_of(name).map(|(set, _)| set).or_else(|| self.generator_of(name)),
        };
        Some(Family { workload: workload?, pods: self })
    }

    fn generator_of(&self, name: &str) -> Option<&Workload> {
        let prefix = generated_prefix(name)?;
        // The API server cuts a long prefix.
        let is_cut = name.len() == 63;
        let fits = |it: &&String| prefix.starts_with(*it) || (is_cut && it.starts_with(prefix));
        let fit = |it: &Workload| it.prefixes.iter().filter(fits).map(String::len).max();
        let fitting = self.workloads.values().filter_map(|it| Some((fit(it)?, it)));
        fitting.max_by_key(|(length, _)| *length).map(|(_, workload)| workload)
    }

    /// Whether the number of pods tells that one which has left is not replaced yet.
    fn is_sized(&self, workload: &str) -> bool {
        let workload = self.workloads.get(workload);
        let counts = |it: &Workload| it.kind.size().is_some() && it.kind.ordinals().is_none();
        self.expected.is_some() || workload.is_some_and(counts)
    }

    /// Puts `pod` in the place of the one of this name, or removes that.
    fn set(&mut self, name: &str, pod: Option<PodView>) {
        let place = |pod: &PodView| (pod.available_at.unwrap_or(Timestamp::MAX), name.to_owned());
        let class = |pod: &PodView| Some((pod.workload.clone()?, pod.has_left()));
        if let Some(old) = self.by_name.get(name) {
            self.by_availability.remove_mut(&place(old));
            if let Some(count) = class(old).and_then(|class| self.counts.get_mut(&class)) {
                *count -= 1;
            }
        }
        let Some(pod) = pod else {
            self.by_name.remove_mut(name);
            return;
        };
        self.by_availability.insert_mut(place(&pod));
        if let Some(class) = class(&pod) {
            *self.counts.entry(class).or_default() += 1;
        }
        self.by_name.insert_mut(name.to_owned(), pod);
    }

    /// The pods that are not available, those that become so soonest first.
    pub(crate) fn unavailable(&self, now: Timestamp) -> impl Iterator<Item = (&str, &PodView)> {
        let later = self.by_availability.range((now, String::new())..).filter(move |it| it.0 > now);
        later.filter_map(|(_, name)| Some((name.as_str(), self.by_name.get(name)?)))
    }

    /// The pods that are not available, but for those that show among the [`missing`](Self::missing).
    pub fn down(&self, now: Timestamp) -> impl Iterator<Item = &str> {
        let counts = |pod: &PodView| {
            pod.workload.as_ref().is_some_and(|uid| !pod.has_left() || !self.is_sized(uid))
        };
        self.unavailable(now).filter(move |(_, pod)| counts(pod)).map(|(name, _)| name)
    }

    /// How many pods each workload has.
    pub fn census(&self) -> BTreeMap<&str, usize> {
        let mut census = BTreeMap::new();
        for ((uid, has_left), &count) in &self.counts {
            if count > 0 && !(*has_left && self.is_sized(uid)) {
                *census.entry(uid.as_str()).or_default() += count;
            }
        }
        census
    }

    /// How many pods each workload lacks that do not even have a name. One that does not tell its
    /// size should have what it had when it was `planned`. `None` stands for the target itself.
    pub fn missing<'a>(
        &'a self,
        planned: &'a [PlannedWorkload],
    ) -> Vec<(Option<&'a WorkloadId>, usize)> {
        let census = self.census();
        let told = self.workloads.values().filter_map(|it| Some((&it.id, it.kind.size()?)));
        let is_silent = |it: &&PlannedWorkload| {
            self.expected.is_none()
                && self.workloads.get(&it.id.uid).is_none_or(|it| it.kind.size().is_none())
        };
        let assumed = planned.iter().filter(is_silent).filter_map(|it| Some((&it.id, it.size?)));
        let lack = |(id, size): (&'a WorkloadId, usize)| {
            (Some(id), size.saturating_sub(census.get(&*id.uid).copied().unwrap_or(0)))
        };
        let mut missing: Vec<_> = told.chain(assumed).map(lack).collect();
        let known: usize = census.values().chain(missing.iter().map(|(_, count)| count)).sum();
        missing.push((None, self.expected.unwrap_or(0).saturating_sub(known)));
        missing.retain(|(_, count)| *count > 0);
        missing
    }

    pub(crate) fn missing_count(&self, planned: &[PlannedWorkload]) -> usize {
        self.missing(planned).iter().map(|(_, count)| count).sum()
    }

    /// What a percentage of the target's pods refers to.
    pub fn size(&self) -> usize {
        let census = self.census();
        let size = |it: &Workload| it.kind.size().or(census.get(&*it.id.uid).copied());
        self.expected.unwrap_or_else(|| self.workloads.values().filter_map(size).sum())
    }

    /// When the next pod becomes available by the passing of time alone.
    pub fn next_available(&self, now: Timestamp) -> Option<Timestamp> {
        self.unavailable(now).next()?.1.available_at
    }

    /// The StatefulSet that has or had a pod of this name, and whether it wants one.
    fn set_of(&self, name: &str) -> Option<(&Workload, bool)> {
        let (set, ordinal) = split_name(name)?;
        let set = self.workloads.get(self.sets.get(set)?)?;
        Some((set, set.kind.ordinals()?.contains(&ordinal)))
    }

    /// The StatefulSet that wants a pod of this name.
    pub fn wanted_by(&self, name: &str) -> Option<&WorkloadId> {
        self.set_of(name).filter(|(_, wants)| *wants).map(|(set, _)| &set.id)
    }

    /// The StatefulSet that no longer wants a pod of this name.
    pub(crate) fn shrunk_set(&self, name: &str) -> Option<&WorkloadId> {
        self.set_of(name).filter(|(_, wants)| !*wants).map(|(set, _)| &set.id)
    }

    /// Whether the successor of this pod gets another name.
    pub(crate) fn is_generated(&self, name: &str) -> bool {
        self.family(name).is_some_and(|family| family.workload.renames())
    }

    /// Why no pod of this name will be there to work on again.
    pub(crate) fn gone_for_good(&self, name: &str) -> Option<String> {
        let pod = self.by_name.get(name);
        match self.shrunk_set(name) {
            Some(set) => pod.is_none().then(|| format!("{set} has shrunk")),
            None => (pod.is_none_or(PodView::is_leaving) && self.is_generated(name))
                .then(|| "the pod is gone, and a replacement has another name".to_owned()),
        }
    }

    /// The pod that has to be available before the one called `name` would be created.
    pub fn awaited(&self, name: &str, now: Timestamp) -> Option<&str> {
        let family = self.family(name)?;
        family.workload.kind.awaited(family, name, now)
    }

    /// What has taken the place of a pod that keeps its name.
    pub(crate) fn namesake(&self, name: &str, old_uid: &str, now: Timestamp) -> Successor {
        match self.by_name.get(name).filter(|pod| pod.uid.is_some()) {
            Some(pod) if pod.uid.as_deref() == Some(old_uid) => Successor::NotYet,
            Some(pod) if pod.is_available(now) => Successor::Available,
            Some(_) => Successor::Unavailable,
            None => self.gone_for_good(name).map_or_else(
                || Successor::Missing { behind: self.awaited(name, now).map(str::to_owned) },
                Successor::Never,
            ),
        }
    }

    /// What has taken the place of a pod with a generated name. `later` is as in a [`Departure`].
    pub fn heir(&self, name: &str, lineage: &Lineage, later: usize, now: Timestamp) -> Successor {
        let pod = self.by_name.get(name);
        if pod.is_some_and(|pod| !pod.has_left()) {
            return Successor::NotYet;
        }
        let family = match self.workloads.get(&lineage.workload) {
            Some(workload) => Some(Family { workload, pods: self }),
            None => self.family(name).filter(|_| lineage.workload.is_empty()),
        };
        let departure = Departure { lineage, is_gone: pod.is_none(), later };
        family.map_or(Successor::Missing { behind: None }, |family| {
            family.workload.kind.successor(family, departure, now)
        })
    }
}

/// `name` without its last five characters, if the API server could have chosen those.
pub fn generated_prefix(name: &str) -> Option<&str> {
    let (prefix, random) = name.split_at_checked(name.len().checked_sub(5)?)?;
    random.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c)).then_some(prefix)
}
