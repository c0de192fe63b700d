//! What one owner does about node drains: which pods may be evicted, and which a run has to move.
//!
//! A pod is *held* by a closed budget unless it is known to need no hand-over. The others are *free*, in a
//! budget for each shard.

mod absence;
mod budget;
mod moves;
mod report;
#[cfg(test)]
mod tests;
mod visits;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

pub use self::absence::Absence;
pub use self::budget::{CLOSED, Room};
pub use self::moves::{LastRun, Moves, RunEnd};
pub use self::report::{Remark, Standing};
pub use self::visits::Leaver;
use crate::spec::Amount;

/// The name of the run, and of its command.
pub const RUN: &str = "node-drain";

/// A pod that the target's selector matches, or that a StatefulSet lacks.
#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: String,
    /// `None` if it is missing or is being deleted.
    pub uid: Option<String>,
    /// Otherwise it only shares the labels, as the pod of a Job may.
    pub is_member: bool,
    /// Empty in a target without shards, and `None` if it lacks the label.
    pub shard: Option<String>,
    /// Its node, if that is being drained.
    pub draining: Option<String>,
    pub is_ready: bool,
    pub is_available: bool,
    /// `None` if that is not known.
    pub needs_hand_over: Option<bool>,
    /// Why the question has failed.
    pub silence: Option<String>,
    /// By the labels that it has now.
    pub is_free: bool,
    pub out: Option<Out>,
    /// A task has entered it in the held pods' budget, and in no other yet.
    pub is_entered_as_held: bool,
}

/// Who has a pod out of service. Each names the task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Out {
    /// The run that moves pods.
    Drain(String),
    /// Another run of the owner. It may move a role too.
    Run(String),
    /// Any other task, which takes its room in the budgets by itself.
    Task(String),
    Left(String),
}

/// All that the decision knows.
#[derive(Clone, Debug)]
pub struct Observed {
    pub now: Timestamp,
    pub namespace: String,
    pub pods: Vec<Pod>,
    /// The pods that are missing and have no name.
    pub missing: usize,
    pub max_unavailable: Amount,
    /// When the pods were asked for their roles. `None` if a label tells.
    pub asked: Option<Timestamp>,
    /// The shards that a run has just closed, before its claim says so.
    pub closing: BTreeSet<String>,
    /// Somebody else's budget has the pods.
    pub is_unguarded: bool,
    /// How long a node has to hold before a pod is moved.
    pub delay: Duration,
    pub run: Option<LastRun>,
}

/// What is kept between decisions. `since` and the [record](Moves::record) of the moves have to outlive the
/// process.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// Since when the drain of each node has been held.
    pub since: BTreeMap<String, Timestamp>,
    pub moves: Moves,
    shards: BTreeMap<String, budget::Past>,
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// The names of the pods that are to be free.
    pub free: BTreeSet<String>,
    pub shards: BTreeMap<String, Room>,
    /// The key to ask for. Any but that of a run under way makes it give way.
    pub run: Option<String>,
    pub standing: Standing,
    /// A shard stays closed until the pods are asked again.
    pub wants_answers: bool,
    pub wake: Option<Timestamp>,
}

impl Decision {
    fn wake_at(&mut self, time: Timestamp, now: Timestamp) {
        self.wake = self.wake.into_iter().chain((time > now).then_some(time)).min();
    }
}

/// The pods of one shard, and how many other pods are down that may be of it.
struct Shard<'a> {
    name: &'a str,
    pods: Vec<&'a Pod>,
    strays: usize,
}

impl<'a> Shard<'a> {
    fn members(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(|pod| pod.is_member)
    }
}

impl Pod {
    fn is_down(&self) -> bool {
        !self.is_available || self.out.is_some()
    }
}

pub fn decide(observed: &Observed, memory: &mut Memory) -> Decision {
    let mut by_shard: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
    let mut unsorted = Vec::new();
    for pod in &observed.pods {
        match &pod.shard {
            Some(shard) => by_shard.entry(shard).or_default().push(pod),
            None => unsorted.push(pod),
        }
    }
    let strays = unsorted.iter().filter(|pod| pod.is_member && pod.is_down()).count();
    let strays = strays + observed.missing;
    let shards = by_shard.into_iter().map(|(name, pods)| Shard { name, pods, strays });
    let shards = Vec::from_iter(shards.filter(|shard| shard.members().next().is_some()));

    let mut decision = Decision::default();
    let free = observed.pods.iter().filter(|pod| budget::is_free(pod, observed));
    decision.free = free.map(|pod| pod.name.clone()).collect();
    let mut past = std::mem::take(&mut memory.shards);
    for shard in &shards {
        let mut past = past.remove(shard.name).unwrap_or_default();
        let room = budget::room(observed, shard, &unsorted, &mut past, &mut decision);
        decision.shards.insert(shard.name.to_owned(), room);
        memory.shards.insert(shard.name.to_owned(), past);
    }

    let blockers = moves::blockers(observed, &shards, &decision, memory);
    decision.run = moves::next_run(observed, &blockers, memory, &mut decision);
    decision.standing = report::standing(observed, &blockers, memory, &mut decision);
    decision
}
