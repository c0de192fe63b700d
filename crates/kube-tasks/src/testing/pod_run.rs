//! Answers the planner's calls for one pod, as the driver would.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks_core::ledger::{Ending, JobPlan, Scope, Values};
use kube_tasks_core::planner::{
    AttemptCall, CallId, Preflight, PreflightCall, Rehearsal, Reply, Report, Request, Verb, Verdict,
};
use kube_tasks_core::spec::Rules;
use kube_tasks_core::{time, value_key, view};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::executors::Impact;
use crate::runtime::timeout;
use crate::status::PodState;
use crate::task::driver::attempt::reply;
use crate::task::executor::call::call;
use crate::task::headway::CallHeadway;
use crate::task::shard::Shard;
use crate::task::values::{CallValues, Room};
use crate::{Attempt, Context, Error, Outcome, Result, Task, ValueKey, Work};

/// The real time that a blocking `start` has to return once it is asked to stop.
const GRACE: Duration = Duration::from_secs(1);

/// What [`run`] has done to a pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PodRun {
    /// How the pod has ended. It is `Pending` if a guard or a step holds it for good, and no cleanup
    /// has run then.
    pub state: PodState,
    /// The last error of the step that failed, or whose outcome is unknown.
    pub error: Option<Error>,
    /// Why the pod did not succeed, or has to wait.
    pub message: Option<String>,
    /// The last error of a cleanup that never worked.
    pub cleanup_error: Option<Error>,
    /// The names of the steps that were started, cleanup included. A retry adds none. One without a
    /// name is `step 1` or `cleanup step 1`, and so on.
    pub steps: Vec<String>,
    pod: String,
    values: Arc<Values>,
}

impl PodRun {
    /// The value for `key` that the pod or the task had in the end.
    pub fn value<T: DeserializeOwned>(&self, key: ValueKey<T>) -> Option<T> {
        value_key::read(&self.values, key, value_key::plan(key).owner(Some(&self.pod), "")).ok()?
    }
}

/// Has the engine's planner take the pod called `pod` through the guards, steps and cleanup of
/// `work`, with the task's retries and timeouts.
///
/// The planner's clock jumps over every backoff and every pause between polls. Nobody settles an
/// unknown outcome, so it times out, and the cleanup follows. Only the handlers take real time: a
/// `start` that blocks for longer than `timeouts.call` is treated as having reached its deadline.
///
/// The planner treats the pod as Ready throughout. Your handlers get it as you gave it, so add a
/// `Ready` condition if they call [`is_ready`](crate::pods::is_ready).
///
/// A step that removes the pod is not called, and counts as a
/// success; later steps get the same pod. A [`Roll`](crate::Roll) or a [`ScaleIn`](crate::ScaleIn)
/// takes the pod, whatever its revision or ordinal. An `Err` means that the work or the task's policy
/// is invalid, or that the pod is not in the context.
///
/// The gate, the hooks and [`PodExecutor::validate`](crate::PodExecutor::validate) are not called.
/// For [`Work::once`], `pod` may be any name.
pub async fn run<T: Task>(work: &Work, cx: &Context<T>, pod: &str) -> Result<PodRun> {
    let plan = work.plan()?;
    let missing = || Error::terminal(format!("the target has no pod {pod}"));
    let object =
        cx.pod(pod).or((plan.scope == Scope::Target).then(Pod::default)).ok_or_else(missing)?;
    let rehearsal = Rules::new(&cx.task.policy())
        .and_then(|rules| Rehearsal::new(plan.clone(), pod, rules, cx.values.all()))
        .map_err(Error::terminal)?;
    let run = PodRun {
        state: PodState::Pending,
        error: None,
        message: None,
        cleanup_error: None,
        steps: Vec::new(),
        pod: pod.to_owned(),
        values: cx.values.all(),
    };
    let mut runner = Runner { work, plan, cx, pod: object, rehearsal, run, step: None };
    while let Some(call) = runner.rehearsal.next_call() {
        let reply = match &call.request {
            Request::Preflight(question) => Some(runner.guard(question, call.timeout).await),
            Request::Attempt(attempt) => runner.execute(call.id, attempt, call.timeout).await,
            Request::Prepare => None,
        };
        if let Some(reply) = reply {
            runner.rehearsal.deliver(call.id, reply);
        }
        tokio::task::yield_now().await;
    }
    Ok(runner.finish())
}

struct Runner<'a, T: Task> {
    work: &'a Work,
    plan: JobPlan,
    cx: &'a Context<T>,
    pod: Pod,
    rehearsal: Rehearsal,
    run: PodRun,
    /// The step that a start would only try again.
    step: Option<usize>,
}

