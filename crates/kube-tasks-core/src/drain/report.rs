//! Says what holds a drain, and since when.

use std::time::Duration;

use jiff::Timestamp;

use super::moves::{Blocker, Cause};
use super::{Decision, Memory, Observed, Pod, RunEnd};
use crate::time::after;
use crate::{format, limits};

/// A drain that is held for longer needs a look. A managed upgrade may give up after 15 minutes.
const PATIENCE: Duration = Duration::from_mins(5);
const NAMED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remark {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// Since when the oldest drain has been held.
    pub since: Option<Timestamp>,
    /// The names of the pods that hold one.
    pub pods: Vec<String>,
    pub progressing: Option<Remark>,
    /// What a person should look at.
    pub degraded: Option<Remark>,
}

impl Remark {
    pub fn new(reason: &str, message: &str) -> Self {
        Self { reason: reason.to_owned(), message: format::fit(message, 4 * limits::MESSAGE_BYTES) }
    }
}

impl Standing {
    pub fn failure(why: &str) -> Self {
        Self { degraded: Some(Remark::new("Error", why)), ..Self::default() }
    }
}

pub(super) fn standing(
    observed: &Observed,
    blockers: &[Blocker],
    memory: &Memory,
    decision: &mut Decision,
) -> Standing {
    let since = memory.since.values().min().copied();
    let overdue = since.map(|since| after(since, PATIENCE));
    overdue.into_iter().for_each(|time| decision.wake_at(time, observed.now));
    let mut lines = Vec::from_iter(blockers.iter().map(|it| Line::of(observed, it, memory)));
    lines.sort_by_key(|line| !line.is_stuck);
    let running = observed.run.as_ref().filter(|run| run.end.is_none());

    let Some(first) = lines.first() else {
        let degraded = running.filter(|run| run.is_degraded).map(|run| run.remark.clone());
        let degraded = degraded.or_else(|| flaw(observed));
        let progressing = running.map(|run| run.remark.clone());
        return Standing { progressing, degraded, ..Standing::default() };
    };
    let mut shown = Vec::from_iter(lines.iter().take(NAMED).map(|line| line.text.clone()));
    shown.extend((lines.len() > NAMED).then(|| format::count(lines.len() - NAMED, "more pod")));
    let message = shown.join("; ");
    let way_out = format!(
        "{message}; to give the node up without a hand-over or a budget, run kubectl delete pod {} -n {}",
        first.pod, observed.namespace
    );
    let is_overdue = overdue <= Some(observed.now);
    let reason = if first.is_stuck { first.reason } else { "HeldTooLong" };
    Standing {
        since,
        pods: blockers.iter().map(|it| it.pod.name.clone()).collect(),
        progressing: Some(Remark::new(first.reason, &message)),
        degraded: (first.is_stuck || is_overdue).then(|| Remark::new(reason, &way_out)),
    }
}

/// What would hold the next drain.
fn flaw(observed: &Observed) -> Option<Remark> {
    let mut serving =
        observed.pods.iter().filter(|pod| pod.is_member && pod.is_ready && pod.out.is_none());
    serving.find_map(|Pod { name, shard, silence, .. }| match (shard, silence) {
        (None, _) => Some(Remark::new("ShardUnknown", &format!("{name} lacks the shard label"))),
        (_, Some(why)) => Some(Remark::new(
            "RoleUnknown",
            &format!("{name} is held, since it cannot be asked: {why}"),
        )),
        _ => None,
    })
}

struct Line<'a> {
    pod: &'a str,
    reason: &'a str,
    text: String,
    /// Time alone is not likely to help.
    is_stuck: bool,
}

impl<'a> Line<'a> {
    fn of(observed: &'a Observed, blocker: &Blocker<'a>, memory: &Memory) -> Self {
        let since = memory.since.get(blocker.node).copied().unwrap_or(observed.now);
        let due = after(since, observed.delay);
        let run = observed.run.as_ref().filter(|run| {
            run.end.is_none_or(|(end, at)| {
                end == RunEnd::Failed && at.as_second() >= since.as_second()
            })
        });
        let (reason, why, is_stuck) = match (&blocker.cause, run) {
            (Cause::Held, _) if observed.now < due => (
                "Delaying",
                format!("it is moved at {}, unless the drain is lifted", format::time(due)),
                false,
            ),
            (Cause::Held, Some(run)) => {
                (&*run.remark.reason, run.remark.message.clone(), run.is_degraded)
            }
            (Cause::Held, None) => ("Pending", "a run is about to move it".to_owned(), false),
            (Cause::Follows(heir), _) => {
                ("AwaitingHeir", format!("{heir} has to leave its node first"), false)
            }
            (Cause::NoRoom(why), _) => ("PodsUnavailable", why.clone(), false),
            (Cause::Alone, _) => {
                ("NoOtherPod", "there is no other pod to hand over to".to_owned(), true)
            }
            (Cause::Unsorted, _) => ("ShardUnknown", "it lacks the shard label".to_owned(), true),
            (Cause::Stranger, _) => (
                "ForeignPod",
                "it has the labels of a held pod, and is not of the target".to_owned(),
                true,
            ),
            (Cause::CameBack, _) => {
                ("PodCameBack", "it has come back to the node, and is held again".to_owned(), true)
            }
            (Cause::GivenUp(end), _) => (
                "GivenUp",
                format!("{end}; to try again, uncordon the node and drain it anew"),
                true,
            ),
        };
        let (pod, node, since) = (&*blocker.pod.name, blocker.node, format::time(since));
        let text = format!("{pod} has held node {node} since {since}: {why}");
        Self { pod, reason, text, is_stuck }
    }
}
