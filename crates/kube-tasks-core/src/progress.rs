//! A task's state as status shows it.

mod shards;

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::history::{Attempt, History, Place};
use crate::ledger::{
    End, Ending, Handle, JobPlan, Member, Note, Part, Run, Scope, Slot, Stage, Tally,
};
use crate::planner::Memory;
use crate::{AttemptOutcome, Reason, ShardStatus, ValueKey, format, value_key, well_known};

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Phase {
    /// Not admitted yet.
    Pending,
    /// Holds its target, and works or waits.
    Running,
    /// Needs a person: an outcome is unknown, approval is awaited, or the ledger cannot be trusted.
    Blocked,
    /// Starts nothing new and waits for the work in flight.
    Stopping,
    /// Every job ran to its end and no pod failed.
    Succeeded,
    /// Ended without doing all of its work.
    Failed,
    /// Ended early on request.
    Cancelled,
    /// Was a dry run.
    Planned,
}

impl Phase {
    /// Whether the task is over. It never reopens.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled | Self::Planned)
    }
}

/// Where the work on one pod stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum PodState {
    /// Nothing is under way: the pod has not been reached, or is between attempts.
    Pending,
    /// The executor has been called and has not returned.
    Starting,
    /// The executor returned a handle, or the pod is settling.
    Running,
    /// Success was observed.
    Succeeded,
    /// The work failed for good, or the pod never became available.
    Failed,
    /// The pod was left out.
    Skipped,
    /// The work may or may not have happened.
    Unknown,
}

impl PodState {
    /// Whether the work failed, or nobody knows how it ended.
    pub fn is_trouble(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown)
    }
}

/// What a task waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// The kind of wait.
    pub reason: Reason,
    /// The particulars, for people.
    pub message: String,
    /// When this kind of wait began.
    pub since: Timestamp,
    /// When it ends or times out, if that is known.
    pub until: Option<Timestamp>,
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conclusion<'a> {
    /// When.
    pub at: Timestamp,
    /// Why.
    pub reason: Reason,
    /// The particulars, for people.
    pub message: &'a str,
}

/// Pods by state. A pod counts once for each job, and so does a target that a job runs on once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Counts {
    /// All that were planned.
    pub total: u32,
    /// Those in flight or between attempts.
    pub active: u32,
    /// Those whose success was observed.
    pub succeeded: u32,
    /// Those that failed for good.
    pub failed: u32,
    /// Those that were left out.
    pub skipped: u32,
    /// Those on which the work may or may not have happened.
    pub unknown: u32,
}

/// One job of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskJobProgress<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its command.
    pub command: &'a str,
    /// Whether it works on pods. If not, it counts the target as its only one.
    pub on_pods: bool,
    /// Whether it is the current job, or the last that was begun.
    pub current: bool,
    /// Its pods by state.
    pub counts: Counts,
}

/// One pod of the current job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodProgress<'a> {
    /// The pod's name, or the target's for a job that runs once.
    pub name: &'a str,
    /// The pod's zone, which may be empty, or its StatefulSet in a rollout.
    pub zone: &'a str,
    /// Where its work stands.
    pub state: PodState,
    /// How often the work was started, or in a sequence one step of it. For a pod that has finished
    /// without a message, that is as far as the history has kept it.
    pub attempts: u32,
    /// When its work began, while it is active.
    pub since: Option<Timestamp>,
    /// When its first attempt began. For a finished pod, that is as far as the history has kept it.
    pub started: Option<Timestamp>,
    /// When the last attempt of a finished pod ended, if the history has kept that.
    pub ended: Option<Timestamp>,
    /// The executor's handle, while it runs.
    pub handle: Option<&'a str>,
    /// The last error, or why it was skipped or is deferred. Kept for the first 50 finished pods
    /// that have one.
    pub message: Option<&'a str>,
    /// The step that is in flight, or in which the work failed or was skipped. `None` for work that
    /// has no named step, guard or cleanup, unless it runs on one pod.
    pub step: Option<&'a str>,
    /// The command has put it off for now, for the reason in the message.
    pub deferred: bool,
    /// Its cleanup was given up, so a person has to undo what was prepared.
    pub cleanup_owed: bool,
    /// Its shard, which is empty if the job has none.
    pub shard: &'a str,
    /// The units that its step says it has done, and all units.
    pub units: Option<(u64, u64)>,
}

