//! The life of the work on one pod, as a state machine over its [`Slot`]. Only this module and
//! [`cleanup`](super::cleanup), which wraps it, change a slot's [`Stage`] until its pod settles.
//! The architecture page has the diagram.

use std::time::Duration;

use jiff::Timestamp;

use crate::ledger::{Ending, Handle, Headway, Impact, JobPlan, Part, Slot, Stage};
use crate::spec::{Resolution, Rules};
use crate::time::{after, between};
use crate::{Reason, format, limits};

/// Repeats after an unseen end that spend no retry. Bounded, because the work may be what
/// crashes the pod or the operator.
const FREE_REPEATS: u32 = 5;

/// How far a rewind moves the attempts' keys, so that no receiver takes them for repeats.
const ROUNDS_PER_REWIND: u32 = 1_000_000;

/// Something that has happened to the work in a slot.
pub(in crate::planner) enum Signal {
    /// The next attempt is to start.
    Intent {
        deadline: Timestamp,
        pod_uid: Option<String>,
    },
    /// The handler of that intent was never called.
    NotCalled,
    /// The executor was turned away before it had any effect.
    Refused(String),
    Running(Handle),
    Succeeded,
    Skipped(String),
    Failed {
        message: String,
        retry: bool,
    },
    /// A start that was not answered cannot be found either, but may yet arrive.
    NotFound(String),
    /// Nobody will see how the attempt ends.
    Lost(String, Loss),
    /// The attempt has stopped at its checkpoint, as it was asked to.
    Suspended,
    /// The attempt has failed for good, and may be running all the same.
    GaveUp(String),
    /// The attempt was told to stop, and was not seen to within the grace.
    GraceOver(String),
    /// The time that [`expiry`] gives has come.
    Expired,
    /// A person has settled the unknown outcome.
    Resolved(Resolution),
    /// A person or a guard wants the pod left out, for the reason given.
    Skip(String),
    /// The work goes back to this step, by a guard's word or because its pod was replaced.
    StartOver(usize, String),
    /// The next attempt has been waited for in vain.
    Ended(Ending, String),
    RunStopped,
    Abandoned,
}

/// How sight of an attempt was lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::planner) enum Loss {
    /// The work is not running any more.
    Over,
    /// The operator stopped during the start, for which the handler is not to blame.
    Crash,
    /// The start ended without a clear answer.
    Unanswered,
    /// The start gave up waiting for its answer, and the work has likely not given up.
    TimedOut,
    /// The work was last seen running, so a repeat would be a second copy.
    OutOfReach,
}

/// All that a transition depends on, beside the slot and the signal.
pub(super) struct Context<'a> {
    pub now: Timestamp,
    pub policy: &'a Rules,
    pub subject: &'a str,
    pub part: Part,
    /// `None` for a hook.
    pub work: Option<&'a JobPlan>,
    pub repeatable: bool,
    /// `None` if no retry is left.
    pub retry_delay: Option<Duration>,
    /// Since when the work in flight is asked to stop.
    pub interrupted: Option<Timestamp>,
    /// The run has given way to another.
    pub superseded: bool,
}

impl Context<'_> {
    fn is_read_only(&self) -> bool {
        self.work.is_some_and(|job| job.read_only)
    }
}

/// What follows from a transition for the job. By default the slot stays.
#[derive(Default)]
pub(super) struct Consequences {
    pub stop: Option<(Reason, String)>,
    pub end: Option<(Ending, Option<String>)>,
    /// The slot has had no effect and goes, which leaves its pod pending.
    pub withdrawn: bool,
    /// Why the pod's cleanup is given up.
    pub unpaid: Option<String>,
}

pub(super) fn ends(ending: Ending, note: impl Into<Option<String>>) -> Consequences {
    Consequences { end: Some((ending, note.into())), ..Consequences::default() }
}

fn moves(slot: &mut Slot, stage: Stage) -> Consequences {
    slot.stage = stage;
    Consequences::default()
}

