use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::runtime::controller::Action;
use kube_tasks_core::drain::{LastRun, Remark, RunEnd};
use kube_tasks_core::ledger::Values;
use kube_tasks_core::value_key;
use serde::de::DeserializeOwned;

use super::index::SeenRun;
use crate::conditions::{self, Draft};
use crate::drains::DrainReport;
use crate::jobs::JobReport;
use crate::status::{Counts, Reason};
use crate::task::target::workload_spec;
use crate::{Phase, TaskStatus, ValueKey};

/// Where an owner's run stands after a sync.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunReport {
    /// The run's Lease, by whose name `kubectl task` knows it.
    pub lease: Option<String>,
    /// The run's status. Until an earlier run has stopped, this and `lease` are that run's. So a
    /// phase that is final is always that of the key that was asked for.
    pub status: TaskStatus,
    /// What went wrong in the sync itself.
    pub error: Option<String>,
    /// When to sync again, even if nothing is seen to change.
    pub requeue_after: Option<Duration>,
    pub(super) values: Values,
    pub(super) name: String,
    pub(super) key: String,
    pub(super) generation: Option<i64>,
}

impl RunReport {
    pub(super) fn show(&mut self, run: &SeenRun) {
        self.lease = Some(run.name().to_owned());
        self.status = run.status.clone();
        self.key = run.spec.key.clone();
        self.values = run.values.clone();
    }

    /// Where the run is in its life.
    pub fn phase(&self) -> Phase {
        self.status.phase.unwrap_or(Phase::Pending)
    }

    /// [`requeue_after`](Self::requeue_after), for a kube reconciler to return.
    pub fn action(&self) -> Action {
        self.requeue_after.map_or_else(Action::await_change, Action::requeue)
    }

    /// The value that the run has stored for a key made by [`ValueKey::per_task`].
    pub fn value<T: DeserializeOwned>(&self, key: ValueKey<T>) -> Option<T> {
        self.read(key, "", Some(&self.status.values))
    }

    /// The same for a key made by [`ValueKey::per_shard`]. `status.shards` lists the shards.
    pub fn shard_value<T: DeserializeOwned>(&self, key: ValueKey<T>, shard: &str) -> Option<T> {
        let shown = self.status.shards.iter().find(|it| it.name == shard);
        self.read(key, shard, shown.map(|it| &it.values))
    }

    fn read<T: DeserializeOwned>(
        &self,
        key: ValueKey<T>,
        shard: &str,
        shown: Option<&BTreeMap<String, String>>,
    ) -> Option<T> {
        let plan = value_key::plan(key);
        if let Some(json) = self.values.get(&plan, Some(shard)) {
            return serde_json::from_str(json).ok();
        }
        // The ledger is in another store, and status shows text without its quotes.
        let shown = shown?.get(&plan.name)?;
        serde_json::from_str(shown).or_else(|_| serde_json::from_value(shown.as_str().into())).ok()
    }

    /// The `replicas` that a reconciler may apply to `set`, if this run is a
    /// [`ScaleIn`](crate::ScaleIn) to `wanted`. That is never fewer than the set has, and it is more
    /// only once the run has ended.
    ///
    /// **Apply it with the `resourceVersion` of `set`.** A stale copy then conflicts, instead of
    /// bringing back a pod that has been decommissioned.
    pub fn replicas(&self, set: &StatefulSet, wanted: i32) -> i32 {
        let spec = workload_spec::<StatefulSetSpec>(&set.spec);
        let present = spec.and_then(|spec| spec.replicas).unwrap_or(1);
        if self.phase().is_final() { present.max(wanted) } else { present }
    }

    /// Two conditions that are named after the run. For `roll`, `RollProgressing` is true until it
    /// has ended, and says what it waits for. `RollDegraded` is true if it has failed, if it is
    /// blocked by anything but an approval, if its pool has stopped, or if the sync had an error.
    pub fn conditions(&self) -> [Draft; 2] {
        let (phase, (reason, message)) = (self.phase(), self.explanation());

        let degraded = match &self.error {
            Some(error) => self.condition("Degraded", true, "Error").message(error),
            None if self.needs_a_person(&reason) => {
                self.condition("Degraded", true, &reason).message(&message)
            }
            None => self.condition("Degraded", false, "AsExpected"),
        };
        [self.condition("Progressing", !phase.is_final(), &reason).message(message), degraded]
    }

