//! The arguments of `run` and `plan`, and the PodTask that they stand for.

use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::DynamicObject;
use kube_tasks::spec::PodFilter;
use kube_tasks_core::selector;
use serde_json::{Value, json};

use super::policy_flags::PolicyFlags;
use super::target::{Kind, Target};
use super::work_flags::WorkFlags;
use crate::kubectl::cluster::kinds;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Result, fail};
use crate::podtask::crd::{PodTaskSpec, WorkloadRef};

const BY_LABELS: WorkloadRef = WorkloadRef { kind: None, name: None, selector: None };

#[derive(Args)]
pub struct RunArgs {
    /// sts/NAME, ds/NAME, deploy/NAME, svc/NAME or pod/NAME; leave it out to go by -l alone
    #[arg(value_parser = Target::parse, required_unless_present = "selector")]
    pub target: Option<Target>,
    /// The task's name [default: a new one]
    #[arg(long)]
    name: Option<String>,

    /// Only pods with these labels
    #[arg(short = 'l', long, value_parser = selector::parse, help_heading = "Pods")]
    pub selector: Option<LabelSelector>,
    /// Only these pods, in this order
    #[arg(long, value_delimiter = ',', value_name = "POD,...", help_heading = "Pods")]
    pods: Option<Vec<String>>,
    /// Only these zones
    #[arg(long, value_delimiter = ',', value_name = "ZONE,...", help_heading = "Pods")]
    zones: Option<Vec<String>>,
    /// Pods with these labels go last, by their labels at that time
    #[arg(long, value_name = "SELECTOR", value_parser = selector::parse, help_heading = "Pods")]
    last: Option<LabelSelector>,
    /// Wait for `kubectl task approve`: at the start, or with canaries before the rest of the pods
    #[arg(long, help_heading = "Pods")]
    approval: bool,

    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl RunArgs {
    /// The target, unless only the cluster can say what it stands for.
    pub fn offline_target(&self) -> Option<WorkloadRef> {
        self.target.as_ref().map_or(Some(BY_LABELS), Target::as_workload)
    }

    pub async fn live_target(&self, session: &Session) -> Result<WorkloadRef> {
        match &self.target {
            Some(target) => target.resolve(session).await,
            None => Ok(BY_LABELS),
        }
    }

    pub fn task(&self, target: WorkloadRef) -> Result<DynamicObject> {
        self.aim(self.work.job()?, target)
    }

    /// Standard input can be read only once, so all share one job.
    pub fn tasks(&self, targets: impl Iterator<Item = WorkloadRef>) -> Result<Vec<DynamicObject>> {
        let job = self.work.job()?;
        targets.map(|target| self.aim(job.clone(), target)).collect()
    }

    fn aim(
        &self,
        (kind, mut job): (&str, Value),
        mut target: WorkloadRef,
    ) -> Result<DynamicObject> {
        let mut pods = PodFilter::default();
        pods.names = self.pods.clone();
        pods.zones = self.zones.clone();
        pods.last = self.last.clone();
        if let Some(pod) = self.target.as_ref().filter(|target| target.kind == Kind::Pod)
            && pods.names.replace(vec![pod.name.clone()]).is_some()
        {
            return fail("pod/NAME cannot be used with --pods");
        }
        // A Service's own selector says which pods share the budget.
        let place =
            if target.selector.is_some() { &mut pods.selector } else { &mut target.selector };
        place.clone_from(&self.selector);

        let mut policy = self.policy.policy()?;
        for (field, value) in json!(pods).as_object().into_iter().flatten() {
            job["pods"][field] = value.clone();
        }
        match &mut policy.canary {
            Some(canary) if self.approval => *canary = canary.clone().approval(true),
            Some(_) => {}
            None => job["approval"] = json!(self.approval.then_some(true)),
        }
        let spec = serde_json::from_value(
            json!({"target": target, "jobs": [job], "gate": self.work.gate()}),
        )?;
        let spec = PodTaskSpec { policy, ..spec };

        let mut task = DynamicObject::new("", &kinds::pod_task()).data(json!({"spec": spec}));
        let stem = self.target.as_ref().map_or("pods", |target| &target.name);
        task.metadata.name.clone_from(&self.name);
        task.metadata.generate_name = self.name.is_none().then(|| format!("{stem}-{kind}-"));
        Ok(task)
    }
}
