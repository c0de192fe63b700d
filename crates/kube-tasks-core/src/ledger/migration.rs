//! Brings the JSON of a ledger of format 1 or 2 to format 3. Format 2 only added to format 1.

use serde_json::{Map, Value, json};

use super::FORMAT;
use super::plan::SELECTED_PODS;

/// What is malformed is left as it is, for the decoder to refuse.
pub(super) fn migrate(ledger: &mut Value) {
    let Some(ledger) = ledger.as_object_mut() else { return };
    ledger.insert("format".to_owned(), FORMAT.into());
    let Some(run) = ledger.get_mut("run").and_then(Value::as_object_mut) else { return };
    mend_split_selector(run);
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

/// Work on a whole selector was listed under the selector's text. With a comma that read back as
/// several members, of which a later operator may have run each, and with two dots not at all.
fn mend_split_selector(run: &mut Map<String, Value>) -> Option<()> {
    let current = run.get("finished").and_then(Value::as_array).map_or(0, Vec::len);
    let plan = run.get_mut("plan")?;
    let text = plan.pointer("/target/name")?.as_str()?;
    let member = super::Member::new(text, "");
    if super::Roster::new(vec![member]).reads_back() {
        return None;
    }
    let jobs = plan.get("jobs")?.as_array()?.iter().enumerate();
    let once = jobs.filter(|(_, job)| job["scope"] == "Target");
    let once: Vec<_> = once.map(|(index, job)| (index, job["roster"].clone())).collect();
    for (_, roster) in &once {
        *plan.pointer_mut(&format!("/rosters/{roster}"))? =
            json!([["", [format!("{{{SELECTED_PODS}}}")]]]);
    }
    for (index, _) in once {
        let notes = run.get_mut("notes").and_then(Value::as_array_mut).into_iter().flatten();
        for note in notes.filter(|note| note["job"] == index) {
            *note.get_mut("pod")? = 0.into();
        }
        if index == current {
            merge_members(run)?;
        } else if index < current {
            let tally = run.get_mut("finished")?.get_mut(index)?;
            let word = if tally.get("succeeded").is_some() { "succeeded" } else { "skipped" };
            *tally = json!({ word: 1 });
        }
    }
    Some(())
}

/// Makes one member of the current job's. Work in flight is followed to its end, and otherwise the
/// worst ending stands.
fn merge_members(run: &mut Map<String, Value>) -> Option<()> {
    let states = run.get("states")?.as_str()?;
    let mut state = ["u", "f", "s", "k"].into_iter().find(|it| states.contains(it)).unwrap_or("p");
    let at_work = run.get("part")? == "Work";
    let slots = run.get_mut("slots").and_then(Value::as_object_mut).filter(|_| at_work);
    if let Some(slots) = slots.filter(|slots| !slots.is_empty()) {
        *slots = std::mem::take(slots).into_values().take(1).map(|it| ("0".into(), it)).collect();
        state = "p";
    }
    run.insert("states".to_owned(), state.into());
    run.remove("awaited");
    if let Some(owed) = run.get_mut("owed") {
        *owed = json!([0]);
    }
    Some(())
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
