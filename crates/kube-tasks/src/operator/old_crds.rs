//! Warns of a CRD in the cluster that is older than the operator's own.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::manifests::Installation;
use crate::runtime::timeout;
use crate::{Error, Result};

/// The API server publishes a schema some time after it serves the resource, so the comparison is
/// tried again after each of these many seconds.
const DELAYS: [u64; 7] = [1, 1, 2, 5, 15, 60, 240];

/// The paths of the fields that only one of two CRDs has.
#[derive(Default)]
struct Difference {
    only_ours: Vec<String>,
    only_served: Vec<String>,
}

pub(super) async fn warn(client: Client, operator: &str, installation: Installation) {
    let (crds, foreign) = (installation.printed_crds(), &installation.foreign_crds);
    join_all(crds.iter().map(|crd| warn_of(&client, operator, crd, foreign))).await;
}

async fn warn_of(
    client: &Client,
    operator: &str,
    crd: &CustomResourceDefinition,
    foreign: &[String],
) {
    let (name, mut delays) = (crd.name_any(), DELAYS.into_iter());
    let Difference { only_ours, only_served } = loop {
        match (difference(client, crd).await, delays.next()) {
            (Ok(difference), _) => break difference,
            (Err(_), Some(delay)) => tokio::time::sleep(Duration::from_secs(delay)).await,
            (Err(error), None) => {
                return tracing::info!("cannot tell whether the CRD {name} is old: {error}");
            }
        }
    };
    if only_ours.is_empty() {
        return;
    }
    let loss = format!("the API server drops or refuses {}", only_ours.join(", "));
    if foreign.contains(&name) || !only_served.is_empty() {
        tracing::warn!(
            "the CRD {name} is not this operator's own, and {loss}; do not replace it with what \
             `{operator} crds` prints, which could erase fields of its resources"
        );
    } else {
        tracing::warn!(
            "the CRD {name} is older than this operator, so {loss}; apply what `{operator} crds` prints"
        );
    }
}

/// Reads the OpenAPI document and not the CRD, because every account may.
async fn difference(client: &Client, crd: &CustomResourceDefinition) -> Result<Difference> {
    let (group, mut fields) = (&crd.spec.group, Difference::default());
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let request = http::Request::get(format!("/openapi/v3/apis/{group}/{}", version.name));
        let document: Value = timeout::api(client.request(request.body(Vec::new())?)).await?;
        let kind = json!([{"group": group, "version": version.name, "kind": crd.spec.names.kind}]);
        let schemas = document["components"]["schemas"].as_object();
        let mut schemas = schemas.into_iter().flat_map(|all| all.values());
        let served = schemas.find(|it| it["x-kubernetes-group-version-kind"] == kind);
        let served = served.ok_or_else(|| Error::no_effect("its schema is not published"))?;
        let ours = &json!(version.schema)["openAPIV3Schema"];
        compare(ours, served, "", &mut fields.only_ours);
        compare(served, ours, "", &mut fields.only_served);
    }
    // The API server adds these to what it publishes.
    let is_added =
        |path: &str| matches!(path.rsplit('.').next(), Some("apiVersion" | "kind" | "metadata"));
    fields.only_served.retain(|path| !is_added(path));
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