pub(super) fn transition(slot: &mut Slot, signal: Signal, cx: &Context<'_>) -> Consequences {
    let now = cx.now;
    match signal {
        Signal::Intent { deadline, pod_uid } => {
            slot.attempts = slot.attempts.saturating_add(1);
            slot.pod_uid = pod_uid;
            slot.began = None;
            if std::mem::take(&mut slot.suspended) {
                slot.note = None;
            }
            moves(slot, Stage::Starting { deadline })
        }
        Signal::NotCalled => {
            slot.attempts = slot.attempts.saturating_sub(1);
            moves(slot, Stage::Resting { until: now })
        }
        Signal::Refused(why) => refuse(slot, &why, cx),
        Signal::Running(handle) if format::json_len(handle.id()) > limits::HANDLE_BYTES => {
            let why = format!("the executor's handle is over {} bytes", limits::HANDLE_BYTES);
            lose(slot, why, Loss::OutOfReach, cx)
        }
        Signal::Running(handle) => {
            let deadline = slot.under_way().map_or(now, |(deadline, _)| deadline);
            slot.refused = None;
            moves(slot, Stage::Running { deadline, handle })
        }
        Signal::Succeeded => complete_step(slot, None, cx),
        Signal::Skipped(why) => ends(Ending::Skipped, why),
        Signal::Failed { message, retry } => {
            // After a clear failure the next attempt has a new key.
            slot.round = slot.round.saturating_add(1);
            fail(slot, message, cx.retry_delay.filter(|_| retry), now)
        }
        Signal::Suspended => {
            slot.round = slot.round.saturating_add(1);
            slot.excused = slot.attempts.saturating_sub(slot.retries);
            slot.suspended = true;
            slot.doubt = false;
            slot.set_note(SUSPENDED);
            moves(slot, Stage::Resting { until: now })
        }
        Signal::NotFound(message) => fail(slot, message, cx.retry_delay, now),
        Signal::Lost(why, loss) => lose(slot, why, loss, cx),
        Signal::GaveUp(why) => {
            slot.refused = None;
            slot.doubt = true;
            slot.set_note(&why);
            moves(slot, Stage::Lingering { since: now })
        }
        // Even repeatable work is not started again: that would be a second copy.
        Signal::GraceOver(why) if cx.interrupted.is_some() => ends(Ending::Unknown, why),
        Signal::GraceOver(why) if cx.repeatable => ends(Ending::Failed, why),
        Signal::GraceOver(why) => lose(slot, why, Loss::OutOfReach, cx),
        Signal::Expired => expire(slot, cx),
        Signal::Resolved(resolution) => resolve(slot, resolution, cx),
        Signal::RunStopped if goes_on_after_a_stop(slot, cx) => Consequences::default(),
        Signal::Skip(_) | Signal::RunStopped if slot.doubt => {
            moves(slot, Stage::Lingering { since: now })
        }
        Signal::Skip(why) => ends(Ending::Skipped, why),
        Signal::StartOver(step, why) => rewind(slot, step, &why, cx),
        Signal::Ended(ending, why) => ends(ending, why),
        Signal::RunStopped if slot.suspended && cx.superseded => {
            ends(Ending::Skipped, SUSPENDED.to_owned())
        }
        Signal::RunStopped if !slot.has_begun() && slot.attempts == 0 => {
            Consequences { withdrawn: true, ..Consequences::default() }
        }
        Signal::RunStopped => {
            let unfinished = || "stopped before the end of its sequence".to_owned();
            ends(Ending::Failed, slot.note.clone().unwrap_or_else(unfinished))
        }
        Signal::Abandoned => ends(Ending::Unknown, "abandoned while in flight".to_owned()),
    }
}

pub(in crate::planner) const SKIPPED: &str = "skipped on request";
pub(super) const SUSPENDED: &str = "stopped at its checkpoint";

