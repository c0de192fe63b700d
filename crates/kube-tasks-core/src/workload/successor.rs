//! The pod that takes the place of one that has left.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::Family;
use crate::ledger::Lineage;

/// What has become of a pod's place since the pod was told to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Successor {
    /// The old pod is still there.
    NotYet,
    /// No pod has the place.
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
    /// The successor is available, but the old pod has to serve on, for the reason given.
    Outnumbered(String),
    /// No pod will have the place again, for the reason given.
    Never(String),
}

/// A pod with a generated name that has left its place.
#[derive(Clone, Copy)]
pub struct Departure<'a> {
    pub lineage: &'a Lineage,
    /// It does not exist any more.
    pub is_gone: bool,
    /// How many pods of the workload have left after it, and have no successor yet.
    pub later: usize,
}

impl Family<'_> {
    /// How many places are empty, or have a pod since `newest` that is not available. Only the API
    /// server's own stamps are compared.
    fn vacancies(self, size: usize, newest: Timestamp, now: Timestamp) -> usize {
        let is_starting = |pod: &crate::pods::PodView| {
            pod.created.is_some_and(|created| created >= newest) && !pod.is_available(now)
        };
        size.saturating_sub(self.members().count())
            + self.members().filter(|(_, pod)| is_starting(pod)).count()
    }

    /// What the successor of the pod called `name` will be told by.
    pub(crate) fn lineage(self, name: &str, now: Timestamp) -> Lineage {
        let newest = self.members().filter_map(|(_, pod)| pod.created).max().unwrap_or_default();
        let size = self.workload.kind.kept().unwrap_or(self.members().count());
        let pod = self.pods.by_name.get(name);
        let own = pod.is_some_and(|pod| {
            pod.has_left() || (pod.created == Some(newest) && !pod.is_available(now))
        });
        Lineage {
            workload: self.workload.id.uid.clone(),
            node: pod.and_then(|pod| pod.node.clone()).filter(|_| self.workload.id.is("DaemonSet")),
            newest,
            size,
            vacant: self.vacancies(size, newest, now).saturating_sub(own.into()),
            ..Lineage::default()
        }
    }
}

/// Nothing ties a new pod to one old pod, so each that becomes available ends the oldest restart.
pub(super) fn by_count(family: Family<'_>, departure: Departure<'_>, now: Timestamp) -> Successor {
    let Departure { lineage, is_gone, later } = departure;
    let size = family.workload.kind.kept().unwrap_or(lineage.size);
    let mut young: Vec<_> =
        family.members().filter(|(_, pod)| pod.created >= Some(lineage.newest)).collect();
    young.sort_by_key(|(_, pod)| Reverse((pod.created, pod.ready_at)));
    let has_new_pod = young.first().is_some_and(|(_, pod)| pod.created > Some(lineage.newest));
    let (available, starting): (Vec<_>, Vec<_>) =
        young.into_iter().partition(|(_, pod)| pod.is_available(now));

    let all_vacancies = family.vacancies(size, lineage.newest, now);
    let vacancies = all_vacancies.saturating_sub(lineage.vacant);
    let missing = Successor::Missing { behind: None };
    // The youngest are left to the later restarts that are over too.
    let Some(younger) = later.checked_sub(vacancies) else {
        return starting.first().map_or(missing, |(name, _)| Successor::Renamed((*name).into()));
    };
    match available.get(younger).or(available.last()) {
        Some((name, _)) if has_new_pod || size >= lineage.size => {
            Successor::Replaced((*name).to_owned())
        }
        // The workload has not shrunk, so a pod is still to come.
        _ if all_vacancies > 0 && size >= lineage.size => missing,
        // A pod that waits for its successor does not go by itself.
        _ if is_gone || (lineage.new_first && size < lineage.size) => {
            Successor::Never("its workload wants fewer pods than before".to_owned())
        }
        _ => missing,
    }
}
