//! Runs handlers beside the worker, and turns what they return into the planner's terms.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Resource, ResourceExt};
use kube_tasks_core::ledger::{JobPlan, Part, Plan, Scope};
use kube_tasks_core::planner::{
    AttemptCall, Call, CallId, Failure, Impact, LivePods, Preflight, Question, Refusal, Reply,
    Report, Request, Verb, Verdict,
};
use kube_tasks_core::view;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::engine::Engine;
use super::prepare::Preparer;
use super::target_watch::target_api;
use super::task_handle::TaskHandle;
use crate::error::Kind;
use crate::runtime::clock::now;
use crate::runtime::{panics, timeout};
use crate::task::executor::call;
use crate::task::output::Outputs;
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Attempt, Context, Error, Outcome, Result, Task, Work};

/// The task's UID, the call and its reply.
pub(super) type Answer = (String, CallId, Reply);

/// The calls of one task, which end when this is dropped.
#[derive(Default)]
pub(super) struct Calls {
    running: HashMap<CallId, Running>,
    /// The current job's work, by the job's index.
    work: Arc<Mutex<Option<(usize, Work)>>>,
    pub outputs: Outputs,
}

struct Running {
    abort: AbortHandle,
    stop: watch::Sender<bool>,
    starts: bool,
    answered: bool,
}

impl Calls {
    /// Whether the reply to a start has yet to come or to be stored.
    pub fn is_starting(&self) -> bool {
        self.running.values().any(|running| running.starts)
    }

    pub fn awaits_answer(&self) -> bool {
        self.running.values().any(|running| !running.answered)
    }

    pub fn note_answer(&mut self, id: CallId) {
        self.running.entry(id).and_modify(|running| running.answered = true);
    }

    /// Makes the running calls match the planner's memory.
    pub fn make<T: Task>(
        &mut self,
        task: &TaskHandle<T>,
        calls: Vec<Call>,
        snapshot: Option<Arc<TargetSnapshot<T::Target>>>,
        answers: &mpsc::UnboundedSender<Answer>,
    ) {
        for call in calls {
            let starts = call.request.starts();
            let (stop, stopped) = watch::channel(false);
            let known = task.parsed.task.clone().zip(snapshot.clone()).zip(task.target_key());
            let cx = known.map(|((typed, snapshot), key)| Context {
                target_api: target_api(&task.engine.client, key),
                client: task.engine.client.clone(),
                task: typed,
                snapshot,
                zone_label: task.state.policy.as_ref().ok().and_then(|r| r.zone_label.clone()),
            });
            let caller = cx.map(|cx| Caller {
                engine: task.engine.clone(),
                cx,
                timeout: call.timeout,
                task_started: task.state.run().map_or_else(now, |run| run.started),
                work: self.work.clone(),
                outputs: self.outputs.clone(),
                stop: stopped,
            });
            let preparer = matches!(call.request, Request::Prepare).then(|| Preparer::new(task));
            let (uid, answers) = (task.state.id.uid.clone(), answers.clone());
            let answering = async move {
                let reply = answer(caller, preparer.flatten(), call.request).await;
                // The worker is gone only if nobody wants the reply.
                let _ = answers.send((uid, call.id, reply));
            };
            let abort = tokio::spawn(answering.instrument(task.span.clone())).abort_handle();
            self.running.insert(call.id, Running { abort, stop, starts, answered: false });
        }
        let memory = &task.state.memory;
        self.running.retain(|&id, running| {
            if memory.interrupts(id) {
                running.stop.send_replace(true);
            }
            memory.wants(id)
        });
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.abort.abort();
    }
}

