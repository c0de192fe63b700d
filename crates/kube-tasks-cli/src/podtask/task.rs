//! Translates a PodTask for the engine.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube_tasks::{Policy, TargetRef, Task, TaskJob, TaskStatus};

use super::command::Args;
use super::crd::{PodJob, PodTask};
use super::workload::Workload;

/// One command serves under all of these names, so that a job is called after its kind.
pub const COMMANDS: [&str; 5] = ["exec", "http", "restart", "job", "steps"];

impl Task for PodTask {
    type Target = Workload;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        let target = &self.spec.target;
        TargetRef::named(&target.name).of_kind(format!("{:?}", target.kind))
    }

    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.jobs.iter().map(|job| self.translate(job.clone())).collect()
    }

    fn policy(&self) -> Policy {
        // A task that is collected with its target would run again when GitOps applies it anew.
        let mut policy = self.spec.policy.clone();
        policy.owned_by_target.get_or_insert(false);
        policy
    }
}

impl PodTask {
    fn translate(&self, job: PodJob) -> TaskJob {
        let PodJob { name, mut pods, steps, finally, approval, repair, mut step } = job;
        let disruptive = step.disruptive.take();
        let given =
            [step.exec.is_some(), step.http.is_some(), step.restart.is_some(), step.job.is_some()];
        let kind = COMMANDS.into_iter().zip(given).find(|(_, given)| *given);
        if let Some(narrowing) = &self.spec.target.selector {
            narrow(
                pods.get_or_insert_default().selector.get_or_insert_default(),
                narrowing.clone(),
            );
        }
        let steps = steps.unwrap_or_else(|| vec![step]);
        let args = Args { steps, finally, disruptive, repair, gate: self.spec.gate.clone() };
        let mut spec = TaskJob::new(kind.map_or("steps", |(kind, _)| kind)).with_args(&args);
        (spec.name, spec.pods, spec.approval) = (name, pods, approval);
        spec
    }
}

/// Both may ask for the same label, so the labels of `by` become expressions.
fn narrow(selector: &mut LabelSelector, by: LabelSelector) {
    let labels = by.match_labels.into_iter().flatten().map(|(key, value)| {
        LabelSelectorRequirement { key, operator: "In".to_owned(), values: Some(vec![value]) }
    });
    let expressions = selector.match_expressions.get_or_insert_default();
    expressions.extend(labels.chain(by.match_expressions.into_iter().flatten()));
}
