//! A CassandraTask in the engine's terms.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks::spec::{Concurrency, Timeouts};
use kube_tasks::status::Inherited;
use kube_tasks::{Phase, Policy, Recalled, TargetRef, Task, TaskJob};

use crate::crd::{CassandraDatacenter, CassandraTask, CassandraTaskStatus, Job, given};
use crate::takeover::{self, STATUS_LABEL};

impl Task for CassandraTask {
    type Target = CassandraDatacenter;
    type Status = CassandraTaskStatus;

    fn target(&self) -> TargetRef {
        let datacenter = self.spec.datacenter.clone().unwrap_or_default();
        TargetRef::named(datacenter.name.unwrap_or_default())
            .in_namespace(datacenter.namespace.unwrap_or_default())
    }

    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.jobs.iter().flatten().map(crate::commands::task_job).collect()
    }

    fn policy(&self) -> Policy {
        let spec = &self.spec;
        let retried = given(&spec.restart_policy).is_none_or(|policy| policy == "OnFailure");
        let retries = if retried { spec.retries.unwrap_or(1) } else { 0 };
        let ttl = spec.ttl_seconds_after_finished.unwrap_or(86_400);
        let mut policy = Policy::default();
        policy.not_before = spec.scheduled_time.clone();
        policy.concurrency_policy =
            (given(&spec.concurrency_policy) == Some("Allow")).then_some(Concurrency::Allow);
        policy.max_in_flight =
            spec.max_concurrent_pods.filter(|&pods| pods != 0).map(IntOrString::Int);
        policy.retries = Some(retries.try_into().unwrap_or(0));
        policy.stop_after_failures = Some(0);
        policy.owned_by_target = Some(true);
        policy.ttl_after_finished = (ttl > 0).then(|| format!("{ttl}s"));
        // A node that is drained or down is awaited as long as a pod that is not Ready. The same
        // timeout covers the waits of these three commands, which can rightly take hours.
        let is_patient = |job: &Job| matches!(&*job.command, "restart" | "replacenode" | "refresh");
        if !spec.jobs.iter().flatten().any(is_patient) {
            policy = policy.timeouts(Timeouts::default().gate(Duration::from_mins(10)));
        }
        policy
    }

    fn decorate(&mut self, datacenter: Option<&CassandraDatacenter>, phase: Phase) {
        if phase == Phase::Pending {
            return;
        }
        let state = if phase.is_final() { "completed" } else { "active" };
        self.labels_mut().insert(STATUS_LABEL.into(), state.into());
        let Some(datacenter) = datacenter else { return };
        self.labels_mut().extend(datacenter.member_labels());
        self.annotations_mut().extend(datacenter.spec.additional_annotations.clone());
        for owner in self.metadata.owner_references.iter_mut().flatten() {
            if datacenter.metadata.uid.as_ref() == Some(&owner.uid) {
                owner.block_owner_deletion = Some(true);
            }
        }
        self.spec.restart_policy.get_or_insert_with(|| "OnFailure".into());
        self.spec.concurrency_policy.get_or_insert_with(|| "Forbid".into());
    }

    fn recall(metadata: &ObjectMeta, from_status: Recalled) -> Recalled {
        takeover::recall(metadata, from_status).unwrap_or(from_status)
    }

    fn inherit(&self, pod: &Pod) -> Option<Inherited> {
        takeover::inherit(self, pod)
    }
}
