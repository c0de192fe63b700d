//! Which pods hold a drain, and when a run has to move them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::visits::{Visit, note_visits};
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
    pub(super) planned: Option<BTreeSet<String>>,
    pub(super) nodes: BTreeMap<String, Visit>,
    /// How many runs in a row have left their pods in the way.
    repeats: u32,
}

impl Moves {
    /// The names of the pods that a run is to take now.
    pub fn plan(&mut self) -> BTreeSet<String> {
        self.planned = Some(self.due.keys().cloned().collect());
        self.due.values().cloned().collect()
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
    /// It is no member, and has the label of a held pod.
    Stranger,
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
    for (pod, uid, node) in unsorted {
        blockers.push(Blocker { pod, uid, node, cause: Cause::Unsorted });
    }
    blockers.extend(observed.pods.iter().filter_map(|pod| of_stranger(observed, pod, decision)));

    let since = |node| memory.since.get(node).copied().unwrap_or(observed.now).min(observed.now);
    memory.since = blockers.iter().map(|it| (it.node.to_owned(), since(it.node))).collect();
    blockers
}

pub(super) fn on_drain(pod: &Pod) -> Option<(&Pod, &str, &str)> {
    Some((pod, pod.uid.as_deref().filter(|_| pod.is_member)?, pod.draining.as_deref()?))
}

/// No run moves such a pod, but the budgets select it all the same.
fn of_stranger<'a>(observed: &Observed, pod: &'a Pod, decision: &Decision) -> Option<Blocker<'a>> {
    if pod.is_member || observed.is_unguarded {
        return None;
    }
    let (uid, node) = (pod.uid.as_deref()?, pod.draining.as_deref()?);
    let cause = if decision.free.contains(&pod.name) {
        Cause::NoRoom(decision.shards.get(pod.shard.as_ref()?)?.refusal(pod)?.to_owned())
    } else {
        Cause::Stranger
    };
    Some(Blocker { pod, uid, node, cause })
}

fn of_shard<'a>(
    observed: &Observed,
    shard: &Shard<'a>,
    decision: &Decision,
    moves: &Moves,
) -> Vec<Blocker<'a>> {
    let (free, held): (Vec<_>, Vec<_>) =
        shard.members().filter_map(on_drain).partition(|it| decision.free.contains(&it.0.name));
    let none = Visit::default();
    let runs = observed.run.as_ref().is_some_and(|it| it.has_started && it.end.is_none());
    let visit = |node: &str| moves.nodes.get(node).unwrap_or(&none);
    let is_planned = |uid| runs && moves.planned.as_ref().is_some_and(|all| all.contains(uid));
    let can_move =
        |uid, node| !visit(node).kept.contains(uid) && !visit(node).given_up.contains(uid);

    // People cordon several nodes and drain one, so nothing else would move the heir.
    let has_heir =
        shard.members().any(|it| it.draining.is_none() && it.needs_hand_over != Some(true));
    let heir =
        free.iter().find(|(_, uid, node)| !has_heir && !held.is_empty() && can_move(*uid, *node));
    let heir = heir.map(|(pod, ..)| &pod.name);
    // A roll keeps the shard closed from its first pod to its last.
    let is_rolling = shard.members().any(|pod| matches!(pod.out, Some(Out::Run(_))));
    let room = decision.shards.get(shard.name);
    let is_idle = !shard.members().any(|pod| matches!(pod.out, Some(Out::Run(_) | Out::Drain(_))));

    let mut blockers = Vec::new();
    for &(pod, uid, node) in &held {
        let came_back = visit(node).has_come_back(uid) && !can_move(uid, node);
        let cause = match heir {
            _ if shard.members().count() + shard.strays == 1 => Cause::Alone,
            _ if is_planned(uid) => Cause::Held,
            _ if visit(node).given_up.contains(uid) => Cause::GivenUp(visit(node).end.clone()),
            _ if observed.asked.is_none() && came_back => Cause::CameBack,
            Some(heir) => Cause::Follows(heir.clone()),
            None => Cause::Held,
        };
        blockers.push(Blocker { pod, uid, node, cause });
    }
    for &(pod, uid, node) in &free {
        let is_starved =
            is_rolling && pod.out.is_none() && can_move(uid, node) && !observed.is_unguarded;
        let refusal = room.and_then(|room| room.refusal(pod)).filter(|_| !observed.is_unguarded);
        // A broken pod may be the very reason why its shard is closed.
        let is_broken = is_idle && !pod.is_ready && pod.out.is_none();
        let cause = match refusal {
            _ if is_planned(uid) || is_starved || heir == Some(&pod.name) => Cause::Held,
            Some(_) if is_broken && visit(node).given_up.contains(uid) => {
                Cause::GivenUp(visit(node).end.clone())
            }
            Some(_) if is_broken && !visit(node).has_come_back(uid) => Cause::Held,
            Some(why) => Cause::NoRoom(why.to_owned()),
            None => continue,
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
            return Some(if moves.due.is_empty() { next } else { run.key.clone() });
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
