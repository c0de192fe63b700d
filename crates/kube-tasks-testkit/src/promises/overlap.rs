//! Two names for the same workload are one target, so an exclusive task on either excludes both.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use kube_tasks_core::ledger::{Plan, Run};

use super::ledgers::{History, excludes};
use super::workloads::{self, Kind, Moment};
use super::world::{Source, World};
use super::{Promise, State};

/// Two tasks that have run at once on different targets, and must not share a workload.
pub(super) struct Pair([Admission; 2]);

struct Admission {
    task: String,
    plan: Arc<Plan>,
    at: Timestamp,
}

impl State {
    /// For a task that has just been admitted. Only the cluster can say which pairs overlap.
    pub(super) fn note_pairs(&mut self, history: &History, run: &Run) {
        let ours = &run.plan.target;
        for (other, beside) in self.tasks.values().filter_map(|it| Some((it, it.active()?))) {
            let theirs = &beside.plan.target;
            if ours.key.namespace == theirs.key.namespace
                && ours.uid != theirs.uid
                && excludes(run, beside)
                && !(Kind::of(ours).is_workload() && Kind::of(theirs).is_workload())
            {
                self.pairs.push(Pair([(history, run), (other, beside)].map(|(history, run)| {
                    Admission {
                        task: history.name.clone(),
                        plan: run.plan.clone(),
                        at: run.started,
                    }
                })));
            }
        }
    }

    pub(super) fn check_pair(&mut self, Pair([new, old]): &Pair) {
        let (ours, theirs) = (new.workloads(&self.world), old.workloads(&self.world));
        let shared = ours.intersection(&theirs).next().map(|(name, _)| name.clone());
        self.require(Promise::LimitsHold, shared.is_none(), || {
            let shared = shared.unwrap_or_default();
            format!("{} runs beside {}, and both have the workload {shared}", new.task, old.task)
        });
    }
}

impl Pair {
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.0.iter().flat_map(|it| workloads::sources(&it.plan.target))
    }
}

impl Admission {
    /// Their names and UIDs.
    fn workloads(&self, world: &World) -> BTreeSet<(String, String)> {
        let (target, admitted) = (&self.plan.target, self.at);
        let now = Moment { world, target, admitted, at: Timestamp::now(), unseen: false };
        let all = now.workloads(&workloads::planned(&self.plan)).into_iter().flatten();
        all.map(|it| (it.name.to_owned(), it.object.uid.clone())).collect()
    }
}
