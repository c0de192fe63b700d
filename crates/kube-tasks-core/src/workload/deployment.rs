//! A Deployment has its pods through ReplicaSets, and its strategy says how many may be down.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{Family, Kind, Replacement, WorkloadId, controller_of, count, hundredths};

/// The default of `maxUnavailable` and of `maxSurge`.
const PERCENT: usize = 25;

#[derive(Debug)]
pub(super) struct Deployment {
    replicas: usize,
    /// What its ReplicaSets want together.
    kept: usize,
    rolling: bool,
    replacement: Replacement,
}

/// The link from a pod to its Deployment.
#[derive(Clone, Debug)]
pub struct ReplicaSet {
    pub id: WorkloadId,
    pub controller: Option<WorkloadId>,
    pub replicas: usize,
}

impl ReplicaSet {
    pub fn read(metadata: &ObjectMeta, data: &Value) -> Self {
        Self {
            id: WorkloadId::of_object("ReplicaSet", metadata),
            controller: controller_of(metadata).map(WorkloadId::of_owner),
            replicas: count(&data["spec"]["replicas"]).unwrap_or(1),
        }
    }

    /// Its controller, or else itself.
    pub fn workload(&self) -> &WorkloadId {
        self.controller.as_ref().unwrap_or(&self.id)
    }
}

impl Deployment {
    pub fn read<'a>(
        data: &Value,
        unobserved: bool,
        sets: impl Iterator<Item = &'a ReplicaSet>,
    ) -> Self {
        let (spec, status) = (&data["spec"], &data["status"]);
        let replicas = count(&spec["replicas"]).unwrap_or(1);
        let outdated = count(&status["updatedReplicas"]).unwrap_or(0)
            < count(&status["replicas"]).unwrap_or(0);
        Self {
            replicas,
            kept: sets.map(|set| set.replicas).sum(),
            rolling: spec["paused"] != true && (unobserved || outdated),
            replacement: replacement(&spec["strategy"], replicas),
        }
    }
}

/// As in Kubernetes, the pods that may be down are rounded down, and the surge is rounded up.
fn replacement(strategy: &Value, replicas: usize) -> Replacement {
    if strategy["type"] == "Recreate" {
        return Replacement::Refused(
            "has the strategy Recreate, so old and new pods must not overlap",
        );
    }
    let share = |field: &str| {
        hundredths(&strategy["rollingUpdate"][field], replicas).unwrap_or(PERCENT * replicas)
    };
    match (share("maxUnavailable") / 100, share("maxSurge").div_ceil(100)) {
        (0, 0) => Replacement::OldFirst { at_once: 1 },
        (0, at_once) => Replacement::NewFirst { at_once },
        (at_once, _) => Replacement::OldFirst { at_once },
    }
}

impl Kind for Deployment {
    fn size(&self) -> Option<usize> {
        Some(self.replicas)
    }

    fn kept(&self) -> Option<usize> {
        Some(self.replicas.max(self.kept))
    }

    fn is_rolling(&self, _: Family<'_>) -> bool {
        self.rolling
    }

    fn replacement(&self) -> Replacement {
        self.replacement
    }
}

#[test]
fn the_strategy_is_rounded_as_kubernetes_rounds_it() {
    use Replacement::{NewFirst, OldFirst};
    use serde_json::json;
    let rolling =
        |down, surge| json!({"rollingUpdate": {"maxUnavailable": down, "maxSurge": surge}});
    for (strategy, replicas, expected) in [
        (json!({}), 3, NewFirst { at_once: 1 }),
        (json!({}), 9, OldFirst { at_once: 2 }),
        (rolling(json!(0), json!("30%")), 9, NewFirst { at_once: 3 }),
        (rolling(json!(1), json!(1)), 1, OldFirst { at_once: 1 }),
        (rolling(json!("10%"), json!(0)), 3, OldFirst { at_once: 1 }),
    ] {
        assert_eq!(replacement(&strategy, replicas), expected, "{strategy} of {replicas}");
    }
}
