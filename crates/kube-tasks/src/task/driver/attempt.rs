//! Calls an executor or a hook, and turns what it returns into the planner's terms.

use crate::task::output::LastLine;
use crate::task::work::RESULT;
use futures::FutureExt;
use kube::{Resource, ResourceExt};
use kube_tasks_core::ledger::{Part, Scope};
use kube_tasks_core::planner::{AttemptCall, Failure, Reply, Report, Verb};
use kube_tasks_core::workload::Successor;
use kube_tasks_core::{history, timeline, value_key};
use tracing::Instrument;

use super::caller::{Assignment, Caller, unplanned};
use super::disruption_budgets::Room;
use super::preflight::live_pod;
use crate::error::ErrorKind;
use crate::executors::Impact;
use crate::runtime::clock::now;
use crate::runtime::panics;
use crate::task::executor::call;
use crate::task::headway::CallHeadway;
use crate::task::values::{self, CallValues};
use crate::{Attempt, Context, Error, Outcome, Result, Task, Work};

pub(super) async fn answer<T: Task>(caller: Result<Caller<T>>, call: &AttemptCall) -> Reply {
    let assignment = Assignment::new(&call.plan, call.job, call.position);
    let (job, on_pod) =
        (assignment.clone().ok(), assignment.clone().ok().filter(|_| call.part == Part::Work));
    let room = job.map_or(values::Room::ReadOnly, |assignment| {
        values::Room::Declared(assignment.job.values.clone())
    });
    let values = CallValues::new(call.values.clone(), on_pod.map(|it| it.subject()), room)
        .in_shard(on_pod.map_or("", |it| it.shard));
    let (job, pod) = (job.map(|it| &*it.job.name), on_pod.map(|it| it.pod));
    let span = tracing::info_span!("attempt", job, pod, attempt = call.number);

    let making =
        async { make(caller.as_ref().map_err(Error::clone)?, call, assignment?, &values).await };
    let result = making.instrument(span.clone()).await.transpose();
    let reply = span.in_scope(|| reply(call, result, &values));
    if let (Ok(caller), Reply::Attempted(report, _), Part::Work) = (&caller, &reply, call.part) {
        settle_output(caller, call, report).instrument(span).await;
    }
    reply
}

/// A result must not be stored before its output, which a crash would then lose in silence.
async fn settle_output<T: Task>(caller: &Caller<T>, call: &AttemptCall, report: &Report) {
    let is_news = match report {
        Report::Running(handle) | Report::Stuck(handle, _) => call.handle.as_ref() != Some(handle),
        _ => true,
    };
    if !is_news || !caller.engine.controller.keeps_output {
        return;
    }
    if let Some(gap) = caller.outputs.settle(call.job, call.position).await {
        caller.headway.send_modify(|headway| headway.gap = Some(gap));
    }
}

/// Ends a call with the handler's result, or with `None` if that was not called.
pub(crate) fn reply(
    call: &AttemptCall,
    result: Option<Result<Outcome>>,
    values: &CallValues,
) -> Reply {
    let (written, refused) = values.close();
    let report = match (result, refused) {
        (None, _) => Report::NotCalled,
        (Some(Ok(Outcome::Running(_) | Outcome::Stuck(..))), Some(error)) => {
            Report::GaveUp(error.to_string())
        }
        // The error of a poll says nothing about the work, which may be running.
        (Some(Err(own)), Some(error))
            if call.verb != Verb::Start || own.kind == ErrorKind::Unknown || own.timed_out =>
        {
            Report::GaveUp(error.to_string())
        }
        (Some(_), Some(error)) => report(call, Ok(Outcome::Failed(error))),
        (Some(result), None) => report(call, result),
    };
    tracing::debug!(part = ?call.part, step = call.step, verb = ?call.verb, ?report);
    Reply::Attempted(report, written)
}

