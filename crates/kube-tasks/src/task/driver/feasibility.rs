//! Finds the steps that are certain to fail, before the task's first effect.

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use kube_tasks_core::ledger::{JobPlan, Member};
use kube_tasks_core::planner::Refusal;
use kube_tasks_core::planner::draft::{Draft, Feasible};

use crate::error::ErrorKind;
use crate::runtime::timeout;
use crate::{Context, Task, Work};

const AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);

fn name(job: &JobPlan, step: usize) -> String {
    job.step_name(step).map_or_else(|| job.default_step_name(step), Into::into)
}

/// Has each executor look at the pods that exist, so that no step is found impossible after a drain.
pub(super) fn validate<T: Task>(
    cx: &Context<T>,
    draft: &Draft<'_>,
    (job, work): (&JobPlan, &Work),
    members: &[&Member],
) -> Result<(), Refusal> {
    let steps =
        work.steps().enumerate().map(|(index, step)| (index, step, draft.feasible(job, index)));
    let mut open: Vec<_> = steps.filter(|(.., need)| *need != Feasible::OnNone).collect();
    let pods = members.iter().filter_map(|pod| cx.snapshot.member(&pod.name));
    let mut unproven = Vec::new();
    for pod in pods.filter(|it| it.metadata.uid.is_some()) {
        if open.is_empty() {
            break;
        }
        let (pod, mut next) = (pod.unpack(), Vec::new());
        unproven.clear();
        for (index, step, need) in open {
            let checked = step.executor.validate(&pod);
            let checked =
                checked.map_err(|error| Refusal::of_cluster(error).context(name(job, index)));
            match (checked, need) {
                (Err(refusal), Feasible::OnAll) => return Err(refusal),
                (Err(refusal), _) => unproven.push(refusal),
                (Ok(()), Feasible::OnAll) => {}
                (Ok(()), _) => continue,
            }
            next.push((index, step, need));
        }
        open = next;
    }
    unproven.into_iter().next().map_or(Ok(()), Err)
}

/// Has each executor ask the pods that are Ready. Only a terminal error is an answer.
pub(super) async fn check<T: Task>(
    cx: &Context<T>,
    draft: &Draft<'_>,
    (job, work): (&JobPlan, &Work),
    members: &[&Member],
) -> Result<(), Refusal> {
    let pods = members.iter().map(|pod| cx.snapshot.pod(&pod.name));
    let pods = Vec::from_iter(pods.filter(|pod| pod.health.ready_since.is_some()));
    for (index, step) in Vec::from_iter(work.steps().enumerate()) {
        let (need, mut refusal) = (draft.reach(job, index), None);
        let asked = if need == Feasible::OnNone { &[] } else { &pods[..] };
        let checks = (0..asked.len()).map(|at| {
            let pod = &asked[at];
            async move {
                let checked =
                    timeout::within(TIMEOUT, step.executor.check(&pod.unpack(), &cx.client)).await;
                let error = checked.err().filter(|error| error.kind == ErrorKind::Terminal)?;
                let place = format!("{} on {}", name(job, index), pod.name());
                Some(Refusal::of_cluster(error).context(place))
            }
            .boxed()
        });
        let mut checks = stream::iter(checks).buffered(AT_ONCE).boxed();
        while let Some(answer) = checks.next().await {
            refusal = answer;
            if refusal.is_some() == (need == Feasible::OnAll) {
                break;
            }
        }
        refusal.map_or(Ok(()), Err)?;
    }
    Ok(())
}
