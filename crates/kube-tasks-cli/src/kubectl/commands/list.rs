//! `list`

use kube::ResourceExt;

use super::args::ListFlags;
use super::schedules;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, liveness};
use crate::kubectl::failure::Result;
use crate::kubectl::flags::Format;
use crate::kubectl::output::panel;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};
use crate::kubectl::snapshot::{TaskSnapshot, age};

pub async fn list(session: &Session, flags: &ListFlags) -> Result<()> {
    let (kind, labels) = (flags.kind.as_deref(), flags.selector.as_deref());
    let namespaces = find::Namespaces::of(flags.all_namespaces);
    if kind.is_some_and(schedules::is_their_kind) {
        return schedules::list(session, flags).await;
    }
    let (tasks, caveat) = find::all(session, kind, namespaces, labels).await?;
    let open: Vec<&TaskSnapshot> = tasks.iter().filter(|task| task.end.is_none()).collect();
    let suspect = open.iter().find(|task| !task.is_picked_up()).or(open.first());
    if let Some(task) = suspect {
        liveness::warn(session, task).await;
    }
    let format = session.flags.output.filter(|&format| format != Format::Wide);
    match format {
        Some(format) => terminal::objects(format, tasks.iter().map(|task| &task.object))?,
        None if tasks.is_empty() => {
            let place = format!(" in namespace {}", session.namespace());
            let place = if flags.all_namespaces { "" } else { &place };
            Stream::Err.line(Line::new(Tone::Plain, format!("No tasks found{place}{caveat}")));
        }
        None => {
            let headings = [
                "NAMESPACE",
                "NAME",
                "TARGET",
                "PHASE",
                "PROGRESS",
                "REASON",
                "AGE",
                "CREATED BY",
                "TRIGGERED BY",
                "APPROVED BY",
            ];
            let headings = headings.map(|heading| Line::new(Tone::Plain, heading));
            let rows =
                (!flags.no_headers).then_some(headings).into_iter().chain(tasks.iter().map(row));
            let first = usize::from(!flags.all_namespaces);
            let end = if session.flags.output == Some(Format::Wide) { 10 } else { 7 };
            Stream::Out.lines(&terminal::table(rows.map(|row| row[first..end].to_vec()).collect()));
        }
    }
    // A script reads one table, and whoever may not read schedules has not asked for them.
    if kind.is_none()
        && format.is_none()
        && !flags.no_headers
        && let Ok(all @ [_, ..]) = schedules::all(session, flags).await.as_deref()
    {
        Stream::Out.lines(&[vec![Line::default()], schedules::table(all, flags)].concat());
    }
    Ok(())
}

fn row(task: &TaskSnapshot) -> [Line; 10] {
    let cell = |text: Option<String>| Line::new(Tone::Plain, text.unwrap_or_else(|| "-".into()));
    let failure = task.end.as_ref().filter(|_| task.phase() == kube_tasks::Phase::Failed);
    let reason = task.wait.as_ref().map(|wait| wait.reason).or(failure.map(|end| end.reason));
    [
        cell(task.object.namespace()),
        cell(Some(task.reference())),
        cell(task.target()),
        panel::phase(task),
        cell(task.fraction()),
        cell(reason.map(|reason| reason.to_string())),
        cell(Some(brief(age(&task.object)))),
        cell(task.creator()),
        cell(task.triggerer()),
        cell(task.approvers()),
    ]
}
