//! Which pods hold a drain, and when a run has to move them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Decision, Memory, Observed, Out, Pod, Remark, Shard};
use crate::time::after;

/// The first and the longest pause before a pod gets another run.
const AGAIN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(5));

/// The owner's latest run for a drain.
#[derive(Clone, Debug)]
pub struct LastRun {
    pub key: String,
    pub has_started: bool,
    pub has_pending_pods: bool,
    pub end: Option<(RunEnd, Timestamp)>,
    /// The names of the pods whose steps have ended badly.
    pub failed: BTreeSet<String>,
    pub remark: Remark,
    pub is_degraded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunEnd {
    Succeeded,
    Failed,
    /// By a person.
    Cancelled,
    Superseded,
}

/// What the decision and the run tell each other. Pods go by their UIDs.
#[derive(Clone, Debug, Default)]
pub struct Moves {
    /// The author's steps may run again after they have failed.
    pub is_repeatable: bool,
    /// With their names.
    due: BTreeMap<String, String>,
    /// `None` if this process has not seen the latest run pick its pods.
    planned: Option<BTreeSet<String>>,
    nodes: BTreeMap<String, Visit>,
    /// How many runs in a row have left their pods in the way.
    repeats: u32,
}

/// One drain of one node.
#[derive(Clone, Debug, Default)]
struct Visit {
    /// The pods that were there before the first was moved. Any other has come in spite of the drain.
    residents: BTreeSet<String>,
    has_moved: bool,
    /// They have had their steps, and were left in place.
    kept: BTreeSet<String>,
    /// With how their run has ended.
    given_up: BTreeMap<String, String>,
}

impl Moves {
    /// The names of the pods that a run is to take now.
    pub fn plan(&mut self) -> BTreeSet<String> {
        self.planned = Some(self.due.keys().cloned().collect());
        self.due.values().cloned().collect()
    }

    /// Whether to remove a pod that has had its steps. One that would come back to its node is left
    /// to the drain. If its label stays even so, only a removal can free the node.
    pub fn removes(&self, node: &str, uid: &str, is_pinned: bool, is_labelled: bool) -> bool {
        let Some(visit) = self.nodes.get(node) else { return !is_pinned };
        !visit.has_come_back(uid) && (!is_pinned || (is_labelled && visit.kept.contains(uid)))
    }

    pub fn note_removal(&mut self, node: &str, uid: &str) {
        let visit = self.nodes.entry(node.to_owned()).or_default();
        visit.has_moved = true;
        visit.residents.insert(uid.to_owned());
    }

    pub fn note_stay(&mut self, node: &str, uid: &str) {
        self.nodes.entry(node.to_owned()).or_default().kept.insert(uid.to_owned());
    }
}

impl Visit {
    fn has_come_back(&self, uid: &str) -> bool {
        self.has_moved && !self.residents.contains(uid)
    }
}

/// A pod that keeps its node from being drained.
pub(super) struct Blocker<'a> {
    pub pod: &'a Pod,
    pub uid: &'a str,
    pub node: &'a str,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// A run has to take it.
    Held,
    /// Its heir has to leave another node first.
    Follows(String),
    /// It is free, and its budget has no room.
    NoRoom(String),
    Alone,
    Unsorted,
    CameBack,
    GivenUp(String),
}

pub(super) fn blockers<'a>(
    observed: &'a Observed,
    shards: &[Shard<'a>],
    decision: &Decision,
    memory: &mut Memory,
) -> Vec<Blocker<'a>> {
    note_visits(observed, memory);
    let mut blockers = Vec::new();
    for shard in shards {
        blockers.extend(of_shard(observed, shard, decision, &memory.moves));
    }
    let unsorted = observed.pods.iter().filter(|it| it.shard.is_none());
    let unsorted = unsorted.filter(|pod| !decision.free.contains(&pod.name)).filter_map(on_drain);
    blockers.extend(unsorted.map(|(pod, uid, node)| Blocker {
        pod,
        uid,
        node,
        cause: Cause::Unsorted,
    }));

    let since = |node| memory.since.get(node).copied().unwrap_or(observed.now).min(observed.now);
    memory.since = blockers.iter().map(|it| (it.node.to_owned(), since(it.node))).collect();
    blockers
}

fn on_drain(pod: &Pod) -> Option<(&Pod, &str, &str)> {
    Some((pod, pod.uid.as_deref().filter(|_| pod.is_member)?, pod.draining.as_deref()?))
}

fn note_visits(observed: &Observed, Memory { since, moves, .. }: &mut Memory) {
    let mut visits = BTreeMap::new();
    for (pod, uid, node) in observed.pods.iter().filter_map(on_drain) {
        let earlier = || moves.nodes.remove(node).unwrap_or_default();
        let visit: &mut Visit = visits.entry(node.to_owned()).or_insert_with(earlier);
        if !visit.has_moved {
            visit.residents.insert(uid.to_owned());
        }
        let Some((run, (end, at))) = observed.run.as_ref().and_then(|it| Some((it, it.end?)))
        else {
            continue;
        };
        // A run's times have whole seconds.
        let is_of_this_drain = since.get(node).is_some_and(|it| it.as_second() <= at.as_second());
        let was_planned = moves.planned.as_ref().is_none_or(|all| all.contains(uid));
        let is_final =
            end == RunEnd::Cancelled || (run.failed.contains(&pod.name) && !moves.is_repeatable);
        if is_of_this_drain && was_planned && is_final {
            visit.given_up.insert(uid.to_owned(), run.remark.message.clone());
        }
    }
    // The successor of a node's last pod may yet come back to it.
    let is_in_transit = observed.run.as_ref().is_some_and(|run| run.end.is_none());
    let emptied = std::mem::take(&mut moves.nodes).into_iter();
    visits.extend(emptied.filter(|(_, visit)| visit.has_moved && is_in_transit));
    moves.nodes = visits;
}