    /// This run as the decisions about a drain see it.
    pub(super) fn as_last_run(&self) -> LastRun {
        let (status, (reason, message)) = (&self.status, self.explanation());
        let end = match self.phase() {
            phase if !phase.is_final() => None,
            Phase::Succeeded => Some(RunEnd::Succeeded),
            _ if reason == Reason::Superseded.to_string() => Some(RunEnd::Superseded),
            Phase::Cancelled => Some(RunEnd::Cancelled),
            _ => Some(RunEnd::Failed),
        };
        let begun = |it: Counts| it.active + it.succeeded + it.failed + it.skipped + it.unknown;
        let failed = status.pods.iter().filter(|pod| pod.state.is_trouble());
        LastRun {
            key: self.key.clone(),
            has_started: status.start_time.is_some(),
            has_pending_pods: status.counts.is_none_or(|it| begun(it) < it.total),
            end: end.map(|end| {
                (end, status.completion_time.as_ref().map(|it| it.0).unwrap_or_default())
            }),
            failed: failed.map(|pod| pod.name.clone()).collect(),
            is_degraded: self.needs_a_person(&reason),
            remark: Remark::new(&reason, &message),
        }
    }

    fn needs_a_person(&self, reason: &str) -> bool {
        (self.phase() == Phase::Blocked && reason != Reason::AwaitingApproval.to_string())
            || reason == Reason::PoolStopped.to_string()
            || self.phase() == Phase::Failed
    }

    fn explanation(&self) -> (String, String) {
        let TaskStatus { waiting, progress, conditions: all, .. } = &self.status;
        let ends = [conditions::COMPLETE, conditions::FAILED];
        let end = all.iter().find(|it| ends.contains(&&*it.type_) && it.status == "True");
        let is_own = self.status.pods.iter().any(|pod| pod.progress == *progress);
        let pods =
            progress.as_ref().map(|it| if is_own { it.clone() } else { format!("{it} pods") });
        let (reason, details) = match (end, waiting) {
            (Some(end), _) => (end.reason.clone(), [None, Some(end.message.clone())]),
            (None, Some(wait)) => (wait.reason.clone(), [pods, Some(wait.message.clone())]),
            (None, None) => (format!("{:?}", self.phase()), [pods, None]),
        };
        let parts: Vec<_> =
            self.lease.clone().into_iter().chain(details.into_iter().flatten()).collect();
        (reason, parts.join(": "))
    }

    fn condition(&self, suffix: &str, holds: bool, reason: &str) -> Draft {
        let words =
            self.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        Draft::new(name + suffix, holds, reason).observed_generation(self.generation)
    }
}

/// What several syncs of one owner have to say, of runs, [drains](crate::drains) and [Jobs](crate::jobs).
///
/// ```
/// use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
/// use kube::runtime::controller::Action;
/// use kube_tasks::runs::{Reports, RunReport};
///
/// fn conclude(roll: &RunReport, backup: &RunReport, shown: &mut Vec<Condition>) -> Action {
///     let reports = Reports::from(roll).and(backup);
///     reports.set_conditions(shown);
///     reports.action()
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reports {
    conditions: Vec<Draft>,
    requeue_after: Option<Duration>,
}

impl Reports {
    /// Adds a `&RunReport`, a `&DrainReport` or a `&JobReport`.
    pub fn and(mut self, report: impl Into<Self>) -> Self {
        let other = report.into();
        self.conditions.extend(other.conditions);
        self.requeue_after = self.requeue_after.into_iter().chain(other.requeue_after).min();
        self
    }

    /// Puts the conditions of all reports into `list`.
    pub fn set_conditions(&self, list: &mut Vec<Condition>) {
        for draft in &self.conditions {
            conditions::set(list, draft.clone(), jiff::Timestamp::now());
        }
    }

    /// Has the owner reconciled again as soon as any report asks for that.
    pub fn action(&self) -> Action {
        self.requeue_after.map_or_else(Action::await_change, Action::requeue)
    }
}

impl From<&RunReport> for Reports {
    fn from(report: &RunReport) -> Self {
        Self { conditions: report.conditions().into(), requeue_after: report.requeue_after }
    }
}

impl From<&DrainReport> for Reports {
    fn from(report: &DrainReport) -> Self {
        Self { conditions: report.conditions(), requeue_after: None }
    }
}

impl From<&JobReport> for Reports {
    fn from(report: &JobReport) -> Self {
        Self { conditions: report.conditions().into(), requeue_after: report.requeue_after }
    }
}
