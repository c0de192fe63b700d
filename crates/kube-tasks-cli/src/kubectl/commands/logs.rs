//! `logs`

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use kube_tasks::conditions;
use kube_tasks_core::{format, order};
use serde_json::json;

use super::args::LogFlags;
use super::{schedules, watch};
use crate::kubectl::cluster::find;
use crate::kubectl::cluster::outputs::{self, Output, Reader};
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Exit, Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::printer::{Printer, Style};
use crate::kubectl::output::tail::Cursor;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone};
use crate::kubectl::output::transcript::EndedPods;
use crate::kubectl::snapshot::TaskSnapshot;

/// Polling needs no right that `logs` without `-f` lacks.
const POLL: Duration = Duration::from_secs(1);

pub async fn logs(session: &Session, flags: &LogFlags) -> Result<Exit> {
    match session.flags.output {
        Some(Format::Name) => return fail("logs has the formats json, jsonl and yaml"),
        Some(_) if flags.follow => return fail("logs -f prints only text; leave -o out"),
        _ => {}
    }
    let task = task_or_latest(session, &flags.task).await?;
    if flags.follow {
        return follow(session, task, flags).await.map(|()| Exit::Success);
    }
    let outputs = read(session, &task, flags, &mut Reader::default()).await?;
    if flags.raw || session.flags.output == Some(Format::Jsonl) {
        return print_for_a_program(session, &task, flags, &outputs);
    }
    if let Some(format) = session.flags.output {
        let entry = |it: &Output| json!({"job": it.job, "pod": it.pod, "stream": it.stream, "text": it.text()});
        terminal::data(format, &Vec::from_iter(outputs.iter().map(entry)))?;
    } else if outputs.is_empty() {
        let yet = if task.end.is_none() { " yet" } else { "" };
        let of = flags.pod.as_ref().map(|pod| format!(" of {pod}")).unwrap_or_default();
        let text = format!("{} has no output{of}{yet}", task.reference());
        Stream::Err.line(Line::new(Tone::Plain, text));
    } else {
        outputs.iter().for_each(|output| print(&task, flags, output, &output.text()));
    }
    warn_of_gaps(&task);
    Ok(Exit::Success)
}

/// `reference` may name a schedule.
async fn task_or_latest(session: &Session, reference: &str) -> Result<TaskSnapshot> {
    let schedule =
        if reference.split_once('/').is_some_and(|(kind, _)| schedules::is_their_kind(kind)) {
            schedules::one(session, reference).await?
        } else {
            match find::one(session, reference).await {
                Ok(task) => return Ok(task),
                Err(failure) => schedules::one(session, reference).await.or(Err(failure))?,
            }
        };
    let task = schedules::latest_task(session, &schedule).await?;
    Stream::Err.line(Line::new(Tone::Faint, format!("{} is {:?}", task.reference(), task.phase())));
    Ok(task)
}

/// Only pods that have ended are printed, since a program cannot tell half an answer from a whole one.
fn print_for_a_program(
    session: &Session,
    task: &TaskSnapshot,
    flags: &LogFlags,
    outputs: &[Output],
) -> Result<Exit> {
    let mut printer = Printer::new(session, if flags.raw { Style::Raw } else { Style::Jsonl });
    if let Some(mut ended) = EndedPods::of(task) {
        let jobs = task.progress().jobs();
        ended.pods.retain(|(job, pod), _| {
            jobs.get(*job).is_some_and(|job| is_wanted(flags, job.name, pod))
        });
        printer.print(task, &ended, outputs);
    }
    if task.end.is_none() {
        printer.lacks(format!("{} has not ended, so more may follow", task.reference()));
    }
    printer.exit(Exit::Success)
}

fn warn_of_gaps(task: &TaskSnapshot) {
    let mut list = Vec::new();
    task.progress().set_conditions(&mut list);
    if let Some(gaps) = conditions::find(&list, conditions::OUTPUT_TRUNCATED) {
        terminal::warn(&gaps.message);
    }
}

async fn follow(session: &Session, task: TaskSnapshot, flags: &LogFlags) -> Result<()> {
    let (latest, mut reader) = (RefCell::new(task.clone()), Reader::default());
    let mut cursors = BTreeMap::<_, Cursor>::new();
    let mut print_news = async |task: &TaskSnapshot| -> Result<()> {
        let ended = EndedPods::of(task).filter(|ended| ended.is_saved_by(task));
        for output in read(session, task, flags, &mut reader).await? {
            let key = (output.index, output.pod.clone(), output.is_stderr());
            let is_whole = ended.iter().any(|ended| ended.contains(&output));
            print(
                task,
                flags,
                &output,
                &cursors.entry(key).or_default().advance(&output.tail, is_whole),
            );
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
    print_news(&task).await.map(|()| warn_of_gaps(&task))
}

fn is_wanted(flags: &LogFlags, job: &str, pod: &str) -> bool {
    flags.job.as_ref().is_none_or(|it| it == job) && flags.pod.as_ref().is_none_or(|it| it == pod)
}

async fn read(
    session: &Session,
    task: &TaskSnapshot,
    flags: &LogFlags,
    reader: &mut Reader,
) -> Result<Vec<Output>> {
    check(task, flags)?;
    let mut outputs = reader.read(session, task).await?;
    outputs.retain(|it| is_wanted(flags, &it.job, &it.pod));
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
