//! Keeps a merge patch from dropping what our types cannot see.

use serde_json::Value;

/// A patch replaces a list whole, so this gives each untouched entry back the fields that its type
/// lacks. `stored` is what the API server holds, and `typed` is that as the type sees it.
pub(crate) fn keep_unknown_fields(patch: &mut Value, typed: &Value, stored: &Value) {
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
