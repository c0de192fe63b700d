//! The policy that a task asks for.

use std::collections::BTreeMap;

use kube_tasks_core::spec::Invalid;
use serde_json::{Map, Value};

use crate::annotations::POLICY;
use crate::runtime::strict::{self, Mistake};
use crate::{Policy, Task};

/// The task's policy under its annotation's overrides.
pub(crate) fn in_force<T: Task>(
    task: &T,
    annotations: &BTreeMap<String, String>,
) -> Result<Policy, Invalid> {
    let Some(text) = annotations.get(POLICY) else {
        return Ok(task.policy());
    };
    let invalid = |problem| Invalid::new(format!("annotation {}", POLICY), problem);
    let overrides: Map<String, Value> = serde_json::from_str(text)
        .map_err(|error| invalid(format!("not a JSON object: {error}")))?;
    let mut merged = serde_json::to_value(task.policy()).map_err(|e| invalid(e.to_string()))?;
    json_patch::merge(&mut merged, &overrides.into());
    strict::parse(&merged).map_err(|mistake| {
        invalid(match mistake {
            Mistake::Unknown(field) if field.contains('.') => format!("unknown field {field}"),
            Mistake::Unknown(field) => {
                let known = strict::field_names::<Policy>().join(", ");
                format!("unknown field {field}; there are {known}")
            }
            Mistake::Malformed(error) => error.to_string(),
        })
    })
}
