//! A task is bound to its workloads, and a sequence to its pod, each by UID.

use crate::Reason;
use crate::ledger::{Ending, Impact, Scope};
use crate::planner::attempt::{self, Signal};
use crate::planner::call::{LivePods, Question};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::questions;
use crate::planner::waiting::{Held, Proceed};
use crate::pods::Pods;

/// What has become of a workload that the job can no longer work on.
fn lost_workload(job: &JobPlanner, pods: &Pods) -> Option<String> {
    job.run.plan.workloads.iter().filter(|planned| planned.bound).find_map(|planned| {
        let id = &planned.id;
        let Some(workload) = pods.workloads.get(&id.uid) else {
            // Any other is known only through its pods, and may just have none.
            let mut others = pods.workloads.values().map(|other| &other.id);
            let is_gone =
                id.is_built_in() || others.any(|it| (&it.kind, &it.name) == (&id.kind, &id.name));
            return is_gone.then(|| format!("{id} was deleted"));
        };
        (workload.deleting && job.plan.replaces_from(0))
            .then(|| format!("{id} is being deleted, and would bring no pod back"))
    })
}

fn stop(job: &mut JobPlanner, why: &str) -> Proceed {
    let now = job.task.now;
    job.stop(Reason::TargetGone, why).interrupted.get_or_insert(now);
    Err(Held)
}

/// Holds all work while a workload seems to be lost. A cache that is older than the plan lacks
/// workloads too, so only a live reading stops the task.
pub(super) fn await_workloads(job: &mut JobPlanner) -> Proceed {
    let is_interrupted = job.run.stop.as_ref().is_some_and(|stop| stop.interrupted.is_some());
    if is_interrupted || job.pods.and_then(|pods| lost_workload(job, pods)).is_none() {
        return Ok(());
    }
    let question = Question { pods: true, ..Question::default() };
    if let Some(answer) = questions::ask_when_due(job, Lane::Workloads, question) {
        if let Some(why) = answer.reading.and_then(|live| lost_workload(job, &live.pods)) {
            return stop(job, &why);
        }
        questions::back_off(job, Lane::Workloads, 0, Reason::ApiError, String::new());
    }
    if job.task.memory.preflight.backoff_at(Lane::Workloads, 0).is_some() {
        job.task.show_wait(Reason::ApiError, "cannot confirm that the workloads still exist", None);
    }
    Err(Held)
}

/// Never takes a pod that nothing would bring back.
pub(super) fn require_return(job: &mut JobPlanner, position: usize, live: &LivePods) -> Proceed {
    if let Some(why) = lost_workload(job, &live.pods) {
        return stop(job, &why);
    }
    let name = job.pod(position);
    if job.plan.scope != Scope::Pod || !job.plan.replaces_from(job.step(position)) {
        return Ok(());
    }
    let family = live.pods.family(name).filter(|_| job.plan.renames);
    let (ending, why) = match (live.barred.get(name), family.and_then(|it| it.workload.refusal())) {
        (Some(why), _) if !job.is_prepared(position) => (Ending::Skipped, why.clone()),
        (Some(why), _) => (Ending::Failed, why.clone()),
        (None, Some(why)) => (Ending::Failed, why),
        (None, None) => return Ok(()),
    };
    if ending == Ending::Skipped {
        job.miss(position);
    }
    attempt::end(job, position, ending, why);
    Err(Held)
}

/// The steps that ran on a pod do not hold for one that somebody else has put in its place.
pub(super) fn keep_to_pod(job: &mut JobPlanner, position: usize) -> Proceed {
    let (plan, current) = (job.plan, job.pods.and_then(|pods| pods.uid(job.pod(position))));
    let Some(slot) = job.run.slots.get_mut(&position) else { return Ok(()) };
    let is_replaced = slot.pod_uid.as_deref().zip(current).is_some_and(|(old, new)| old != new);
    // A restart has no more to do, whoever has replaced the pod.
    if !is_replaced || plan.impact(slot.step) == Impact::Restarts {
        return Ok(());
    }
    slot.pod_uid = None;
    // What was done to the old pod may have gone with it.
    slot.headway = Default::default();
    let own_replacement = (0..slot.step).rfind(|&step| plan.impact(step) >= Impact::Restarts);
    let mut void = own_replacement.map_or(0, |step| step + 1)..slot.step;
    let (first, why) = (void.start, "the pod was replaced between two steps".to_owned());
    if void.is_empty() {
        return Ok(());
    } else if void.all(|step| plan.is_repeatable(step)) {
        attempt::signal(job, position, Signal::StartOver(first, why));
    } else {
        let why = format!("{why}, so the earlier ones do not hold");
        attempt::end(job, position, Ending::Failed, why);
    }
    // The write of this change brings the next round.
    job.task.waits.keep_last();
    Err(Held)
}
