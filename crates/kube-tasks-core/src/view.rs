//! Makes the stable views of a task from its internal state.
//!
//! These are functions because a method of a re-exported type would be public too.

use jiff::Timestamp;

use crate::ledger::{Impact, Part, Run, Scope, Stage};
use crate::planner::{Stored, TaskDecision, TaskState};
pub use crate::progress::{earlier_pods, pod_state, stored_progress, wait};
pub use crate::stored_progress::{StoredParts, end_conditions, end_reason};
use crate::{Progress, StoredProgress};

/// The progress of `task` once `step` is committed.
pub fn progress<'a>(
    task: &'a TaskState,
    step: &'a TaskDecision,
    generation: Option<i64>,
    now: Timestamp,
) -> Progress<'a> {
    let ledger = match &task.stored {
        Stored::Restored(ledger) => Some(&**ledger),
        _ => task.ledger().filter(|_| !step.halted),
    };
    let started = ledger.filter(|ledger| ledger.run.is_some());
    let run = ledger.and_then(|ledger| ledger.run.as_ref());
    Progress {
        now,
        generation,
        sequence: started.map(|l| l.sequence).max(task.known_sequence()),
        run,
        memory: Some(&task.memory),
        wait: step.wait.as_ref(),
        end: ledger.and_then(|ledger| ledger.end.as_ref()).or(step.halted_end.as_ref()),
        halted: step.halted,
        history: Some(&task.history)
            .filter(|it| it.is_of(ledger.map_or(&task.id.uid, |it| &it.task))),
    }
}

/// What a [`StoredProgress`] has read.
pub fn parts(stored: &StoredProgress) -> &StoredParts {
    &stored.0
}

/// The pods that `run` has out of service while they may look Ready, so that budgets should count
/// them. The flag is off for one that is only about to be disrupted. An eviction counts by itself.
pub fn disrupted_pods(run: &Run) -> impl Iterator<Item = (&str, bool)> {
    let job = run.plan.job(run.job()).map(|(job, _)| job).filter(|_| run.part == Part::Work);
    let slots = run.slots.iter().filter_map(move |(&at, slot)| {
        let takes_room = matches!(job?.impact(slot.step), Impact::Disrupts | Impact::Replaces);
        let is_running = takes_room && matches!(slot.stage, Stage::Running { .. });
        let is_disrupted = slot.disruption.is_some() || is_running;
        let successor = slot.lineage.as_ref().and_then(|it| it.successor.as_deref());
        let pod = successor.or(run.pod_name(run.job(), at))?;
        (is_disrupted || (takes_room && !slot.rests())).then_some((pod, is_disrupted))
    });
    slots.chain(run.awaiting_gate().map(|pod| (run.in_place_of(pod), true)))
}

/// The pods that `run` has to find even if they have lost the target's labels.
pub fn followed_pods(run: &Run) -> impl Iterator<Item = &str> {
    let job = run.plan.job(run.job()).map(|(job, _)| job);
    let job = job.filter(|job| job.scope == Scope::Pod && run.part == Part::Work);
    run.slots.iter().filter_map(move |(&at, slot)| {
        // A restart has no more use for its old pod, unless that has yet to be removed.
        let restarts = job?.impact(slot.step) == Impact::Restarts && slot.under_way().is_some();
        let stays = slot.lineage.as_ref().is_some_and(|it| it.new_first);
        run.pod_name(run.job(), at).filter(|_| !restarts || stays)
    })
}
