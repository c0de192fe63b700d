//! `logs`

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use kube_tasks_core::{format, order};

use super::args::LogFlags;
use super::watch;
use crate::kubectl::cluster::find;
use crate::kubectl::cluster::outputs::{self, Output};
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::tail::Tail;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone};
use crate::kubectl::output::transcript::EndedPods;
use crate::kubectl::snapshot::TaskSnapshot;

/// Polling needs no right that `logs` without `-f` lacks.
const POLL: Duration = Duration::from_secs(1);

pub async fn logs(session: &Session, flags: &LogFlags) -> Result<()> {
    match session.flags.output {
        Some(Format::Name) => return fail("logs has the formats json and yaml"),
        Some(_) if flags.follow => return fail("logs -f prints only text; leave -o out"),
        _ => {}
    }
    let task = find::one(session, &flags.task).await?;
    if flags.follow {
        return follow(session, task, flags).await;
    }
    let outputs = read(session, &task, flags).await?;
    if let Some(format) = session.flags.output {
        return terminal::data(format, &outputs);
    }
    if outputs.is_empty() {
        let yet = if task.end.is_none() { " yet" } else { "" };
        let of = flags.pod.as_ref().map(|pod| format!(" of {pod}")).unwrap_or_default();
        let text = format!("{} has no output{of}{yet}", task.reference());
        Stream::Err.line(Line::new(Tone::Plain, text));
    }
    outputs.iter().for_each(|output| print(&task, flags, output, &output.text));
    Ok(())
}

async fn follow(session: &Session, task: TaskSnapshot, flags: &LogFlags) -> Result<()> {
    let (latest, tails) = (RefCell::new(task.clone()), RefCell::new(BTreeMap::<_, Tail>::new()));
    let print_news = async |task: &TaskSnapshot| -> Result<()> {
        let ended = EndedPods::of(task).filter(|ended| ended.is_saved_by(task));
        for output in read(session, task, flags).await? {
            let key = (output.index, output.pod.clone(), output.is_stderr());
            let is_whole = ended.iter().any(|ended| ended.contains(&output));
            let news = tails.borrow_mut().entry(key).or_default().advance(&output.text, is_whole);
            print(task, flags, &output, &news);
        }
        Ok(())
    };
    print_news(&task).await?;
    let polling = async {
        loop {
            tokio::time::sleep(POLL).await;
            let task = latest.borrow().clone();
            // The watch tells of an outage, and the last read of any other trouble.
            let _ = print_news(&task).await;
        }
    };
    let mut warned = false;
    let watching = watch::until(session, task, |task, trouble| {
        latest.replace(task.clone());
        if !std::mem::replace(&mut warned, trouble.is_some())
            && let Some(warning) = trouble
        {
            terminal::warn(warning);
        }
        task.settled
    });
    let task = tokio::select! {
        task = watching => task?,
        never = polling => never,
    };
    print_news(&task).await
}

async fn read(session: &Session, task: &TaskSnapshot, flags: &LogFlags) -> Result<Vec<Output>> {
    check(task, flags)?;
    let wanted = |filter: &Option<String>, name: &str| filter.as_ref().is_none_or(|it| it == name);
    let mut outputs = outputs::read(session, task).await?;
    outputs.retain(|it| wanted(&flags.pod, &it.pod) && wanted(&flags.job, &it.job));
    Ok(outputs)
}

fn print(task: &TaskSnapshot, flags: &LogFlags, output: &Output, text: &str) {
    let has_jobs = task.run.as_ref().is_some_and(|run| run.plan.job(1).is_some());
    let parts = [
        (has_jobs && flags.job.is_none()).then_some(output.job.as_str()),
        flags.pod.is_none().then_some(output.pod.as_str()),
    ];
    let source = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
    let prefix = if source.is_empty() { source } else { format!("[{source}] ") };
    let tone = if output.is_stderr() { Tone::Notice } else { Tone::Busy };
    let lines = outputs::lines(text).map(|line| Line::new(tone, &prefix).plain(line));
    Stream::Out.lines(&lines.collect::<Vec<_>>());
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
