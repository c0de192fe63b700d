//! Warns of a CRD in the cluster that is older than the operator's own.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use crate::runtime::timeout;
use crate::{Error, Result};

/// The API server publishes a schema some time after it serves the resource, so the comparison is
/// tried again after each of these many seconds.
const DELAYS: [u64; 7] = [1, 1, 2, 5, 15, 60, 240];

pub(super) async fn warn(client: Client, operator: &str, crds: Vec<CustomResourceDefinition>) {
    join_all(crds.iter().map(|crd| warn_of(&client, operator, crd))).await;
}

async fn warn_of(client: &Client, operator: &str, crd: &CustomResourceDefinition) {
    let (name, mut delays) = (crd.name_any(), DELAYS.into_iter());
    let fields = loop {
        match (lacking(client, crd).await, delays.next()) {
            (Ok(fields), _) => break fields,
            (Err(_), Some(delay)) => tokio::time::sleep(Duration::from_secs(delay)).await,
            (Err(error), None) => {
                return tracing::info!("cannot tell whether the CRD {name} is old: {error}");
            }
        }
    };
    if !fields.is_empty() {
        tracing::warn!(
            "the CRD {name} is older than this operator, so the API server drops or refuses {}; \
             apply what `{operator} crds` prints",
            fields.join(", ")
        );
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
        let served = schemas.find(|it| it["x-kubernetes-group-version-kind"] == kind);
        let served = served.ok_or_else(|| Error::retryable("its schema is not published"))?;
        compare(&json!(version.schema)["openAPIV3Schema"], served, "", &mut fields);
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
