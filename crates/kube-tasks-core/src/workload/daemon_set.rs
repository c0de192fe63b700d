//! A DaemonSet has one pod for each node that takes it, so a successor is the one on that node.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::successor::{self, Departure, Successor};
use super::{Family, Kind, REVISION, Replacement, count, hundredths};

/// The taints that the controller has every daemon tolerate, after `node.kubernetes.io/`.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

#[derive(Debug)]
pub(super) struct DaemonSet {
    desired: usize,
    /// The pods that stay on a node which was tainted after they came.
    misscheduled: usize,
    rolling: bool,
    surges: bool,
}

impl DaemonSet {
    pub fn read(data: &Value, unobserved: bool) -> Self {
        let strategy = &data["spec"]["updateStrategy"];
        let status = |field: &str| count(&data["status"][field]).unwrap_or(0);
        let rolls = strategy["type"] != "OnDelete";
        let outdated = status("updatedNumberScheduled") < status("currentNumberScheduled");
        Self {
            desired: status("desiredNumberScheduled"),
            misscheduled: status("numberMisscheduled"),
            rolling: rolls && (unobserved || outdated),
            surges: rolls && hundredths(&strategy["rollingUpdate"]["maxSurge"], 1) > Some(0),
        }
    }
}

impl Kind for DaemonSet {
    fn size(&self) -> Option<usize> {
        // A misscheduled pod would otherwise hide one that is missing.
        Some(self.desired + self.misscheduled)
    }

    fn is_rolling(&self, _: Family<'_>) -> bool {
        self.rolling
    }

    fn replacement(&self) -> Replacement {
        if self.surges {
            return Replacement::Refused("has a maxSurge, so each node's new pod must come first");
        }
        Replacement::OldFirst { at_once: usize::MAX }
    }

    fn successor(&self, family: Family<'_>, departure: Departure<'_>, now: Timestamp) -> Successor {
        let Some(node) = &departure.lineage.node else {
            return successor::by_count(family, departure, now);
        };
        match family.members().find(|(_, pod)| pod.node.as_deref() == Some(node)) {
            Some((name, pod)) if pod.is_available(now) => Successor::Replaced(name.to_owned()),
            Some((name, _)) => Successor::Renamed(name.to_owned()),
            None if departure.is_gone && self.size() <= Some(family.members().count()) => {
                Successor::Never(format!("{} no longer wants a pod on {node}", family.workload.id))
            }
            None => Successor::Missing { behind: None },
        }
    }
}

/// Whether a pod has the revision `hash` of its set. A DaemonSet's hash of one template can change
/// with the version of Kubernetes, so there the template's generation serves as well.
pub fn is_current(pod: &ObjectMeta, set: &ObjectMeta, hash: &str) -> bool {
    let label = |key| pod.labels.as_ref()?.get(key).map(String::as_str);
    let annotations = set.annotations.as_ref();
    let generation = annotations.and_then(|it| it.get("deprecated.daemonset.template.generation"));
    label(REVISION) == Some(hash)
        || generation.is_some_and(|it| label("pod-template-generation") == Some(it))
}

/// The one of a node's `taints` that keeps a new pod of the set away. `data` has the set's `spec`.
pub fn repelling_taint<'a>(data: &Value, taints: &'a [Taint]) -> Option<&'a Taint> {
    let pod = &data["spec"]["template"]["spec"];
    let tolerations = Vec::<Toleration>::deserialize(&pod["tolerations"]).unwrap_or_default();
    let on_host = (pod["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    let is_tolerated = |taint: &Taint| {
        let key = taint.key.strip_prefix("node.kubernetes.io/").unwrap_or_default();
        TOLERATED.into_iter().chain(on_host).any(|it| it == (key, &taint.effect))
            || tolerations.iter().any(|toleration| tolerates(toleration, taint))
    };
    taints.iter().find(|taint| taint.effect != "PreferNoSchedule" && !is_tolerated(taint))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let matches = |wanted: &Option<String>, found: &str| ["", found].contains(&&*text(wanted));
    matches(&toleration.effect, &taint.effect)
        && matches(&toleration.key, &taint.key)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

#[test]
fn a_taint_repels_a_daemon_unless_its_template_or_its_controller_tolerates_it() {
    use serde_json::json;
    let cordon = "node.kubernetes.io/unschedulable";
    for (tolerations, key, effect, repels) in [
        (json!(null), "gpu", "NoSchedule", true),
        (json!(null), "gpu", "PreferNoSchedule", false),
        (json!(null), cordon, "NoSchedule", false),
        (json!([{"operator": "Exists"}]), "gpu", "NoSchedule", false),
        (json!([{"key": "gpu", "value": "a"}]), "gpu", "NoSchedule", false),
        (json!([{"key": "gpu", "value": "b"}]), "gpu", "NoSchedule", true),
        (json!([{"operator": "Exists", "effect": "NoExecute"}]), "gpu", "NoSchedule", true),
    ] {
        let set = json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}});
        let taints = json!([{"key": key, "value": "a", "effect": effect}]);
        let taints = Vec::deserialize(taints).unwrap();
        assert_eq!(repelling_taint(&set, &taints).is_some(), repels, "{tolerations}, {key}");
    }
}
