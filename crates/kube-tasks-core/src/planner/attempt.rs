//! Starts attempts and follows them. Replies, clocks and people's words become [`Signal`]s for the
//! state machine in [`state`].

mod cleanup;
mod errors;
mod polling;
mod state;
mod trace;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::errors::{ErrorKind, Failure};
use self::state::{Context, Loss};
pub(super) use self::state::{SKIPPED, Signal};
use self::trace::Trace;
use super::call::{AttemptCall, FRESH, Reply, Report, Request, Verb};
use super::decision::Notice;
use super::job::JobPlanner;
use super::memory::Contact;
use super::{service, succession};
use crate::annotations::RESOLVE;
use crate::history::{AttemptEnd, AttemptOutcome, Place};
use crate::ledger::{Ending, Gap, Impact, Part, Scope, Slot, Stage};
use crate::time::{after, between};
use crate::{Reason, format, limits, progress};

fn context<'c, 't: 'c, 'r: 'c>(
    job: &JobPlanner<'t, 'r, '_>,
    position: usize,
) -> Option<Context<'c>> {
    let (slot, part) = (job.run.slots.get(&position)?, job.run.part);
    Some(Context {
        now: job.task.now,
        policy: job.task.policy,
        subject: job.subject(position),
        part,
        work: (part == Part::Work).then_some(job.plan),
        repeatable: part != Part::Work || job.plan.is_repeatable(slot.step),
        retry_delay: job.retry_delay(position),
        interrupted: job.interrupted(position),
        superseded: job.run.stop.as_ref().is_some_and(|stop| stop.reason == Reason::Superseded),
    })
}

/// Moves the slot at `position` on, and shows what it then waits for.
pub(super) fn signal(job: &mut JobPlanner, position: usize, signal: Signal) {
    let rested = job.run.slots.get(&position).is_some_and(Slot::rests);
    apply(job, position, signal);
    if rested && job.run.slots.get(&position).is_some_and(|slot| !slot.rests()) {
        follow(job, position);
    }
}

/// Ends the work at `position`, which has no attempt under way. Cleanup that it owes follows.
pub(super) fn end(job: &mut JobPlanner, position: usize, ending: Ending, note: String) {
    if job.run.slots.contains_key(&position) {
        signal(job, position, Signal::Ended(ending, note));
    } else {
        job.finish(position, ending, Some(note));
    }
}

fn apply(job: &mut JobPlanner, position: usize, signal: Signal) {
    let Some((cx, slot)) = context(job, position).zip(job.run.slots.get(&position)) else { return };
    if slot.settles() {
        return service::give_up(job, position);
    }
    let (end, trace) = (ending(job, position, &signal, &cx), Trace::of(job, position, &signal));
    let Some(slot) = job.run.slots.get_mut(&position) else { return };
    let is_unseen = matches!(slot.stage, Stage::Unknown { .. } | Stage::Lingering { .. })
        || (awaits_repeat(slot) && !matches!(signal, Signal::StartOver(..)))
        || end.as_ref().is_some_and(|end| end.outcome == AttemptOutcome::Unknown);
    let step = slot.step;
    let consequences = cleanup::transition(slot, signal, &cx);
    let is_done = consequences.end.is_some() || consequences.withdrawn;
    let is_over = slot.under_way().is_none() || is_done;
    let ending = consequences.end.as_ref().map(|(ending, _)| *ending);
    trace.leave_on(slot, job.plan, ending, consequences.unpaid.is_some());
    if is_unseen && (consequences.end.is_some() || slot.step != step) {
        miss_output(job, position, step);
    }
    job.task.decision.attempts.extend(end.filter(|_| is_over));
    if let Some((reason, message)) = consequences.stop {
        job.stop(reason, &message);
    }
    if let Some(why) = consequences.unpaid {
        job.leave_unpaid(position, &why);
    }
    if is_done {
        service::end_work(job, position, consequences.end);
    }
}

/// Whether the step rests after a try that spent no retry, as when a person has settled that with `retry`.
fn awaits_repeat(slot: &Slot) -> bool {
    slot.rests() && slot.attempts.saturating_sub(slot.excused) > slot.retries
}

