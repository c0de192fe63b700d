//! The default status of tasks and schedules whose status is a type of the author's own.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON,
};
use kube_tasks_core::well_known::unobserved_status;

/// Gives the default to each status whose schema takes it, and to no other, because the API server
/// would refuse the CRD. A default of the author's own stays.
pub(super) fn set(crd: &mut CustomResourceDefinition) {
    let statuses = crd.spec.versions.iter_mut().filter_map(|version| {
        version.schema.as_mut()?.open_api_v3_schema.as_mut()?.properties.as_mut()?.get_mut("status")
    });
    for status in statuses {
        let generation = status.properties.as_ref().and_then(|all| all.get("observedGeneration"));
        let takes_it = generation.is_some_and(|it| it.minimum.is_none())
            && status.required.iter().flatten().all(|name| name == "observedGeneration");
        let own = status.default.take().filter(|default| default.0 != unobserved_status());
        status.default = own.or(takes_it.then(|| JSON(unobserved_status())));
    }
}

#[test]
fn only_a_status_that_takes_the_default_gets_it() {
    use serde_json::{Value, json};
    let (ours, fields) = (unobserved_status(), json!({"observedGeneration": {"type": "integer"}}));
    for (status, default) in [
        (json!({"properties": fields}), &ours),
        (json!({"properties": fields, "default": {"a": 1}}), &json!({"a": 1})),
        (json!({"properties": fields, "required": ["a"], "default": ours}), &Value::Null),
        (json!({"properties": {"observedGeneration": {"minimum": 0}}}), &Value::Null),
        (json!({"properties": {"phase": {}}}), &Value::Null),
    ] {
        let version = json!({"schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
        let mut crd = serde_json::from_value(json!({"spec": {"versions": [version]}})).unwrap();
        set(&mut crd);
        let schema = &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert_eq!(&schema["properties"]["status"]["default"], default, "{status}");
    }
}
