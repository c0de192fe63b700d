use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::call::{CallId, LivePods, Proposal, Question, Ranking, Reply, Verb};
use crate::ledger::{Headway, Tally};
use crate::time::after;
use crate::workload::Successor;
use crate::{Reason, Wait};

/// What the planner remembers about a task between rounds. A crash loses all of it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    next_call: CallId,
    calls: BTreeMap<CallId, OpenCall>,
    /// The highest sequence number that the started task's ledger has had.
    pub(super) high_water: Option<u64>,
    /// When this process first planned for the task.
    pub(super) first_round: Option<Timestamp>,
    /// Since when the target or its pods cannot be read.
    pub(super) blind_since: Option<Timestamp>,
    pub(super) wait: Option<Wait>,
    /// When the task last stopped yielding, in order to start some work.
    pub(super) resumed: Option<Timestamp>,
    pub(super) preparation: Preparation,
    pub(super) preflight: PreflightMemory,
    pub(super) contacts: BTreeMap<usize, Contact>,
    /// When another controller's task was first seen.
    pub(super) foreign_since: Option<Timestamp>,
    pub(super) cancelled_while_halted: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
struct OpenCall {
    reply: Option<(Reply, Timestamp)>,
    interrupted: bool,
    headway: Option<Headway>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Preparation {
    /// The task's revision and the target's UID that the rest is about.
    pub basis: (u64, String),
    pub call: Option<CallId>,
    pub checked: bool,
    pub was_first: bool,
    /// Why it did not fit the cluster when that was last checked.
    pub misfit: Option<String>,
    /// This round has heard that no pod needs the work.
    pub needless: bool,
    /// It is known not to begin with a repair.
    pub is_routine: bool,
    /// Its last plan changed nothing.
    pub is_read_only: bool,
    pub proposal: Option<(Proposal, Timestamp)>,
    pub backoff: Option<Backoff>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PreflightMemory {
    /// The job whose command has no gate.
    pub ungated: Option<usize>,
    pub questions: BTreeMap<Lane, OpenQuestion>,
    /// Each with the position that it is about.
    pub backoffs: BTreeMap<Lane, (usize, Backoff)>,
    /// By shard.
    pub rankings: BTreeMap<usize, LastRanking>,
    /// By job and shard, what holds its next pod.
    pub shard_waits: Arc<ShardWaits>,
    /// The last live reading, with its job.
    pub reading: Option<(usize, Arc<LivePods>)>,
    /// When a soak next looks at the gate.
    pub next_look: Option<Timestamp>,
    /// For each pod that settles: since when it was Ready, by the first live reading after its work.
    pub baselines: BTreeMap<usize, Option<Timestamp>>,
}

impl PreflightMemory {
    pub fn backoff_at(&self, lane: Lane, position: usize) -> Option<&Backoff> {
        let (about, backoff) = self.backoffs.get(&lane)?;
        (*about == position).then_some(backoff)
    }
}

/// A task has one open question in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// The pods of the shard with this index wait in line for this one.
    Shared(usize),
    /// The guard of a pod that has begun. It may be waiting for another pod to go on.
    Guard(usize),
    Ranking(usize),
    /// The reading that shows pods to have settled.
    Settling,
    /// A shard's gate, when no next pod asks it.
    Return(usize),
    /// The reading that shows a workload to be gone.
    Workloads,
    /// The look at what a job has achieved.
    Result,
}

pub type ShardWaits = BTreeMap<(usize, usize), String>;

/// The job, and of one shard the pods that have ended and those in flight.
pub(super) type Queue = (usize, Tally, Vec<usize>);

#[derive(Clone, Debug)]
pub(super) struct LastRanking {
    pub ranking: Arc<Ranking>,
    pub queue: Queue,
    /// Says when to ask again.
    pub backoff: Backoff,
}

#[derive(Clone, Debug)]
pub(super) struct OpenQuestion {
    pub call: CallId,
    pub asked: Timestamp,
    pub basis: Basis,
    /// How often it has been answered too late to be of use.
    pub late: u32,
}

/// What an answer of the gate is good for. If any of it changes, the gate is asked again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Basis {
    pub job: usize,
    pub position: Option<usize>,
    pub question: Question,
    /// For a guard: the step, and how often the pod has been sent back.
    pub step: Option<(usize, u32)>,
    /// For a ranking.
    pub queue: Option<Queue>,
    /// For a live reading or a disruptive job's gate: the pods that have ended, those in flight, and
    /// the version of claims that are shared.
    pub disruptions: Option<(Tally, Vec<usize>, String)>,
}

/// A "not now" from a handler, which is asked again ever more slowly.
#[derive(Clone, Debug)]
pub(super) struct Backoff {
    pub reason: Reason,
    pub message: String,
    pub retry_at: Timestamp,
    delay: Duration,
}