/// Nobody has seen the last of what `step` printed, even if a person calls it a success.
fn miss_output(job: &mut JobPlanner, position: usize, step: usize) {
    let prints = job.run.part == Part::Work && job.plan.impact(step) < Impact::Restarts;
    if prints && job.task.state.keeps_output && !job.plan.is_repeatable(step) {
        job.run.note_gap(position, Gap::Lost);
    }
}

/// Records the intent of the next attempt at `position`, and asks for its handler. `checked` is the
/// time of the oldest answer that allows it.
pub(super) fn start(job: &mut JobPlanner, position: usize, checked: Timestamp) {
    let (now, impact) = (job.task.now, job.impact(position));
    let on_pod = job.run.part == Part::Work && job.plan.scope == Scope::Pod;
    let pod = job.pods.filter(|_| on_pod).and_then(|pods| pods.by_name.get(job.pod(position)));
    let disrupted = pod.filter(|_| impact > Impact::Harmless);
    let lineage = disrupted.and_then(|_| succession::lineage(job, position));
    let slot = job.run.slots.entry(position).or_insert_with(|| Slot::new(now));
    slot.lineage = lineage.or(slot.lineage.take());
    if slot.work_end.is_none() && job.plan.steps.iter().any(|step| step.undoes > 0) {
        slot.reached = slot.reached.max(slot.step);
    }
    let termination = disrupted.map_or(0, |pod| pod.termination.as_secs());
    slot.allowance = termination.try_into().unwrap_or(u32::MAX);
    // A pod that somebody else has replaced has had its restart.
    let bound = slot.pod_uid.clone().filter(|_| impact == Impact::Restarts);
    let pod_uid = bound.or(pod.and_then(|pod| pod.uid.clone()));
    let timeout = job.attempt_timeout(position);
    let unused = job.task.unused_intents.remove(&position);
    let kept = unused.filter(|&deadline| between(now, deadline) >= timeout / 2);
    apply(job, position, Signal::Intent { deadline: kept.unwrap_or(after(now, timeout)), pod_uid });
    if unused != kept {
        blame_slow_api(job, position);
    }
    job.run.awaited.remove(&position);

    // Cleanup is owed whatever has changed.
    let target = job.task.target().filter(|_| !job.cleans_up(position));
    let cleared_until = target.map_or(Timestamp::MAX, |it| after(checked.min(it.confirmed), FRESH));
    let mut contact =
        Contact { informed: true, reused: kept.is_some(), cleared_until, ..Contact::new(now) };
    call(job, position, Verb::Start, &mut contact);
    job.task.memory.contacts.insert(position, contact);
    follow(job, position);
}

fn blame_slow_api(job: &mut JobPlanner, position: usize) {
    let subject = job.subject(position);
    let message = format!(
        "the API server is too slow: the checks for {subject} expire before its work can start"
    );
    job.task.show_wait(Reason::ApiError, &message, None);
}

fn began(job: &JobPlanner, position: usize, deadline: Timestamp) -> Timestamp {
    let stored = job.run.slots.get(&position).and_then(|slot| slot.began);
    stored.or(deadline.checked_sub(job.attempt_timeout(position)).ok()).unwrap_or(deadline)
}

fn call(job: &mut JobPlanner, position: usize, verb: Verb, contact: &mut Contact) {
    let Some((cx, slot)) = context(job, position).zip(job.run.slots.get(&position)) else { return };
    let Some((deadline, handle)) = slot.under_way() else { return };
    let (index, part, step, round) = (job.run.job(), job.run.part, slot.step, slot.round);
    let place = match part {
        Part::Before => "before".to_owned(),
        Part::Work => position.to_string(),
        Part::After => "after".to_owned(),
    };
    contact.successor = succession::successor(job, position);
    let call = AttemptCall {
        verb,
        plan: job.run.plan.clone(),
        job: index,
        part,
        position,
        step,
        repeatable: cx.repeatable,
        key: format!("{}-{index}-{place}-{step}-{round}", job.task.state.id.uid),
        number: slot.attempts,
        pod_uid: slot.pod_uid.clone(),
        successor: contact.successor.clone(),
        new_first: slot.lineage.as_ref().is_some_and(|lineage| lineage.new_first),
        cleared_until: contact.cleared_until,
        began: began(job, position, deadline),
        deadline,
        handle: handle.cloned(),
        checkpoint: slot.headway.checkpoint.clone(),
        counts: progress::job_counts(job.run, index),
        values: job.run.values.clone(),
        work_end: slot.work_end.clone(),
    };
    contact.call = Some((verb, job.task.call(Request::Attempt(call))));
    contact.last_verb = Some(verb);
}

