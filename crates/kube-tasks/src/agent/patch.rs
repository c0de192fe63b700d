//! JSON patches that are conditional on single fields, and so let other writers pass.

use kube::api::Patch;
use serde_json::{Value, json};

/// A field's place in an object.
pub(super) type Path = Vec<String>;

pub(super) fn path<'a>(fields: impl IntoIterator<Item = &'a str>) -> Path {
    fields.into_iter().map(str::to_owned).collect()
}

pub(super) fn get<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, field| &value[field])
}

fn pointer(path: &[String]) -> String {
    path.iter().map(|field| format!("/{}", field.replace('~', "~0").replace('/', "~1"))).collect()
}

pub(super) struct Edit {
    /// The object as the operations so far leave it.
    object: Value,
    operations: Vec<Value>,
}

impl Edit {
    pub fn of(object: &Value) -> Self {
        Self { object: object.clone(), operations: Vec::new() }
    }

    /// How much of `path` it takes to reach its value, or the first field that is missing.
    fn reach(&self, path: &[String]) -> usize {
        (1..path.len()).find(|&n| !get(&self.object, &path[..n]).is_object()).unwrap_or(path.len())
    }

    /// Fails the patch if the field has changed. The API server takes a missing one for null.
    pub fn expect(&mut self, path: &[String]) {
        let path = &path[..self.reach(path)];
        let value = get(&self.object, path);
        self.operations.push(json!({"op": "test", "path": pointer(path), "value": value}));
    }

    /// Makes the missing parents too, unless someone else has meanwhile.
    pub fn set(&mut self, path: &[String], value: Value) {
        self.expect(path);
        let (known, missing) = path.split_at(self.reach(path));
        let value = missing.iter().rfold(value, |value, field| json!({ field: value }));
        self.operations.push(json!({"op": "add", "path": pointer(known), "value": value}));
        *known.iter().fold(&mut self.object, |value, field| &mut value[field]) = value;
    }

    pub fn remove(&mut self, path: &[String]) {
        self.operations.push(json!({"op": "remove", "path": pointer(path)}));
    }

    pub fn into_patch(self) -> serde_json::Result<Patch<()>> {
        serde_json::from_value(self.operations.into()).map(Patch::Json)
    }
}
