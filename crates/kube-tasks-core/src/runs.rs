//! How a Lease holds a run, which is a task that has no resource of its own.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

/// Marks the Lease. Its value names the kind of the run's owner.
pub const LABEL: &str = "kube-tasks.io/run-of";
/// The annotation with what the owner has asked for.
pub const SPEC: &str = "kube-tasks.io/spec";
/// The annotation with the run's status.
pub const STATUS: &str = "kube-tasks.io/status";

/// The `spec` and the `status` that the run would have as a task. What cannot be read is null.
pub fn as_task(annotations: &BTreeMap<String, String>) -> Value {
    let read = |key| serde_json::from_str::<Value>(annotations.get(key)?).ok();
    let spec = read(SPEC).filter(|record| record["version"] == 1);
    json!({ "spec": spec.as_ref().map(|record| &record["value"]), "status": read(STATUS) })
}

/// The values that a ledger of any format holds.
pub fn values(ledger: &str) -> Option<crate::ledger::Values> {
    #[derive(Deserialize)]
    struct Ledger {
        run: ValuesOnly,
    }
    #[derive(Deserialize)]
    struct ValuesOnly {
        values: crate::ledger::Values,
    }
    Some(serde_json::from_str::<Ledger>(ledger).ok()?.run.values)
}
