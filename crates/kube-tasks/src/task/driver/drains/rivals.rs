//! Finds the budgets of others that have an owner's pods.

use std::sync::Arc;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube_tasks_core::drain::Remark;

use super::budgets;
use crate::task::packed_pod::PackedPod;

pub(super) fn first_covered(
    budget: &PodDisruptionBudget,
    pods: &[Arc<PackedPod>],
) -> Option<String> {
    let pods = Vec::from_iter(pods.iter().map(AsRef::as_ref).filter(|pod| !pod.ended));
    budgets::covered(budget, &pods).map(ResourceExt::name_any)
}

/// Kubernetes evicts no pod that has two budgets. Of two owners that hold the same pods, the one whose
/// budget has the first name keeps them.
pub(super) fn rival(
    own: &[Arc<PodDisruptionBudget>],
    foreign: &[Arc<PodDisruptionBudget>],
    pods: &[Arc<PackedPod>],
) -> Option<Remark> {
    let first = own.iter().map(|budget| budget.name_any()).min();
    let gives_way = |it: &PodDisruptionBudget| {
        budgets::is_for_drains(it) && first.as_ref().is_some_and(|first| *first < it.name_any())
    };
    foreign.iter().filter(|budget| !gives_way(budget)).find_map(|budget| {
        let (name, pod) = (budget.name_any(), first_covered(budget, pods)?);
        let why = format!(
            "PodDisruptionBudget {name} has pod {pod}, and a pod can have only one; \
             until it is removed, a drain may evict a pod before its hand-over"
        );
        Some(Remark::new("OtherBudget", &why))
    })
}
