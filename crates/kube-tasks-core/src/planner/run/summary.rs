//! The last word on a run.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::ledger::{Ending, Run, Scope};
use crate::planner::pods::Pods;
use crate::{Reason, format};

/// How many failures the message spells out. Status lists more.
const QUOTED: usize = 3;

pub(super) fn of_success(run: &Run, pods: Option<&Pods>) -> String {
    match &uncovered(run, pods)[..] {
        [] => counts(run),
        left => format!("{}; not covered: {}", counts(run), format::list(left)),
    }
}

pub(super) fn of_failure(run: &Run) -> (Reason, String) {
    let current = run.plan.job(run.job()).map(|(job, _)| job);
    let (reason, cause) = match &run.stop {
        Some(stop) => (stop.reason, stop.message.clone()),
        None => (Reason::WorkFailed, format!("job {} failed", current.map_or("", |job| &job.name))),
    };
    let mut parts = vec![format!("{cause}: {}", counts(run))];

    let subject = |position: usize| {
        let member = run.plan.job(run.job())?.1.members().get(position)?;
        Some(if current?.scope == Scope::Set { &*member.group } else { &member.name })
    };
    let mut unknown: Vec<&str> = (run.states.as_slice().iter().enumerate())
        .filter(|(_, state)| **state == Some(Ending::Unknown))
        .filter_map(|(position, _)| subject(position))
        .collect();
    unknown.dedup();
    if !unknown.is_empty() {
        parts.push(format!("work may still be running on {}", format::list(unknown)));
    }
    let failures = run.notes.iter().filter(|n| n.ending.is_bad());
    parts.extend(
        (failures.take(QUOTED))
            .map(|note| format!("{}: {}", subject(note.pod).unwrap_or_default(), note.text)),
    );
    (reason, parts.join("; "))
}

/// The pods that a job skipped, then those that no job had with newcomers first, then those missing.
fn uncovered(run: &Run, pods: Option<&Pods>) -> Vec<String> {
    let earlier = run.notes.iter().filter(|n| n.job < run.job() && n.ending == Ending::Skipped);
    let last = (run.states.as_slice().iter().enumerate())
        .filter(|(_, state)| **state == Some(Ending::Skipped))
        .map(|(position, _)| (run.job(), position));
    let skipped = earlier.map(|note| (note.job, note.pod)).chain(last);
    let mut seen = BTreeSet::new();
    let skipped = skipped.filter_map(|(job, position)| run.pod_name(job, position));
    let mut left: Vec<String> = skipped.filter(|&name| seen.insert(name)).map(Into::into).collect();

    let rosters = run.plan.jobs().filter(|(job, _)| job.scope != Scope::Target);
    let planned: BTreeSet<&String> =
        rosters.flat_map(|(_, roster)| roster.members()).map(|member| &member.name).collect();
    let Some(pods) = pods.filter(|_| !planned.is_empty()) else { return left };
    let unplanned =
        pods.by_name.iter().filter(|(name, pod)| !pod.leaving && !planned.contains(name));
    let mut unplanned: Vec<_> = unplanned.collect();
    unplanned.sort_by_key(|(_, pod)| Reverse(pod.created.filter(|&at| at > run.started)));
    left.extend(unplanned.into_iter().map(|(name, _)| name.clone()));
    left.extend((pods.missing() > 0).then(|| format::count(pods.missing(), "missing pod")));
    left
}

/// `3 succeeded, 1 failed, 2 not started`, over all jobs.
fn counts(run: &Run) -> String {
    let total = run.total();
    let not_started = run.plan.pods().saturating_sub(total.ended());
    let mut parts = vec![format!("{} succeeded", total.succeeded)];
    for (count, word) in [
        (total.failed as usize, "failed"),
        (total.unknown as usize, "unknown"),
        (total.skipped as usize, "skipped"),
        (not_started, "not started"),
    ] {
        if count > 0 {
            parts.push(format!("{count} {word}"));
        }
    }
    parts.join(", ")
}