fn report(call: &AttemptCall, result: Result<Outcome>) -> Report {
    let failure = |error: Error| Failure {
        class: error.kind,
        timed_out: error.timed_out,
        message: error.to_string(),
    };
    match result {
        Ok(Outcome::Succeeded) => Report::Succeeded,
        Ok(Outcome::Skipped(why)) => Report::Skipped(why),
        Ok(Outcome::Running(handle)) => Report::Running(handle),
        Ok(Outcome::Stuck(handle, why)) => Report::Stuck(handle, why),
        Ok(Outcome::NotStarted(why)) => Report::NotStarted(why),
        Ok(Outcome::Unknown(why)) => failure(Error::unknown(why)).of_work(call),
        Ok(Outcome::Failed(error)) => failure(error).of_work(call),
        Err(error) => failure(error).of_call(call),
    }
}

/// `None` if the handler was not called, because the checks for a start had expired.
async fn make<T: Task>(
    caller: &Caller<T>,
    call: &AttemptCall,
    assignment: Assignment<'_>,
    values: &CallValues,
) -> Result<Option<Outcome>> {
    let target = caller.cx.target();
    if target.meta().uid.as_ref() != Some(&call.plan.target.uid) {
        return Err(Error::terminal(format!("{} was replaced", target.name_any())));
    }
    let (command, cx) =
        (caller.command(assignment)?, Context { values: values.clone(), ..caller.cx.clone() });
    let hook = match (call.part, call.verb) {
        (Part::Work, _) => {
            let outcome = execute(caller, call, assignment, values).await;
            if !matches!(
                outcome,
                Ok(None | Some(Outcome::Succeeded | Outcome::Running(_) | Outcome::Stuck(..)))
            ) {
                // What the work was built from, such as a certificate, may be out of date.
                *caller.work.lock().await = None;
            }
            return outcome;
        }
        (Part::Before, Verb::Start) => command.before(&cx, &assignment.job.args),
        (Part::After, Verb::Start) => command.after(&cx, &assignment.job.args, call.counts),
        _ => return Ok(Some(Outcome::Unknown("a hook cannot be looked up".to_owned()))),
    };
    let outcome =
        |()| if values.is_void() { Outcome::Skipped(String::new()) } else { Outcome::Succeeded };
    let hook = panics::catch_async(hook).map(|result| result.map(outcome));
    call_handler(caller, call, hook).await
}

async fn execute<T: Task>(
    caller: &Caller<T>,
    call: &AttemptCall,
    assignment: Assignment<'_>,
    values: &CallValues,
) -> Result<Option<Outcome>> {
    let work = caller.work(assignment).await.map_err(Error::before_effect)?;
    let step = work.steps().nth(call.step).ok_or_else(unplanned)?;
    // The cache may have an address that is another pod's by now. A disruptive step has just had
    // its pods read live.
    let is_bound = !call.repeatable || (call.step > 0 && call.work_end.is_none());
    let starts = call.verb == Verb::Start;
    if starts && is_bound && step.impact == Impact::Harmless && call.pod_uid.is_some() {
        let why = match live_pod(&caller.cx, assignment).await {
            Ok(live) if live.metadata.uid == call.pod_uid => None,
            Ok(_) => Some("the pod has just been deleted or replaced".to_owned()),
            Err(error) => Some(format!("cannot confirm that the pod is still there: {error}")),
        };
        if let Some(why) = why {
            return Ok(Some(Outcome::NotStarted(why)));
        }
    }
    let packed = caller.cx.snapshot.pod(assignment.pod);
    let passes = starts
        && step.impact >= Impact::Restarts
        && caller.budgets().are_passed(&packed).await.map_err(Error::before_effect)?;
    if starts
        && !passes
        && let Some(why) =
            take_room(caller, assignment, &work, step.impact).await.map_err(Error::before_effect)?
    {
        return Ok(Some(Outcome::NotStarted(why)));
    }
    let pod = packed.unpack();
    let mut output = None;
    if caller.engine.controller.keeps_output {
        output = Some(caller.outputs.open(call).await?);
    }
    // Work that an upgrade has given a result has no room for that.
    let has_room = || assignment.job.values.contains(&value_key::plan(RESULT));
    let last_line = (step.keeps_last_line && has_room()).then(LastLine::default);
    let attempt = Attempt {
        key: call.key.clone(),
        number: call.number,
        cleared_until: call.cleared_until,
        began: call.began,
        deadline: call.deadline,
        pod_uid: call.pod_uid.clone(),
        successor: call.successor.clone(),
        output: last_line.as_ref().map(|it| it.sink(output.clone())).or(output),
        impact: step.impact,
        new_first: call.new_first,
        has_room: passes || caller.budget_entries.has_room_for(&packed),
        never_evicts: work.never_evicts(),
        repairs: assignment.job.repair,
        values: values.clone(),
        work_end: call.work_end.clone(),
        headway: CallHeadway {
            latest: caller.headway.clone(),
            stored: call.checkpoint.clone(),
            lacks_room: !assignment.job.is_resumable(call.step),
        },
        ..caller.attempt(assignment, &pod)
    };
    let (executor, handle) = (&*step.executor, call.handle.as_ref());
    let calling = call::call(executor, &pod, &attempt, call.verb, handle, caller.timeout);
    let outcome = call_handler(caller, call, calling).await;
    let succeeded = matches!(outcome, Ok(Some(Outcome::Succeeded)));
    if let Some(line) = last_line.and_then(|it| it.result(succeeded)) {
        values.set(RESULT, &line)?;
    }
    // A pod that is gone for good is owed nothing that would have to reach it.
    let Some(Successor::Never(why)) = call.successor.clone().filter(|_| call.work_end.is_some())
    else {
        return outcome;
    };
    match outcome {
        Ok(Some(Outcome::NotStarted(_))) if call.pod_uid.is_none() && starts => {
            Ok(Some(Outcome::Skipped(why)))
        }
        Err(error) if error.lacks_pod => Ok(Some(Outcome::Skipped(why))),
        outcome => outcome,
    }
}

