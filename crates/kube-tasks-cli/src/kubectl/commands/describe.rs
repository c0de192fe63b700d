//! `describe`

use jiff::Timestamp;
use kube::ResourceExt;
use kube_tasks::{PodProgress, PodState, annotations};
use kube_tasks_core::format;

use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, liveness};
use crate::kubectl::failure::Result;
use crate::kubectl::output::panel;
use crate::kubectl::output::terminal::{Line, Stream, Tone, brief, table};
use crate::kubectl::snapshot::{TaskSnapshot, done};

/// Above this, only the pods with something to say are listed.
const ALL_PODS: usize = 50;

pub async fn describe(session: &Session, reference: &str) -> Result<()> {
    let task = find::one(session, reference).await?;
    liveness::warn(session, &task).await;
    if session.flags.output.is_some() {
        return session.show(&task.object);
    }
    let now = Timestamp::now();
    let mut lines = table(facts(&task, now));
    for section in [panel::verdict(&task), jobs(&task), pods(&task), panel::advice(&task)] {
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
        ("Overrides:", annotation(annotations::POLICY)),
        ("Retry of:", plain(task.brakes.rerun.as_ref().map(|rerun| rerun.task.clone()))),
        ("Ledger:", plain(task.flaw.clone())),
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
    let mut pods = progress.earlier_pods();
    pods.extend(progress.pods().into_iter().map(|pod| (job, pod)));
    let all = pods.len();
    let dull = |pod: &PodProgress<'_>| {
        matches!(pod.state, PodState::Pending | PodState::Succeeded) && pod.attempts == 0
    };
    pods.retain(|(_, pod)| all <= ALL_PODS || !dull(pod));

    let mut rows = vec![cells(Tone::Strong, ["POD", "ZONE", "JOB", "STATE", "MESSAGE"])];
    for (job, pod) in &pods {
        let zone = if pod.zone.is_empty() { "-" } else { pod.zone };
        let mut row = cells(Tone::Plain, [pod.name, zone, job]);
        let message = [pod.step, pod.message.or_else(|| task.deferral(pod.name))];
        let message = message.into_iter().flatten().collect::<Vec<_>>().join(": ");
        row.extend([panel::state(pod), Line::new(Tone::Plain, message)]);
        rows.push(row);
    }
    let mut lines = table(rows);
    if pods.len() < all {
        let rest = format!("and {} that succeeded or are pending", all - pods.len());
        lines.push(Line::new(Tone::Faint, rest));
    }
    lines
}
