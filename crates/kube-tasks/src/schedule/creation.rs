//! Creates a task whole or not at all. A CRD that is older than the operator would drop fields in
//! silence, and a drain would then run without its cleanup.

use kube::Api;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::runtime::strict;

pub(super) async fn create(
    api: &Api<DynamicObject>,
    mut task: Value,
) -> kube::Result<DynamicObject> {
    match strict::create(api, &task).await {
        // A field that the CRD lacks is refused even if it is null, when nothing would be lost.
        Err(kube::Error::Api(status)) if status.code == 400 && drop_nulls(&mut task) => {
            strict::create(api, &task).await
        }
        result => result,
    }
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