/// Takes in what has been heard of the slot at `position`, and keeps its clocks.
pub(super) fn follow(job: &mut JobPlanner, position: usize) {
    if job.run.slots.get(&position).and_then(Slot::under_way).is_some() {
        let known = job.task.memory.contacts.remove(&position);
        let mut contact = known.unwrap_or(Contact::new(job.task.now));
        take_headway(job, position, &contact);
        take_reply(job, position, &mut contact);
        poll(job, position, &mut contact);
        if job.run.slots.get(&position).and_then(Slot::under_way).is_some() {
            job.task.memory.contacts.insert(position, contact);
        }
    }
    if let Some((cx, slot)) = context(job, position).zip(job.run.slots.get_mut(&position)) {
        state::limit_rest(slot, &cx);
    }
    await_next_signal(job, position);
}

fn take_headway(job: &mut JobPlanner, position: usize, contact: &Contact) {
    let Some(headway) = contact.call.and_then(|(_, id)| job.task.memory.headway(id)) else {
        return;
    };
    headway.gap.into_iter().for_each(|gap| job.run.note_gap(position, gap));
    let Some((deadline, _)) = job.run.slots.get(&position).and_then(Slot::under_way) else {
        return;
    };
    let began = began(job, position, deadline);
    let renewed =
        contact.stopping.is_none().then(|| after(job.task.now, job.attempt_timeout(position)));
    job.run.slots.entry(position).and_modify(|slot| state::advance(slot, headway, began, renewed));
}

fn take_reply(job: &mut JobPlanner, position: usize, contact: &mut Contact) {
    let Some(((verb, id), cx)) = contact.call.zip(context(job, position)) else { return };
    let Some((Reply::Attempted(report, written), _)) = job.task.memory.take_reply(id) else {
        return;
    };
    let pod = (job.run.part == Part::Work).then_some(cx.subject);
    for value in written {
        let declared = job.plan.values.iter().find(|it| it.name == value.0);
        let owner = declared.and_then(|it| it.owner(pod, job.shard_of(position)));
        // The driver has failed the step over a value that does not fit.
        let _ = Arc::make_mut(&mut job.run.values).set(&job.plan.values, owner, value);
    }
    job.task.replayable &= verb == Verb::Poll || report == Report::NotCalled;
    if report == Report::NotCalled {
        let stored = job.run.slots.get(&position).and_then(Slot::under_way);
        job.task.unused_intents.extend(stored.map(|(deadline, _)| (position, deadline)));
        if contact.reused {
            blame_slow_api(job, position);
        }
    }
    if let Some(signal) = polling::hear(contact, verb, report, &cx) {
        apply(job, position, signal);
    }
}

