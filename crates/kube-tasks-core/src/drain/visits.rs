//! What has happened on each node since its drain began. Pods go by their UIDs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::moves::on_drain;
use super::{Memory, Moves, Observed, Out, RunEnd};

/// One drain of one node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Visit {
    /// The pods that were there before the first was moved. Any other has come in spite of the drain.
    residents: BTreeSet<String>,
    has_moved: bool,
    /// They were seen without the label that holds them, since their steps last began.
    unlabelled: BTreeSet<String>,
    /// They have had their steps, and were left in place.
    pub kept: BTreeSet<String>,
    pub given_up: BTreeSet<String>,
    /// How the last run has ended that gave one up.
    pub end: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    repeatable: bool,
    nodes: BTreeMap<String, Visit>,
}

/// A pod that has had its steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Leaver {
    /// It or one of its volumes asks for its node.
    pub is_pinned: bool,
    /// It has the label that holds it.
    pub is_labelled: bool,
    /// It is not Ready.
    pub is_broken: bool,
}

impl Visit {
    pub fn has_come_back(&self, uid: &str) -> bool {
        self.has_moved && !self.residents.contains(uid)
    }
}

impl Moves {
    /// Whether to remove a pod that has had its steps. One that would come back to its node is left
    /// to the drain. Only a removal can free the node if its label stays even so, or if it is broken: then it
    /// does not settle, and may not answer.
    pub fn removes(&self, node: &str, uid: &str, pod: Leaver) -> bool {
        let visit = self.nodes.get(node);
        let was_kept = visit.is_some_and(|it| it.kept.contains(uid));
        !visit.is_some_and(|it| it.has_come_back(uid))
            && (!pod.is_pinned || pod.is_broken || (pod.is_labelled && was_kept))
    }

    /// A label that never went may just lag. One that has gone and come back is news.
    pub fn was_unlabelled(&self, node: &str, uid: &str) -> bool {
        self.nodes.get(node).is_some_and(|visit| visit.unlabelled.contains(uid))
    }

    pub fn note_beginning(&mut self, node: &str, uid: &str) {
        if let Some(visit) = self.nodes.get_mut(node) {
            visit.unlabelled.remove(uid);
        }
    }

    pub fn note_removal(&mut self, node: &str, uid: &str) {
        let visit = self.nodes.entry(node.to_owned()).or_default();
        visit.has_moved = true;
        visit.residents.insert(uid.to_owned());
    }

    pub fn note_stay(&mut self, node: &str, uid: &str) {
        self.nodes.entry(node.to_owned()).or_default().kept.insert(uid.to_owned());
    }

    /// What the next process has to know, so that it repeats neither a removal nor steps that have failed.
    pub fn record(&self) -> Option<String> {
        let record = Record { repeatable: self.is_repeatable, nodes: self.nodes.clone() };
        serde_json::to_string(&record).ok().filter(|_| !self.nodes.is_empty())
    }

    /// Adds a record to what a run that has resumed may have noted already.
    pub fn recall(&mut self, record: &str) {
        let Record { repeatable, nodes } = serde_json::from_str(record).unwrap_or_default();
        self.is_repeatable |= repeatable;
        for (node, mut visit) in nodes {
            let noted = self.nodes.remove(&node).unwrap_or_default();
            visit.has_moved |= noted.has_moved;
            visit.residents.extend(noted.residents);
            visit.kept.extend(noted.kept);
            self.nodes.insert(node, visit);
        }
    }
}

pub(super) fn note_visits(observed: &Observed, Memory { since, moves, .. }: &mut Memory) {
    let ended = observed.run.as_ref().and_then(|run| Some((run, run.end?)));
    let mut visits = BTreeMap::new();
    for (pod, uid, node) in observed.pods.iter().filter_map(on_drain) {
        let earlier = || moves.nodes.remove(node).unwrap_or_default();
        let visit: &mut Visit = visits.entry(node.to_owned()).or_insert_with(earlier);
        if !visit.has_moved {
            visit.residents.insert(uid.to_owned());
        }
        if observed.asked.is_none() && pod.is_free && matches!(pod.out, Some(Out::Drain(_))) {
            visit.unlabelled.insert(uid.to_owned());
        }
        let Some((run, (end, at))) = ended else { continue };
        // A run's times have whole seconds.
        let is_of_this_drain = since.get(node).is_some_and(|it| it.as_second() <= at.as_second());
        let was_planned = moves.planned.as_ref().is_none_or(|all| all.contains(uid));
        let is_final =
            end == RunEnd::Cancelled || (run.failed.contains(&pod.name) && !moves.is_repeatable);
        if is_of_this_drain && was_planned && is_final {
            visit.given_up.insert(uid.to_owned());
            visit.end.clone_from(&run.remark.message);
        }
    }
    // A run's end says nothing of a pod's next drain, even if that begins in the same second.
    if let Some(planned) = moves.planned.as_mut().filter(|_| ended.is_some()) {
        planned.retain(|uid| observed.pods.iter().filter_map(on_drain).any(|it| it.1 == uid));
    }
    // The successor of a node's last pod may yet come back to it.
    let is_in_transit = observed.run.as_ref().is_some_and(|run| run.end.is_none());
    let emptied = std::mem::take(&mut moves.nodes).into_iter();
    visits.extend(emptied.filter(|(_, visit)| visit.has_moved && is_in_transit));
    moves.nodes = visits;
}
