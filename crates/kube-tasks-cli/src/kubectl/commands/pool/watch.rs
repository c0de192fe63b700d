//! Follows the tasks of a pool until all have ended, or the pool has stopped.

use std::time::Duration;

use kube_tasks::Phase;
use kube_tasks::status::Reason;
use tokio::time::Instant;

use crate::kubectl::cluster::following::{self, Followed};
use crate::kubectl::cluster::outputs::Reader;
use crate::kubectl::cluster::pools::Members;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::commands::watch::print_the_rest;
use crate::kubectl::failure::{Exit, Result, fail};
use crate::kubectl::output::pool_panel::{self, PoolScreen};
use crate::kubectl::output::printer::{Printer, Style};
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};

/// How long a stop has to last. Status still shows one for a moment after `resume-pool`.
const LASTING: Duration = Duration::from_secs(3);

/// `watch pool/NAME`
pub async fn again(session: &Session, pool: &str, limit: Option<Duration>) -> Result<Exit> {
    to_the_end(session, &mut Members::find(session, pool).await?, limit).await
}

/// Like [`to_the_end`], and then prints the output of all tasks.
pub async fn with_output(session: &Session, members: &mut Members) -> Result<Exit> {
    let exit = to_the_end(session, members, None).await?;
    let mut printer = Printer::new(session, Style::of(session)).for_a_fleet();
    for Followed { task, .. } in members.all.iter().filter(|_| exit != Exit::Interrupted) {
        print_the_rest(&session.beside(&task.object), task, &mut Reader::default(), &mut printer)
            .await;
    }
    printer.exit(exit)
}

async fn to_the_end(
    session: &Session,
    members: &mut Members,
    limit: Option<Duration>,
) -> Result<Exit> {
    let (mut screen, began) = (PoolScreen::new(session.prose(), &members.pool), Instant::now());
    let mut stopped = None;
    let watching = following::until(session, members.reach(), &mut members.all, |all, trouble| {
        screen.show(all, trouble);
        stopped = has_stopped(all).then(|| stopped.unwrap_or_else(Instant::now));
        all.iter().all(|it| it.is_deleted || it.task.settled)
            || stopped.is_some_and(|since| since.elapsed() > LASTING)
            || limit.is_some_and(|limit| began.elapsed() > limit)
    });
    let watched = tokio::select! {
        watched = watching => Some(watched),
        Ok(()) = tokio::signal::ctrl_c() => None,
    };
    let goes_on = format!("the tasks go on; {}", members.handles());
    match watched {
        None => {
            Stream::Err.line(Line::new(Tone::Plain, format!(" {goes_on}")));
            return Ok(Exit::Interrupted);
        }
        Some(Err(failure)) => return fail(format!("{failure}; {goes_on}")),
        Some(Ok(())) => screen.show_last(&members.all),
    }
    if members.all.iter().any(Followed::is_open) && !has_stopped(&members.all) {
        let (pool, elapsed) = (&members.pool, brief(began.elapsed()));
        return fail(format!("pool/{pool} has not ended after {elapsed}; {goes_on}"));
    }
    session.prose().lines(&pool_panel::verdict(members));
    show_objects(session, members)?;
    Ok(exit(&members.all))
}

/// Prints the tasks if `-o` asks for that.
pub fn show_objects(session: &Session, members: &Members) -> Result<()> {
    let objects = members.all.iter().map(|it| &it.task.object);
    session.object_format().map_or(Ok(()), |format| terminal::objects(format, objects))
}

/// The pool holds a task back, and no other is at work or about to be.
fn has_stopped(all: &[Followed]) -> bool {
    use Reason::{AwaitingApproval, AwaitingPool, Frozen, OutsideWindow, Paused, PoolStopped};
    let mut open = all.iter().filter(|it| it.is_open()).map(|it| &it.task);
    open.clone().any(|task| task.waits_for(PoolStopped))
        && open.all(|task| match task.wait.as_ref().map(|wait| wait.reason) {
            Some(PoolStopped | Paused | Frozen | AwaitingApproval | OutsideWindow) => true,
            Some(AwaitingPool) | None => false,
            Some(_) => task.phase() == Phase::Pending,
        })
}

/// The worst end. A stop whose cause is among the tasks of others counts as a failure.
fn exit(all: &[Followed]) -> Exit {
    let end = |member: &Followed| match (member.task.phase(), member.is_deleted) {
        (phase, _) if phase.is_final() => Some(Exit::from(phase)),
        (Phase::Pending, true) if !member.went_unseen => Some(Exit::TaskCancelled),
        (_, true) => Some(Exit::Trouble),
        (_, false) => None,
    };
    let ends: Vec<_> = all.iter().map(end).collect();
    let worst = [Some(Exit::TaskFailed), Some(Exit::Trouble), Some(Exit::TaskCancelled), None];
    let worst = worst.into_iter().find(|end| ends.contains(end));
    worst.map_or(Exit::Success, |end| end.unwrap_or(Exit::TaskFailed))
}
