//! Translates a PodTask for the engine.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_tasks::{Policy, TargetRef, Task, TaskJob, TaskStatus};
use kube_tasks_core::selector;

use super::command::Args;
use super::crd::{JobPods, PodJob, PodTask, WorkloadRef};
use super::workload::Workload;

/// One command serves under all of these names, so that a job is called after its kind.
pub const COMMANDS: [&str; 5] = ["exec", "http", "restart", "job", "steps"];

impl Task for PodTask {
    type Target = Workload;
    type Status = TaskStatus;

    // The ledgers of earlier releases must go on matching what `translate` makes.
    const IMMUTABLE_WORK: bool = true;

    fn target(&self) -> TargetRef {
        match &self.spec.target {
            WorkloadRef { kind: Some(kind), name, .. } => {
                TargetRef::named(name.as_deref().unwrap_or_default()).of_kind(format!("{kind:?}"))
            }
            WorkloadRef { selector, .. } => {
                TargetRef::selecting(&breadth(selector.clone().unwrap_or_default()))
            }
        }
    }

    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.jobs.iter().map(|job| self.translate(job.clone())).collect()
    }

    fn policy(&self) -> Policy {
        self.spec.policy.clone()
    }
}

impl PodTask {
    fn translate(&self, job: PodJob) -> TaskJob {
        let PodJob {
            name,
            pods,
            steps,
            finally,
            approval,
            repair,
            ignore_disruption_budgets,
            read_only,
            mut step,
        } = job;
        let JobPods { last_if, only_if, one, .. } = pods.clone().unwrap_or_default();
        let mut pods = pods.map(|pods| pods.filter);
        let disruptive = step.disruptive.take();
        let given =
            [step.exec.is_some(), step.http.is_some(), step.restart.is_some(), step.job.is_some()];
        let kind = COMMANDS.into_iter().zip(given).find(|(_, given)| *given);
        // Without a workload, the terms that include are the target itself.
        let narrows = |labels: &LabelSelector| {
            self.spec.target.kind.is_some()
                || !selector::requirements(labels.clone()).all(|it| selector::includes(&it))
        };
        if let Some(narrowing) = self.spec.target.selector.clone().filter(narrows) {
            let own = pods.get_or_insert_default().selector.get_or_insert_default();
            // Both may ask for the same label, so these become expressions.
            own.match_expressions.get_or_insert_default().extend(selector::requirements(narrowing));
        }
        pods.iter_mut().for_each(|pods| pods.in_given_order = true);
        let steps = steps.unwrap_or_else(|| vec![step]);
        let args = Args {
            steps,
            finally,
            disruptive,
            repair,
            ignore_disruption_budgets,
            gate: self.spec.gate.clone(),
            last_if,
            only_if,
            one,
            read_only,
        };
        let mut spec = TaskJob::new(kind.map_or("steps", |(kind, _)| kind)).with_args(&args);
        (spec.name, spec.pods, spec.approval) = (name, pods, approval);
        spec
    }
}

/// The pods that share a budget. With `app=db,role!=primary` the primary is still one of them.
fn breadth(labels: LabelSelector) -> LabelSelector {
    let all = selector::requirements(labels.clone());
    let positive: Vec<_> = all.filter(selector::includes).collect();
    if positive.is_empty() { labels } else { selector::of(positive) }
}
