//! Writes what changed in a status, and keeps the fields that our types do not know.

use kube::Api;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use serde_json::{Map, Value, json};

use super::object::at_version_of;

/// The merge patch from `before` to `after`, if they differ. `stored` is what the API server
/// holds, and `before` is that as our type sees it.
pub(crate) fn diff(stored: &Value, before: &Value, after: &Value) -> Option<Value> {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            let change =
                |key: &String| Some((key.clone(), diff(&stored[key], &before[key], &after[key])?));
            let dropped = old.keys().filter(|key| !new.contains_key(*key));
            let changes: Map<_, _> = new.keys().chain(dropped).filter_map(change).collect();
            (!changes.is_empty()).then(|| changes.into())
        }
        _ if before == after || (after.is_null() && stored.is_null()) => None,
        _ => {
            let mut whole = after.clone();
            keep_unknown_fields(&mut whole, before, stored);
            Some(whole)
        }
    }
}

/// A patch replaces a list whole, so this gives each untouched entry back the fields that its type
/// lacks. `stored` is what the API server holds, and `typed` is that as the type sees it.
fn keep_unknown_fields(patch: &mut Value, typed: &Value, stored: &Value) {
    match (patch, typed, stored) {
        (Value::Object(fields), ..) => {
            for (key, value) in fields {
                keep_unknown_fields(value, &typed[key], &stored[key]);
            }
        }
        (Value::Array(entries), Value::Array(typed), Value::Array(stored))
            if typed.len() == stored.len() =>
        {
            for entry in entries {
                if let Some((_, whole)) = typed.iter().zip(stored).find(|(old, _)| *old == entry) {
                    entry.clone_from(whole);
                }
            }
        }
        _ => {}
    }
}

/// Applies a [`diff`] to the status, and fails with a conflict if the object has changed since it
/// was `seen`. Like any request, it belongs inside `timeout::api`.
pub(crate) async fn write(
    api: &Api<DynamicObject>,
    seen: &ObjectMeta,
    changes: Value,
) -> kube::Result<DynamicObject> {
    // The status subresource ignores a wrong UID, but not a wrong version.
    let patch = Patch::Merge(at_version_of(seen, json!({ "status": changes })));
    api.patch_status(seen.name.as_deref().unwrap_or_default(), &Default::default(), &patch).await
}
