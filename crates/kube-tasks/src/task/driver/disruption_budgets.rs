//! What PodDisruptionBudgets would say to an eviction now, for a dry run.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use kube_tasks_core::format;

use crate::Result;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;

/// Why the eviction of some of `pods` would be refused.
pub(super) async fn refusals(
    api: Api<PodDisruptionBudget>,
    pods: &[&PackedPod],
) -> Result<Vec<String>> {
    let budgets = timeout::api(api.list(&Default::default())).await?.items;
    let selector = |budget: &PodDisruptionBudget| {
        Selector::try_from(budget.spec.as_ref()?.selector.clone()?).ok()
    };
    let budgets: Vec<_> = budgets.iter().filter_map(|it| Some((it, selector(it)?))).collect();
    let mut refusals = Vec::new();
    for pod in pods {
        let covering = budgets.iter().filter(|(_, selector)| selector.matches(pod.labels()));
        let covering: Vec<_> = covering.map(|&(budget, _)| budget).collect();
        let names = format::list(covering.iter().map(|budget| budget.name_any()));
        let refusal = match covering[..] {
            [] => continue,
            // Whether a pod that is down may go depends on more than this number.
            [_] if pod.ready_since.is_none() => continue,
            [only] if allowed(only) > 0 => continue,
            [_] => format!("PodDisruptionBudget {names} allows no eviction"),
            _ => format!("no pod can be evicted that has several PodDisruptionBudgets: {names}"),
        };
        if !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }
    Ok(refusals)
}

fn allowed(budget: &PodDisruptionBudget) -> i32 {
    // The field is optional in some versions of the API.
    #[allow(clippy::useless_conversion, reason = "only later Kubernetes APIs make it optional")]
    let allowed: Option<Option<i32>> = budget.status.as_ref().map(|s| s.disruptions_allowed.into());
    allowed.flatten().unwrap_or(0)
}
