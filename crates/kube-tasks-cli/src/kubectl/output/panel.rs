//! A task at a glance.

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks::Phase;
use kube_tasks::status::{PodProgress, PodState, Reason, Wait};
use kube_tasks_core::format;
use kube_tasks_core::time::between;

use super::terminal::{Line, Tone, brief, table};
use super::{hints, shards};
use crate::kubectl::cluster::kinds;
use crate::kubectl::snapshot::{TaskSnapshot, done};

const BAR: usize = 30;
/// A zone with more pods than this gets a bar in place of a mark for each.
const MARKS: usize = 30;
const ZONES: usize = 12;
const PROBLEMS: usize = 5;

pub fn draw(task: &TaskSnapshot, left: Option<Duration>, now: Timestamp) -> Vec<Line> {
    let progress = task.progress();
    let mut title = Line::new(Tone::Strong, task.reference()).plain("  ").then(phase(task));
    if let Some(target) = task.target() {
        title = title.plain(format!("  on {target}"));
    }
    let jobs = progress.jobs();
    if let Some(at) = jobs.iter().position(|job| job.current).filter(|_| jobs.len() > 1) {
        title = title.plain(format!("  job {} of {}: {}", at + 1, jobs.len(), jobs[at].name));
    }
    let mut lines = vec![title];
    if let Some(counts) = task.counts() {
        let mut text = format!("  {}/{}", done(counts), counts.total);
        text.extend(task.elapsed(now).map(|elapsed| format!("  {} elapsed", brief(elapsed))));
        text.extend(left.map(|left| format!("  ETA {}", brief(left))));
        lines.push(bar(done(counts) as usize, counts.total as usize).plain(text));
    }
    let pods = progress.pods();
    lines.extend(zones(&pods, now));
    lines.extend(shards::for_panel(task));
    lines
        .extend(task.wait.iter().map(|it| Line::new(Tone::Plain, "Waiting: ").then(wait(it, now))));
    lines.extend(task.stored.flaw().map(|flaw| Line::new(Tone::Notice, flaw)));
    if task.end.is_none() {
        let troubled = pods.iter().filter(|pod| pod.state != PodState::Skipped);
        let problems = troubled.filter_map(|pod| {
            let name = Line::new(Tone::Plain, format!("{} ", pod.name));
            Some(name.then(state(pod)).plain(format!(": {}", pod.message?)))
        });
        lines.extend(advice(task).into_iter().chain(problems.take(PROBLEMS)));
    }
    lines
}

pub fn bar(done: usize, total: usize) -> Line {
    let full = (done * BAR).checked_div(total).unwrap_or(0).min(BAR);
    Line::new(Tone::Busy, "█".repeat(full)).and(Tone::Faint, "░".repeat(BAR - full))
}

