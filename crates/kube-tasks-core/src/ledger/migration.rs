//! Brings the JSON of a ledger of format 1 or 2 to format 3. Format 2 only added to format 1.

use serde_json::{Map, Value, json};

use super::FORMAT;

/// What is malformed is left as it is, for the decoder to refuse.
pub(super) fn migrate(ledger: &mut Value) {
    let Some(ledger) = ledger.as_object_mut() else { return };
    ledger.insert("format".to_owned(), FORMAT.into());
    let Some(run) = ledger.get_mut("run").and_then(Value::as_object_mut) else { return };
    let current = run.get("finished").and_then(Value::as_array).map_or(0, Vec::len);
    let jobs = run.get_mut("plan").and_then(|plan| plan.get_mut("jobs")?.as_array_mut());
    let mut disrupts = false;
    for (index, job) in jobs.into_iter().flatten().filter_map(Value::as_object_mut).enumerate() {
        disrupts |= migrate_job(job) && index == current;
    }
    // Whether the job has a gate was not stored, so it is asked.
    if disrupts {
        run.insert("gated".to_owned(), true.into());
    }
    let at_work = run.get("part").is_some_and(|part| part == "Work");
    let slots = run.get_mut("slots").and_then(Value::as_object_mut);
    for slot in slots.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        migrate_slot(slot, disrupts && at_work);
    }
}

/// Returns whether the job is disruptive.
fn migrate_job(job: &mut Map<String, Value>) -> bool {
    let is_set = |job: &Map<String, Value>, key| job.get(key).is_some_and(|it| *it == true);
    let (disruptive, renames) = (is_set(job, "disruptive"), is_set(job, "renames"));
    let Some(Value::Array(repeatable)) = job.remove("repeatable") else { return false };
    job.remove("disruptive");
    let Some(steps) = job.entry("steps").or_insert(json!([])).as_array_mut() else { return false };
    let work = repeatable.len();
    steps.resize(work.max(steps.len()), json!({}));
    for (index, step) in steps.iter_mut().filter_map(Value::as_object_mut).enumerate() {
        // Cleanup is repeatable by contract.
        step.insert("repeatable".into(), repeatable.get(index).cloned().unwrap_or(true.into()));
        // Which of the steps disrupt was not stored, so each is taken to do the most.
        if disruptive && index < work {
            let impact = if renames && index + 1 == work { "Restarts" } else { "Replaces" };
            step.insert("impact".to_owned(), impact.into());
        }
    }
    disruptive
}

fn migrate_slot(slot: &mut Map<String, Value>, disrupts: bool) {
    if disrupts && ["step", "rewinds", "prepared"].iter().any(|key| slot.contains_key(*key)) {
        slot.insert("disruption".to_owned(), "InPlace".into());
    }
    // The pod's name says as much as the family did, and the successor is awaited by count anew.
    if let Some(lineage) = slot.get_mut("lineage").and_then(Value::as_object_mut) {
        lineage.remove("family");
        lineage.remove("spare");
    }
}
