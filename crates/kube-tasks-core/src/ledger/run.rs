use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Cause, Ending, JobPlan, Outage, Plan, Slot, States, Tally, Values, is_default};
use crate::{Reason, format};

/// How far an admitted task has come.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Run {
    #[serde_with(skip_apply)]
    pub plan: Arc<Plan>,
    #[serde_with(skip_apply)]
    pub started: Timestamp,
    /// The jobs before the current one, whose index is therefore this list's length.
    pub finished: Vec<Tally>,
    #[serde_with(skip_apply)]
    pub part: Part,
    /// The current job's pods.
    #[serde_with(skip_apply)]
    pub states: States,
    /// The work in flight, by position in the roster. A hook has position 0.
    pub slots: BTreeMap<usize, Slot>,
    /// Since when each pod that is next has been missing or not Ready.
    pub awaited: BTreeMap<usize, Timestamp>,
    pub notes: Vec<Note>,
    /// When work last ended on a pod of the current job.
    pub last_end: Option<Timestamp>,
    /// Since when a gate or the budget has held the next pod back.
    pub blocked: Option<Timestamp>,
    /// Since when the canaries have been healthy.
    pub soaking: Option<Timestamp>,
    pub soak: Soak,
    pub soaked: bool,
    /// The resolve annotation has been acted on and is yet to be removed.
    pub resolved: bool,
    pub stop: Option<Stop>,
    pub values: Arc<Values>,
    /// The positions in the current job whose cleanup has been given up.
    pub owed: BTreeSet<usize>,
    /// The current job is disruptive and has a gate, which has to be open after each pod.
    pub gated: bool,
    /// By pod.
    pub outages: BTreeMap<String, Outage>,
    /// For those of them whose successor has another name, that name.
    pub successors: BTreeMap<String, String>,
    /// The job and the position of the first pods that should have had the work and were skipped.
    pub missed: Vec<(usize, usize)>,
    /// The cluster has taken a pod of the current job away.
    pub lost_pods: bool,
    /// Another task has worked since the current job's before hook, and may have undone that.
    pub passed: bool,
    /// No pod of the current job has failed, and its result is wrong all the same.
    pub fell_short: bool,
    /// The job and the position of the first pods whose stored output is not all that they printed.
    pub gaps: Vec<(usize, usize, Gap)>,
}

/// Why a pod's stored output is not all that it printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    /// It was over the pod's share, and its start was dropped.
    Cut,
    /// Some of it could not be read or stored.
    Lost,
}

/// The canaries of the current job, until their soak is over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Soak {
    /// By position, the end of the UID of the pod that has had the work.
    pub canaries: BTreeMap<usize, String>,
    /// A digest of their health when the soak began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<u32>,
}

impl Soak {
    pub(crate) fn uid_end(uid: &str) -> &str {
        uid.get(uid.len().saturating_sub(8)..).unwrap_or(uid)
    }
}

/// The parts of a job, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Part {
    #[default]
    Before,
    Work,
    After,
}

/// Why nothing new starts.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: Reason,
    pub message: String,
    /// Since when the work in flight is asked to stop too.
    pub interrupted: Option<Timestamp>,
}

/// What a person should know about a pod that did not simply succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub job: usize,
    pub pod: usize,
    pub ending: Ending,
    pub attempts: u32,
    pub text: String,
    /// The step that the work ended in, if the plan names its steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
}

impl Note {
    /// `db-1, in verify: the copy is torn`
    pub(crate) fn describe(&self, job: &JobPlan, subject: &str) -> String {
        match self.step.and_then(|step| job.step_name(step)) {
            Some(step) => format!("{subject}, in {step}: {}", self.text),
            None => format!("{subject}: {}", self.text),
        }
    }
}

impl Run {
    /// A run that stands before its first job.
    pub fn new(plan: Arc<Plan>, started: Timestamp) -> Self {
        let states = States::pending(plan.job(0).map_or(0, |(_, roster)| roster.members().len()));
        Self { plan, started, states, ..Self::default() }
    }

    /// The index of the current job, which stays the last one's when all are done.
    pub fn job(&self) -> usize {
        self.finished.len()
    }

    /// Moves to the next job, if there is one.
    pub(crate) fn begin_next_job(&mut self) -> bool {
        let Some((_, roster)) = self.plan.job(self.job() + 1) else { return false };
        self.finished.push(self.states.tally());
        *self = Self {
            states: States::pending(roster.members().len()),
            finished: std::mem::take(&mut self.finished),
            notes: std::mem::take(&mut self.notes),
            outages: std::mem::take(&mut self.outages),
            successors: std::mem::take(&mut self.successors),
            missed: std::mem::take(&mut self.missed),
            gaps: std::mem::take(&mut self.gaps),
            resolved: self.resolved,
            values: self.values.clone(),
            ..Self::new(self.plan.clone(), self.started)
        };
        true
    }

    /// Notes that the pod at `position` goes without the current job's work. One more is kept than a
    /// message lists.
    pub(crate) fn miss(&mut self, position: usize) {
        let new = (self.job(), position);
        let name = |&(job, position): &(usize, usize)| self.pod_name(job, position);
        if self.missed.len() <= format::LISTED
            && self.missed.iter().all(|it| name(it) != name(&new))
        {
            self.missed.push(new);
        }
    }

