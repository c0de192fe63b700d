//! Which node takes a pod.

use k8s_openapi::api::core::v1::{Node, Pod, Taint, Toleration};
use kube::Api;

const CORDON: &str = "node.kubernetes.io/unschedulable";

/// The node that the pod's affinity names, or else the first of `names` whose taints it tolerates.
pub(super) async fn choose(
    nodes: &Api<Node>,
    names: Vec<String>,
    pod: &Pod,
) -> kube::Result<Option<String>> {
    if let Some(name) = named_node(pod).filter(|name| names.contains(name)) {
        return Ok(Some(name.clone()));
    }
    let tolerations = pod.spec.as_ref().and_then(|spec| spec.tolerations.as_deref());
    for name in names {
        let Some(node) = nodes.get_opt(&name).await? else { continue };
        let spec = node.spec.unwrap_or_default();
        let mut taints = spec.taints.unwrap_or_default();
        if spec.unschedulable == Some(true) {
            taints.push(Taint {
                key: CORDON.into(),
                effect: "NoSchedule".into(),
                ..Taint::default()
            });
        }
        if admits(&taints, tolerations.unwrap_or_default()) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// Whether a node with these taints takes a new pod with these tolerations.
pub(crate) fn admits(taints: &[Taint], tolerations: &[Toleration]) -> bool {
    let mut barriers = taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    barriers.all(|taint| tolerations.iter().any(|toleration| tolerates(toleration, taint)))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |field: &Option<String>, value: &str| {
        field.as_deref().is_none_or(|field| field.is_empty() || field == value)
    };
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (toleration.operator.as_deref() == Some("Exists") || toleration.value == taint.value)
}

/// As the DaemonSet controller writes it.
fn named_node(pod: &Pod) -> Option<&String> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    let fields = required.node_selector_terms.first()?.match_fields.as_ref()?;
    let name = fields.iter().find(|it| it.key == "metadata.name" && it.operator == "In")?;
    name.values.as_ref()?.first()
}
