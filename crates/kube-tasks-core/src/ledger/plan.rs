use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{Ending, Lifetime, Member, Roster, ValuePlan, is_default, roster};
use crate::spec::Invalid;
use crate::workload_id::WorkloadId;
use crate::{RetryPolicy, limits};

/// Room for the ledger's own fields, a stop and an end.
const FIXED_BYTES: usize = 1728 + 2 * limits::MESSAGE_BYTES;
/// Room for the tally of a finished job.
const TALLY_BYTES: usize = 40;
/// Room for a finished pod's note.
const NOTE_BYTES: usize = limits::NOTE_BYTES + 96;
/// Room for the end of a pod's work, while its cleanup runs.
pub(super) const WORK_END_BYTES: usize = limits::NOTE_BYTES + 208;
/// Room for the lineage of a pod that gets another name.
pub(super) const LINEAGE_BYTES: usize = 576;
/// Room for what a disrupted pod has beside its name, in its slot and as an outage.
pub(super) const OUTAGE_BYTES: usize = 176;
/// Room for the identity of a canary.
const CANARY_BYTES: usize = 20;
/// Room for a checkpoint, which is JSON inside a JSON string.
pub(super) const CHECKPOINT_BYTES: usize = 2 * limits::CHECKPOINT_BYTES + 112;
/// Room for a pod in flight.
pub(super) const SLOT_BYTES: usize = limits::HANDLE_BYTES + limits::NOTE_BYTES + 440;

pub(super) const SELECTED_PODS: &str = "selected-pods";

const PASS: &str = "-pass-";

/// What a run will do, fixed at admission.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    pub target: TargetId,
    /// Those that have pods in the plan, and those that do not tell their size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<PlannedWorkload>,
    pub exclusive: bool,
    /// How many pods in flight the ledger has room for.
    pub slots: usize,
    /// The bytes that the ledger may take, if the task's other annotations leave fewer than usual.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    room: Option<usize>,
    #[serde(deserialize_with = "roster::deserialize_all")]
    rosters: Vec<Roster>,
    jobs: Vec<JobPlan>,
}

/// One of the workloads that the target stood for at admission.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedWorkload {
    #[serde(flatten)]
    pub id: WorkloadId,
    /// How many pods it had, if it does not tell how many it should have.
    pub size: Option<usize>,
    /// A job has pods of it, so the task is bound to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound: bool,
    /// Its new pods get new names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renames: bool,
}

/// Where a target is found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetKey {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

impl TargetKey {
    /// Whether it names no object, but the pods with some labels.
    pub fn is_selector(&self) -> bool {
        let group = self.api_version.split('/').next();
        self.kind == crate::selector::KIND && group == Some(crate::selector::GROUP)
    }

    /// What work on the whole target is listed as. It goes into patterns and annotations, where the
    /// text of a selector would not be one name.
    pub fn subject(&self) -> &str {
        if self.is_selector() { SELECTED_PODS } else { &self.name }
    }
}

/// One incarnation of a target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetId {
    #[serde(flatten)]
    pub key: TargetKey,
    pub uid: String,
}

/// What one attempt covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[default]
    Pod,
    /// All pods of one StatefulSet, which is their group in the roster.
    Set,
    /// The target, which is the only member of the roster.
    Target,
}