    /// Notes a gap in the output at `position`. One more is kept than a message lists.
    pub(crate) fn note_gap(&mut self, position: usize, gap: Gap) {
        let (job, has_room) = (self.job(), self.gaps.len() <= format::LISTED);
        match self.gaps.iter_mut().find(|it| (it.0, it.1) == (job, position)) {
            Some((.., known)) if gap == Gap::Lost => *known = gap,
            None if has_room => self.gaps.push((job, position, gap)),
            None if gap == Gap::Lost => {
                self.gaps.last_mut().into_iter().for_each(|last| *last = (job, position, gap))
            }
            _ => {}
        }
    }

    /// Whether output was lost, and the list of gaps is too full to name every pod.
    pub fn may_have_unlisted_losses(&self) -> bool {
        self.gaps.len() > format::LISTED && self.gaps.iter().any(|(.., gap)| *gap == Gap::Lost)
    }

    /// What the approve annotation calls the next stop for approval in the current job.
    pub fn approval_stop(&self) -> String {
        let name = self.plan.job(self.job()).map_or("", |(job, _)| &job.name);
        if self.part == Part::Before { name.to_owned() } else { format!("{name}/canary") }
    }

    /// The pod at `position` in the roster of `job`.
    pub fn pod_name(&self, job: usize, position: usize) -> Option<&str> {
        Some(&self.plan.job(job)?.1.members().get(position)?.name)
    }

    /// The pods that are out of service by the run's hand, or may be.
    pub fn out_pods(&self) -> impl Iterator<Item = &str> {
        let disrupts = self.plan.job(self.job()).is_some_and(|(job, _)| job.is_disruptive());
        let slots = self.slots.iter().filter(move |_| disrupts && self.part == Part::Work);
        let occupied = slots.filter(|(_, slot)| slot.occupies());
        occupied.filter_map(|(&at, _)| self.pod_name(self.job(), at)).chain(self.awaiting_gate())
    }

    /// The pods that are back once the gate is seen open.
    pub(crate) fn awaiting_gate(&self) -> impl Iterator<Item = &str> {
        let waiting = self.outages.iter().filter(|(_, it)| matches!(it, Outage::AwaitsGate { .. }));
        waiting.map(|(pod, _)| pod.as_str())
    }

    /// The pod that has to prove itself for one with an outage.
    pub(crate) fn in_place_of<'a>(&'a self, pod: &'a str) -> &'a str {
        self.successors.get(pod).map_or(pod, String::as_str)
    }

    /// The pods that the run has lately left out.
    pub fn left_out(&self) -> impl Iterator<Item = (&str, Cause)> {
        self.outages.iter().filter_map(|(pod, outage)| match outage {
            Outage::Left(cause) => Some((pod.as_str(), *cause)),
            _ => None,
        })
    }

    /// The pods on which the job called `name` failed or is in doubt, and if asked for, those
    /// that it never reached. `None` if there is no such job.
    pub fn leftovers(&self, name: &str, unreached: bool) -> Option<BTreeSet<&str>> {
        // Of a roll's passes, the first that is not over has what is left.
        let passes = self.plan.jobs().enumerate().filter(|(_, (job, _))| job.origin() == name);
        let passes: Vec<usize> = passes.map(|(index, _)| index).collect();
        let is_open = |&&index: &&usize| {
            let has_work = self.states.as_slice().iter().any(|it| it.is_none_or(Ending::is_bad));
            index > self.job() || (index == self.job() && has_work)
        };
        let index = *passes.iter().find(is_open).or(passes.last())?;
        let left = |position: usize| match self.states.as_slice().get(position) {
            _ if index != self.job() => unreached && index > self.job(),
            Some(Some(ending)) => ending.is_bad(),
            _ => unreached,
        };
        let (job, roster) = self.plan.job(index)?;
        // Another pod may be the best by now.
        let of_shard = |shard: &std::ops::Range<usize>| {
            let all = job.one_pod && shard.clone().any(left);
            shard.clone().filter(move |&at| all || left(at))
        };
        let positions = roster.shards().iter().flat_map(of_shard);
        Some(positions.filter_map(|at| self.pod_name(index, at)).collect())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.plan.check()?;
        let (job, roster) = self.plan.job(self.job()).ok_or("the current job is not planned")?;
        let states = self.states.as_slice();
        if states.len() != roster.members().len() {
            return Err("the states do not match the job's pods".to_owned());
        }
        let open = |position: &usize| match self.part {
            Part::Work => states.get(*position) == Some(&None),
            Part::Before | Part::After => *position == 0,
        };
        let planned = |slot: &Slot| {
            let in_place = slot.cleans_up() == (slot.step >= job.work_steps());
            slot.step < job.steps.len()
                && if slot.settles() { slot.work_end.is_some() } else { in_place }
        };
        if !self.slots.keys().chain(self.awaited.keys()).all(open)
            || !self.slots.values().all(planned)
        {
            return Err("work is in flight that is not planned or has ended".to_owned());
        }
        let complete = |(tally, (_, roster)): (&Tally, (_, &super::Roster))| {
            tally.ended() == roster.members().len()
        };
        if !self.finished.iter().zip(self.plan.jobs()).all(complete) {
            return Err("a finished job's counts do not match its pods".to_owned());
        }
        if self.notes.iter().any(|note| self.pod_name(note.job, note.pod).is_none()) {
            return Err("a note is about a pod that is not planned".to_owned());
        }
        Ok(())
    }
}
