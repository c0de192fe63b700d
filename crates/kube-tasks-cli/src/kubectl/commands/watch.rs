//! `watch`, and the waiting that other verbs do.

use std::cell::RefCell;
use std::future::pending;
use std::time::Duration;

use kube::ResourceExt;
use kube_tasks_core::well_known::SCHEDULE;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::kubectl::cluster::find::Namespaces;
use crate::kubectl::cluster::following::{self, Followed};
use crate::kubectl::cluster::kinds;
use crate::kubectl::cluster::outputs::Reader;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Exit, Failure, Result, fail};
use crate::kubectl::output::printer::{Printer, Style};
use crate::kubectl::output::screen::Screen;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};
use crate::kubectl::output::transcript::{EndedPods, Transcript};
use crate::kubectl::output::{hints, panel};
use crate::kubectl::snapshot::TaskSnapshot;

pub async fn to_the_end(
    session: &Session,
    task: TaskSnapshot,
    limit: Option<Duration>,
) -> Result<Exit> {
    let screen = RefCell::new(Screen::new(session.prose()));
    conclude(session, &show(session, task, limit, &screen, |_| {}).await?)
}

/// Like [`to_the_end`], and prints each pod's output as that pod ends.
pub async fn with_output(session: &Session, task: TaskSnapshot) -> Result<Exit> {
    let (style, mut reader) = (Style::of(session), Reader::default());
    let mut printer = Printer::new(session, style);
    let screen = RefCell::new(Screen::new(session.prose()).beside_a_pipe(style != Style::Prose));
    let (transcript, (news, mut whole)) =
        (RefCell::new(Transcript::default()), watch::channel(None));
    let printing = async {
        while whole.changed().await.is_ok() {
            let latest = whole.borrow_and_update().clone();
            // The last read makes up for one that fails.
            if let Some((task, ended)) = latest
                && let Ok(outputs) = reader.read(session, &task).await
            {
                screen.borrow_mut().make_room();
                printer.print(&task, &ended, &outputs);
            }
        }
        pending().await
    };
    let observe = |task: &TaskSnapshot| {
        if let Some(ended) = transcript.borrow_mut().observe(task) {
            news.send_replace(Some((task.clone(), ended)));
        }
    };
    let task = tokio::select! {
        task = show(session, task, None, &screen, observe) => task?,
        never = printing => never,
    };
    if let Some(task) = &task {
        screen.borrow_mut().make_room();
        print_the_rest(session, task, &mut reader, &mut printer).await;
        screen.borrow_mut().show(task, None);
    }
    printer.exit(conclude(session, &task)?)
}

pub async fn print_the_rest(
    session: &Session,
    task: &TaskSnapshot,
    reader: &mut Reader,
    printer: &mut Printer,
) {
    let Some(ended) = EndedPods::of(task) else { return };
    let mut jobs = task.run.iter().flat_map(|run| run.plan.jobs());
    if task.kind == kinds::pod_task()
        && jobs.all(|(job, _)| job.command == "restart" && !job.has_cleanup())
    {
        return printer.print(task, &ended, &[]);
    }
    let reading = async {
        let outputs = reader.read(session, task).await?;
        // Its output is deleted only after it.
        let live =
            session.call(session.api(&task.kind).get_metadata_opt(&task.object.name_any())).await?;
        let stays = live.is_some_and(|it| {
            it.uid() == task.object.uid() && it.metadata.deletion_timestamp.is_none()
        });
        Ok::<_, Failure>((outputs, stays))
    };
    match reading.await {
        Ok((outputs, stays)) => {
            printer.print(task, &ended, &outputs);
            if !stays {
                printer.lacks(format!(
                    "{} was deleted, so this may not be all of its output",
                    task.reference()
                ));
            }
        }
        // Whoever may only trigger a runbook is not meant to see it.
        Err(failure) if failure.is_denial() && task.object.labels().contains_key(SCHEDULE) => {
            terminal::warn(format!("cannot show the pods' output: {failure}"));
        }
        Err(failure) => printer.lacks(format!("cannot show the pods' output: {failure}")),
    }
}

fn conclude(session: &Session, task: &Option<TaskSnapshot>) -> Result<Exit> {
    let Some(task) = task else { return Ok(Exit::Interrupted) };
    session.prose().lines(&[panel::verdict(task), panel::advice(task)].concat());
    session.show(&task.object)?;
    Ok(task.phase().into())
}

/// Returns the task at its end, or `None` after Ctrl-C.
async fn show(
    session: &Session,
    task: TaskSnapshot,
    limit: Option<Duration>,
    screen: &RefCell<Screen>,
    observe: impl Fn(&TaskSnapshot),
) -> Result<Option<TaskSnapshot>> {
    let (name, farewell, began) = (task.reference(), goes_on(&task), Instant::now());
    let watching = until(session, task, |task, trouble| {
        screen.borrow_mut().show(task, trouble);
        observe(task);
        task.settled || limit.is_some_and(|limit| began.elapsed() > limit)
    });
    let task = tokio::select! {
        task = watching => task?,
        Ok(()) = tokio::signal::ctrl_c() => {
            Stream::Err.line(farewell);
            return Ok(None);
        }
    };
    if task.end.is_none() {
        return fail(format!("{name} has not ended after {}; it goes on", brief(began.elapsed())));
    }
    Ok(Some(task))
}

/// What to say after Ctrl-C.
pub fn goes_on(task: &TaskSnapshot) -> Line {
    let (name, jobs) = (task.reference(), task.object.data["spec"]["jobs"].as_array());
    let cancel =
        hints::task(&task.object.namespace().unwrap_or_default(), &format!("cancel {name}"));
    let mut steps = jobs
        .into_iter()
        .flatten()
        .flat_map(|job| job["steps"].as_array().into_iter().flatten().chain([job]));
    let lingers = steps.any(|step| step["exec"].is_object() && step["exec"]["durable"] != true);
    let but = if lingers { ", but not a command that has begun" } else { "" };
    Line::new(Tone::Plain, format!(" {name} goes on; `{cancel}` stops it{but}"))
}

/// Follows the task until it has ended or is `enough`, which is also told what is amiss.
pub async fn until(
    session: &Session,
    task: TaskSnapshot,
    mut enough: impl FnMut(&TaskSnapshot, Option<&str>) -> bool,
) -> Result<TaskSnapshot> {
    let mut one = [Followed::from(task)];
    following::until(session, Namespaces::Current, &mut one, |all, trouble| {
        all.iter().all(|it| enough(&it.task, trouble))
    })
    .await?;
    let [Followed { task, is_deleted, .. }] = one;
    if is_deleted && task.end.is_none() {
        return fail(format!("{} was deleted before its end was seen", task.reference()));
    }
    Ok(task)
}
