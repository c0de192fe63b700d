//! Names the field that a value cannot be parsed for.
//!
//! serde reads a flattened struct from a buffer, so the path of an error ends where the flattening
//! begins. The rest is found by leaving fields out, and seeing whether the error stays.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

/// Each try parses the whole value, which may be large.
const TRIES: usize = 500;

type Failure = serde_path_to_error::Error<serde_json::Error>;

#[derive(Debug)]
pub(crate) struct Malformed {
    /// As in `spec.windows[0].start`. It is empty for the value as a whole.
    pub path: String,
    pub problem: String,
}

pub(crate) fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(value).map_err(|failure| explain::<T>(value, &failure))
}

/// `failure` is what parsing `value` as a `T` gave.
pub(crate) fn explain<T: DeserializeOwned>(value: &Value, failure: &Failure) -> Malformed {
    let parse = |value: &Value| serde_path_to_error::deserialize::<_, T>(value).err();
    let mut search = Search { value: value.clone(), failure, parse: &parse, tries: TRIES };
    let (mut path, mut pointer) = (String::new(), String::new());
    let known = failure.path().iter().take_while(|segment| !matches!(segment, Segment::Unknown));
    let mut known = known.cloned().fuse();
    while let Some(segment) = known.next().or_else(|| search.culprit(&pointer)) {
        let (dot, token) = match &segment {
            Segment::Seq { index } => ("", index.to_string()),
            key => (".", key.to_string().replace('~', "~0").replace('/', "~1")),
        };
        pointer = format!("{pointer}/{token}");
        path = format!("{path}{}{segment}", if path.is_empty() { "" } else { dot });
    }
    Malformed { path, problem: failure.inner().to_string() }
}

struct Search<'a> {
    /// It loses the fields that turn out not to matter, so that of two equal mistakes one is found.
    value: Value,
    failure: &'a Failure,
    parse: &'a dyn Fn(&Value) -> Option<Failure>,
    tries: usize,
}

impl Search<'_> {
    fn culprit(&mut self, parent: &str) -> Option<Segment> {
        Some(match self.value.pointer(parent)? {
            Value::Array(entries) => Segment::Seq { index: self.entry(parent, entries.len())? },
            Value::Object(map) => {
                Segment::Map { key: self.key(parent, map.keys().cloned().collect())? }
            }
            _ => return None,
        })
    }

    /// A list is read in order, so the culprit ends the shortest start of it that still fails.
    fn entry(&mut self, parent: &str, length: usize) -> Option<usize> {
        for index in (0..length).rev() {
            let (shorter, failure) =
                self.attempt(parent, |list| drop(list.as_array_mut().map(Vec::pop)))?;
            if !self.is_same(failure.as_ref()) {
                return Some(index);
            }
            self.value = shorter;
        }
        None
    }

    fn key(&mut self, parent: &str, keys: Vec<String>) -> Option<String> {
        let mut required = Vec::new();
        for key in keys {
            let remove = |map: &mut Value| drop(map.as_object_mut().map(|map| map.remove(&key)));
            let (without, failure) = self.attempt(parent, remove)?;
            if self.is_same(failure.as_ref()) {
                self.value = without;
            } else if failure
                .is_some_and(|it| it.inner().to_string() == format!("missing field `{key}`"))
            {
                required.push(key);
            } else {
                return Some(key);
            }
        }
        if self.failure.inner().to_string().starts_with("missing field") {
            return None;
        }
        // Leaving out a required field proves nothing, so give each a bad value. If the error then
        // names it, it is not flattened, and the first error would have named it too.
        let depth = self.failure.path().iter().count();
        required.retain(|key| {
            let spoilt = self.attempt(parent, |map| map[key] = json!([[null]]));
            spoilt
                .and_then(|(_, failure)| failure)
                .is_none_or(|it| it.path().iter().count() <= depth)
        });
        required.pop().filter(|_| required.is_empty())
    }

    /// The value with an edit at `pointer`, and how that fails. `None` once the tries are spent.
    fn attempt(
        &mut self,
        pointer: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Option<(Value, Option<Failure>)> {
        self.tries = self.tries.checked_sub(1)?;
        let mut edited = self.value.clone();
        edit(edited.pointer_mut(pointer)?);
        let failure = (self.parse)(&edited);
        Some((edited, failure))
    }

    fn is_same(&self, other: Option<&Failure>) -> bool {
        other.is_some_and(|other| other.to_string() == self.failure.to_string())
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.problem),
            path => write!(f, "{path}: {}", self.problem),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TaskSpec;

    #[test]
    fn the_path_leads_through_flattened_structs() {
        let window = json!({"start": "09:00", "end": "10:00", "timeZone": "UTC"});
        let with = |field: &str, value: Value| {
            let mut second = window.clone();
            second[field] = value;
            second.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            json!({"retries": 1, "windows": [window, second, window]})
        };
        for (spec, path) in [
            (json!({"jobs": [{"command": 7}]}), "jobs[0].command"),
            (json!({"jobs": [], "priority": 1_u64 << 31, "retries": 1}), "priority"),
            (json!({"retries": -1, "stopAfterFailures": -1}), "stopAfterFailures"),
            (json!({"notBefore": "soon", "priority": 1}), "notBefore"),
            (json!({"canary": {"pods": -1, "soak": "1m"}}), "canary.pods"),
            (with("start", json!(9)), "windows[1].start"),
            (with("end", Value::Null), "windows[1]"),
        ] {
            assert_eq!(parse::<TaskSpec>(&spec).unwrap_err().path, path, "{spec}");
        }
    }
}