impl Backoff {
    pub fn after(last: Option<&Self>, reason: Reason, message: String, now: Timestamp) -> Self {
        let delay = last.map_or(Duration::from_millis(100), |last| last.delay * 2);
        let delay = delay.min(Duration::from_secs(10));
        Self { reason, message, retry_at: after(now, delay), delay }
    }
}

/// This process's dealings with one attempt.
#[derive(Clone, Debug, Default)]
pub(super) struct Contact {
    pub call: Option<(Verb, CallId)>,
    pub last_verb: Option<Verb>,
    pub has_handle: bool,
    pub since: Timestamp,
    pub next_call: Timestamp,
    /// This process started the attempt or has asked about it.
    pub informed: bool,
    /// Since when the attempt is being asked to stop.
    pub stopping: Option<Timestamp>,
    pub gives_up: Option<Timestamp>,
    /// It has been asked to stop at its checkpoint.
    pub suspending: bool,
    pub cancel_delivered: bool,
    /// Why the start's outcome is unclear, if it is not because of a crash.
    pub unclear_start: Option<String>,
    /// When the checks that allowed the start expire. Those of another process have.
    pub cleared_until: Timestamp,
    /// The start gave up waiting for its answer.
    pub timed_out: bool,
    /// The intent was not acted on in time once before.
    pub reused: bool,
    /// When a call last said that the work goes on.
    pub seen_running: Option<Timestamp>,
    /// Why the last call told nothing.
    pub last_error: Option<String>,
    /// What the executor last said holds the work up.
    pub obstacle: Option<String>,
    /// What the last call was told of the pod's successor.
    pub successor: Option<Successor>,
}

impl Contact {
    pub fn new(now: Timestamp) -> Self {
        Self { since: now, next_call: now, cleared_until: Timestamp::MIN, ..Self::default() }
    }
}

impl Memory {
    /// What is left when another process has had the task.
    pub(super) fn without_calls(&self) -> Self {
        Self { next_call: self.next_call, high_water: self.high_water, ..Self::default() }
    }

    /// Hands in the reply to a call. One that is no longer wanted is dropped.
    pub fn deliver(&mut self, id: CallId, reply: Reply, now: Timestamp) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        match reply {
            Reply::Advanced(headway) => call.headway = Some(headway),
            reply => call.reply = Some((reply, now)),
        }
    }

    /// Whether the call should go on. Any other is to be dropped.
    pub fn wants(&self, id: CallId) -> bool {
        self.calls.contains_key(&id)
    }

    /// Whether the call should be asked to stop.
    pub fn interrupts(&self, id: CallId) -> bool {
        self.calls.get(&id).is_some_and(|call| call.interrupted)
    }

    /// Whether a reading of the pods has been asked for, and has yet to be used.
    pub fn awaits_reading(&self) -> bool {
        let mut questions = self.preflight.questions.values().map(|open| open.basis.question);
        questions.any(|question| question.pods || question.rank)
    }

    /// The last ranking of each shard of the job at `index`, if that has a live order.
    pub fn rankings(&self, index: usize) -> impl Iterator<Item = &Arc<Ranking>> {
        let rankings = self.preflight.rankings.values();
        rankings.filter(move |last| last.queue.0 == index).map(|last| &last.ranking)
    }

    pub fn shard_waits(&self) -> &Arc<ShardWaits> {
        &self.preflight.shard_waits
    }

    /// How far the call has said that it has come.
    pub(super) fn headway(&self, id: CallId) -> Option<&Headway> {
        self.calls.get(&id)?.headway.as_ref()
    }

    pub(super) fn open_call(&mut self) -> CallId {
        self.next_call += 1;
        self.calls.insert(self.next_call, OpenCall::default());
        self.next_call
    }

    /// Closes the call if it has been answered.
    pub(super) fn take_reply(&mut self, id: CallId) -> Option<(Reply, Timestamp)> {
        let reply = self.calls.get_mut(&id)?.reply.take()?;
        self.calls.remove(&id);
        Some(reply)
    }

    pub(super) fn interrupt(&mut self, id: CallId) {
        if let Some(call) = self.calls.get_mut(&id) {
            call.interrupted = true;
        }
    }

    /// Drops the calls that nothing waits for any more.
    pub(super) fn drop_orphans(&mut self) {
        let attempts = self.contacts.values().filter_map(|contact| Some(contact.call?.1));
        let questions = self.preflight.questions.values().map(|question| question.call);
        let wanted: Vec<CallId> = attempts.chain(questions).chain(self.preparation.call).collect();
        self.calls.retain(|id, _| wanted.contains(id));
    }

    /// This memory, but with the preflight's state from `newer`.
    pub(super) fn with_preflight_of(&self, newer: &Self) -> Self {
        let mut memory =
            Self { next_call: newer.next_call, preflight: newer.preflight.clone(), ..self.clone() };
        for question in memory.preflight.questions.values() {
            memory.calls.entry(question.call).or_default();
        }
        memory.drop_orphans();
        memory
    }
}
