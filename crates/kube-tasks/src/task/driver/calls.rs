//! Runs handlers beside the worker.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use kube::Api;
use kube_tasks_core::ledger::{Headway, JobPlan};
use kube_tasks_core::planner::{Call, CallId, Preflight, Reply, Request, Verdict};
use kube_tasks_core::view;
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::caller::{Caller, WorkCache};
use super::disruption_budgets::{Budgets, Entries};
use super::marks::{Marker, Marks};
use super::prepare::{Preparer, refusal};
use super::target_watch::{TargetWatch, target_api};
use super::task_handle::TaskHandle;
use super::{attempt, preflight};
use crate::runtime::clock::now;
use crate::runtime::panics;
use crate::task::output::Outputs;
use crate::task::shard::Shard;
use crate::task::values::{CallValues, Room};
use crate::{Context, Error, Task};

const HEADWAY_INTERVAL: Duration = Duration::from_secs(1);

/// The task's UID, the call and its reply.
pub(super) type Answer = (String, CallId, Reply);

/// The calls of one task, which end when this is dropped.
pub(super) struct Calls {
    running: HashMap<CallId, Running>,
    work: WorkCache,
    pub outputs: Outputs,
    pub marks: Marks,
    pub budget_entries: Entries,
}

struct Running {
    abort: AbortHandle,
    stop: watch::Sender<bool>,
    starts: bool,
    answered: bool,
}

impl Calls {
    pub fn new<T: Task>(task: &TaskHandle<T>) -> Self {
        Self {
            running: HashMap::new(),
            work: WorkCache::default(),
            outputs: Outputs::new(&task.engine.client, &task.state.id),
            marks: Marks::default(),
            budget_entries: Entries::default(),
        }
    }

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

    /// `None` for a task that disrupts nothing and has no chooser, or that only reads.
    pub fn marker<T: Task>(&self, task: &TaskHandle<T>, target: &TargetWatch<T>) -> Option<Marker> {
        let reads_live =
            |(job, _): (&JobPlan, _)| job.is_disruptive() || (job.live_order && !job.read_only);
        let run = task.state.run().filter(|run| run.plan.jobs().any(reads_live))?;
        let api = Api::namespaced(task.engine.client.clone(), &run.plan.target.key.namespace);
        let uid = task.state.id.uid.clone();
        Some(Marker { api, pods: target.pods()?, task: uid, marks: self.marks.clone() })
    }

    /// Has the PodDisruptionBudgets count the pods that the stored ledger has out, and no others.
    pub async fn tend_budgets<T: Task>(&self, task: &TaskHandle<T>, target: &TargetWatch<T>) {
        let Some((run, snapshot)) = task.state.run().zip(target.snapshot.as_ref()) else { return };
        let is_running = task.state.ledger().is_some_and(|ledger| ledger.end.is_none());
        let out = view::disrupted_pods(run).filter(|_| is_running);
        let out: Vec<_> =
            out.map(|(name, is_disrupted)| (snapshot.pod(name), is_disrupted)).collect();
        let api =
            Budgets::new(&task.engine, &task.object().metadata, &run.plan.target.key.namespace);
        self.budget_entries.tend(&api, &out).await;
    }

    /// Makes the running calls match the planner's memory.
    pub fn make<T: Task>(
        &mut self,
        task: &TaskHandle<T>,
        calls: Vec<Call>,
        target: &TargetWatch<T>,
        answers: &mpsc::UnboundedSender<Answer>,
    ) {
        for call in calls {
            let starts = call.request.starts();
            let (stop, stopped) = watch::channel(false);
            let known =
                task.parsed.task.clone().zip(target.snapshot.clone()).zip(task.target_key());
            let (counts, resumes, values) = match &call.request {
                Request::Prepare => Default::default(),
                Request::Preflight(call) => (call.counts, call.resumes, call.values.clone()),
                Request::Attempt(call) => (call.counts, false, call.values.clone()),
            };
            let (headway, made) = watch::channel(Headway::default());
            let shard = match &call.request {
                Request::Preflight(call) if !call.shard.is_empty() => call
                    .plan
                    .job(call.job)
                    .and_then(|(job, roster)| Shard::planned(job, roster, &call.shard)),
                _ => None,
            };
            let cx = known.map(|((typed, snapshot), key)| Context {
                target_api: target_api(&task.engine.client, key),
                client: task.engine.client.clone(),
                task: typed,
                snapshot,
                target_key: Some(key.clone()),
                nodes: task.engine.nodes.clone(),
                shard,
                counts,
                resumes,
                values: CallValues::new(values, None, Room::ReadOnly),
                zone_label: task.state.policy.as_ref().ok().and_then(|r| r.zone_label.clone()),
            });
            let caller = cx.map(|cx| Caller {
                engine: task.engine.clone(),
                cx,
                timeout: call.timeout,
                task_started: task.state.run().map_or_else(now, |run| run.started),
                work: self.work.clone(),
                outputs: self.outputs.clone(),
                marker: self.marker(task, target),
                budget_entries: self.budget_entries.clone(),
                followed: target.followed().clone(),
                stop: stopped,
                headway: headway.clone(),
            });
            let preparer = matches!(call.request, Request::Prepare).then(|| Preparer::new(task));
            let (uid, answers) = (task.state.id.uid.clone(), answers.clone());
            let answering = async move {
                // The worker is gone only if nobody wants the reply.
                let send = |reply| _ = answers.send((uid.clone(), call.id, reply));
                let reply = tokio::select! {
                    reply = answer(caller, preparer.flatten(), call.request) => reply,
                    never = relay(made, &send) => match never {},
                };
                if *headway.borrow() != Headway::default() {
                    send(Reply::Advanced(headway.borrow().clone()));
                }
                send(reply);
            };
            let answering = task.engine.controller.classifiers.scope(answering);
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

/// Passes on how far a call has come. What it says in between is merged into the next message.
async fn relay(mut made: watch::Receiver<Headway>, send: &impl Fn(Reply)) -> Infallible {
    while made.changed().await.is_ok() {
        send(Reply::Advanced(made.borrow_and_update().clone()));
        tokio::time::sleep(HEADWAY_INTERVAL).await;
    }
    std::future::pending().await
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
    let caller = caller.ok_or_else(|| Error::no_effect("the task or its target cannot be read"));
    match request {
        Request::Prepare => {
            let plan = panics::catch_async(async {
                let (caller, preparer) = (caller?, preparer.ok_or(Error::no_effect("no target"))?);
                let turnstile = caller.engine.preparations.clone();
                Ok(turnstile.pass(|| preparer.prepare(caller)).await)
            });
            plan.await
                .map_err(refusal)
                .flatten()
                .transpose()
                .map_or(Reply::Needless, Reply::Prepared)
        }
        Request::Preflight(call) => {
            let checked = async { preflight::answer(&caller?, &call).await };
            let failed = |error: Error| Preflight::new(Verdict::Error(error.to_string()), now());
            Reply::Checked(checked.await.unwrap_or_else(failed))
        }
        Request::Attempt(call) => attempt::answer(caller, &call).await,
    }
}