impl Counts {
    /// Without the pods in flight. Of a job for one pod, the others do not count as skipped.
    fn of(job: &JobPlan, total: usize, tally: Tally) -> Self {
        let Tally { succeeded, failed, skipped, unknown } = tally;
        let total = u32::try_from(total).unwrap_or(u32::MAX);
        let skipped = if job.one_pod { 0 } else { skipped };
        Self { total, active: 0, succeeded, failed, skipped, unknown }
    }

    fn add_in_flight(&mut self, slot: &Slot) {
        match slot.stage {
            Stage::Unknown { .. } => self.unknown += 1,
            _ => self.active += 1,
        }
    }
}

impl<'a> PodProgress<'a> {
    fn new(member: &'a Member, ending: Option<Ending>) -> Self {
        Self {
            name: &member.name,
            zone: &member.group,
            state: pod_state(ending),
            attempts: 0,
            since: None,
            started: None,
            ended: None,
            handle: None,
            message: None,
            step: None,
            deferred: false,
            cleanup_owed: false,
            shard: &member.shard,
            units: None,
        }
    }

    /// Takes in its attempts in their order. Any of them may have been dropped.
    fn note_attempt(&mut self, attempt: &Attempt, history: &History) {
        let (Attempt(_, _, step, number, .., outcome, _), (started, ended)) =
            (attempt, attempt.span(history));
        if (*step, *number) == (0, 1) {
            self.started.get_or_insert(started);
        }
        let is_last = match self.state {
            PodState::Succeeded => *outcome == AttemptOutcome::Succeeded,
            state => state != PodState::Pending,
        };
        self.ended = is_last.then_some(ended);
        let was_retried = self.state == PodState::Succeeded && outcome.is_bad();
        self.attempts = self.attempts.max(number.saturating_add(was_retried.into()));
    }

    fn with_note(self, job: &'a JobPlan, note: &'a Note) -> Self {
        let step = note.step.and_then(|step| job.step_name(step));
        Self { attempts: note.attempts, message: Some(&note.text), step, ..self }
    }
}

/// The engine's view of a task, from which its status is written.
#[derive(Clone, Debug)]
pub struct Progress<'a> {
    pub(crate) now: Timestamp,
    pub(crate) generation: Option<i64>,
    pub(crate) sequence: Option<u64>,
    pub(crate) run: Option<&'a Run>,
    /// It knows why pods are deferred and what shards wait for.
    pub(crate) memory: Option<&'a Memory>,
    pub(crate) wait: Option<&'a Wait>,
    pub(crate) end: Option<&'a End>,
    pub(crate) halted: bool,
    pub(crate) history: Option<&'a History>,
}

impl<'a> Progress<'a> {
    /// The time to give to conditions that change.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The generation of the task that was observed.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// Counts the writes of the ledger, once the task has started. Status must keep the fact that
    /// there is one, and should keep the number: see [`Recalled::Started`](crate::Recalled::Started).
    pub fn sequence(&self) -> Option<u64> {
        self.sequence
    }

    /// Where the task is in its life.
    pub fn phase(&self) -> Phase {
        match (self.end.map(|end| end.reason), self.wait.map(|wait| wait.reason), self.run) {
            (Some(Reason::Succeeded), ..) => Phase::Succeeded,
            (Some(Reason::DryRun), ..) => Phase::Planned,
            (Some(Reason::Cancelled | Reason::Superseded), ..) => Phase::Cancelled,
            (Some(_), ..) => Phase::Failed,
            (_, Some(Reason::Stopping), _) => Phase::Stopping,
            (_, Some(Reason::OutcomeUnknown | Reason::AwaitingApproval), _) => Phase::Blocked,
            _ if self.halted => Phase::Blocked,
            _ if self.sequence.is_some() => Phase::Running,
            _ => Phase::Pending,
        }
    }

    /// When the task was admitted. `None` before that, and while its ledger cannot be trusted.
    pub fn started(&self) -> Option<Timestamp> {
        self.run.map(|run| run.started)
    }

