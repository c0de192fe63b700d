//! Puts a pod's cleanup between the end of its work and the end of its slot. The attempts of a
//! cleanup step live in [`state`] like any other, but are retried whatever went wrong.

use super::state::{self, Consequences, Context, Signal, ends};
use crate::ledger::{Ending, JobPlan, Slot, WorkEnd};
use crate::{format, limits};

pub(super) fn transition(slot: &mut Slot, signal: Signal, cx: &Context<'_>) -> Consequences {
    match (cx.work.filter(|work| work.has_cleanup()), slot.work_end.clone()) {
        (None, _) => state::transition(slot, signal, cx),
        (Some(work), None) => during_work(slot, signal, work, cx),
        (Some(work), Some(end)) => during_cleanup(slot, signal, work, end, cx),
    }
}

fn during_work(slot: &mut Slot, signal: Signal, work: &JobPlan, cx: &Context<'_>) -> Consequences {
    let signal = match signal {
        // The cleanup must not overtake a try that may still be running.
        Signal::Ended(Ending::Failed, why) if slot.doubt => Signal::GaveUp(why),
        signal => signal,
    };
    let consequences = state::transition(slot, signal, cx);
    if consequences.end.is_none() && !consequences.withdrawn {
        // A first step that has failed may have got half way.
        slot.prepared |= slot.step == 0 && slot.rests() && slot.attempts > 0 && !slot.doubt;
        return consequences;
    }
    let ending = consequences.end.as_ref().map(|(ending, _)| *ending);
    let Some(step) = work.next_cleanup(slot.step, ending, slot.reached) else {
        return consequences;
    };
    let note = consequences.end.and_then(|(_, note)| Some(format::fit(&note?, limits::NOTE_BYTES)));
    slot.work_end =
        Some(WorkEnd { at: cx.now, ending, note, step: slot.step, attempts: slot.attempts });
    state::go_to(slot, step, cx.now);
    Consequences { stop: consequences.stop, ..Consequences::default() }
}

fn during_cleanup(
    slot: &mut Slot,
    signal: Signal,
    work: &JobPlan,
    end: WorkEnd,
    cx: &Context<'_>,
) -> Consequences {
    let signal = match signal {
        Signal::Succeeded | Signal::Skipped(_) => {
            return match (work.next_cleanup(slot.step, end.ending, slot.reached), end.ending) {
                (Some(step), _) => {
                    slot.work_end = Some(WorkEnd { at: cx.now, ..end });
                    state::go_to(slot, step, cx.now);
                    Consequences::default()
                }
                (None, Some(ending)) => ends(ending, end.note),
                (None, None) => Consequences { withdrawn: true, ..Consequences::default() },
            };
        }
        Signal::RunStopped => return Consequences::default(),
        Signal::Abandoned => return unpaid(end, "the task was given up first".to_owned()),
        Signal::Ended(_, why) => return unpaid(end, why),
        Signal::Refused(why) => Signal::NotFound(why),
        signal => signal,
    };
    match (state::transition(slot, signal, cx).end, cx.retry_delay) {
        (None, _) => Consequences::default(),
        (Some((_, why)), None) => unpaid(end, why.unwrap_or_default()),
        (Some((_, why)), delay) => state::fail(slot, why.unwrap_or_default(), delay, cx.now),
    }
}

fn unpaid(end: WorkEnd, why: String) -> Consequences {
    let ending = end.ending.filter(|ending| ending.is_bad()).unwrap_or(Ending::Failed);
    let note = match end.note {
        Some(note) => format!("cleanup is owed ({}); {note}", format::fit(&why, 100)),
        None => format!("cleanup is owed: {why}"),
    };
    Consequences { unpaid: Some(why), ..ends(ending, note) }
}
