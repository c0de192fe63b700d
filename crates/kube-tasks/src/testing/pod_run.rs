use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::ledger::{Ending, JobPlan, Scope, Values, WorkEnd};
use kube_tasks_core::planner::Verdict;
use kube_tasks_core::{limits, order, value_key, view};
use serde::de::DeserializeOwned;

use crate::executors::Impact;
use crate::status::PodState;
use crate::task::executor::call::run_to_end;
use crate::task::values::{CallValues, Room};
use crate::{Attempt, Candidates, Context, Error, Result, Task, ValueKey, Work};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// What [`run`] has done to a pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PodRun {
    /// How the work ended. It is `Pending` if a guard said to wait, and no cleanup has run then.
    pub state: PodState,
    /// The error of the step that failed.
    pub error: Option<Error>,
    /// Why the pod was skipped or has to wait.
    pub message: Option<String>,
    /// The error of the cleanup.
    pub cleanup_error: Option<Error>,
    /// The names of the steps that were started, cleanup included. One without a name is `step 1`
    /// or `cleanup step 1`, and so on.
    pub steps: Vec<String>,
    pod: String,
    values: Arc<Values>,
}

impl PodRun {
    /// The value for `key` that the pod or the task had in the end.
    pub fn value<T: DeserializeOwned>(&self, key: ValueKey<T>) -> Option<T> {
        value_key::read(&self.values, key, Some(&self.pod)).ok()?
    }
}

/// Takes the pod called `pod` through the guards, steps and cleanup of `work`.
///
/// Each step gets one try, and polled work is followed to its end. A step that removes its pod is
/// not called, and counts as a success; later steps get the same pod. A [`Roll`](crate::Roll) or a
/// [`ScaleIn`](crate::ScaleIn) takes the pod, whatever its revision or ordinal. An `Err` means that
/// the work is invalid, that the pod is not in the context, or that a guard has failed.
pub async fn run<T: Task>(work: &Work, cx: &Context<T>, pod: &str) -> Result<PodRun> {
    let (plan, steps) = (work.plan()?, work.steps().collect::<Vec<_>>());
    let missing = || Error::terminal(format!("the target has no pod {pod}"));
    let object =
        cx.pod(pod).or((plan.scope == Scope::Target).then(Pod::default)).ok_or_else(missing)?;
    let mut run = PodRun {
        state: PodState::Pending,
        error: None,
        message: None,
        cleanup_error: None,
        steps: Vec::new(),
        pod: pod.to_owned(),
        values: cx.values.all(),
    };
    let attempt = |run: &PodRun, room| Attempt {
        scope: plan.scope,
        target: Some(cx.attempt_target()),
        values: CallValues::new(run.values.clone(), Some(pod), room),
        ..Attempt::standalone(cx.client(), &run.steps.len().to_string(), &object, CALL_TIMEOUT)
    };
    let start = async |run: &mut PodRun, index: usize, work_end| {
        run.steps.push(step_name(&plan, index));
        let Some(step) = steps.get(index).filter(|step| step.impact < Impact::Restarts) else {
            return Ok(None);
        };
        let attempt = Attempt { work_end, ..attempt(run, Room::Declared(plan.values.clone())) };
        let result = run_to_end(&*step.executor, &object, &attempt, CALL_TIMEOUT, &mut None).await;
        run.values = attempt.values.all();
        attempt.values.close().1.map_or(result, Err)
    };

    let (mut index, mut rewinds, mut reached) = (0, 0, 0);
    let ending = loop {
        let Some(step) = steps.get(index).filter(|_| index < plan.work_steps()) else {
            break Ending::Succeeded;
        };
        let result =
            match step.guards.own_objection(&object, &attempt(&run, Room::ReadOnly)).await? {
                Some(Verdict::Skip(why)) => Ok(Some(why)),
                Some(Verdict::StartOver(why)) if rewinds == limits::REWINDS => {
                    Err(Error::terminal(why))
                }
                Some(Verdict::StartOver(_)) if index > 0 => {
                    (index, rewinds) = (0, rewinds + 1);
                    continue;
                }
                Some(Verdict::Guarded(why) | Verdict::StartOver(why)) => {
                    return Ok(PodRun { message: Some(why), ..run });
                }
                _ => {
                    reached = reached.max(index);
                    start(&mut run, index, None).await
                }
            };
        match result {
            Ok(None) => index += 1,
            Ok(why) => {
                run.message = why;
                break Ending::Skipped;
            }
            Err(error) => {
                run.error = Some(error);
                break Ending::Failed;
            }
        }
    };
    run.state = view::pod_state(Some(ending));

    let note = run.error.as_ref().map(Error::to_string).or(run.message.clone());
    let end =
        WorkEnd { at: Timestamp::now(), ending: Some(ending), note, step: index, attempts: 1 };
    let mut next = plan.next_cleanup(0, end.ending, reached).filter(|_| !run.steps.is_empty());
    while let Some(index) = next.filter(|_| run.cleanup_error.is_none()) {
        run.cleanup_error = start(&mut run, index, Some(end.clone())).await.err();
        next = plan.next_cleanup(index, end.ending, reached);
    }
    Ok(run)
}

fn step_name(plan: &JobPlan, index: usize) -> String {
    plan.step_name(index).map_or_else(|| plan.default_step_name(index), str::to_owned)
}

/// Asks the choosers of `work` about the pods of the context, of which those named are in flight
/// and all others pending.
pub async fn rank<T: Task>(work: &Work, cx: &Context<T>, in_flight: &[&str]) -> Result<Candidates> {
    let mut names: Vec<&str> = cx.snapshot.members().map(|pod| pod.name()).collect();
    names.retain(|name| !in_flight.contains(name));
    names.sort_by(|a, b| order::natural(a, b));
    let pod = |name: &&str| cx.snapshot.pod(name);
    work.rank(Candidates::new(
        names.iter().map(pod).enumerate(),
        in_flight.iter().map(pod).collect(),
    ))
    .await
}