    /// What the task waits for, other than work that is going well.
    pub fn wait(&self) -> Option<&'a Wait> {
        self.wait
    }

    /// How the task ended.
    pub fn conclusion(&self) -> Option<Conclusion<'a>> {
        self.end.map(|end| Conclusion { at: end.at, reason: end.reason, message: &end.message })
    }

    /// The name of the current job, or of the last that was begun.
    pub fn job(&self) -> Option<&'a str> {
        let run = self.run?;
        Some(&run.plan.job(run.job())?.0.name)
    }

    /// Every planned job.
    pub fn jobs(&self) -> Vec<TaskJobProgress<'a>> {
        let Some(run) = self.run else { return Vec::new() };
        let jobs = run.plan.jobs().enumerate().map(|(index, (job, _))| TaskJobProgress {
            name: &job.name,
            command: &job.command,
            on_pods: job.scope != Scope::Target,
            current: index == run.job(),
            counts: job_counts(run, index),
        });
        jobs.collect()
    }

    /// The counts over all jobs. `None` whenever [`started`](Self::started) is.
    pub fn counts(&self) -> Option<Counts> {
        self.run.map(total_counts)
    }

    /// The pods of the current job, in their planned order. There may be thousands. A job on one
    /// pod leaves out those that it has passed over.
    pub fn pods(&self) -> Vec<PodProgress<'a>> {
        let Some(run) = self.run else { return Vec::new() };
        let Some((job, roster)) = run.plan.job(run.job()) else { return Vec::new() };
        let mut pods: Vec<PodProgress<'a>> = (roster.members().iter().zip(run.states.as_slice()))
            .map(|(member, &ending)| PodProgress::new(member, ending))
            .collect();
        if let Some(history) = self.history {
            let attempts = history.attempts().filter(|it| it.0 == run.job());
            for attempt in attempts.filter(|it| it.6 != AttemptOutcome::Refused) {
                let Place::Position(at) = attempt.1 else { continue };
                for pod in pods.iter_mut().take(job.span(roster, at).end).skip(at) {
                    pod.note_attempt(attempt, history);
                }
            }
        }
        for note in run.notes.iter().filter(|note| note.job == run.job()) {
            if let Some(pod) = pods.get_mut(note.pod) {
                *pod = pod.with_note(job, note);
            }
        }
        for &position in &run.owed {
            if let Some(pod) = pods.get_mut(position) {
                pod.cleanup_owed = true;
            }
        }
        let rankings = self.memory.into_iter().flat_map(|memory| memory.rankings(run.job()));
        for (&position, why) in rankings.flat_map(|ranking| &ranking.deferred) {
            if let Some(pod) = pods.get_mut(position).filter(|pod| pod.state == PodState::Pending) {
                pod.deferred = true;
                pod.message = Some(why.as_str());
            }
        }
        for (position, slot) in covered(run) {
            let Some(pod) = pods.get_mut(position) else { continue };
            pod.state = match &slot.stage {
                Stage::Starting { .. } | Stage::Lingering { .. } => PodState::Starting,
                Stage::Running { .. } | Stage::Settling { .. } => PodState::Running,
                Stage::Resting { .. } => PodState::Pending,
                Stage::Unknown { .. } => PodState::Unknown,
            };
            pod.handle = slot.under_way().and_then(|(_, handle)| handle).map(Handle::id);
            pod.attempts = slot.attempts;
            pod.units = slot.headway.units;
            pod.since = Some(slot.since);
            pod.started = Some(slot.since);
            pod.step = job.step_name(slot.step);
            pod.deferred = false;
            pod.message = slot.note.as_deref().or_else(|| slot.work_end.as_ref()?.note.as_deref());
        }
        pods.retain(|pod| !job.one_pod || pod.state != PodState::Skipped || pod.message.is_some());
        pods
    }

    /// The shards, in their planned order. It is empty if no job so far has had any.
    pub fn shards(&self) -> Vec<ShardStatus> {
        let Some(run) = self.run else { return Vec::new() };
        shards::of(run, self.memory.filter(|_| self.end.is_none()))
    }

    /// The value for a `key` that is [per shard](ValueKey::per_shard).
    pub fn shard_value<T: DeserializeOwned>(&self, key: ValueKey<T>, shard: &str) -> Option<T> {
        self.pod_value(key, shard)
    }

    /// The task's value for `key`, if one of that type has been stored.
    pub fn value<T: DeserializeOwned>(&self, key: ValueKey<T>) -> Option<T> {
        value_key::read(&self.run?.values, key, None).ok()?
    }

    /// The last line of output that a step has kept as the task's result. With shards it is a list, such as
    /// `a: first.db, b: second.db`.
    pub fn result(&self) -> Option<String> {
        let results = self.run?.values.shards.iter().filter_map(|(shard, values)| {
            let line: String = serde_json::from_str(values.get(well_known::RESULT)?).ok()?;
            Some(if shard.is_empty() { line } else { format!("{shard}: {line}") })
        });
        let results = Vec::from_iter(results);
        (!results.is_empty()).then(|| format::list(results))
    }

    /// The value for `key` of a pod that is in flight, or whose value is kept.
    pub fn pod_value<T: DeserializeOwned>(&self, key: ValueKey<T>, pod: &str) -> Option<T> {
        value_key::read(&self.run?.values, key, Some(pod)).ok()?
    }
}

