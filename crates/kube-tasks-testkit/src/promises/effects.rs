//! What receivers report.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::Timestamp;

use super::ledgers::History;
use super::{Promise, Promises, State};
use crate::SimulatedPod;
use crate::proxy::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub job: usize,
    pub position: usize,
    pub step: usize,
}

pub(super) struct Receipt {
    pub place: Place,
    round: u32,
    /// `None` while it runs.
    succeeded: Option<bool>,
    /// Its namespace and name.
    pub pod: Option<(String, String)>,
    /// It is of a disruptive job.
    pub disrupts: bool,
    pub time: Range<Timestamp>,
}

/// Work that a receiver has begun. Dropping it means that the work failed.
///
/// If the work is disruptive and its pod stops serving while this lives, the task is taken to be the
/// cause, and has to know of it however long the pod stays Ready.
#[derive(Debug)]
#[must_use = "dropping it means that the work failed"]
pub struct Effect {
    promises: Promises,
    /// The task's UID, and the index of the receipt.
    entry: Option<(String, usize)>,
    succeeded: bool,
}

impl Effect {
    /// The pod that the work is for, so that one receiver can play the servers of many.
    pub fn pod(&self) -> Option<SimulatedPod> {
        let (state, (uid, at)) = (lock(&self.promises.0), self.entry.as_ref()?);
        let (namespace, name) = state.tasks.get(uid)?.receipts.get(*at)?.pod.as_ref()?;
        Some(SimulatedPod::new(state.kubelet.clone(), namespace, name))
    }

    /// The work has ended well. Say so before the operator can learn of it.
    pub fn succeed(mut self) {
        self.succeeded = true;
    }
}

impl Drop for Effect {
    fn drop(&mut self) {
        let mut state = lock(&self.promises.0);
        let entry = self.entry.as_ref();
        let receipt = entry.and_then(|(uid, at)| state.tasks.get_mut(uid)?.receipts.get_mut(*at));
        if let Some(receipt) = receipt {
            (receipt.succeeded, receipt.time.end) = (Some(self.succeeded), Timestamp::now());
        }
    }
}

impl Promises {
    /// Reports that work has begun under `key`, which is an attempt's.
    ///
    /// If the server never sees the key, report from an executor that wraps yours. For polled work,
    /// keep the [`Effect`] where it outlives the operator, until a poll sees the end.
    pub fn effect(&self, key: &str) -> Effect {
        let mut state = lock(&self.0);
        let entry = parse(key).and_then(|(uid, place, round)| {
            let mut history = state.tasks.remove(uid)?;
            state.check_effect(&history, place, round);
            let disruption = state.reported_disruption(&history, place);
            history.receipts.push(history.receipt(place, round));
            let entry = (uid.to_owned(), history.receipts.len() - 1);
            state.tasks.insert(uid.to_owned(), history);
            // Only now, since the task's earlier effects are part of the evidence.
            if let Some(disruption) = disruption {
                self.judge_beside(&mut state, disruption);
            }
            Some(entry)
        });
        let message = || format!("{key} is the key of no stored task");
        state.require(Promise::IntentBeforeEffect, entry.is_some(), message);
        Effect { promises: self.clone(), entry, succeeded: false }
    }
}

fn parse(key: &str) -> Option<(&str, Place, u32)> {
    let [round, step, position, job, uid] = key.rsplitn(5, '-').collect::<Vec<_>>()[..] else {
        return None;
    };
    let place = Place {
        job: job.parse().ok()?,
        position: position.parse().ok()?,
        step: step.parse().ok()?,
    };
    Some((uid, place, round.parse().ok()?))
}

impl State {
    fn check_effect(&mut self, history: &History, place: Place, round: u32) {
        let run = history.ledger.as_ref().and_then(|ledger| ledger.run.as_ref());
        let pod = run.and_then(|run| run.pod_name(place.job, place.position)).unwrap_or("a pod");
        let blame = |what| format!("{}: the work on {pod} {what}", history.name);
        let earlier = || history.receipts.iter().filter(|receipt| receipt.place == place);

        let intents = history.intents.get(&(place, round)).map_or(0, BTreeSet::len);
        let covered = earlier().filter(|receipt| receipt.round == round).count() < intents;
        self.require(Promise::IntentBeforeEffect, covered, || blame("began without an intent"));

        let plan = run.and_then(|run| run.plan.job(place.job));
        let repeatable = plan.is_some_and(|(job, _)| job.is_repeatable(place.step));
        let allowed = repeatable || history.settled.contains(&(place.job, place.position));
        // A guard that sends the pod back has its steps run again, each under a new key.
        let slot =
            run.filter(|run| run.job() == place.job).and_then(|run| run.slots.get(&place.position));
        let rewound =
            |receipt: &Receipt| slot.is_some_and(|it| it.rewinds > 0) && receipt.round != round;
        let first = earlier().all(|receipt| receipt.succeeded == Some(false) || rewound(receipt));
        self.require(Promise::FinishedStaysFinished, allowed || first, || blame("ran twice"));

        if let Some(run) = run.filter(|run| run.job() == place.job) {
            let running = history.receipts.iter().filter(|receipt| receipt.succeeded.is_none());
            let places = running.map(|receipt| receipt.place).chain([place]);
            // Work that the engine has given up on no longer counts.
            let open = |at: &Place| at.job == place.job && run.slots.contains_key(&at.position);
            self.check_pace(history, run, places.filter(open).map(|at| at.position).collect());
        }
    }
}

impl History {
    fn receipt(&self, place: Place, round: u32) -> Receipt {
        let run = self.ledger.as_ref().and_then(|ledger| ledger.run.as_ref());
        let pod = run.and_then(|run| {
            let name = run.pod_name(place.job, place.position)?;
            Some((run.plan.target.key.namespace.clone(), name.to_owned()))
        });
        let job = run.and_then(|run| run.plan.job(place.job));
        let disrupts = job.is_some_and(|(job, _)| job.is_disruptive());
        let time = Timestamp::now()..Timestamp::MAX;
        Receipt { place, round, succeeded: None, pod, disrupts, time }
    }

    /// Whether the step has succeeded, if it has reported at all.
    pub(super) fn step_was_done(&self, place: Place, must_report: bool) -> bool {
        let receipts = || self.receipts.iter().filter(|receipt| receipt.place == place);
        receipts().any(|it| it.succeeded == Some(true)) || (!must_report && receipts().count() == 0)
    }

    /// Whether each step that reported for this pod has succeeded.
    pub(super) fn was_done(&self, job: usize, position: usize, must_report: bool) -> bool {
        let here =
            |receipt: &&Receipt| (receipt.place.job, receipt.place.position) == (job, position);
        let receipts = || self.receipts.iter().filter(here);
        let succeeded = |place| receipts().any(|r| r.place == place && r.succeeded == Some(true));
        receipts().all(|receipt| succeeded(receipt.place))
            && (!must_report || receipts().count() > 0)
    }
}
