//! The last word on a run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::{Ending, Note, Run, Scope};
use crate::pods::{Pods, Standing};
use crate::{Reason, format, view};

/// How many failures the message spells out. Status lists more.
const QUOTED: usize = 3;

pub(super) fn of_success(run: &Run, pods: Option<&Pods>) -> String {
    match &uncovered(run, pods)[..] {
        [] => counts(run),
        left => format!("{}; not covered: {}", counts(run), format::list(left)),
    }
}

/// `left` describes the pods that it has left out.
pub(super) fn of_failure(run: &Run, left: &[String]) -> (Reason, String) {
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
    if !run.owed.is_empty() {
        let pods = format::list(run.owed.iter().filter_map(|&position| subject(position)));
        parts.push(format!("cleanup is still owed on {pods}"));
    }
    let mut unknown: Vec<&str> = (run.states.as_slice().iter().enumerate())
        .filter(|(_, state)| **state == Some(Ending::Unknown))
        .filter_map(|(position, _)| subject(position))
        .collect();
    unknown.dedup();
    if !unknown.is_empty() {
        parts.push(format!("work may still be running on {}", format::list(unknown)));
    }
    parts.extend(left.iter().take(QUOTED).cloned());
    let failures = run.notes.iter().filter(|n| n.ending.is_bad());
    let quote = |note: &Note| Some(note.describe(current?, subject(note.pod)?));
    parts.extend(failures.take(QUOTED).filter_map(quote));
    (reason, parts.join("; "))
}

/// The pods that a job skipped, then those that no job had with newcomers first, then those missing.
fn uncovered(run: &Run, pods: Option<&Pods>) -> Vec<String> {
    let earlier = run.notes.iter().filter(|n| n.job < run.job() && n.ending == Ending::Skipped);
    let last = (run.states.as_slice().iter().enumerate())
        .filter(|(_, state)| **state == Some(Ending::Skipped))
        .map(|(position, _)| (run.job(), position));
    let on_all = |&(job, _): &(usize, usize)| run.plan.job(job).is_some_and(|(it, _)| !it.one_pod);
    let skipped = earlier.map(|note| (note.job, note.pod)).chain(last).filter(on_all);
    let mut seen = BTreeSet::new();
    let skipped = skipped.filter_map(|(job, position)| run.pod_name(job, position));
    let mut left: Vec<String> = skipped.filter(|&name| seen.insert(name)).map(Into::into).collect();

    let rosters = run.plan.jobs().filter(|(job, _)| job.scope != Scope::Target && !job.one_pod);
    let planned: BTreeSet<&String> =
        rosters.flat_map(|(_, roster)| roster.members()).map(|member| &member.name).collect();
    let Some(pods) = pods.filter(|_| !planned.is_empty()) else { return left };
    let restarts = run.plan.jobs().filter(|(job, _)| job.renames);
    let restarted = (restarts.flat_map(|(_, roster)| roster.members()))
        .filter(|pod| !seen.contains(pod.name.as_str()) && pods.is_generated(&pod.name));
    let mut successors: BTreeMap<&str, usize> = BTreeMap::new();
    for family in restarted.filter_map(|pod| pods.family(&pod.name)) {
        *successors.entry(&family.workload.id.uid).or_default() += 1;
    }
    let unplanned = pods.by_name.iter().filter(|(_, pod)| pod.standing == Standing::Member);
    let mut unplanned: Vec<_> = unplanned.filter(|(name, _)| !planned.contains(name)).collect();
    unplanned.sort_by_key(|(_, pod)| Reverse(pod.created));
    // The youngest of each workload have taken the places of those that were restarted.
    unplanned.retain(|(_, pod)| {
        let owed = pod.workload.as_deref().and_then(|uid| successors.get_mut(uid));
        owed.filter(|owed| **owed > 0).map(|owed| *owed -= 1).is_none()
    });
    let planned_pods = planned.iter().filter_map(|name| pods.by_name.get(*name)?.created);
    let oldest = planned_pods.min();
    unplanned
        .sort_by_key(|(name, pod)| (Reverse(pod.created.filter(|&at| Some(at) > oldest)), *name));
    left.extend(unplanned.into_iter().map(|(name, _)| name.clone()));
    let missing = pods.missing_count(&[]);
    left.extend((missing > 0).then(|| format::count(missing, "missing pod")));
    left
}

/// `3 succeeded, 1 failed, 2 not started`, over all jobs.
fn counts(run: &Run) -> String {
    let total = view::total_counts(run);
    let ended = total.succeeded + total.failed + total.unknown + total.skipped;
    let mut parts = vec![format!("{} succeeded", total.succeeded)];
    for (count, word) in [
        (total.failed, "failed"),
        (total.unknown, "unknown"),
        (total.skipped, "skipped"),
        (total.total.saturating_sub(ended), "not started"),
    ] {
        if count > 0 {
            parts.push(format!("{count} {word}"));
        }
    }
    parts.join(", ")
}