/// The pods of earlier jobs that have a message, each with the name of its job.
pub fn earlier_pods<'a>(progress: &Progress<'a>) -> Vec<(&'a str, PodProgress<'a>)> {
    let Some(run) = progress.run else { return Vec::new() };
    let notes = run.notes.iter().filter(|note| note.job < run.job()).filter_map(|note| {
        let (job, roster) = run.plan.job(note.job)?;
        let pod = PodProgress::new(roster.members().get(note.pod)?, Some(note.ending));
        Some((job.name.as_str(), pod.with_note(job, note)))
    });
    notes.collect()
}

/// Each pod that a slot covers.
fn covered(run: &Run) -> impl Iterator<Item = (usize, &Slot)> {
    let current = run.plan.job(run.job()).filter(|_| run.part == Part::Work);
    run.slots.iter().flat_map(move |(&position, slot)| {
        let span = current.map(|(job, roster)| job.span(roster, position));
        span.unwrap_or_default().map(move |position| (position, slot))
    })
}

/// The progress that a stored ledger shows to a reader other than the engine.
pub fn stored_progress<'a>(
    run: Option<&'a Run>,
    wait: Option<&'a Wait>,
    end: Option<&'a End>,
    now: Timestamp,
) -> Progress<'a> {
    let sequence = run.map(|_| 0);
    Progress {
        now,
        generation: None,
        sequence,
        run,
        memory: None,
        wait,
        end,
        halted: false,
        history: None,
    }
}

/// Makes a [`Wait`], which no other crate can.
pub fn wait(reason: Reason, message: String, since: Timestamp, until: Option<Timestamp>) -> Wait {
    Wait { reason, message, since, until }
}

/// The pods of the job at `index` by state.
pub(crate) fn job_counts(run: &Run, index: usize) -> Counts {
    let Some((job, roster)) = run.plan.job(index) else { return Counts::default() };
    let current = index == run.job();
    let tally = run.finished.get(index).copied().or(current.then(|| run.states.tally()));
    let total = if job.one_pod {
        roster.shards().len() + job.empty_shards.len()
    } else {
        roster.members().len()
    };
    let mut counts = Counts::of(job, total, tally.unwrap_or_default());
    covered(run).filter(|_| current).for_each(|(_, slot)| counts.add_in_flight(slot));
    counts
}

/// The pods of all jobs by state.
pub(crate) fn total_counts(run: &Run) -> Counts {
    let jobs = (0..run.plan.jobs().count()).map(|index| job_counts(run, index));
    jobs.fold(Counts::default(), |a, b| Counts {
        total: a.total + b.total,
        active: a.active + b.active,
        succeeded: a.succeeded + b.succeeded,
        failed: a.failed + b.failed,
        skipped: a.skipped + b.skipped,
        unknown: a.unknown + b.unknown,
    })
}

/// The state of a pod that is not in flight.
pub fn pod_state(ending: Option<Ending>) -> PodState {
    match ending {
        None => PodState::Pending,
        Some(Ending::Succeeded) => PodState::Succeeded,
        Some(Ending::Failed) => PodState::Failed,
        Some(Ending::Skipped) => PodState::Skipped,
        Some(Ending::Unknown) => PodState::Unknown,
    }
}

/// Values as status has them: text as it is, and anything else as JSON.
pub(crate) fn shown<'a>(
    values: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> BTreeMap<String, String> {
    let text = |json: &String| serde_json::from_str(json).unwrap_or_else(|_| json.clone());
    values.into_iter().map(|(name, json)| (name.clone(), text(json))).collect()
}