/// Polls, recovers, cancels or gives up, as the clocks say.
fn poll(job: &mut JobPlanner, position: usize, contact: &mut Contact) {
    let Some((cx, slot)) = context(job, position).zip(job.run.slots.get(&position)) else { return };
    let Some((deadline, handle)) = slot.under_way() else { return };
    let (now, name, subject) = (cx.now, job.pod(position), cx.subject);
    contact.has_handle = handle.is_some();
    if let (Some(handle), Some(pods), Some(uid)) = (handle, job.pods, &slot.pod_uid) {
        if handle.outlives_pod() {
            if succession::successor(job, position) != contact.successor {
                contact.next_call = now;
            }
            job.task.wake_at(succession::next_change(job, position));
        } else if pods.uid(name) != Some(uid) {
            let why = "the pod was deleted during the work".to_owned();
            return apply(job, position, Signal::Lost(why, Loss::Over));
        }
    }

    let gives_way = job.task.state.brakes.superseded && job.plan.is_last_work(slot.step);
    let is_braked = || gives_way || !job.task.brakes().is_empty();
    // The handler may go on by name, as if the new pod had had the units so far.
    let current = job.pods.and_then(|pods| pods.uid(name));
    let is_void = slot.headway.checkpoint.is_some()
        && job.impact(position) < Impact::Restarts
        && slot.pod_uid.as_deref().zip(current).is_some_and(|(old, new)| old != new);
    if let Some((Verb::Start, call)) = contact.call
        && cx.part == Part::Work
        && job.plan.is_resumable(slot.step)
        && (is_void || is_braked())
    {
        contact.suspending = true;
        job.task.memory.interrupt(call);
    }

    let stop_at = cx.interrupted.map_or(deadline, |since| since.min(deadline));
    job.task.wake_at(stop_at);
    // After a restart the work may have ended long ago, so ask once before judging it.
    if stop_at <= now && contact.informed {
        // The cleanup must not overtake work that is seen to run. A wait for a successor is no work.
        let is_patient = job.plan.has_cleanup()
            && cx.part == Part::Work
            && job.impact(position) < Impact::Restarts
            && job.task.state.deleted.is_none()
            && !job.target_is_gone();
        let (give_up, why) =
            polling::wind_down(contact, stop_at, is_patient.then_some(deadline), &cx);
        contact.gives_up = Some(give_up);
        if let Some((_, call)) = contact.call {
            job.task.memory.interrupt(call);
        }
        if give_up <= now {
            return apply(job, position, Signal::GraceOver(why));
        }
        let message = format!("{} {why}", activity(slot, subject));
        job.task.show_wait(Reason::AttemptOverdue, &message, Some(give_up));
    } else if let Some(error) = &contact.last_error {
        let message = format!("no news of {}: {error}", activity(slot, subject));
        job.task.show_wait(Reason::PollFailing, &message, Some(deadline));
    } else if let Some(obstacle) = trouble_in_set(job, position).or(contact.obstacle.clone()) {
        let message = format!("{} is stuck: {obstacle}", activity(slot, subject));
        job.task.show_wait(Reason::WorkStuck, &message, Some(deadline));
    }
    if !contact.informed {
        job.task.waits.keep_last();
    }
    match contact.call {
        None if contact.next_call <= now => {
            call(job, position, polling::next_verb(contact), contact)
        }
        None => job.task.wake_at(contact.next_call),
        Some(_) => {}
    }
}

/// In a rollout Kubernetes replaces the pods, and only they show what holds it up.
fn trouble_in_set(job: &JobPlanner, position: usize) -> Option<String> {
    let pods = job.pods.filter(|_| job.plan.scope == Scope::Set && job.run.part == Part::Work)?;
    job.span(position).map(|at| job.pod(at)).find_map(|name| {
        Some(format!("pod {name} does not run: {}", pods.by_name.get(name)?.trouble.as_ref()?))
    })
}

/// What the attempts of `slot` are for, in a message.
fn activity(slot: &Slot, subject: &str) -> String {
    let what = if slot.cleans_up() { "the cleanup of" } else { "the work on" };
    format!("{what} {subject}")
}