impl<T: Task> Runner<'_, T> {
    fn attempt(&self, key: &str, room: Room, limit: Duration) -> Attempt {
        let shard = |label: &String| Some(Shard::new(label, self.pod.labels().get(label)?));
        Attempt {
            namespace: self.cx.target().namespace().unwrap_or_default(),
            scope: self.plan.scope,
            shard: self.plan.shard_label.as_ref().and_then(shard),
            target: Some(self.cx.attempt_target()),
            values: CallValues::new(self.run.values.clone(), Some(&self.run.pod), room),
            ..Attempt::standalone(self.cx.client(), key, &self.pod, limit)
        }
    }

    async fn guard(&mut self, question: &PreflightCall, limit: Duration) -> Reply {
        let mut verdict = Verdict::Ungated;
        if let Some(step) = self.work.steps().nth(question.step) {
            let attempt = self.attempt("guard", Room::ReadOnly, limit);
            let answer = timeout::within(limit, step.guards.own_objection(&self.pod, &attempt));
            verdict = match answer.await {
                Ok(objection) => objection.unwrap_or(verdict),
                Err(error) => Verdict::Error(error.context("a guard has failed").to_string()),
            };
        }
        if let Verdict::Guarded(why) | Verdict::StartOver(why) | Verdict::Error(why) = &verdict {
            self.run.message = Some(why.clone());
        }
        self.step.take_if(|_| matches!(verdict, Verdict::StartOver(_)) && question.step > 0);
        Reply::Checked(Preflight::new(verdict, self.rehearsal.now))
    }

    /// `None` if the handler does not answer.
    async fn execute(&mut self, id: CallId, asked: &AttemptCall, limit: Duration) -> Option<Reply> {
        if self.step.replace(asked.step) != Some(asked.step) {
            let name = self.plan.step_name(asked.step).map(str::to_owned);
            self.run.steps.push(name.unwrap_or_else(|| self.plan.default_step_name(asked.step)));
        }
        let Some(step) =
            self.work.steps().nth(asked.step).filter(|it| it.impact < Impact::Restarts)
        else {
            return Some(Reply::Attempted(Report::Succeeded, Vec::new()));
        };
        let (stop, stopped) = watch::channel(false);
        let attempt = Attempt {
            number: asked.number,
            began: asked.began,
            deadline: asked.deadline,
            stop: Some(stopped),
            work_end: asked.work_end.clone(),
            headway: CallHeadway {
                stored: asked.checkpoint.clone(),
                lacks_room: !self.plan.is_resumable(asked.step),
                ..CallHeadway::default()
            },
            ..self.attempt(&asked.key, Room::Declared(self.plan.values.clone()), limit)
        };
        let error = match &asked.work_end {
            Some(end) => {
                self.run.error = explain(self.run.error.take(), end.ending, end.note.as_ref());
                &mut self.run.cleanup_error
            }
            None => &mut self.run.error,
        };
        error.take_if(|_| asked.verb == Verb::Start);

        let handle = asked.handle.as_ref();
        let mut calling =
            pin!(call(&*step.executor, &self.pod, &attempt, asked.verb, handle, limit));
        let patience = time::between(asked.began, asked.deadline).min(limit);
        let mut result = tokio::time::timeout(patience, &mut calling).await;
        if result.is_err() {
            self.rehearsal.now = self.rehearsal.now.max(asked.deadline);
            stop.send_replace(true);
            result = tokio::time::timeout(GRACE, calling).await;
        }
        self.rehearsal.deliver(id, Reply::Advanced(attempt.headway.latest.borrow().clone()));
        let result = result.ok()?;
        match &result {
            Ok(Outcome::Failed(new)) | Err(new) => *error = Some(new.clone()),
            Ok(Outcome::NotStarted(why)) => self.run.message = Some(why.clone()),
            _ => {}
        }
        self.run.values = attempt.values.all();
        Some(reply(asked, Some(result), &attempt.values))
    }

    fn finish(self) -> PodRun {
        let mut run = self.run;
        let Some(record) = self.rehearsal.run() else { return run };
        let Some(&ending @ Some(_)) = record.states.as_slice().first() else { return run };
        run.state = view::pod_state(ending);
        run.message = record.notes.first().map(|note| note.text.clone());
        if record.owed.is_empty() {
            run.error = explain(run.error, ending, run.message.as_ref());
            run.cleanup_error = None;
        } else {
            run.cleanup_error = explain(run.cleanup_error, ending, run.message.as_ref());
        }
        run
    }
}

/// The error behind a bad ending: the handler's own, or else the planner's note.
fn explain(own: Option<Error>, ending: Option<Ending>, note: Option<&String>) -> Option<Error> {
    match ending {
        Some(Ending::Failed) => own.or(note.map(Error::terminal)),
        Some(Ending::Unknown) => own.or(note.map(Error::unknown)),
        _ => None,
    }
}