/// One job of a plan.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobPlan {
    #[serde_with(skip_apply)]
    pub name: String,
    #[serde_with(skip_apply)]
    pub command: String,
    pub args: Map<String, Value>,
    /// An index into the plan's rosters, set by [`Plan::new`].
    #[serde_with(skip_apply)]
    pub roster: usize,
    pub scope: Scope,
    /// The steps of the work, and then those of its cleanup.
    #[serde_with(skip_apply)]
    pub steps: Vec<StepPlan>,
    pub repair: bool,
    pub stop_on_failure: bool,
    /// It changes nothing.
    pub read_only: bool,
    /// A question picks its pods, and it fails if that picks none.
    pub conditional: bool,
    /// Its command has no hooks, so no intent is stored for them.
    pub no_hooks: bool,
    pub max_in_flight: Option<usize>,
    pub attempt_timeout_ms: Option<u64>,
    /// How long a pod has to settle, if the work knows better than the pod's probe.
    pub settle_ms: Option<u64>,
    pub retry: RetryPolicy,
    pub values: Vec<ValuePlan>,
    /// The pending pods are ranked whenever a slot is free.
    pub live_order: bool,
    /// The job's `pods.last`.
    pub last: Option<Value>,
    /// Each shard ends with its first pod that is not skipped.
    pub one_pod: bool,
    /// The label whose values are the shards in its roster.
    pub shard_label: Option<String>,
    /// For a job on one pod of each shard: the shards of which its filter has left no pod.
    pub empty_shards: Vec<String>,
    pub approval: bool,
    /// Its last step replaces pods whose successors get other names.
    pub renames: bool,
    /// It is not for every pod, so one that comes later is not missed.
    pub narrowed: bool,
    /// Set if the work picks its own pods.
    pub goal: Option<Goal>,
    /// For a roll: the job's `pods`, by which it picks them again at its end.
    pub filter: Option<Value>,
    /// How many passes of the same roll have come before it.
    pub repeats: u32,
}

/// What work that picks its own pods is after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// No pod is outdated. This is a digest of the revisions that its pods were picked for.
    Revision(String),
    /// The sets have shrunk.
    Size,
    /// The pods that held a node's drain do so no more.
    Drain,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StepPlan {
    /// Empty if status is not to name it.
    pub name: String,
    /// It may run again after an unclear end.
    pub repeatable: bool,
    /// It has room for a checkpoint, and stops there for a brake.
    pub resumable: bool,
    pub impact: Impact,
    pub role: Role,
    pub guarded: bool,
    /// Where these differ from the job's.
    pub attempt_timeout_ms: Option<u64>,
    pub retry: Option<RetryPolicy>,
    /// For cleanup: the step of the work from which on it is owed.
    pub undoes: usize,
    /// A digest of its executor's type, which tells steps without a name apart.
    pub executor: Option<u32>,
}

/// What one step does to its pod, from the mildest to the most drastic.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[non_exhaustive]
pub enum Impact {
    /// The pod stays in service.
    #[default]
    Harmless,
    /// It takes the pod out of service, so `maxUnavailable` applies.
    Disrupts,
    /// It makes the pod go, and a successor come. If somebody else replaces the pod first, that
    /// serves as well.
    Restarts,
    /// It makes the pod go, and has to be the one that does.
    Replaces,
}

/// When a step runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// When the step before it has succeeded.
    #[default]
    Work,
    /// When the work has ended in any way.
    Finally,
    /// When the work has ended in any way but success.
    OnFailure,
}

impl JobPlan {
    /// How many steps the work has, without its cleanup.
    pub fn work_steps(&self) -> usize {
        self.steps.iter().take_while(|step| step.role == Role::Work).count()
    }

    /// Whether no step follows that might put the pod back in service, but for cleanup.
    pub fn is_last_work(&self, step: usize) -> bool {
        step + 1 == self.work_steps()
    }

    pub fn is_resumable(&self, step: usize) -> bool {
        self.steps.get(step).is_some_and(|step| step.resumable && step.role == Role::Work)
    }

    pub fn has_cleanup(&self) -> bool {
        self.work_steps() < self.steps.len()
    }

    /// Cleanup is repeatable by contract.
    pub fn is_repeatable(&self, step: usize) -> bool {
        self.steps.get(step).is_none_or(|step| step.repeatable || step.role != Role::Work)
    }

    pub fn impact(&self, step: usize) -> Impact {
        self.steps.get(step).map_or(Impact::Harmless, |step| step.impact)
    }

    pub fn is_disruptive(&self) -> bool {
        self.steps.iter().any(|step| step.impact > Impact::Harmless)
    }

    /// Whether `step` or a later one makes the pod go.
    pub fn replaces_from(&self, step: usize) -> bool {
        self.steps.iter().skip(step).any(|step| step.impact >= Impact::Restarts)
    }

    /// Whether it ends with something that puts its pod back into service.
    pub(crate) fn undoes(&self) -> bool {
        self.steps.last().is_some_and(|step| step.impact == Impact::Harmless)
    }