/// Takes in how far the attempt that `began` then has come. A checkpoint that has moved gives the step
/// all its retries back, and the attempt until `deadline`.
pub(super) fn advance(
    slot: &mut Slot,
    headway: &Headway,
    began: Timestamp,
    deadline: Option<Timestamp>,
) {
    slot.headway.units = headway.units.or(slot.headway.units);
    if headway.checkpoint.is_none() || headway.checkpoint == slot.headway.checkpoint {
        return;
    }
    slot.headway.checkpoint.clone_from(&headway.checkpoint);
    slot.excused = slot.attempts;
    slot.retries = 0;
    if let (Stage::Starting { deadline: old } | Stage::Running { deadline: old, .. }, Some(new)) =
        (&mut slot.stage, deadline)
    {
        *old = new.max(*old);
        slot.began = Some(began);
    }
}

/// When a slot that lingers, or waits for a person, is given up.
pub(super) fn expiry(slot: &Slot, cx: &Context<'_>) -> Option<Timestamp> {
    let grace = cx.interrupted.map(|at| after(at, cx.policy.grace));
    let own = match slot.stage {
        Stage::Lingering { since } => after(since, cx.policy.grace),
        // Nobody has anything to find out about work that changes nothing.
        Stage::Unknown { since } if cx.is_read_only() => since,
        Stage::Unknown { since } => after(since, cx.policy.unknown_timeout),
        _ => return None,
    };
    grace.into_iter().chain([own]).min()
}

/// While the policy has a typo the grace has no end. A rest that began then ends a grace after the
/// correction.
pub(super) fn limit_rest(slot: &mut Slot, cx: &Context<'_>) {
    if slot.stage == (Stage::Resting { until: Timestamp::MAX }) {
        slot.stage = Stage::Resting { until: after(cx.now, cx.policy.grace) };
    }
}

/// A sequence that has begun and the after hook do, so that no pod is left drained.
fn goes_on_after_a_stop(slot: &Slot, cx: &Context<'_>) -> bool {
    let is_left = slot.suspended && cx.work.is_some_and(|work| slot.can_be_left(work));
    (slot.has_begun() || cx.part == Part::After) && cx.interrupted.is_none() && !is_left
}

fn complete_step(slot: &mut Slot, note: Option<String>, cx: &Context<'_>) -> Consequences {
    let Some(work) = cx.work.filter(|work| slot.step + 1 < work.work_steps()) else {
        return ends(Ending::Succeeded, note);
    };
    let bound = slot.pod_uid.take().filter(|_| work.impact(slot.step) < Impact::Restarts);
    go_to(slot, slot.step + 1, cx.now);
    slot.pod_uid = bound;
    Consequences::default()
}

/// Makes the first attempt of `step` due.
pub(super) fn go_to(slot: &mut Slot, step: usize, now: Timestamp) {
    let old = std::mem::take(slot);
    *slot = Slot {
        step,
        since: old.since,
        rewinds: old.rewinds,
        round: old.rewinds.saturating_mul(ROUNDS_PER_REWIND),
        work_end: old.work_end,
        lineage: old.lineage,
        disruption: old.disruption,
        unproven: old.unproven,
        reached: old.reached,
        ..Slot::new(now)
    };
}

fn rewind(slot: &mut Slot, step: usize, why: &str, cx: &Context<'_>) -> Consequences {
    if slot.rewinds >= limits::REWINDS {
        return ends(Ending::Failed, format!("started over {} times: {why}", slot.rewinds));
    }
    // A try whose end was not seen must not land among the steps that run again.
    let (doubt, pause) = (slot.doubt, Duration::from_secs(slot.rewinds.into()));
    let until = after(cx.now, if doubt { pause.max(cx.policy.grace) } else { pause });
    let bound = slot.pod_uid.take();
    slot.rewinds += 1;
    go_to(slot, step, cx.now);
    slot.doubt = doubt;
    slot.pod_uid = bound;
    slot.set_note(why);
    moves(slot, Stage::Resting { until })
}

