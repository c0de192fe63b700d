//! The objects that cass-operator's datacenter controller and its user would make.

use serde_json::{Value, json};

use super::Layout;

/// The CassandraDatacenter.
pub fn datacenter(layout: &Layout) -> Value {
    let mut spec = json!({
        "clusterName": layout.cluster,
        "serverType": "cassandra",
        "serverVersion": "4.0.1",
        "size": layout.racks.iter().map(|rack| rack.1).sum::<usize>(),
        "storageConfig": {},
        "racks": layout.racks.iter().map(|rack| json!({"name": rack.0})).collect::<Value>(),
    });
    for (field, value) in layout.spec.as_object().into_iter().flatten() {
        spec[field] = value.clone();
    }
    json!({
        "apiVersion": "cassandra.datastax.com/v1beta1",
        "kind": "CassandraDatacenter",
        "metadata": {"name": layout.name},
        "spec": spec,
    })
}

/// The name of a rack's StatefulSet.
pub fn set_name(layout: &Layout, rack: &str) -> String {
    format!("{}-{}-{rack}-sts", layout.cluster, layout.name).to_lowercase()
}

/// A rack's StatefulSet, whose nodes listen on `port`.
pub fn stateful_set(layout: &Layout, rack: &str, replicas: usize, port: u16) -> Value {
    let labels = json!({
        "cassandra.datastax.com/cluster": layout.cluster,
        "cassandra.datastax.com/datacenter": layout.name,
        "cassandra.datastax.com/rack": rack,
    });
    let claim = |name| {
        json!({
            "metadata": {"name": name},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        })
    };
    let ports = json!([{"name": "mgmt-api-http", "containerPort": port}]);
    json!({
        "metadata": {"name": set_name(layout, rack), "labels": labels},
        "spec": {
            "replicas": replicas,
            "serviceName": "all-pods",
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [
                    {"name": "server-system-logger", "image": "logger"},
                    {"name": "cassandra", "image": "cassandra", "ports": layout.named_port.then_some(ports)},
                ]},
            },
            "volumeClaimTemplates": layout.volumes.iter().map(claim).collect::<Value>(),
        },
    })
}

/// A CRD that takes any object, for when upstream's is not at hand.
pub fn schemaless_crd(group: &str, version: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": anything},
            }],
        },
    })
}
