//! `watch`, and the waiting that other verbs do.

use std::cell::RefCell;
use std::future::pending;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::kubectl::cluster::find::Namespaces;
use crate::kubectl::cluster::following::{self, Followed};
use crate::kubectl::cluster::outputs;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Exit, Result, fail};
use crate::kubectl::output::panel;
use crate::kubectl::output::screen::Screen;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};
use crate::kubectl::output::transcript::{EndedPods, Transcript};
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
    let screen = RefCell::new(Screen::new(session.prose()));
    let (transcript, (news, mut whole)) =
        (RefCell::new(Transcript::default()), watch::channel(None));
    let print = async |task: &TaskSnapshot, ended: &EndedPods| -> Result<()> {
        let outputs = outputs::read(session, task).await?;
        screen.borrow_mut().note_above(&transcript.borrow_mut().notes(&outputs));
        screen.borrow_mut().print_above(&transcript.borrow_mut().lines(ended, &outputs));
        Ok(())
    };
    let printing = async {
        while whole.changed().await.is_ok() {
            let latest = whole.borrow_and_update().clone();
            if let Some((task, ended)) = latest {
                // The last read makes up for one that fails.
                let _ = print(&task, &ended).await;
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
    if let Some((task, ended)) = task.as_ref().and_then(|task| Some((task, EndedPods::of(task)?))) {
        let printed = print(task, &ended).await;
        screen.borrow_mut().show(task, None);
        printed.unwrap_or_else(|failure| {
            terminal::warn(format!("cannot show the pods' output: {failure}"))
        });
    }
    conclude(session, &task)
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
    let (name, began) = (task.reference(), Instant::now());
    let watching = until(session, task, |task, trouble| {
        screen.borrow_mut().show(task, trouble);
        observe(task);
        task.settled || limit.is_some_and(|limit| began.elapsed() > limit)
    });
    let task = tokio::select! {
        task = watching => task?,
        Ok(()) = tokio::signal::ctrl_c() => {
            Stream::Err.line(goes_on(&name));
            return Ok(None);
        }
    };
    if task.end.is_none() {
        return fail(format!("{name} has not ended after {}; it goes on", brief(began.elapsed())));
    }
    Ok(Some(task))
}

/// What to say after Ctrl-C.
pub fn goes_on(name: &str) -> Line {
    Line::new(Tone::Plain, format!(" {name} goes on; `kubectl task cancel {name}` stops it"))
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
