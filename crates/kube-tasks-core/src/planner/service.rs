//! A pod is out of service from its first disruptive intent until it is proven back.
//!
//! The proof has four parts, in this order: the work was seen to end, its cleanup has worked, the
//! pod has settled, and the gate is open. A pod that lacks one is left out.

mod gate;
mod settling;

use std::hash::{DefaultHasher, Hash, Hasher};

pub(super) use self::gate::{
    ask_gate, await_last_gate, awaiting_gate, closed_gate, forgo_gate, gate_has_opened,
};
pub(super) use self::settling::settle;
use super::decision::Notice;
use super::job::JobPlanner;
use crate::ledger::{Cause, Ending, Outage, Stage, WorkEnd};
use crate::pods::PodView;
use crate::{Reason, format, limits};

/// A digest that changes if any of the pods falters or is replaced. If an upgrade changes the hash,
/// that only restarts a wait.
pub(super) fn health<'p>(pods: impl Iterator<Item = &'p PodView>) -> u32 {
    let mut hasher = DefaultHasher::new();
    pods.for_each(|pod| (&pod.uid, pod.health).hash(&mut hasher));
    hasher.finish() as u32
}

/// Goes on once the work at `position` and its cleanup are over. `end` is `None` if it had no effect.
pub(super) fn end_work(
    job: &mut JobPlanner,
    position: usize,
    end: Option<(Ending, Option<String>)>,
) {
    let now = job.task.now;
    let (Some((ending, note)), Some(slot)) = (end, job.run.slots.get_mut(&position)) else {
        job.free_slot(position);
        return;
    };
    if let Some(cause) = slot.unproven {
        leave_slot(job, position, cause);
    } else if slot.disruption.is_some() {
        let (step, attempts) = match &slot.work_end {
            Some(end) => (end.step, end.attempts),
            None => (slot.step, slot.attempts),
        };
        let note = note.map(|note| format::fit(&note, limits::NOTE_BYTES));
        slot.work_end = Some(WorkEnd { at: now, ending: Some(ending), note, step, attempts });
        slot.stage = Stage::Settling { since: now, steady: None };
        slot.note = None;
        slot.refused = None;
        return;
    }
    job.finish(position, ending, note);
}

/// Ends a pod that settles as its work has ended, without the proof.
pub(super) fn give_up(job: &mut JobPlanner, position: usize) {
    leave_slot(job, position, Cause::Unavailable);
    finish(job, position);
}

fn finish(job: &mut JobPlanner, position: usize) {
    let end = job.run.slots.get(&position).and_then(|slot| slot.work_end.clone());
    let (ending, note) = end.map_or((None, None), |end| (end.ending, end.note));
    job.finish(position, ending.unwrap_or(Ending::Failed), note);
}

/// The slot is about to go, and with it all that ties its pod to a successor of another name.
fn note_successor(job: &mut JobPlanner, position: usize) {
    let pod = job.pod(position);
    let lineage = job.run.slots.get(&position).and_then(|slot| slot.lineage.as_ref());
    let successor = lineage.and_then(|lineage| lineage.successor.clone());
    job.run.successors.extend(successor.map(|name| (pod.to_owned(), name)));
}

fn leave_slot(job: &mut JobPlanner, position: usize, cause: Cause) {
    note_successor(job, position);
    leave(job, job.pod(position), cause);
}

fn leave(job: &mut JobPlanner, pod: &str, cause: Cause) {
    job.run.outages.insert(pod.to_owned(), Outage::Left(cause));
    let pod = job.run.in_place_of(pod);
    if job.pods.is_some_and(|pods| pods.gone_for_good(pod).is_none()) {
        let event = Notice::warning(Reason::PodLeftOut, format!("{pod} is left out: {cause}"));
        job.task.decision.notices.push(event.about(pod));
    }
}

/// Ends a pod that has settled. Unless its place is gone, the gate has the last word.
fn has_settled(job: &mut JobPlanner, position: usize, is_gone: bool) {
    let (pod, since) = (job.pod(position), job.task.now);
    let ending = job.run.slots.get(&position).and_then(|slot| slot.work_end.as_ref()?.ending);
    let mut earlier = job.task.snapshot.claim.claims.left().filter(|(_, left)| left.pod == pod);
    let cures = ending == Some(Ending::Succeeded)
        && earlier.next().is_some_and(|(_, left)| !left.undo || job.plan.undoes_on_success());
    if job.run.gated && !is_gone {
        note_successor(job, position);
        job.run.outages.insert(pod.to_owned(), Outage::AwaitsGate { since, cures });
    } else if cures {
        job.run.outages.insert(pod.to_owned(), Outage::Cured);
    }
    finish(job, position);
}
