//! A pod as the cache keeps it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ObjectMeta;
use kube_tasks_core::jobs::is_active;
use kube_tasks_core::pods::{Health, Probe, trouble};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::task::target::ready_since;

/// A parsed pod takes several times the room of its JSON, so spec and status stay JSON until a
/// handler wants them.
#[derive(Clone, Debug, Default, Resource)]
#[resource(inherit = Pod)]
pub(crate) struct PackedPod {
    pub metadata: ObjectMeta,
    pub health: Health,
    pub probe: Probe,
    pub termination: Duration,
    pub node: Option<Box<str>>,
    /// The one node that a pod without any is meant for, as a DaemonSet's is.
    pub wanted_node: Option<Box<str>>,
    /// Its phase is `Succeeded` or `Failed`.
    pub ended: bool,
    pub trouble: Option<Box<str>>,
    spec_and_status: Box<[u8]>,
}

impl PackedPod {
    /// Stands in for a pod that does not exist.
    pub fn absent(metadata: ObjectMeta) -> Self {
        Self { metadata, ..Self::default() }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> &str {
        self.metadata.labels.as_ref().and_then(|labels| labels.get(key)).map_or("", String::as_str)
    }

    pub fn unpack(&self) -> Pod {
        // We wrote the bytes ourselves, so only a stand-in's fail to parse.
        let (spec, status) = serde_json::from_slice(&self.spec_and_status).unwrap_or_default();
        Pod { metadata: self.metadata.clone(), spec, status }
    }
}

impl<'de> Deserialize<'de> for PackedPod {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pod = Pod::deserialize(deserializer)?;
        let json = serde_json::to_vec(&(&pod.spec, &pod.status)).map_err(D::Error::custom)?;
        let statuses = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
        let restarts =
            statuses.map(|it| it.restart_count.unsigned_abs()).fold(0, u32::wrapping_add);
        let termination = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        Ok(Self {
            health: Health { ready_since: ready_since(&pod), restarts },
            probe: pod.spec.as_ref().map(Probe::of).unwrap_or_default(),
            termination: Duration::from_secs(termination.unwrap_or(0).unsigned_abs()),
            wanted_node: wanted_node(&pod).map(Into::into),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).map(Into::into),
            ended: !is_active(&pod),
            trouble: trouble(&pod).map(Into::into),
            spec_and_status: json.as_slice().into(),
            metadata: ObjectMeta { managed_fields: None, ..pod.metadata },
        })
    }
}

fn wanted_node(pod: &Pod) -> Option<&str> {
    let affinity = pod.spec.as_ref().filter(|spec| spec.node_name.is_none())?.affinity.as_ref()?;
    let required =
        &affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution;
    let field = required.as_ref()?.node_selector_terms.first()?.match_fields.as_ref()?.first()?;
    Some(field.values.as_ref()?.first()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_loses_only_its_managed_fields() {
        let mut written = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "db-0", "annotations": {"a": "b"}, "managedFields": [{}]},
            "spec": {"containers": [{"name": "db", "resources": {"limits": {"cpu": "1500m"}}}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let packed = PackedPod::deserialize(&written).unwrap();
        assert!(packed.health.ready_since.is_some() && !packed.ended);
        written["metadata"].as_object_mut().unwrap().remove("managedFields");
        assert_eq!(json!(packed.unpack()), written);
    }

    #[test]
    fn a_stand_in_has_no_spec_and_no_status() {
        let metadata = ObjectMeta { name: Some("db-0".into()), ..ObjectMeta::default() };
        let expected = Pod { metadata: metadata.clone(), spec: None, status: None };
        assert_eq!(PackedPod::absent(metadata).unpack(), expected);
    }
}
