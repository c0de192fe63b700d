//! Picks out the effects that take a pod down, and has them judged.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use kube_tasks_core::ledger::{Part, Plan, Scope, Stage};
use kube_tasks_core::spec::Amount;
use serde_json::Value;

use super::effects::Place;
use super::ledgers::History;
use super::world::{MEMORY, earlier};
use super::{Promise, Promises, State, workloads};
use crate::proxy::lock;
use crate::{Request, Verb};

/// One effect of disruptive work on one pod.
#[derive(Clone)]
pub(super) struct Disruption {
    pub task: String,
    pub plan: Arc<Plan>,
    pub admitted: Timestamp,
    pub pod: String,
    pub pod_uid: String,
    pub step: usize,
    /// An earlier step may have prepared the pod.
    pub begun: bool,
    pub repair: bool,
    /// It is an eviction or a deletion, and not work that a receiver reported.
    pub removes: bool,
    /// `maxUnavailable`, if it is known.
    pub budget: Option<Amount>,
    /// That holds within each value of this label.
    pub shard_label: Option<String>,
    /// The pods that its task had in flight.
    pub in_flight: BTreeSet<String>,
    /// The reads that allowed it can be no older than this.
    pub since: Timestamp,
    /// When it reached the proxy or the receiver.
    pub arrived: Timestamp,
}

impl State {
    /// What an applied write has disrupted, if it is a task's eviction or deletion of a pod.
    pub(super) fn note_removal(
        &mut self,
        request: &Request,
        arrived: Timestamp,
    ) -> Option<Disruption> {
        let options = match (request.resource.as_str(), request.subresource.as_deref()) {
            ("pods", Some("eviction")) => &request.body["deleteOptions"],
            ("pods", None) if request.verb == Verb::Delete => &request.body,
            _ => return None,
        };
        if request.uri.contains("dryRun=") || options["dryRun"][0] != Value::Null {
            return None;
        }
        let uid = options["preconditions"]["uid"].as_str()?;
        let removal = self.tasks.values().find_map(|history| {
            let mut slots = history.active()?.slots.iter();
            let (&position, _) = slots.find(|(_, slot)| slot.pod_uid.as_deref() == Some(uid))?;
            Some(Disruption { removes: true, ..self.disruption(history, position, arrived)? })
        })?;
        self.removals.retain(|old| old.arrived > earlier(arrived, MEMORY));
        self.removals.push(removal.clone());
        Some(removal)
    }

    /// The ledger does not say which later steps disrupt, so only a first one counts.
    pub(super) fn reported_disruption(
        &self,
        history: &History,
        place: Place,
    ) -> Option<Disruption> {
        let current = place.step == 0 && history.active()?.job() == place.job;
        self.disruption(history, place.position, Timestamp::now()).filter(|it| current && !it.begun)
    }

    fn disruption(
        &self,
        history: &History,
        position: usize,
        arrived: Timestamp,
    ) -> Option<Disruption> {
        let run = history.active().filter(|run| run.part == Part::Work)?;
        let ((job, _), slot) = (run.plan.job(run.job())?, run.slots.get(&position)?);
        let under_way = matches!(slot.stage, Stage::Starting { .. } | Stage::Running { .. });
        if !under_way || !job.is_disruptive() || job.scope != Scope::Pod {
            return None;
        }
        // The engine answers for the start. An executor may take its time from there.
        let started = history.intended.get(&position).map_or(slot.since, |&at| at).min(arrived);
        let name = |position| run.pod_name(run.job(), position).map(str::to_owned);
        Some(Disruption {
            task: history.name.clone(),
            plan: run.plan.clone(),
            admitted: run.started,
            pod: name(position)?,
            pod_uid: slot.pod_uid.clone()?,
            step: slot.step,
            begun: slot.has_begun(),
            repair: job.repair,
            removes: false,
            budget: history.rules.as_ref().map(|rules| rules.max_unavailable),
            shard_label: job.shard_label.clone(),
            in_flight: run.slots.keys().copied().filter_map(name).collect(),
            since: earlier(started, self.excuse),
            arrived,
        })
    }
}

impl Promises {
    /// The records may lag behind the operator, so a complaint counts only once they are current.
    pub(super) async fn judge(self, disruption: Disruption) {
        if lock(&self.0).complaints(&disruption, Timestamp::now()).is_empty()
            || !self.catch_up(&workloads::sources(&disruption.plan.target)).await
        {
            return;
        }
        let mut state = lock(&self.0);
        for complaint in state.complaints(&disruption, Timestamp::now()) {
            state.require(Promise::LimitsHold, false, || complaint);
        }
    }

    /// For a caller that cannot wait.
    pub(super) fn judge_beside(&self, state: &mut State, disruption: Disruption) {
        if !state.complaints(&disruption, Timestamp::now()).is_empty() {
            state.spawn(self.clone().judge(disruption));
        }
    }
}
