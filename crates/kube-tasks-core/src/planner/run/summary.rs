//! The last word on a run.

use std::collections::BTreeSet;

use crate::ledger::{Ending, Note, Run, Scope};
use crate::pods::{Pods, Standing};
use crate::{Reason, format, progress};

/// How many failures the message spells out. Status lists more.
const QUOTED: usize = 3;

pub(super) fn of_success(run: &Run, pods: Option<&Pods>) -> String {
    match &uncovered(run, pods)[..] {
        [] => counts(run),
        left if run.missed.len() > format::LISTED => {
            let first = format::list(left.iter().take(format::LISTED));
            format!("{}; not covered: {first} and more", counts(run))
        }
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
        Some(current?.subject(member))
    };
    if !run.owed.is_empty() {
        let pods = format::list(run.owed.iter().filter_map(|&position| subject(position)));
        parts.push(format!("cleanup is still owed on {pods}"));
    }
    let mut unknown = Vec::from_iter(run.states.positions_of(Ending::Unknown).filter_map(subject));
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

/// The pods that should have had the work: those that were skipped against their job's will, those
/// that came after a job on all pods was planned, and those that are missing.
fn uncovered(run: &Run, pods: Option<&Pods>) -> Vec<String> {
    let is_wanted = |name: &&str| pods.is_none_or(|pods| pods.shrunk_set(name).is_none());
    let missed = run.missed.iter().filter_map(|&(job, position)| run.pod_name(job, position));
    let mut left: Vec<String> = missed.filter(is_wanted).map(Into::into).collect();

    // A new pod is what a restart would have made.
    let on_all = run.plan.jobs().find(|(job, _)| {
        job.scope == Scope::Pod
            && !job.one_pod
            && !job.narrowed
            && job.goal.is_none()
            && !job.replaces_from(0)
    });
    let Some(((_, roster), pods)) = on_all.zip(pods) else { return left };
    let planned: BTreeSet<&str> = roster.members().iter().map(|pod| pod.name.as_str()).collect();
    let restarted = run.plan.jobs().filter(|(job, _)| job.renames).flat_map(|it| it.1.members());
    let renewed: BTreeSet<&str> = (restarted.filter_map(|pod| pods.family(&pod.name)))
        .filter(|family| family.workload.renames())
        .map(|family| family.workload.id.uid.as_str())
        .collect();
    let newcomers = pods.by_name.iter().filter(|(name, pod)| {
        pod.standing == Standing::Member
            && !planned.contains(name.as_str())
            && !pod.workload.as_deref().is_some_and(|uid| renewed.contains(uid))
    });
    left.extend(newcomers.map(|(name, _)| name.clone()));
    let missing = pods.missing_count(&[]);
    left.extend((missing > 0).then(|| format::count(missing, "missing pod")));
    left
}

/// `3 succeeded, 1 failed, 2 not started`, over all jobs.
fn counts(run: &Run) -> String {
    let total = progress::total_counts(run);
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
