//! What really reaches the pods, and what it does to them.

use std::sync::Arc;

use jiff::Timestamp;

use super::handlers::Mode;
use super::world::{World, secs};
use crate::ledger::{Impact, Part, Values, WorkEnd};
use crate::planner::{Reply, Report, Written};

/// One start, as its receiver saw it.
#[derive(Clone, Debug)]
pub struct Effect {
    pub task: usize,
    pub job: usize,
    pub part: Part,
    pub position: usize,
    pub step: usize,
    /// Which step of the cleanup it is, and how the work had ended.
    pub cleanup: Option<usize>,
    pub work_end: Option<WorkEnd>,
    pub rewinds: u32,
    pub checkpoint: Option<String>,
    /// The values that it was given, and those that it sets.
    pub values: Arc<Values>,
    pub written: Written,
    pub subject: String,
    /// That of its pod, or of its set's first pod.
    pub place: String,
    pub key: String,
    /// The UID of the pod that the work dies with.
    pub host: Option<String>,
    pub started: Timestamp,
    pub ends: Timestamp,
    pub result: Report,
    pub mode: Mode,
    pub impact: Impact,
    /// Its job is disruptive, so its pod may be out of service while it looks Ready.
    pub disruptive: bool,
    /// It undoes a drain, as a disruptive job's cleanup and its harmless last step do.
    pub undrains: bool,
    /// A drain that fails has got half way, which only a job with cleanup can afford.
    pub half_way: bool,
    /// The UID of the pod that it was to evict.
    pub evicts: Option<String>,
    /// That pod goes only once its successor is there.
    pub new_first: bool,
    /// Somebody else had evicted that pod already.
    pub needless: bool,
    /// When its start gave up waiting for it, or else was overdue.
    pub timed_out: Option<Timestamp>,
    pub cancellable: bool,
    /// The ledger has given up on it, or it has been repeated.
    pub written_off: bool,
    /// A person's word or later work on its pod stands for it, so it does no more to the pod.
    pub overtaken: bool,
}

impl Effect {
    pub fn reply(&self, report: Report) -> Reply {
        Reply::Attempted(report, self.written.clone())
    }

    pub fn cancel(&mut self, now: Timestamp) {
        if self.cancellable && self.ends > now + secs(2) {
            self.ends = now + secs(2);
            self.result = Report::Failed { message: "stopped".to_owned(), retry: true };
        }
    }

    pub fn is_at(&self, task: usize, job: usize, position: usize) -> bool {
        (self.position, self.job, self.task, self.part) == (position, job, task, Part::Work)
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self.result, Report::Skipped(_))
    }
}

impl World {
    /// Lets the last effect take hold of its pod, unless that is an eviction.
    pub fn begin_effect(&mut self, unlabels: bool) {
        let (new, earlier) = self.effects.split_last_mut().unwrap();
        let acts = new.impact > Impact::Harmless && !new.is_skipped();
        // Even with a skip, a repeat answers for the try that it stands for.
        let stands_for = |it: &&mut Effect| (acts && it.place == new.place) || it.key == new.key;
        for effect in earlier.iter_mut().filter(stands_for) {
            effect.overtaken = true;
        }
        let Effect { subject, place, mode, undrains, host, .. } = new.clone();
        if undrains || (host.is_some() && (acts && matches!(mode, Mode::Kill | Mode::Drain))) {
            self.unfinished.push(self.effects.len() - 1);
        }
        if host.is_some() && acts && mode == Mode::Drain {
            self.change(|cluster| {
                cluster.drained.insert(subject.clone());
                cluster.blamed.insert(place);
            });
            self.edit_pod(&subject, |pod| pod.labelled &= !unlabels);
        }
    }

    /// Does what the effects that have just ended leave behind.
    pub fn end_effects(&mut self) {
        let has_ended = |index: &mut usize| self.effects[*index].ends <= self.now;
        for index in self.unfinished.extract_if(.., has_ended).collect::<Vec<_>>() {
            let effect = self.effects[index].clone();
            let (name, worked) = (&effect.subject, effect.result == Report::Succeeded);
            let is_there = self.cluster.uid_of(name) == effect.host.as_deref();
            match effect.mode {
                _ if effect.undrains && (worked || effect.is_skipped()) => {
                    self.undrain(name);
                    self.undrain(&effect.place);
                }
                _ if effect.overtaken => {}
                Mode::Drain if !worked && !effect.half_way => self.undrain(name),
                Mode::Kill if is_there => {
                    self.restart_in_place(name, index % 2 == 0);
                    self.cluster.blamed.insert(effect.place);
                }
                _ => {}
            }
        }
    }

    pub fn undrain(&mut self, name: &str) {
        if self.cluster.drained.contains(name) {
            self.change(|cluster| _ = cluster.drained.remove(name));
        }
        self.edit_pod(name, |pod| pod.labelled = true);
    }
}