async fn answer<T: Task>(
    caller: Option<Caller<T>>,
    preparer: Option<Preparer>,
    request: Request,
) -> Reply {
    let caller = caller.ok_or_else(|| Error::retryable("the task or its target cannot be read"));
    match request {
        Request::Prepare => {
            let plan = panics::catch_async(async {
                let (caller, preparer) = (caller?, preparer.ok_or(Error::retryable("no target"))?);
                preparer.prepare(&caller.engine, caller.cx, caller.timeout).await
            });
            Reply::Prepared(plan.await.map_err(|error| Refusal {
                retry: error.kind != Kind::Terminal,
                message: error.to_string(),
            }))
        }
        Request::Preflight { plan, job, position, question } => {
            let checked = async { caller?.preflight(&plan, job, position, question).await };
            Reply::Checked(checked.await.unwrap_or_else(|error| Preflight {
                verdict: Verdict::Error(error.to_string()),
                reading: None,
                given: now(),
            }))
        }
        Request::Attempt(call) => {
            let (job, pod) = planned(&call.plan, call.job, call.position).unzip();
            let pod = pod.filter(|_| call.part == Part::Work);
            let name = job.map(|job| job.name.as_str());
            let span = tracing::info_span!("attempt", job = name, pod, attempt = call.number);
            let attempt = async {
                let result = async { caller?.attempt(&call).await }.await.transpose();
                let report = result.map_or(Report::NotCalled, |result| report(&call, result));
                tracing::debug!(part = ?call.part, step = call.step, verb = ?call.verb, ?report);
                report
            };
            Reply::Attempted(attempt.instrument(span).await)
        }
    }
}

fn planned(plan: &Plan, job: usize, position: usize) -> Option<(&JobPlan, &str)> {
    let (job, roster) = plan.job(job)?;
    Some((job, &roster.members().get(position)?.name))
}

fn unplanned() -> Error {
    Error::terminal("the work is not in the plan")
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
        Ok(Outcome::Lost(why)) => failure(Error::unknown(why)).of_work(call),
        Ok(Outcome::Failed(error)) => failure(error).of_work(call),
        Err(error) => failure(error).of_call(call),
    }
}

/// All that one call needs.
struct Caller<T: Task> {
    engine: Arc<Engine<T>>,
    cx: Context<T>,
    timeout: Duration,
    task_started: jiff::Timestamp,
    work: Arc<Mutex<Option<(usize, Work)>>>,
    outputs: Outputs,
    stop: watch::Receiver<bool>,
}

impl<T: Task> Caller<T> {
    async fn preflight(
        &self,
        plan: &Plan,
        job: usize,
        position: usize,
        question: Question,
    ) -> Result<Preflight> {
        let (index, (job, pod)) = (job, planned(plan, job, position).ok_or_else(unplanned)?);
        let Context { snapshot, target_api, .. } = &self.cx;
        let mut verdict = Verdict::Ungated;
        if question.gate {
            let command = self.engine.controller.commands.get(&job.command)?;
            let next = (job.scope != Scope::Target).then(|| snapshot.pod(pod));
            let asking = command.gate(&self.cx, &job.args, next.as_ref());
            let span = tracing::info_span!("gate", job = job.name, pod);
            verdict = timeout::within(self.timeout, asking).instrument(span).await?.0;
        }
        let answered = now();
        if !question.pods || matches!(verdict, Verdict::Closed(_)) {
            return Ok(Preflight { verdict, reading: None, given: answered });
        }
        // The attempt will meet the same error, and is retried or fails on it.
        let work = timeout::within(self.timeout, self.current_work(index, job)).await;
        let worst = |_| vec![Impact::Deletes; job.repeatable.len()];
        let impacts = work.map_or_else(worst, |work| work.impacts);
        // The gate's answer has grown older meanwhile.
        let delay = now().duration_since(answered);
        let (live, read_at) = snapshot.reread(target_api, &plan.target.key).await?;
        let given = read_at.checked_sub(delay).unwrap_or(answered);
        let pods: Vec<_> = live.members().collect();
        let zones = self.engine.node_zones.of(&self.cx.client, &pods, self.cx.zone_label());
        let reading = LivePods { zones: zones.await?.by_pod, pods: live.view(), impacts };
        Ok(Preflight { verdict, reading: Some(Arc::new(reading)), given })
    }

