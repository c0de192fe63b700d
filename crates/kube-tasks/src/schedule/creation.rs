//! Creates a task whole or not at all. A CRD that is older than the operator would drop fields in
//! silence, and a drain would then run without its cleanup.

use http::header::CONTENT_TYPE;
use kube::Api;
use kube::api::DynamicObject;
use serde_json::Value;

pub(super) async fn create(
    api: &Api<DynamicObject>,
    mut task: Value,
) -> kube::Result<DynamicObject> {
    match post(api, &task).await {
        // A field that the CRD lacks is refused even if it is null, when nothing would be lost.
        Err(kube::Error::Api(status)) if status.code == 400 && drop_nulls(&mut task) => {
            post(api, &task).await
        }
        result => result,
    }
}

/// kube's `PostParams` cannot ask for strict validation.
async fn post(api: &Api<DynamicObject>, task: &Value) -> kube::Result<DynamicObject> {
    let request = http::Request::post(format!("{}?fieldValidation=Strict", api.resource_url()));
    let request = request.header(CONTENT_TYPE, "application/json").body(task.to_string().into());
    api.clone().into_client().request(request.map_err(kube::Error::HttpError)?).await
}

/// Returns whether any field was null.
fn drop_nulls(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let count = fields.len();
            fields.retain(|_, value| !value.is_null());
            let dropped = fields.len() < count;
            fields.values_mut().fold(dropped, |any, value| drop_nulls(value) | any)
        }
        Value::Array(items) => items.iter_mut().fold(false, |any, item| drop_nulls(item) | any),
        _ => false,
    }
}