/// Shows what a slot waits for that has no attempt under way, until its time is up.
fn await_next_signal(job: &mut JobPlanner, position: usize) {
    let Some((cx, slot)) = context(job, position).zip(job.run.slots.get(&position)) else { return };
    let (subject, why) = (cx.subject, slot.note.as_deref().unwrap_or_default());
    let expiry = state::expiry(slot, &cx);
    let (reason, message, until) = match slot.stage {
        _ if expiry.is_some_and(|at| at <= cx.now) => return apply(job, position, Signal::Expired),
        Stage::Lingering { .. } => {
            let message = format!("{} may still be running: {why}", activity(slot, subject));
            (Reason::AttemptOverdue, message, expiry)
        }
        Stage::Unknown { .. } => {
            let message = format!(
                "the outcome on {subject} is unknown: {why}; find out what happened, then annotate \
                 the task with {RESOLVE}={subject}=succeeded, =failed or =retry"
            );
            let stored = job.task.state.run().and_then(|run| run.slots.get(&position));
            if stored.is_none_or(|stored| stored.stage != slot.stage) {
                let event = Notice::warning(Reason::OutcomeUnknown, &message).about(subject);
                job.task.decision.notices.push(event);
            }
            (Reason::OutcomeUnknown, message, expiry)
        }
        _ if slot.refused.is_some() => (Reason::Refused, format!("{subject}: {why}"), None),
        Stage::Resting { until } if until > cx.now => {
            let message = match (slot.attempts, slot.cleans_up()) {
                (0, _) => format!("{subject} starts over: {why}"),
                (number, true) => format!("cleanup attempt {number} on {subject} failed: {why}"),
                (number, false) => format!("attempt {number} on {subject} failed: {why}"),
            };
            (Reason::RetryBackoff, message, Some(until))
        }
        _ => return,
    };
    job.task.show_wait(reason, &message, until);
}

/// What `signal` says of the attempt that is under way at `position`, if it ends that.
fn ending(
    job: &JobPlanner,
    position: usize,
    signal: &Signal,
    cx: &Context<'_>,
) -> Option<AttemptEnd> {
    let slot = job.run.slots.get(&position)?;
    let began = began(job, position, slot.under_way()?.0);
    let (outcome, message) = match signal {
        Signal::NotCalled => return None,
        // The command has no such hook.
        Signal::Skipped(_) if cx.part != Part::Work => return None,
        Signal::Succeeded => (AttemptOutcome::Succeeded, ""),
        Signal::Skipped(why) => (AttemptOutcome::Skipped, &**why),
        Signal::Refused(why) => (AttemptOutcome::Refused, &**why),
        Signal::Suspended => (AttemptOutcome::Refused, state::SUSPENDED),
        Signal::Failed { message, .. } | Signal::NotFound(message) => {
            (AttemptOutcome::Failed, &**message)
        }
        Signal::Lost(why, Loss::Over) if cx.repeatable => (AttemptOutcome::Failed, &**why),
        Signal::GraceOver(why) if cx.repeatable && cx.interrupted.is_none() => {
            (AttemptOutcome::Failed, &**why)
        }
        Signal::Lost(why, _) | Signal::GaveUp(why) | Signal::GraceOver(why) => {
            (AttemptOutcome::Unknown, &**why)
        }
        _ => (AttemptOutcome::Unknown, "it was given up"),
    };
    Some(AttemptEnd {
        command: job.plan.command.clone(),
        job: job.run.job(),
        place: Place::of(job.run.part, position),
        step: slot.step,
        number: slot.attempts,
        began,
        took: between(began, cx.now),
        outcome,
        message: format::fit(message, limits::NOTE_BYTES),
    })
}

/// Acts on the resolve annotation once, so that it cannot settle a later doubt by accident.
pub(super) fn apply_resolutions(job: &mut JobPlanner) {
    let resolutions = &job.task.state.brakes.resolve;
    let handled = std::mem::replace(&mut job.run.resolved, !resolutions.is_empty());
    for (name, &resolution) in resolutions.iter().filter(|_| !handled) {
        let unknown = job.slots(|slot| matches!(slot.stage, Stage::Unknown { .. }));
        let Some(position) = unknown.into_iter().find(|&at| job.subject(at) == name) else {
            let message = format!("{RESOLVE} names {name}, whose outcome is not unknown");
            job.task.decision.notices.push(Notice::warning("ResolutionIgnored", message));
            continue;
        };
        let event = Notice::normal("Resolved", format!("{name} was settled as {resolution:?}"));
        job.task.decision.notices.push(event.about(name));
        apply(job, position, Signal::Resolved(resolution));
    }
}
