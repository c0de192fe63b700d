//! `describe`

use jiff::Timestamp;
use kube::ResourceExt;
use kube_tasks::annotations;
use kube_tasks::status::{AttemptOutcome, PodProgress, PodState};
use kube_tasks_core::timeline::{self, HistoryEntry};
use kube_tasks_core::{format, time};

use super::schedules;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, liveness};
use crate::kubectl::failure::Result;
use crate::kubectl::output::terminal::{Line, Stream, Tone, brief, precise, table};
use crate::kubectl::output::{hints, panel, shards};
use crate::kubectl::snapshot::{TaskSnapshot, done};

/// Above this, only the pods with something to say are listed.
const ALL_PODS: usize = 50;
const EARLIER_ERRORS: usize = 20;

pub async fn describe(session: &Session, reference: &str) -> Result<()> {
    let schedule =
        async || schedules::describe(session, &schedules::one(session, reference).await?);
    if reference.split_once('/').is_some_and(|(kind, _)| schedules::is_their_kind(kind)) {
        return schedule().await;
    }
    let task = match find::one(session, reference).await {
        Ok(task) => task,
        Err(failure) => return schedule().await.or(Err(failure)),
    };
    liveness::warn(session, &task).await;
    if session.flags.output.is_some() {
        return session.show(&task.object);
    }
    let now = Timestamp::now();
    let mut lines = table(facts(&task, now));
    for section in [
        panel::verdict(&task),
        jobs(&task),
        shards::in_full(&task),
        pods(&task),
        earlier_errors(&task),
        panel::advice(&task),
    ] {
        if !section.is_empty() {
            lines.push(Line::default());
            lines.extend(section);
        }
    }
    Stream::Out.lines(&lines);
    Ok(())
}

fn cells<const N: usize>(tone: Tone, texts: [&str; N]) -> Vec<Line> {
    texts.map(|text| Line::new(tone, text)).into()
}

fn facts(task: &TaskSnapshot, now: Timestamp) -> Vec<Vec<Line>> {
    let plain = |text: Option<String>| text.map(|text| Line::new(Tone::Plain, text));
    let annotation = |key| plain(task.object.annotations().get(key).cloned());
    let facts = [
        ("Name:", plain(Some(task.reference()))),
        ("Namespace:", plain(task.object.namespace())),
        ("Target:", plain(task.target())),
        ("Pool:", plain(task.pool())),
        ("Created by:", plain(task.creator())),
        ("Triggered by:", plain(task.triggerer())),
        ("Phase:", Some(panel::phase(task))),
        ("Progress:", plain(task.fraction())),
        ("Waiting:", task.wait.as_ref().map(|wait| panel::wait(wait, now))),
        ("Started:", plain(task.run.as_ref().map(|run| format::time(run.started)))),
        ("Ended:", plain(task.end.as_ref().map(|end| format::time(end.at)))),
        ("Duration:", plain(task.elapsed(now).map(brief))),
        ("Paused:", annotation(annotations::PAUSED)),
        ("Cancel:", annotation(annotations::CANCEL)),
        ("Skip:", annotation(annotations::SKIP)),
        ("Approved:", annotation(annotations::APPROVE)),
        ("Approved by:", plain(task.approvers())),
        ("Overrides:", annotation(annotations::POLICY)),
        ("Retry of:", plain(task.brakes.rerun.as_ref().map(|rerun| rerun.task.clone()))),
        ("Ledger:", plain(task.stored.flaw().map(str::to_owned))),
    ];
    let row =
        |(name, value): (&str, Option<Line>)| Some(vec![Line::new(Tone::Plain, name), value?]);
    facts.into_iter().filter_map(row).collect()
}

fn jobs(task: &TaskSnapshot) -> Vec<Line> {
    let Some(run) = &task.run else { return Vec::new() };
    let mut rows = vec![cells(Tone::Strong, ["JOB", "COMMAND", "DONE", "ARGUMENTS"])];
    for (job, (plan, _)) in task.progress().jobs().into_iter().zip(run.plan.jobs()) {
        let fraction = format!("{}/{}", done(job.counts), job.counts.total);
        let args = format::fit(&serde_json::Value::from(plan.args.clone()).to_string(), 200);
        rows.push(cells(Tone::Plain, [job.name, job.command, &fraction, &args]));
    }
    table(rows)
}

fn pods(task: &TaskSnapshot) -> Vec<Line> {
    let progress = task.progress();
    let Some(job) = progress.job() else { return Vec::new() };
    let mut pods = kube_tasks_core::view::earlier_pods(&progress);
    pods.extend(progress.pods().into_iter().map(|pod| (job, pod)));
    let all = pods.len();
    let dull = |pod: &PodProgress<'_>| {
        matches!(pod.state, PodState::Pending | PodState::Succeeded)
            && pod.attempts <= 1
            && pod.since.is_none()
            && pod.message.is_none()
    };
    pods.retain(|(_, pod)| all <= ALL_PODS || !dull(pod));

    let mut rows = vec![cells(Tone::Strong, ["POD", "ZONE", "JOB", "STATE", "TOOK", "MESSAGE"])];
    for (job, pod) in &pods {
        let zone = if pod.zone.is_empty() { "-" } else { pod.zone };
        let mut row = cells(Tone::Plain, [pod.name, zone, job]);
        let message = [pod.step, pod.message.or_else(|| task.deferral(pod.name))];
        let message = message.into_iter().flatten().collect::<Vec<_>>().join(": ");
        let until = pod.ended.or(pod.since.and(Some(progress.now())));
        let took = pod
            .started
            .zip(until)
            .map_or("-".to_owned(), |(from, to)| precise(time::between(from, to)));
        row.extend([
            panel::state(pod),
            Line::new(Tone::Plain, took),
            Line::new(Tone::Plain, message),
        ]);
        rows.push(row);
    }
    let mut lines = table(rows);
    if pods.len() < all {
        let rest = format!("and {} that succeeded or are pending", all - pods.len());
        lines.push(Line::new(Tone::Faint, rest));
    }
    lines
}

/// The errors that the list of pods does not show.
fn earlier_errors(task: &TaskSnapshot) -> Vec<Line> {
    let entries = timeline::entries(&task.progress()).0.into_iter();
    let attempts: Vec<_> = entries
        .filter_map(|it| if let HistoryEntry::Attempt(it) = it { Some(it) } else { None })
        .collect();
    let pods = task.progress().pods();
    let is_shown = |pod: Option<&str>, error: &str| {
        pods.iter().any(|it| Some(it.name) == pod && it.message == Some(error))
    };
    let bad = attempts
        .iter()
        .filter(|it| matches!(it.outcome, AttemptOutcome::Failed | AttemptOutcome::Unknown));
    let errors =
        bad.filter_map(|it| Some((it, it.message.filter(|error| !is_shown(it.pod, error))?)));
    let mut lines: Vec<_> = errors
        .map(|(it, error)| {
            let place = [it.pod, it.step].into_iter().flatten().collect::<Vec<_>>().join(", ");
            Line::new(
                Tone::Plain,
                format!("  {place}, attempt {} of job {}: {error}", it.number, it.job),
            )
        })
        .collect();
    if lines.len() > EARLIER_ERRORS {
        lines.truncate(EARLIER_ERRORS);
        let namespace = task.object.metadata.namespace.as_deref().unwrap_or_default();
        let history = hints::task(namespace, &format!("history {}", task.reference()));
        lines.push(Line::new(Tone::Faint, format!("  and more; see {history}")));
    }
    lines.splice(..0, (!lines.is_empty()).then(|| Line::new(Tone::Strong, "Earlier errors:")));
    lines
}
