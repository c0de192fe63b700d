//! `watch`, and the waiting that other verbs do.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval, sleep};

use crate::kubectl::cluster::liveness;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::watch_stream::{self, News};
use crate::kubectl::failure::{Exit, Result, fail};
use crate::kubectl::output::eta::Eta;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};
use crate::kubectl::output::{change_log, panel};
use crate::kubectl::snapshot::TaskSnapshot;

const FRAME: Duration = Duration::from_millis(250);
/// How long status is waited for once the ledger has ended. Some kinds have no conditions.
const SETTLING: Duration = Duration::from_secs(10);
/// How long a task is quiet before its operator is looked for, and how often after that.
const QUIET: Duration = Duration::from_secs(5);
const LOOK_AGAIN: Duration = Duration::from_secs(30);

pub async fn to_the_end(
    session: &Session,
    task: TaskSnapshot,
    limit: Option<Duration>,
) -> Result<Exit> {
    let (name, began) = (task.reference(), Instant::now());
    let mut screen = Screen::new(session.prose());
    let watching = until(session, task, |task, trouble| {
        screen.show(task, trouble);
        task.settled || limit.is_some_and(|limit| began.elapsed() > limit)
    });
    let task = tokio::select! {
        task = watching => task?,
        Ok(()) = tokio::signal::ctrl_c() => {
            let text = format!(" {name} goes on; `kubectl task cancel {name}` stops it");
            Stream::Err.line(Line::new(Tone::Plain, text));
            return Ok(Exit::Interrupted);
        }
    };
    if task.end.is_none() {
        return fail(format!("{name} has not ended after {}; it goes on", brief(began.elapsed())));
    }
    session.prose().lines(&[panel::verdict(&task), panel::advice(&task)].concat());
    session.show(&task.object)?;
    Ok(task.phase().into())
}

/// Follows the task until it has ended or is `enough`, which is also told what is amiss.
pub async fn until(
    session: &Session,
    mut task: TaskSnapshot,
    mut enough: impl FnMut(&TaskSnapshot, Option<&str>) -> bool,
) -> Result<TaskSnapshot> {
    let (sender, mut news) = mpsc::unbounded_channel();
    let mut watch_stream = std::pin::pin!(watch_stream::follow(session, task.clone(), sender));
    let (latest, suspicion) = (watch::Sender::new(task.clone()), watch::Sender::new(None));
    let mut lookout = std::pin::pin!(look_out(session, latest.subscribe(), &suspicion));
    let (mut frames, began) = (interval(FRAME), Instant::now());
    let (mut outage, mut ended) = (None::<String>, None);
    loop {
        let trouble = outage.clone().or_else(|| suspicion.borrow().clone());
        ended = ended.or(task.end.as_ref().map(|_| Instant::now()));
        if enough(&task, trouble.as_deref()) || ended.is_some_and(|at| at.elapsed() > SETTLING) {
            return Ok(task);
        }
        if !task.is_picked_up()
            && outage.is_none()
            && began.elapsed() > session.flags.operator_timeout
        {
            return fail(liveness::not_picked_up(&task));
        }
        tokio::select! {
            failure = &mut watch_stream => return Err(failure),
            () = &mut lookout => {}
            _ = frames.tick() => {}
            Some(news) = news.recv() => match news {
                News::Changed(changed) => {
                    task = *changed;
                    latest.send_replace(task.clone());
                    suspicion.send_replace(None);
                }
                News::Deleted if task.end.is_some() => return Ok(task),
                News::Deleted => {
                    return fail(format!("{} was deleted before its end was seen", task.reference()));
                }
                News::Connected => outage = None,
                News::Disconnected(failure) => outage = Some(format!("{failure}; trying again")),
            },
        }
    }
}

/// Never returns.
async fn look_out(
    session: &Session,
    mut task: watch::Receiver<TaskSnapshot>,
    suspicion: &watch::Sender<Option<String>>,
) {
    loop {
        sleep(QUIET).await;
        let quiet = !task.has_changed().unwrap_or(false);
        let seen = task.borrow_and_update().clone();
        if quiet && seen.is_picked_up() {
            suspicion.send_replace(liveness::suspicion(session, &seen).await);
            sleep(LOOK_AGAIN).await;
        }
    }
}

/// A panel that is redrawn on a terminal, and a line for each change elsewhere.
struct Screen {
    stream: Stream,
    eta: Eta,
    drawn: usize,
    told: Option<TaskSnapshot>,
    warned: bool,
}

impl Screen {
    fn new(stream: Stream) -> Self {
        Self { stream, eta: Eta::default(), drawn: 0, told: None, warned: false }
    }

    fn show(&mut self, task: &TaskSnapshot, trouble: Option<&str>) {
        let now = Timestamp::now();
        let left = self.eta.observe(task, now);
        if self.stream.is_live() {
            let mut lines = panel::draw(task, left, now);
            lines.extend(
                trouble.iter().flat_map(|it| it.split("; ")).map(|it| Line::new(Tone::Notice, it)),
            );
            self.drawn = self.stream.redraw(self.drawn, &lines);
            return;
        }
        let version = |task: &TaskSnapshot| task.object.metadata.resource_version.clone();
        if self.told.as_ref().map(version) != Some(version(task)) {
            for line in change_log::changes(self.told.as_ref(), task, left) {
                self.stream.line(Line::new(Tone::Faint, format!("{now:.0} ")).then(line));
            }
            self.told = Some(task.clone());
        }
        if !std::mem::replace(&mut self.warned, trouble.is_some()) {
            trouble.into_iter().for_each(terminal::warn);
        }
    }
}