fn zones(pods: &[PodProgress<'_>], now: Timestamp) -> Vec<Line> {
    // A command may order its pods across zones.
    let mut zones: Vec<(&str, Vec<&PodProgress<'_>>)> = Vec::new();
    for pod in pods {
        match zones.iter_mut().rfind(|(name, _)| *name == pod.zone) {
            Some((_, members)) => members.push(pod),
            None => zones.push((pod.zone, vec![pod])),
        }
    }
    let is_done = |pod: &&&PodProgress<'_>| {
        matches!(pod.state, PodState::Succeeded | PodState::Failed | PodState::Skipped)
    };
    let current = zones.iter().position(|(_, pods)| !pods.iter().all(|pod| is_done(&pod)));
    let first = current.unwrap_or(0).min(zones.len().saturating_sub(ZONES));
    let rows = zones.iter().skip(first).take(ZONES).map(|(name, pods)| {
        let done = pods.iter().filter(is_done).count();
        let marks = pods.iter().map(|pod| look(pod)).map(|(tone, mark, _)| Line::new(tone, mark));
        let active = pods.iter().filter_map(|pod| {
            Some(format!("{}{} ({})", pod.name, units(pod), brief(between(pod.since?, now))))
        });
        let unnamed = if zones.len() == 1 { "pods" } else { "no zone" };
        vec![
            Line::new(Tone::Plain, format!("  {}", if name.is_empty() { unnamed } else { name })),
            if pods.len() > MARKS {
                bar(done, pods.len())
            } else {
                marks.fold(Line::default(), Line::then)
            },
            Line::new(Tone::Plain, format!("{done}/{}", pods.len())),
            Line::new(Tone::Busy, active.collect::<Vec<_>>().join(", ")),
        ]
    });
    let mut lines = table(rows.collect());
    if zones.len() > ZONES {
        lines.push(Line::new(Tone::Faint, format!("  and {} more zones", zones.len() - ZONES)));
    }
    lines
}

fn look(pod: &PodProgress<'_>) -> (Tone, &'static str, &'static str) {
    match pod.state {
        PodState::Starting | PodState::Running => (Tone::Busy, "●", "running"),
        PodState::Succeeded => (Tone::Good, "✓", "succeeded"),
        PodState::Failed => (Tone::Bad, "✗", "failed"),
        PodState::Skipped => (Tone::Faint, "-", "skipped"),
        PodState::Unknown => (Tone::Notice, "?", "unknown"),
        _ if pod.since.is_some() => (Tone::Notice, "○", "waiting"),
        _ => (Tone::Faint, "·", "pending"),
    }
}

pub fn state(pod: &PodProgress<'_>) -> Line {
    let (tone, _, word) = look(pod);
    let attempts = (pod.attempts > 1).then(|| format!(" (attempt {})", pod.attempts));
    Line::new(tone, word).plain(units(pod)).plain(attempts.unwrap_or_default())
}

/// How far the pod's own step says that it has come.
fn units(pod: &PodProgress<'_>) -> String {
    pod.units.map(|(done, all)| format!(" {done}/{all}")).unwrap_or_default()
}

pub fn phase(task: &TaskSnapshot) -> Line {
    let tone = match task.phase() {
        Phase::Succeeded | Phase::Planned => Tone::Good,
        Phase::Failed => Tone::Bad,
        Phase::Running => Tone::Busy,
        Phase::Pending => Tone::Plain,
        _ => Tone::Notice,
    };
    Line::new(tone, format!("{:?}", task.phase()))
}

pub fn wait(wait: &Wait, now: Timestamp) -> Line {
    let clock = match wait.until.filter(|until| *until > now) {
        Some(until) => {
            format!(" (up to {} more)", brief(between(now, until) + Duration::from_millis(999)))
        }
        None => format!(" (for {})", brief(between(wait.since, now))),
    };
    Line::new(Tone::Notice, wait.reason.to_string()).plain(clock).plain(particulars(wait))
}

/// The engine's message, unless that only names an annotation for which there is a verb.
pub fn particulars(wait: &Wait) -> String {
    let silent = wait.reason == Reason::Paused || wait.message.is_empty();
    let message = wait.message.split(", then annotate").next().unwrap_or_default();
    if silent { String::new() } else { format!(": {}", hints::qualify(message)) }
}

/// How the task ended.
pub fn verdict(task: &TaskSnapshot) -> Vec<Line> {
    let Some(end) = &task.end else { return Vec::new() };
    let message = hints::qualify(&end.message);
    let mut lines = message.lines();
    let reason = (task.phase() == Phase::Failed).then(|| format!(" ({})", end.reason));
    let first = format!("{}: {}", reason.unwrap_or_default(), lines.next().unwrap_or_default());
    let rest = lines.map(|line| Line::new(Tone::Plain, format!("  {line}")));
    [phase(task).plain(first.trim_end_matches(": "))].into_iter().chain(rest).collect()
}

/// The command that gets the task moving again.
pub fn advice(task: &TaskSnapshot) -> Vec<Line> {
    let namespace = task.object.metadata.namespace.as_deref().unwrap_or_default();
    let name = task.reference();
    let command = match task.wait.as_ref().map(|wait| wait.reason) {
        Some(Reason::Paused) => Some(format!("resume {name}")),
        Some(Reason::AwaitingApproval) => Some(format!("approve {name}")),
        Some(Reason::Frozen) => {
            task.target().filter(|it| !it.starts_with("selector/")).map(|it| format!("thaw {it}"))
        }
        Some(Reason::OutcomeUnknown) => {
            let pods = task.progress().pods();
            let pod = pods.iter().find(|pod| pod.state == PodState::Unknown && pod.since.is_some());
            pod.map(|pod| format!("resolve {name} {} succeeded|failed|retry", pod.name))
        }
        _ if task.phase() == Phase::Failed
            && task.kind != kinds::lease()
            && !task.leftovers(true).is_empty() =>
        {
            Some(format!("retry {name} --unfinished"))
        }
        _ => None,
    };
    let line =
        |it: &str| Line::new(Tone::Faint, format!("To go on: {}", hints::task(namespace, it)));
    command.as_deref().map(line).into_iter().collect()
}

/// `3 succeeded, 1 failed`
pub fn tally(counts: kube_tasks::status::Counts) -> String {
    let parts =
        [(counts.succeeded, "succeeded"), (counts.failed, "failed"), (counts.skipped, "skipped")];
    format::list(parts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubectl::output::terminal::Colour;
    use crate::kubectl::snapshot::sample::{at, slot, task, waiting};

    #[test]
    fn it_shows_the_bar_the_zones_and_the_wait() {
        let task = waiting(&task("sf2p", slot("2", "starting")), Reason::GateClosed, at(5), None);
        let lines = draw(&task, Some(Duration::from_secs(90)), at(14));
        assert_eq!(
            lines.iter().map(|line| line.paint(Colour::Off)).collect::<Vec<_>>(),
            [
                "chore/t  Running  on statefulset/db",
                "███████████████░░░░░░░░░░░░░░░  2/4  14s elapsed  ETA 1m30s",
                "  a   ✓✗   2/2",
                "  b   ●·   0/2   db-2 (4s)",
                "Waiting: GateClosed (for 9s): db-1 is ill",
            ]
        );
    }

    #[test]
    fn it_shows_a_pods_own_progress_and_the_shards_that_status_lists() {
        let mut run = slot("2", "starting");
        run["slots"]["2"]["headway"] = json!({"units": [131, 256]});
        let mut task = task("2s2p", run);
        let paint = |lines: Vec<Line>| Vec::from_iter(lines.iter().map(|it| it.paint(Colour::Off)));
        assert_eq!(paint(draw(&task, None, at(14)))[3], "  b   ●·   0/2   db-2 131/256 (4s)");
        assert_eq!(state(&task.progress().pods()[2]).paint(Colour::Off), "running 131/256");

        let (counts, values) = (json!({"total": 2, "failed": 1}), json!({"backup": "s3://\u{7}a"}));
        let shard = json!({"name": "a", "counts": counts, "message": "ill", "values": values});
        task.object.metadata.annotations = None;
        task.object.data = json!({"status": {"shards": [shard]}});
        assert_eq!(
            paint(draw(&TaskSnapshot::new(&task.kind, task.object), None, at(14)))[1..],
            [
                "  SHARD   DONE   PODS       VALUES                MESSAGE",
                "  a       1/2    1 failed   backup=s3://\\u0007a   ill"
            ]
        );
    }
}
