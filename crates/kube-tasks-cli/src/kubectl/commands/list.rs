//! `list`

use kube::ResourceExt;
use serde_json::json;

use super::args::ListFlags;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, liveness};
use crate::kubectl::failure::Result;
use crate::kubectl::flags::Format;
use crate::kubectl::output::panel;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};
use crate::kubectl::snapshot::{TaskSnapshot, age};

pub async fn list(session: &Session, flags: &ListFlags) -> Result<()> {
    let (kind, labels) = (flags.kind.as_deref(), flags.selector.as_deref());
    let namespaces =
        if flags.all_namespaces { find::Namespaces::All } else { find::Namespaces::Current };
    let (mut tasks, caveat) = find::all(session, kind, namespaces, labels).await?;
    let open: Vec<&TaskSnapshot> = tasks.iter().filter(|task| task.end.is_none()).collect();
    let suspect = open.iter().find(|task| !task.is_picked_up()).or(open.first());
    if let Some(task) = suspect {
        liveness::warn(session, task).await;
    }
    match session.flags.output {
        Some(Format::Name) => tasks.iter().try_for_each(|task| session.show(&task.object))?,
        Some(format) => {
            tasks.iter_mut().for_each(|task| task.object.metadata.managed_fields = None);
            let items: Vec<_> = tasks.iter().map(|task| &task.object).collect();
            terminal::data(format, &json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        }
        None if tasks.is_empty() => {
            let place = format!(" in namespace {}", session.namespace());
            let place = if flags.all_namespaces { "" } else { &place };
            Stream::Err.line(Line::new(Tone::Plain, format!("No tasks found{place}{caveat}")));
        }
        None => {
            let headings = ["NAMESPACE", "NAME", "TARGET", "PHASE", "PROGRESS", "REASON", "AGE"];
            let headings = headings.map(|heading| Line::new(Tone::Plain, heading));
            let rows =
                (!flags.no_headers).then_some(headings).into_iter().chain(tasks.iter().map(row));
            let first = usize::from(!flags.all_namespaces);
            Stream::Out.lines(&terminal::table(rows.map(|row| row[first..].to_vec()).collect()));
        }
    }
    Ok(())
}

fn row(task: &TaskSnapshot) -> [Line; 7] {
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
    ]
}
