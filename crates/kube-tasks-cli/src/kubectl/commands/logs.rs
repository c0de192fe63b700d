//! `logs`

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use kube_tasks_core::{format, order, well_known};
use serde::Serialize;

use super::args::LogFlags;
use crate::kubectl::cluster::find;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone};
use crate::kubectl::snapshot::TaskSnapshot;

/// One stream of one pod in one job.
#[derive(Serialize)]
struct Output {
    #[serde(skip)]
    index: usize,
    job: String,
    pod: String,
    stream: String,
    text: String,
}

pub async fn logs(session: &Session, flags: &LogFlags) -> Result<()> {
    if session.flags.output == Some(Format::Name) {
        return fail("logs has the formats json and yaml");
    }
    let task = find::one(session, &flags.task).await?;
    check(&task, flags)?;
    let api = Api::<ConfigMap>::default_namespaced(session.client.clone());
    let label = format!("{}={}", well_known::OUTPUT_OF, task.object.uid().unwrap_or_default());
    let maps = session.call(api.list(&ListParams::default().labels(&label))).await?;

    let jobs = task.progress().jobs();
    let entries = maps.items.into_iter().flat_map(|map| map.data).flatten();
    let outputs = entries.filter_map(|(key, text)| {
        let (index, rest) = key.split_once('.')?;
        let ((pod, stream), index) = (rest.rsplit_once('.')?, index.parse::<usize>().ok()?);
        let job = jobs.get(index).map_or_else(|| index.to_string(), |job| job.name.to_owned());
        Some(Output { index, job, pod: pod.to_owned(), stream: stream.to_owned(), text })
    });
    let wanted = |filter: &Option<String>, name| filter.as_ref().is_none_or(|it| *it == name);
    let mut outputs: Vec<Output> = outputs
        .filter(|it| wanted(&flags.pod, it.pod.clone()) && wanted(&flags.job, it.job.clone()))
        .collect();
    // stdout goes before stderr.
    outputs.sort_by(|a, b| {
        a.index.cmp(&b.index).then(order::natural(&a.pod, &b.pod)).then(b.stream.cmp(&a.stream))
    });

    if let Some(format) = session.flags.output {
        return terminal::data(format, &outputs);
    }
    if outputs.is_empty() {
        let yet = if task.end.is_none() { " yet" } else { "" };
        let of = flags.pod.as_ref().map(|pod| format!(" of {pod}")).unwrap_or_default();
        let text = format!("{} has no output{of}{yet}", task.reference());
        Stream::Err.line(Line::new(Tone::Plain, text));
    }
    for output in &outputs {
        let parts = [
            (jobs.len() > 1 && flags.job.is_none()).then_some(output.job.as_str()),
            flags.pod.is_none().then_some(output.pod.as_str()),
        ];
        let source = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
        let prefix = if source.is_empty() { source } else { format!("[{source}] ") };
        let tone = if output.stream == "stderr" { Tone::Notice } else { Tone::Busy };
        // A progress meter returns the carriage in place of a new line.
        let lines = output.text.lines().flat_map(|line| line.split('\r'));
        Stream::Out.lines(&lines.map(|it| Line::new(tone, &prefix).plain(it)).collect::<Vec<_>>());
    }
    Ok(())
}

fn check(task: &TaskSnapshot, flags: &LogFlags) -> Result<()> {
    let Some(run) = &task.run else { return Ok(()) };
    let jobs: Vec<&String> = run.plan.jobs().map(|(job, _)| &job.name).collect();
    let mut pods: Vec<&String> =
        run.plan.jobs().flat_map(|(_, pods)| pods.members()).map(|pod| &pod.name).collect();
    pods.sort_by(|a, b| order::natural(a, b));
    pods.dedup();
    for (noun, wanted, known) in [("job", &flags.job, jobs), ("pod", &flags.pod, pods)] {
        if let Some(name) = wanted.as_ref().filter(|name| !known.contains(name)) {
            let (task, known) = (task.reference(), format::list(known));
            return fail(format!("{task} has no {noun} {name}; it has {known}"));
        }
    }
    Ok(())
}
