//! Adds and removes one finalizer, and keeps those of other controllers.

use kube::api::{ObjectMeta, Patch};
use serde_json::{Value, json};

use super::object::at_version_of;
use crate::Result;

/// A finalizer, by its name.
#[derive(Clone, Copy)]
pub(crate) struct Finalizer(pub &'static str);

impl Finalizer {
    pub fn is_on(self, object: &ObjectMeta) -> bool {
        object.finalizers.iter().flatten().any(|name| name == self.0)
    }

    /// The API server allows no new finalizer on an object that is being deleted.
    pub fn can_be_on(self, object: &ObjectMeta) -> bool {
        self.is_on(object) || object.deletion_timestamp.is_none()
    }

    /// The object's finalizers, with this one last.
    pub fn added_to(self, object: &ObjectMeta) -> Vec<String> {
        [self.removed_from(object), vec![self.0.to_owned()]].concat()
    }

    /// The object's other finalizers.
    pub fn removed_from(self, object: &ObjectMeta) -> Vec<String> {
        object.finalizers.iter().flatten().filter(|name| *name != self.0).cloned().collect()
    }

    /// A merge patch that adds it, unless the object has changed since it was `seen`.
    pub fn add(self, seen: &ObjectMeta) -> Value {
        at_version_of(seen, json!({"metadata": {"finalizers": self.added_to(seen)}}))
    }

    /// A merge patch that removes it, unless the object has changed since it was `seen`.
    pub fn remove(self, seen: &ObjectMeta) -> Value {
        at_version_of(seen, json!({"metadata": {"finalizers": self.removed_from(seen)}}))
    }

    /// A patch that removes it even while the object keeps changing. `None` if it is not there.
    #[cfg_attr(not(feature = "schedule"), expect(dead_code))]
    pub fn remove_at_any_version(self, seen: &ObjectMeta) -> Result<Option<Patch<Value>>> {
        let index = seen.finalizers.iter().flatten().position(|name| name == self.0);
        let Some(index) = index else { return Ok(None) };
        let path = format!("/metadata/finalizers/{index}");
        Ok(Some(Patch::Json(serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": seen.uid},
            {"op": "test", "path": path, "value": self.0},
            {"op": "remove", "path": path},
        ]))?)))
    }
}
