//! Picks the Jobs that may start.

use std::collections::BTreeSet;

use super::record::MAX_BYTES;
use super::{Execution, JobAction, Plan, Record, Snapshot, Stage, Wanted};

pub(super) fn admit(plan: &mut Plan, snapshot: &Snapshot) {
    if snapshot.gate.is_some() {
        return;
    }
    let policy = &snapshot.policy;
    let unfinished = snapshot.jobs.iter().filter(|(_, job)| job.end.is_none());
    let running: BTreeSet<&String> = unfinished
        .map(|(name, _)| name)
        .chain(&snapshot.with_pods)
        .chain(&snapshot.unsure)
        .collect();
    let mut zones: BTreeSet<String> =
        running.iter().map(|name| zone_of(name, &plan.record, snapshot)).collect();
    let mut free = policy.max_in_flight.saturating_sub(running.len());
    let kept = plan.record.runs.iter().filter(|run| !snapshot.has_retired(run));
    let mut room = MAX_BYTES.saturating_sub(kept.map(Execution::reserved_bytes).sum());

    let mut queue: Vec<&Wanted> = snapshot.wanted.iter().collect();
    if policy.one_zone {
        queue.sort_by_key(|wanted| &wanted.zone);
    }
    for wanted in queue {
        let Wanted { name, key, zone, .. } = wanted;
        let blocked = running.contains(name)
            || snapshot.jobs.contains_key(name)
            || snapshot.refused.contains(name)
            || plan.steps.contains_key(name)
            || (policy.one_zone && zones.iter().any(|other| other != zone));
        if blocked || free == 0 {
            continue;
        }
        let earlier = plan.record.find(name, key);
        let attempt = match earlier {
            None => 1,
            Some(run) if run.stage == Stage::Intended => run.attempt,
            Some(run) if snapshot.is_retry_due(run, wanted) => run.attempt.saturating_add(1),
            Some(_) => continue,
        };
        let run = Execution::new(name, key, attempt, zone, Stage::Intended);
        let needed =
            run.reserved_bytes().saturating_sub(earlier.map_or(0, Execution::reserved_bytes));
        let Some(left) = room.checked_sub(needed) else {
            plan.overflow.insert(name.clone());
            continue;
        };
        room = left;
        free -= 1;
        plan.passes_gate = true;
        zones.insert(zone.clone());
        plan.record.put(run);
        plan.steps.insert(name.clone(), JobAction::Create { attempt });
    }
}

/// The zone that the name's Job started in, as far as that is still known.
fn zone_of(name: &str, record: &Record, snapshot: &Snapshot) -> String {
    let recorded = record.runs.iter().rfind(|run| run.name == name).map(|run| &run.zone);
    recorded.or(snapshot.wanted(name).map(|wanted| &wanted.zone)).cloned().unwrap_or_default()
}