/// Enters the pod of a step that is about to start in its PodDisruptionBudgets, or returns the refusal
/// of one. An eviction does that by itself.
async fn take_room<T: Task>(
    caller: &Caller<T>,
    assignment: Assignment<'_>,
    work: &Work,
    impact: Impact,
) -> Result<Option<String>> {
    let (snapshot, entries) = (&caller.cx.snapshot, &caller.budget_entries);
    if impact == Impact::Harmless || assignment.job.scope == Scope::Target {
        return Ok(None);
    }
    let (api, pod) = (caller.budgets(), snapshot.pod(assignment.pod));
    entries.await_recount(&api).await;
    if pod.metadata.uid.is_none() || (impact == Impact::Restarts && !entries.has(&pod)) {
        return Ok(None);
    }
    // The rollout of a set may be the very repair of what fills its budget.
    let mut set =
        assignment.roster.members().iter().filter(|member| *member.group == *assignment.group);
    let repairs = assignment.job.scope == Scope::Set
        && assignment.job.repair
        && set.any(|member| snapshot.pod(&member.name).health.ready_since.is_none());
    let room =
        if repairs || work.ignores_disruption_budgets() { Room::Needless } else { Room::Needed };
    entries.enter(&api, &pod, room).await
}

/// Makes the last checks, directly before the handler runs.
async fn call_handler<T: Task>(
    caller: &Caller<T>,
    call: &AttemptCall,
    handler: impl Future<Output = Result<Outcome>> + Send,
) -> Result<Option<Outcome>> {
    let mut result = None;
    let calling = async {
        caller.engine.environment.fence().await;
        if !call.has_expired(now()) {
            if call.verb == Verb::Start {
                let place = history::Place::of(call.part, call.position);
                let step =
                    timeline::names(&call.plan, call.job, place, call.step).and_then(|it| it.2);
                tracing::info!(step, "an attempt starts");
            }
            result = Some(handler.await);
        }
    };
    match &caller.engine.controller.around {
        Some(around) if matches!(call.verb, Verb::Start | Verb::Cancel) => {
            around(calling.boxed()).await
        }
        _ => calling.await,
    }
    match result {
        // Only a start can be taken back.
        None if call.verb != Verb::Start => Err(Error::no_effect("the handler was not called")),
        result => result.transpose(),
    }
}
