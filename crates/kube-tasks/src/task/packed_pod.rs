//! A pod as the cache keeps it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::task::target::ready_since;

/// A parsed pod takes several times the room of its JSON, so spec and status stay JSON until a
/// handler wants them.
#[derive(Clone, Debug, Default, Resource)]
#[resource(inherit = Pod)]
pub(crate) struct PackedPod {
    pub metadata: ObjectMeta,
    /// `None` unless it is Ready and is not being deleted.
    pub ready_since: Option<Timestamp>,
    pub node: Option<Box<str>>,
    /// Its phase is `Succeeded` or `Failed`.
    pub ended: bool,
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
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let json = serde_json::to_vec(&(&pod.spec, &pod.status)).map_err(D::Error::custom)?;
        Ok(Self {
            ready_since: ready_since(&pod),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).map(Into::into),
            ended: matches!(phase, Some("Succeeded" | "Failed")),
            spec_and_status: json.as_slice().into(),
            metadata: ObjectMeta { managed_fields: None, ..pod.metadata },
        })
    }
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
        assert!(packed.ready_since.is_some() && !packed.ended);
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