    /// The same if the work succeeds, and so runs no cleanup that is meant for a failure.
    pub(crate) fn undoes_on_success(&self) -> bool {
        let last = self.steps.iter().rfind(|step| step.role != Role::OnFailure);
        last.is_some_and(|step| step.impact == Impact::Harmless)
    }

    /// What an attempt on `member` is for: the pod, or in a rollout its StatefulSet.
    pub fn subject<'a>(&self, member: &'a Member) -> &'a str {
        if self.scope == Scope::Set { &member.group } else { &member.name }
    }

    /// The members of the roster that the attempt at `position` covers.
    pub(crate) fn span(&self, roster: &Roster, position: usize) -> Range<usize> {
        match self.scope {
            Scope::Set => position..roster.group_at(position).end,
            Scope::Pod | Scope::Target => position..position.saturating_add(1),
        }
    }

    pub fn step_name(&self, step: usize) -> Option<&str> {
        Some(self.steps.get(step)?.name.as_str()).filter(|name| !name.is_empty())
    }

    /// The first cleanup step after `step` that is due when the work has ended so, and has begun the
    /// steps up to `reached`.
    pub fn next_cleanup(
        &self,
        step: usize,
        ending: Option<Ending>,
        reached: usize,
    ) -> Option<usize> {
        let is_due = |it: &StepPlan| match it.role {
            Role::Work => false,
            Role::Finally => it.undoes <= reached,
            Role::OnFailure => it.undoes <= reached && ending != Some(Ending::Succeeded),
        };
        (step + 1..self.steps.len()).find(|&next| is_due(&self.steps[next]))
    }

    /// The name of the job that the task's spec has, of which this may be a later pass.
    pub fn origin(&self) -> &str {
        let origin = self.name.rsplit_once(PASS).filter(|_| self.repeats > 0);
        origin.map_or(&self.name, |(origin, _)| origin)
    }

    /// The pass of a roll that follows this one.
    pub(crate) fn next_pass(&self, revision: &str) -> Self {
        Self {
            name: format!("{}{PASS}{}", self.origin(), self.repeats + 2),
            goal: Some(Goal::Revision(revision.to_owned())),
            repeats: self.repeats + 1,
            approval: false,
            ..self.clone()
        }
    }

    /// The room that the values of this lifetime take for one of `pods`, or for the task.
    fn value_bytes(&self, pods: &Roster, lifetime: Lifetime) -> usize {
        let values = self.values.iter().filter(|value| value.lifetime == lifetime);
        let owner = || longest_name(pods) + 16;
        values.map(ValuePlan::room).reduce(|a, b| a + b).map_or(0, |bytes| bytes + owner())
    }

    fn slot_bytes(&self, pods: &Roster, renames: bool) -> usize {
        let mut bytes = SLOT_BYTES + self.value_bytes(pods, Lifetime::Pod);
        if self.has_cleanup() {
            bytes += WORK_END_BYTES;
        }
        if self.steps.iter().any(|step| step.resumable) {
            bytes += CHECKPOINT_BYTES;
        }
        if self.is_disruptive() {
            bytes += OUTAGE_BYTES + longest_name(pods) + if renames { LINEAGE_BYTES } else { 0 };
        }
        bytes
    }

    fn lasting_value_bytes(&self, pods: &Roster) -> usize {
        let shards = pods.shards().len();
        let keepers = if self.one_pod { shards } else { pods.members().len() };
        self.value_bytes(pods, Lifetime::Task)
            + shards * self.value_bytes(pods, Lifetime::Shard)
            + keepers * self.value_bytes(pods, Lifetime::Kept)
    }

    fn check_steps(&self) -> Result<(), String> {
        let work_steps = self.work_steps();
        let in_place = |(index, step): (usize, &StepPlan)| {
            (step.role == Role::Work) == (index < work_steps)
                && step.name.len() <= limits::LABEL_BYTES
        };
        if !self.steps.iter().enumerate().all(in_place) {
            let most = limits::LABEL_BYTES;
            return Err(format!("a step is out of place, or its name is over {most} bytes"));
        }
        if self.scope != Scope::Pod && (self.live_order || self.one_pod) {
            return Err("only work on single pods can choose its pods".to_owned());
        }
        if self.read_only && self.is_disruptive() {
            return Err("work that is read-only cannot be disruptive".to_owned());
        }
        if self.values.len() > limits::VALUES {
            return Err(format!("a job may store {} values", limits::VALUES));
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        for ValuePlan { name, max_bytes, .. } in &self.values {
            if !(1..=limits::LABEL_BYTES).contains(&name.len()) || !name.chars().all(plain) {
                return Err(format!("{name:?} cannot be the name of a value"));
            }
            if *max_bytes > limits::VALUE_BYTES {
                let most = limits::VALUE_BYTES;
                return Err(format!(
                    "the value {name} asks for {max_bytes} bytes, and may have {most}"
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn attempt_timeout(&self) -> Duration {
        self.attempt_timeout_ms.map_or(Duration::from_hours(1), Duration::from_millis)
    }

    /// Keeps the limits of both this job and `next`.
    pub fn merge_limits(&mut self, next: Self) {
        if next.attempt_timeout() > self.attempt_timeout() {
            self.attempt_timeout_ms = next.attempt_timeout_ms;
        }
        if is_default(&self.retry) {
            self.retry = next.retry;
        }
        self.values.extend(next.values);
        self.settle_ms = self.settle_ms.max(next.settle_ms);
        self.repair |= next.repair;
        self.read_only &= next.read_only;
        self.one_pod |= next.one_pod;
        self.shard_label = self.shard_label.take().or(next.shard_label);
        self.stop_on_failure |= next.stop_on_failure;
        self.max_in_flight = self.max_in_flight.into_iter().chain(next.max_in_flight).min();
    }
}

fn longest_name(pods: &Roster) -> usize {
    pods.members().iter().map(|pod| pod.name.len().max(pod.shard.len())).max().unwrap_or(0)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl Plan {
    /// Refuses a plan whose ledger could outgrow `room` later, when effects have been made.
    pub fn new(
        target: TargetId,
        workloads: Vec<PlannedWorkload>,
        exclusive: bool,
        jobs: Vec<(JobPlan, Roster)>,
        room: usize,
    ) -> Result<Self, Invalid> {
        let renames = workloads.iter().any(|workload| workload.renames);
        let mut plan = Self { target, workloads, exclusive, ..Self::default() };
        plan.slots = limits::IN_FLIGHT;
        plan.room = Some(room).filter(|&room| room < limits::LEDGER_BYTES);
        for (job, roster) in jobs {
            if !roster.reads_back() {
                return Err(Invalid::new("target", "it has a name that cannot be stored"));
            }
            if job.args.values().any(|arg| depth(arg) > limits::ARGS_DEPTH) {
                let problem = format!("arguments may be nested {} deep", limits::ARGS_DEPTH);
                return Err(Invalid::new("jobs", problem));
            }
            let known = plan.rosters.iter().position(|known| *known == roster);
            plan.jobs.push(JobPlan { roster: known.unwrap_or(plan.rosters.len()), ..job });
            if known.is_none() {
                plan.rosters.push(roster);
            }
        }
        plan.check().map_err(|problem| Invalid::new("jobs", problem))?;
        let slots = plan.jobs().map(|(job, pods)| job.slot_bytes(pods, renames));
        let slot = slots.max().unwrap_or(SLOT_BYTES);
        let needed = plan.worst_case_without_slots() + slot;
        let Some(spare) = room.min(limits::LEDGER_BYTES).checked_sub(needed) else {
            let limit = if needed <= limits::LEDGER_BYTES {
                format!(
                    "its other annotations leave {room}; remove some, as kubectl apply \
                     --server-side does without its copy of the task"
                )
            } else {
                format!(
                    "may have {}; split the task, or shorten its arguments and values",
                    limits::LEDGER_BYTES
                )
            };
            let problem = format!("the task's record could grow to {needed} bytes and {limit}");
            return Err(Invalid::new("jobs", problem));
        };
        plan.slots = plan.slots.min(1 + spare / slot);
        Ok(plan)
    }

    /// This plan with another pass of the roll at `index` directly after that, and with those of the
    /// pass's `workloads` that it lacks.
    pub(crate) fn with_pass(
        &self,
        index: usize,
        pass: (JobPlan, Roster),
        mut workloads: Vec<PlannedWorkload>,
    ) -> Result<Self, Invalid> {
        let mut jobs: Vec<_> = self.jobs().map(|(job, pods)| (job.clone(), pods.clone())).collect();
        jobs.insert(jobs.len().min(index + 1), pass);
        workloads.retain(|new| new.bound && self.workloads.iter().all(|old| old.id != new.id));
        let (target, workloads) = (self.target.clone(), [&self.workloads[..], &workloads].concat());
        let room = self.room.unwrap_or(limits::LEDGER_BYTES);
        let plan = Self::new(target, workloads, self.exclusive, jobs, room)?;
        Ok(Self { slots: plan.slots.min(self.slots), ..plan })
    }

    /// Whether it begins with a repair, and so may pass a task that waits for one.
    pub fn repairs(&self) -> bool {
        self.jobs.first().is_some_and(|job| job.repair)
    }

    /// Whether it changes nothing, and so needs no turn on its target.
    pub fn is_read_only(&self) -> bool {
        self.jobs.iter().all(|job| job.read_only)
    }

    pub(super) fn worst_case_without_slots(&self) -> usize {
        let largest = self.rosters.iter().map(|roster| roster.members().len()).max().unwrap_or(0);
        serde_json::to_vec(self).map_or(limits::LEDGER_BYTES, |plan| plan.len())
            + FIXED_BYTES
            + self.jobs.len() * TALLY_BYTES
            + largest
            + largest.min(limits::CANARIES) * CANARY_BYTES
            + self.jobs().map(|(job, pods)| job.lasting_value_bytes(pods)).sum::<usize>()
            + self.pods().min(limits::NOTES) * NOTE_BYTES
    }

    /// The pods of all jobs, each counted once a job.
    pub fn pods(&self) -> usize {
        self.jobs().map(|(_, roster)| roster.members().len()).sum()
    }

    /// Each job with its pods.
    pub fn jobs(&self) -> impl Iterator<Item = (&JobPlan, &Roster)> {
        (0..self.jobs.len()).filter_map(|index| self.job(index))
    }

    pub fn job(&self, index: usize) -> Option<(&JobPlan, &Roster)> {
        let job = self.jobs.get(index)?;
        Some((job, self.rosters.get(job.roster)?))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let sizes = || self.rosters.iter().map(|roster| roster.members().len());
        let steps = || self.jobs.iter().map(|job| job.steps.len());
        for (what, count, limit) in [
            ("jobs", self.jobs.len(), limits::JOBS),
            ("pods in a job", sizes().max().unwrap_or(0), limits::PODS),
            ("pods in all distinct pod lists", sizes().sum(), limits::LISTED_PODS),
            ("steps in a sequence", steps().max().unwrap_or(0), limits::STEPS),
            ("slots", self.slots, limits::IN_FLIGHT),
        ] {
            if !(1..=limit).contains(&count) {
                return Err(format!("there are {count} {what}, and there must be 1 to {limit}"));
            }
        }
        let distinct = |roster: &Roster| {
            let mut seen = BTreeSet::new();
            roster.members().iter().all(|member| seen.insert(&member.name))
        };
        if !self.rosters.iter().all(distinct) {
            return Err("a job lists a pod twice".to_owned());
        }
        let runnable = |(job, roster): (&JobPlan, &Roster)| {
            !roster.members().is_empty() && job.work_steps() > 0 && job.max_in_flight != Some(0)
        };
        if !(0..self.jobs.len()).all(|index| self.job(index).is_some_and(runnable)) {
            return Err("a job has no pods or no steps".to_owned());
        }
        let mut lifetimes = BTreeMap::new();
        for ValuePlan { name, lifetime, .. } in self.jobs.iter().flat_map(|job| &job.values) {
            if lifetimes.insert(name, lifetime).is_some_and(|other| other != lifetime) {
                return Err(format!("two kinds of value are called {name}"));
            }
        }
        self.jobs.iter().try_for_each(JobPlan::check_steps)
    }
}
