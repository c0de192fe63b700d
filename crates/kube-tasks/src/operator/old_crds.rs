//! Warns of a CRD in the cluster that is older than the operator's own.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use crate::Result;
use crate::runtime::timeout;

pub(super) async fn warn(client: Client, operator: &str, crds: Vec<CustomResourceDefinition>) {
    for crd in crds {
        let name = crd.name_any();
        match lacking(&client, &crd).await {
            Ok(fields) if fields.is_empty() => {}
            Ok(fields) => tracing::warn!(
                "the CRD {name} is older than this operator, so the API server drops or refuses \
                 {}; apply what `{operator} crds` prints",
                fields.join(", ")
            ),
            // A CRD that is missing shows in the health of its watch.
            Err(error) => tracing::debug!("cannot compare the CRD {name}: {error}"),
        }
    }
}

/// Reads the OpenAPI document and not the CRD, because every account may.
async fn lacking(client: &Client, crd: &CustomResourceDefinition) -> Result<Vec<String>> {
    let (group, mut fields) = (&crd.spec.group, Vec::new());
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let request = http::Request::get(format!("/openapi/v3/apis/{group}/{}", version.name));
        let document: Value = timeout::api(client.request(request.body(Vec::new())?)).await?;
        let kind = json!([{"group": group, "version": version.name, "kind": crd.spec.names.kind}]);
        let schemas = document["components"]["schemas"].as_object();
        let mut schemas = schemas.into_iter().flat_map(|all| all.values());
        if let Some(served) = schemas.find(|it| it["x-kubernetes-group-version-kind"] == kind) {
            compare(&json!(version.schema)["openAPIV3Schema"], served, "", &mut fields);
        }
    }
    Ok(fields)
}

/// Adds the paths of the fields that `ours` has and `served` would prune.
fn compare(ours: &Value, served: &Value, path: &str, lacking: &mut Vec<String>) {
    let is_open = served["x-kubernetes-preserve-unknown-fields"] == true
        || ["additionalProperties", "allOf", "$ref"].iter().any(|key| !served[key].is_null());
    for (name, field) in ours["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        match served["properties"].get(name) {
            Some(served) => compare(field, served, &path, lacking),
            None if is_open => {}
            None => lacking.push(path),
        }
    }
    for key in ["items", "additionalProperties"] {
        if let Some((ours, served)) = ours.get(key).zip(served.get(key)) {
            compare(ours, served, &format!("{path}[]"), lacking);
        }
    }
}

#[test]
fn only_fields_that_would_be_pruned_are_lacking() {
    let object = |fields: Value| json!({ "properties": fields });
    let both = object(json!({"old": {}, "new": object(json!({"inner": {}}))}));
    let ours = object(json!({"jobs": {"items": both}, "args": both}));
    let served = object(json!({
        "jobs": {"items": object(json!({"old": {}, "theirs": {}}))},
        "args": {"x-kubernetes-preserve-unknown-fields": true},
    }));
    let mut lacking = Vec::new();
    compare(&ours, &served, "", &mut lacking);
    assert_eq!(lacking, ["jobs[].new"]);
}
