//! What has changed in a task, as lines for a log.

use std::time::Duration;

use kube_tasks::status::PodState;
use kube_tasks_core::format;

use super::terminal::{Line, Tone, brief};
use super::{panel, shards};
use crate::kubectl::snapshot::TaskSnapshot;

/// The lines that take a reader from `old` to `new`. Without `old`, they say where things stand.
pub fn changes(
    old: Option<&TaskSnapshot>,
    new: &TaskSnapshot,
    left: Option<Duration>,
) -> Vec<Line> {
    let plain = |text: String| Line::new(Tone::Plain, text);
    let mut lines = Vec::new();
    let mut standing = new.fraction().unwrap_or_default();
    standing.extend(left.map(|left| format!(", ETA {}", brief(left))));

    if old.is_none_or(|old| old.phase() != new.phase()) && new.end.is_none() {
        let target = new.target().map(|target| format!(" on {target}")).unwrap_or_default();
        let title = plain(format!("{} is ", new.reference())).then(panel::phase(new));
        lines.push(title.plain(format!("{target}  {standing}")));
    }

    let job_of = |task: &TaskSnapshot| task.run.as_ref().map(|run| run.job());
    let (progress, before) = (new.progress(), old.and_then(job_of));
    let jobs = progress.jobs();
    if let Some(current) = job_of(new).filter(|&job| Some(job) != before && jobs.len() > 1) {
        // The ledger keeps only the counts of a job that is over.
        for job in jobs.iter().take(current).skip(before.unwrap_or(0)) {
            lines.push(plain(format!("job {} is done: {}", job.name, panel::tally(job.counts))));
        }
        let begun = |job: &kube_tasks::status::TaskJobProgress<'_>| {
            plain(format!(
                "job {} has {}",
                job.name,
                format::count(job.counts.total as usize, "pod")
            ))
        };
        lines.extend(jobs.get(current).map(begun));
    }

    let known = old.filter(|_| before == job_of(new)).map(|old| old.progress().pods());
    let (mut ended, mut begun) = (Vec::new(), Vec::new());
    for (position, pod) in progress.pods().iter().enumerate() {
        let was = known.as_ref().and_then(|pods| pods.get(position));
        let same = was.is_some_and(|was| panel::state(was) == panel::state(pod));
        let untouched = pod.state == PodState::Pending && pod.since.is_none();
        if same || untouched || (old.is_none() && pod.state == PodState::Succeeded) {
            continue;
        }
        let zone = if pod.zone.is_empty() { String::new() } else { format!(" ({})", pod.zone) };
        let message = pod.message.map(|message| format!(": {message}")).unwrap_or_default();
        let line = plain(format!("{}{zone} ", pod.name)).then(panel::state(pod)).plain(message);
        match pod.since {
            Some(_) => begun.push(line),
            None => ended.push(line.and(Tone::Faint, format!("  {standing}"))),
        }
    }
    lines.extend(ended.into_iter().chain(begun));
    lines.extend(shards::changes(old, new));

    let words = |task: &TaskSnapshot| {
        task.wait.as_ref().map(|wait| (wait.reason, panel::particulars(wait)))
    };
    if let Some((reason, particulars)) = words(new).filter(|_| old.and_then(words) != words(new)) {
        lines.push(plain(format!("waiting: {reason}{particulars}")));
        lines.extend(panel::advice(new));
    }
    if old.is_none_or(|old| old.stored.flaw() != new.stored.flaw()) {
        lines.extend(new.stored.flaw().map(str::to_owned).map(plain));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubectl::output::terminal::Colour;
    use crate::kubectl::snapshot::sample::{slot, task};

    #[test]
    fn each_change_is_told_once() {
        let (old, new) = (task("s3p", slot("1", "starting")), task("2s2p", slot("2", "starting")));
        let told = |old, new| -> Vec<String> {
            changes(old, new, None).iter().map(|line| line.paint(Colour::Off)).collect()
        };
        assert_eq!(
            told(None, &old),
            ["chore/t is Running on statefulset/db  1/4", "db-1 (a) running"]
        );
        assert_eq!(told(Some(&old), &new), ["db-1 (a) succeeded  2/4", "db-2 (b) running"]);
        assert_eq!(told(Some(&new), &new), [""; 0]);
    }
}
