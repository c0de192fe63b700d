//! Holds each start of a pool's member against the ledgers of the others.

use std::collections::{BTreeMap, BTreeSet};

use kube_tasks_core::Reason;
use kube_tasks_core::annotations::POLICY;
use kube_tasks_core::ledger::{Ledger, Run, Stage};
use kube_tasks_core::pool::{self, Terms};
use serde_json::Value;

use super::ledgers::History;
use super::{Promise, State};

/// What has happened in one pool since it was last resumed.
#[derive(Default)]
pub(super) struct Pool {
    resumed: Value,
    failed: BTreeSet<String>,
    /// How many members have started although it should have stopped.
    late: usize,
}

pub(super) type Pools = BTreeMap<String, Pool>;

impl History {
    /// Unlike the other limits, a pool matters before the task has a status.
    pub(super) fn note_pool(&mut self, task: &Value) {
        let pool = serde_json::from_value(task["spec"]["pool"].clone()).ok();
        let is_overridden = task["metadata"]["annotations"][POLICY].is_string();
        // The reply to a write of the ledger has only the metadata.
        if task["spec"].is_object() || is_overridden {
            self.pool = pool.filter(|_| !is_overridden).and_then(|pool| Terms::new(&pool).ok());
        }
    }

    fn terms(&self) -> Option<&Terms> {
        self.pool.as_ref()
    }

    /// Whether it has work under way, or is only between two pods.
    fn is_running(&self) -> bool {
        let waits = self.ledger.as_ref().is_some_and(|ledger| ledger.waiting.is_some());
        self.active().is_some_and(|run| !waits || is_busy(run))
    }
}

fn is_busy(run: &Run) -> bool {
    run.slots.values().any(|slot| !matches!(slot.stage, Stage::Resting { .. }))
}

impl State {
    /// Only a person's word that the pool may go on is taken from its Lease.
    pub(super) fn note_resumption(&mut self, lease: &Value) {
        let [name, record] =
            ["labels", "annotations"].map(|field| lease["metadata"][field][pool::KEY].as_str());
        let (Some(name), Some(record)) = (name, record) else { return };
        let resumed =
            serde_json::from_str::<Value>(record).unwrap_or_default()["value"]["resumed"].take();
        let known = self.pools.entry(name.to_owned()).or_default();
        if known.resumed != resumed {
            *known = Pool { resumed, ..Pool::default() };
        }
    }

    /// `history` is as it was before `new` was stored.
    pub(super) fn check_pool(&mut self, history: &History, new: &Ledger) {
        let (Some(terms), name) = (history.terms(), &history.name) else { return };
        let pool = self.pools.entry(terms.name.clone()).or_default();
        if let Some(end) = &new.end {
            use Reason::{Cancelled, DryRun, Succeeded, Superseded};
            let is_failure = !matches!(end.reason, Succeeded | Cancelled | Superseded | DryRun);
            return pool.failed.extend(is_failure.then(|| name.clone()));
        }
        let Some(run) = &new.run else { return };
        let starts = history.active().is_none();
        let is_member = |it: &&History| it.terms().is_some_and(|it| it.name == terms.name);
        let others = || self.tasks.values().filter(is_member);
        let mut broken = Vec::new();

        let running: Vec<_> = others().filter(|it| it.is_running()).map(|it| &it.name).collect();
        if (starts || is_busy(run)) && running.len() >= terms.max_running {
            broken
                .push(format!("runs beside {running:?}, and maxRunning is {}", terms.max_running));
        }
        let is_open =
            |it: &&History| !it.gone && it.ledger.as_ref().is_some_and(|it| it.end.is_none());
        let is_ahead = |it: &&History| {
            it.created <= history.created && it.terms().is_some_and(|it| it.wave < terms.wave)
        };
        if let Some(other) = others().filter(is_open).find(is_ahead).filter(|_| starts) {
            broken.push(format!("started before {} of a lower wave had ended", other.name));
        }
        // Those that had their places beside the one that failed may still start.
        if starts && terms.stop_after_failures.is_some_and(|most| pool.failed.len() >= most) {
            pool.late += 1;
            let after = || format!("started after {:?} had failed", pool.failed);
            broken.extend((pool.late >= terms.max_running).then(after));
        }
        for what in broken {
            self.require(Promise::LimitsHold, false, || {
                format!("{name} of pool {} {what}", terms.name)
            });
        }
    }
}
