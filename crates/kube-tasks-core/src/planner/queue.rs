//! Who is in a task's way: the tasks ahead of it in line, and the holders of its workloads.

use std::time::Duration;

use super::task::TaskPlanner;
use crate::claim::{Hold, Holder};
use crate::time::after;

/// How long a run that was superseded keeps its place for the next, which its owner has to create.
const HANDOVER: Duration = Duration::from_secs(5);
/// How far down the line the holder is named. Each change of it rewrites the status of these tasks.
const NEAR: usize = 5;

/// The UID of the run that has ended, and keeps its place for this one.
fn predecessor<'a>(task: &TaskPlanner<'_, 'a>) -> Option<&'a str> {
    let (name, own) = (&task.state.predecessor()?.name, &task.state.id);
    let mut tasks = task.snapshot.tasks.iter();
    let run = tasks.find(|it| (&it.id.namespace, &it.id.name) == (&own.namespace, name))?;
    run.ledger()?.end.as_ref().map(|_| run.id.uid.as_str())
}

/// For a task that has ended: keeps the place of a superseded run until the next has taken it.
pub(super) fn await_successor(task: &mut TaskPlanner) {
    let (state, claims) = (task.state, &task.snapshot.claim.claims);
    let is_superseded = state.is_run && state.brakes.superseded && !state.is_cancelled();
    let end = state.ledger().and_then(|ledger| ledger.end.as_ref());
    let Some(end) = end.filter(|_| is_superseded && state.has_finalizer) else { return };
    let has_taken_over = task.snapshot.tasks.iter().any(|next| {
        next.predecessor().is_some_and(|it| it.name == state.id.name)
            && (claims.hold(&next.id.uid).is_some()
                || next.ledger().is_some_and(|it| it.end.is_some()))
    });
    let until = after(end.at, HANDOVER);
    if !has_taken_over && task.now < until {
        task.keep_place();
        task.hold = task.hold.take().map(|hold| Hold { pods: Default::default(), ..hold });
        task.wake_at(until);
    }
}

/// The holders that this task cannot run beside.
fn rivals<'r>(task: &TaskPlanner<'r, '_>) -> impl Iterator<Item = &'r Holder> {
    let (own, predecessor, exclusive) =
        (&task.state.id.uid, predecessor(task), task.is_exclusive());
    let competes = !task.is_read_only;
    let others = task.next_claims.holders().filter(move |it| competes && it.task.uid != *own);
    others.filter(move |it| (it.exclusive || exclusive) && predecessor != Some(&it.task.uid))
}

fn describe(task: &TaskPlanner, Holder { task: holder, .. }: &Holder) -> String {
    match task.snapshot.claim.unverified.get(&holder.uid) {
        Some(why) => format!("{} {}, which cannot be looked up; {why}", holder.kind, holder.name),
        None => format!("{} {}", holder.kind, holder.name),
    }
}

/// A holder that this task cannot run beside, and that does not yield.
pub(super) fn active_rival(task: &TaskPlanner) -> Option<String> {
    rivals(task).find(|holder| !holder.yields).map(|holder| describe(task, holder))
}

/// A holder that wants to go ahead of this task.
pub(super) fn urgent_rival(task: &TaskPlanner) -> Option<String> {
    let urgent = rivals(task).find(|holder| holder.urgent && !task.state.is_urgent);
    urgent.map(|holder| describe(task, holder))
}

/// Whether a holder yields and no other is in the way, so that a repair can pass the whole line.
pub(super) fn may_be_passed(task: &TaskPlanner) -> bool {
    task.next_claims.holders().any(|holder| holder.yields)
        && rivals(task).all(|holder| holder.yields && !holder.urgent)
}

/// What a task that has not started waits for: the nearest one ahead that it cannot run beside,
/// and the holder.
pub(super) fn blocker(task: &TaskPlanner) -> Option<String> {
    let (predecessor, holder) =
        (predecessor(task), rivals(task).min_by_key(|holder| holder.yields));
    let mut ahead = task.ahead.iter().rev().filter(|other| predecessor != Some(&other.id.uid));
    let nearest =
        ahead.find(|other| !task.is_read_only && (other.exclusive || task.is_exclusive()));
    let is_holder = |uid: &str| holder.is_some_and(|holder| holder.task.uid == uid);
    let Some(nearest) = nearest.filter(|it| !is_holder(&it.id.uid)) else {
        return holder.map(|holder| describe(task, holder));
    };
    let nearest = format!("{} {}", task.state.id.kind, nearest.id.name);
    Some(match holder.filter(|_| task.ahead.len() <= NEAR) {
        Some(holder) => format!("{nearest}, and {} has the target", describe(task, holder)),
        None => nearest,
    })
}
