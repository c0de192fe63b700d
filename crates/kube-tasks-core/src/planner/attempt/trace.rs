//! What the end of each attempt says about its pod's service.

use super::Signal;
use crate::ledger::{Cause, Disruption, Ending, Impact, JobPlan, Part, Scope, Slot, Stage};
use crate::planner::job::JobPlanner;
use crate::planner::succession;
use crate::pods::Standing;
use crate::workload::Successor;

/// What a signal tells, taken before the state machine has it.
#[derive(Default)]
pub(super) struct Trace {
    /// The signal is about the work of a disruptive job, and not about a hook or cleanup.
    at_work: bool,
    disruption: Option<Disruption>,
    successor: Option<String>,
    /// What the pod would lack, if the work were to end here and end badly.
    lack: Option<Cause>,
}

impl Trace {
    pub fn of(job: &JobPlanner, position: usize, signal: &Signal) -> Self {
        let is_work = job.run.part == Part::Work && job.plan.is_disruptive();
        let slot = job.run.slots.get(&position).filter(|slot| is_work && slot.work_end.is_none());
        let Some(slot) = slot else { return Self::default() };
        let impact = job.plan.impact(slot.step);
        let is_polled = matches!(slot.stage, Stage::Running { .. });
        // Kubernetes carries these through, whether or not anybody watches.
        let replaces = match job.plan.scope {
            Scope::Set => impact > Impact::Harmless && is_polled,
            _ => impact >= Impact::Restarts,
        };
        let new_first = slot.lineage.as_ref().is_some_and(|lineage| lineage.new_first);
        let is_same_pod =
            job.pods.and_then(|it| it.uid(job.pod(position))) == slot.pod_uid.as_deref();
        let has_to_settle = slot.disruption == Some(Disruption::InPlace) && is_same_pod;
        let disruption = match signal {
            _ if impact == Impact::Harmless || slot.rests() => None,
            Signal::NotCalled | Signal::Refused(_) | Signal::Running(_) | Signal::Skipped(_) => {
                None
            }
            // The pod has not been told to go, or has been handed back.
            Signal::Failed { .. } if impact == Impact::Restarts && (!is_polled || new_first) => {
                None
            }
            // A roll has found the pod current, so what an earlier step did to it still counts.
            Signal::Succeeded if has_to_settle && !is_polled => slot.disruption,
            Signal::Succeeded if new_first => Some(Disruption::Relieved),
            Signal::Succeeded if replaces => Some(Disruption::Replaced),
            _ => Some(Disruption::InPlace),
        };
        let successor = match (signal, disruption) {
            (Signal::Succeeded, Some(_)) => succession::successor(job, position),
            _ => None,
        };
        let successor = match successor {
            Some(Successor::Replaced(name)) => Some(name),
            _ => None,
        };

        let is_unseen = match signal {
            Signal::GraceOver(_) | Signal::Expired => true,
            Signal::Abandoned => !slot.rests() || slot.doubt,
            Signal::Resolved(_)
            | Signal::Succeeded
            | Signal::Skipped(_)
            | Signal::Failed { .. } => false,
            _ => slot.doubt,
        };
        let has_effect = disruption.is_some() || slot.disruption.is_some();
        let is_last = job.plan.is_last_work(slot.step);
        // What a rewind has gone back over is not undone.
        let reached =
            if slot.rewinds > 0 && job.plan.undoes() { job.plan.work_steps() } else { slot.step };
        let prepared = (0..reached).any(|step| job.plan.impact(step) == Impact::Disrupts);
        let is_through = is_last && matches!(signal, Signal::Skipped(_));
        let pod = job.pods.and_then(|pods| pods.by_name.get(job.pod(position)));
        let cleans_up = job.plan.next_cleanup(slot.step, None, slot.reached).is_some();
        let is_finished = cleans_up || is_last;
        let lack = if is_unseen && pod.is_some_and(|pod| pod.standing == Standing::Retired) {
            Some(Cause::Retired)
        } else if !has_effect {
            None
        } else if replaces && disruption.is_some() && is_polled && (is_finished || !prepared) {
            // It has waited for the pod already.
            Some(Cause::Unavailable)
        } else if is_unseen {
            Some(Cause::Unseen)
        } else if prepared && !cleans_up && !is_through {
            Some(Cause::Unfinished)
        } else {
            // A repair that has failed need not wait for a pod that may have been broken all along.
            (job.plan.repair && pod.is_some_and(|pod| !pod.is_ready()))
                .then_some(Cause::Unavailable)
        };
        Self { at_work: true, disruption, successor, lack }
    }

    /// Notes it in the slot, after the state machine has moved that on to `ending` or to cleanup.
    pub fn leave_on(self, slot: &mut Slot, job: &JobPlan, ending: Option<Ending>, unpaid: bool) {
        slot.disruption = self.disruption.or(slot.disruption);
        if let Some((lineage, name)) = slot.lineage.as_mut().zip(self.successor) {
            lineage.successor = Some(name);
        }
        let work = slot.work_end.as_ref().map_or(ending, |end| end.ending);
        // A skip between two steps leaves a pod just as drained as a failure does.
        let is_cut_short = work == Some(Ending::Skipped) && self.lack == Some(Cause::Unfinished);
        if self.at_work && (is_cut_short || work.is_some_and(Ending::is_bad)) {
            slot.unproven = self.lack;
        }
        if unpaid && job.is_disruptive() && work.is_some() {
            slot.unproven = Some(Cause::Cleanup);
        }
    }
}