    /// `None` if the handler was not called, because the checks for a start had expired.
    async fn attempt(&self, call: &AttemptCall) -> Result<Option<Outcome>> {
        let (job, name) = planned(&call.plan, call.job, call.position).ok_or_else(unplanned)?;
        if self.cx.target().meta().uid.as_ref() != Some(&call.plan.target.uid) {
            return Err(Error::terminal(format!("{} was replaced", self.cx.target().name_any())));
        }
        let command = self.engine.controller.commands.get(&job.command)?;
        let pods = call.plan.job(call.job).map_or(0, |(_, roster)| roster.members().len());
        let hook = match (call.part, call.verb) {
            (Part::Work, _) => {
                let outcome = self.execute(call, job, name).await;
                if !matches!(
                    outcome,
                    Ok(None | Some(Outcome::Succeeded | Outcome::Running(_) | Outcome::Stuck(..)))
                ) {
                    // What the work was built from, such as a certificate, may be out of date.
                    *self.work.lock().await = None;
                }
                return outcome;
            }
            (Part::Before, Verb::Start) => command.before(&self.cx, &job.args),
            (Part::After, Verb::Start) => {
                command.after(&self.cx, &job.args, view::counts(pods, call.tally))
            }
            _ => return Ok(Some(Outcome::Lost("a hook cannot be looked up".to_owned()))),
        };
        if !self.may_call(call).await {
            return Ok(None);
        }
        panics::catch_async(hook).await.map(|()| Some(Outcome::Succeeded))
    }

    /// Goes directly before a handler.
    async fn may_call(&self, call: &AttemptCall) -> bool {
        self.engine.environment.fence().await;
        !call.has_expired(now())
    }

    /// Why work should not be sent to the address that the cache has for the pod with this UID.
    async fn doubt_about(&self, name: &str, uid: &str) -> Option<String> {
        // A list needs no right that the cache lacks.
        let (pods, by_name) = (self.cx.api::<Pod>(), format!("metadata.name={name}"));
        match timeout::api(pods.list_metadata(&ListParams::default().fields(&by_name))).await {
            Ok(live) if live.iter().any(|pod| pod.metadata.uid.as_deref() == Some(uid)) => None,
            Ok(_) => Some("the pod has just been deleted or replaced".to_owned()),
            Err(error) => Some(format!("cannot confirm that the pod is still there: {error}")),
        }
    }

    async fn execute(
        &self,
        call: &AttemptCall,
        job: &JobPlan,
        name: &str,
    ) -> Result<Option<Outcome>> {
        let work = timeout::within(self.timeout, self.current_work(call.job, job)).await;
        let work = work.map_err(Error::before_effect)?;
        let executor = work.steps.get(call.step).ok_or_else(unplanned)?;
        // A disruptive step has just had its pods read live.
        let unchecked = work.impacts.get(call.step) == Some(&Impact::Harmless);
        let once = call.verb == Verb::Start && !call.repeatable;
        if let Some(uid) = call.pod_uid.as_ref().filter(|_| unchecked && once)
            && let Some(why) = self.doubt_about(name, uid).await
        {
            return Ok(Some(Outcome::NotStarted(why)));
        }
        let pod = self.cx.snapshot.pod(name);
        let member =
            call.plan.job(call.job).and_then(|(_, pods)| pods.members().get(call.position));
        let attempt = Attempt {
            client: self.cx.client.clone(),
            key: call.key.clone(),
            number: call.number,
            cleared_until: call.cleared_until,
            began: call.began,
            deadline: call.deadline,
            call_timeout: self.timeout,
            pod_uid: call.pod_uid.clone(),
            successor: call.successor.clone(),
            group: member.map(|member| member.group.to_string()).unwrap_or_default(),
            task_started: self.task_started,
            stop: Some(self.stop.clone()),
            output: Some(self.outputs.sink(&call.plan, call.job, call.position, name)),
            owner: self
                .cx
                .task
                .owner_ref(&())
                .filter(|_| self.cx.task.namespace() == pod.namespace()),
        };
        if !self.may_call(call).await {
            return Ok(None);
        }
        let handle = call.handle.as_ref();
        call::call(&**executor, &pod, &attempt, call.verb, handle, self.timeout).await.map(Some)
    }

    async fn current_work(&self, index: usize, job: &JobPlan) -> Result<Work> {
        let mut cached = self.work.lock().await;
        if let Some((_, work)) = cached.as_ref().filter(|(built_for, _)| *built_for == index) {
            return Ok(work.clone());
        }
        let work =
            self.engine.controller.commands.get(&job.command)?.work(&self.cx, &job.args).await?;
        if work.steps.len() != job.repeatable.len() || work.properties.scope != job.scope {
            return Err(Error::terminal("the command's work has changed shape since admission"));
        }
        *cached = Some((index, work.clone()));
        Ok(work)
    }
}