fn of_shard<'a>(
    observed: &Observed,
    shard: &Shard<'a>,
    decision: &Decision,
    moves: &Moves,
) -> Vec<Blocker<'a>> {
    let (free, held): (Vec<_>, Vec<_>) =
        shard.members().filter_map(on_drain).partition(|it| decision.free.contains(&it.0.name));
    let (none, runs) = (
        Visit::default(),
        observed.run.as_ref().is_some_and(|it| it.has_started && it.end.is_none()),
    );
    let visit = |node: &str| moves.nodes.get(node).unwrap_or(&none);
    let is_planned = |uid| runs && moves.planned.as_ref().is_some_and(|all| all.contains(uid));
    let can_move =
        |uid, node| !visit(node).kept.contains(uid) && !visit(node).given_up.contains_key(uid);

    // People cordon several nodes and drain one, so nothing else would move the heir.
    let has_heir =
        shard.members().any(|it| it.draining.is_none() && it.needs_hand_over != Some(true));
    let heir =
        free.iter().find(|(_, uid, node)| !has_heir && !held.is_empty() && can_move(*uid, *node));
    let heir = heir.map(|(pod, ..)| &pod.name);
    // A roll keeps the shard closed from its first pod to its last.
    let is_rolling = shard.members().any(|pod| matches!(pod.out, Some(Out::Run(_))));
    let lack = decision.shards.get(shard.name).and_then(|room| room.lack.as_ref());
    let is_closed =
        decision.shards.get(shard.name).is_some_and(|it| it.min_available == super::CLOSED);

    let mut blockers = Vec::new();
    for &(pod, uid, node) in &held {
        let cause = match (visit(node).given_up.get(uid), heir) {
            _ if shard.members().count() + shard.strays == 1 => Cause::Alone,
            _ if is_planned(uid) => Cause::Held,
            (Some(end), _) => Cause::GivenUp(end.clone()),
            _ if observed.asked.is_none()
                && visit(node).has_come_back(uid)
                && !can_move(uid, node) =>
            {
                Cause::CameBack
            }
            (None, Some(heir)) => Cause::Follows(heir.clone()),
            (None, None) => Cause::Held,
        };
        blockers.push(Blocker { pod, uid, node, cause });
    }
    for &(pod, uid, node) in &free {
        let is_starved =
            is_rolling && pod.out.is_none() && can_move(uid, node) && !observed.is_unguarded;
        let cause = match lack {
            _ if is_planned(uid) || is_starved || heir == Some(&pod.name) => Cause::Held,
            Some(why) if (pod.is_ready || is_closed) && !observed.is_unguarded => {
                Cause::NoRoom(why.clone())
            }
            _ => continue,
        };
        blockers.push(Blocker { pod, uid, node, cause });
    }
    blockers
}

pub(super) fn next_run(
    observed: &Observed,
    blockers: &[Blocker],
    Memory { since, moves, .. }: &mut Memory,
    decision: &mut Decision,
) -> Option<String> {
    let now = observed.now;
    moves.due.clear();
    for Blocker { pod, uid, node, .. } in blockers.iter().filter(|it| it.cause == Cause::Held) {
        let due = after(since.get(*node).copied().unwrap_or(now), observed.delay);
        decision.wake_at(due, now);
        if due <= now {
            moves.due.insert((*uid).to_owned(), pod.name.clone());
        }
    }
    let Some(run) = &observed.run else { return (!moves.due.is_empty()).then(|| "1".to_owned()) };
    let next = run.key.parse::<u64>().unwrap_or(0).wrapping_add(1).to_string();
    let Some((end, at)) = run.end else {
        if !run.has_started {
            return Some(run.key.clone());
        }
        let planned = moves.planned.get_or_insert_with(|| moves.due.keys().cloned().collect());
        let is_planned = |pod: &&Pod| pod.uid.as_ref().is_some_and(|uid| planned.contains(uid));
        let is_lifted = observed.pods.iter().filter(is_planned).any(|pod| pod.draining.is_none());
        let is_at_work = observed.pods.iter().any(|pod| matches!(pod.out, Some(Out::Drain(_))));
        let is_needless =
            moves.due.is_empty() && (is_lifted || (run.has_pending_pods && !is_at_work));
        let lacks_pods = moves.due.keys().any(|uid| !planned.contains(uid));
        return Some(if is_needless || lacks_pods { next } else { run.key.clone() });
    };
    if moves.due.is_empty() {
        moves.repeats = 0;
        return None;
    }
    let is_new = |uid| moves.planned.as_ref().is_some_and(|all| !all.contains(uid));
    let is_repeat = end != RunEnd::Superseded && !(run.has_started && moves.due.keys().any(is_new));
    let again = after(at, AGAIN.0.saturating_mul(2_u32.saturating_pow(moves.repeats)).min(AGAIN.1));
    if is_repeat && now < again {
        decision.wake_at(again, now);
        return None;
    }
    moves.repeats = if is_repeat { moves.repeats.saturating_add(1) } else { 0 };
    Some(next)
}