fn refuse(slot: &mut Slot, why: &str, cx: &Context<'_>) -> Consequences {
    let since = slot.refused.unwrap_or(cx.now);
    let refused_for = between(since, cx.now);
    let timeout = cx.policy.gate_timeout.filter(|&timeout| refused_for >= timeout);
    let verdict =
        timeout.map(|it| format!("refused for more than {}: {why}", format::duration(it)));
    let stop = verdict.as_ref().map(|it| (Reason::GateTimeout, format!("{} was {it}", cx.subject)));
    // The stop would release neither a sequence that has begun nor the after hook.
    if verdict.is_some() && (slot.has_begun() || cx.part == Part::After) {
        return Consequences { stop, ..ends(Ending::Failed, verdict) };
    }
    slot.attempts = slot.attempts.saturating_sub(1);
    slot.refused = Some(since);
    slot.set_note(why);
    // Each try costs two writes, so they come more slowly than polls.
    let delay = (refused_for / 2).clamp(Duration::from_millis(500), Duration::from_secs(30));
    Consequences { stop, ..moves(slot, Stage::Resting { until: after(cx.now, delay) }) }
}

pub(super) fn fail(
    slot: &mut Slot,
    message: String,
    delay: Option<Duration>,
    now: Timestamp,
) -> Consequences {
    let overdue = slot.under_way().is_some_and(|(deadline, _)| deadline <= now);
    let message = if overdue { format!("timed out: {message}") } else { message };
    let Some(delay) = delay else { return ends(Ending::Failed, message) };
    slot.retries = slot.retries.saturating_add(1);
    slot.doubt = false;
    slot.refused = None;
    slot.set_note(&message);
    moves(slot, Stage::Resting { until: after(now, delay) })
}

fn lose(slot: &mut Slot, why: String, loss: Loss, cx: &Context<'_>) -> Consequences {
    let now = cx.now;
    slot.refused = None;
    slot.doubt = loss != Loss::Over;
    slot.set_note(&why);
    let free = matches!(loss, Loss::Over | Loss::Crash)
        && slot.attempts.saturating_sub(slot.excused).saturating_sub(slot.retries) <= FREE_REPEATS;
    // No second copy of work that timed out starts within the grace.
    let may_run = slot.doubt && cx.part == Part::Work;
    let overdue = slot.under_way().map(|(deadline, _)| deadline).filter(|&at| may_run && at <= now);
    let timed_out = overdue.or((may_run && loss == Loss::TimedOut).then_some(now));
    let earliest = timed_out.map_or(now, |at| after(at, cx.policy.grace).max(now));
    let stage = match (overdue, cx.retry_delay) {
        _ if !cx.repeatable => Stage::Unknown { since: now },
        _ if loss == Loss::OutOfReach => Stage::Lingering { since: now },
        (Some(since), _) if loss != Loss::Crash => Stage::Lingering { since },
        _ if free => Stage::Resting { until: earliest },
        (_, Some(delay)) => {
            slot.retries = slot.retries.saturating_add(1);
            Stage::Resting { until: after(now, delay).max(earliest) }
        }
        (_, None) if slot.doubt => Stage::Lingering { since: now },
        (_, None) => return ends(Ending::Failed, why),
    };
    moves(slot, stage)
}

fn expire(slot: &Slot, cx: &Context<'_>) -> Consequences {
    let why = slot.note.clone().unwrap_or_default();
    if let Stage::Unknown { .. } = slot.stage {
        let stop =
            (Reason::OutcomeUnknown, format!("nobody settled the outcome on {}", cx.subject));
        let stop = Some(stop).filter(|_| !cx.is_read_only());
        return Consequences { stop, ..ends(Ending::Unknown, why) };
    }
    ends(if cx.interrupted.is_some() { Ending::Unknown } else { Ending::Failed }, why)
}

fn resolve(slot: &mut Slot, resolution: Resolution, cx: &Context<'_>) -> Consequences {
    let note = "settled by a person".to_owned();
    match resolution {
        // Another controller knew nothing of our steps, so the verdict is on the whole pod.
        Resolution::Succeeded if slot.attempts == 0 => ends(Ending::Succeeded, note),
        Resolution::Succeeded => complete_step(slot, Some(note), cx),
        Resolution::Failed => ends(Ending::Failed, note),
        Resolution::Retry => {
            slot.doubt = false;
            slot.round = slot.round.saturating_add(1);
            moves(slot, Stage::Resting { until: cx.now })
        }
    }
}
