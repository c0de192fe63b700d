//! How many of a shard's free pods may be evicted.

use std::time::Duration;

use jiff::Timestamp;

use super::{Decision, Observed, Out, Pod, Shard};
use crate::format;
use crate::time::after;

/// The `minAvailable` of a closed budget. `maxUnavailable: 0` would allow an eviction whenever the
/// budget has more pods than their controllers want.
pub const CLOSED: usize = 999_999;
/// How long a shard whose pods are all up may be between two primaries.
const ELECTION: Duration = Duration::from_mins(1);

/// The budget of a shard's free pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Room {
    pub min_available: usize,
    /// Why no pod that is Ready may be evicted now.
    pub lack: Option<String>,
}

impl Room {
    /// Why this free pod cannot be evicted now.
    pub(super) fn refusal(&self, pod: &Pod) -> Option<&str> {
        self.lack.as_deref().filter(|_| pod.is_ready || self.min_available == CLOSED)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Past {
    /// When it last had a cause to be closed.
    closed: Option<Timestamp>,
    has_led: bool,
    leaderless: Option<Timestamp>,
}

pub(super) fn is_free(pod: &Pod, observed: &Observed) -> bool {
    if observed.asked.is_none() {
        return pod.is_free;
    }
    let needs_none = match (&pod.out, pod.needs_hand_over) {
        // The task may have stopped its server, and cannot finish a pod that is held.
        (Some(Out::Task(_)), None) => pod.is_free,
        (Some(Out::Task(_)) | None, answer) => answer == Some(false),
        (Some(_), answer) => answer == Some(false) && pod.is_free,
    };
    !pod.is_member || (needs_none && pod.shard.is_some())
}

pub(super) fn room(
    observed: &Observed,
    shard: &Shard,
    unsorted: &[&Pod],
    past: &mut Past,
    decision: &mut Decision,
) -> Room {
    let closed = |why: String| Room { min_available: CLOSED, lack: Some(why) };
    if let Some(why) = role_in_flux(observed, shard, unsorted, past, decision) {
        past.closed = Some(observed.now);
        return closed(why);
    } else if observed.asked.is_some() && observed.asked < past.closed {
        decision.wants_answers = true;
        return closed("its pods are being asked for their roles".to_owned());
    }

    let is_free = |pod: &Pod| decision.free.contains(&pod.name) && pod.uid.is_some();
    // The budget counts a free pod that is not Ready by itself, and one that a task has entered in it.
    let is_overlooked = |pod: &&Pod| match pod.out {
        _ if !is_free(pod) => pod.is_down(),
        Some(Out::Left(_)) => pod.is_ready,
        Some(Out::Task(_)) if pod.is_entered_as_held => pod.is_ready,
        _ => pod.is_ready && !pod.is_available,
    };
    let counted = shard.pods.iter().filter(|pod| is_free(pod) && (pod.is_member || pod.is_ready));
    let down = shard.members().filter(is_overlooked).count() + shard.strays;
    let limit = observed.max_unavailable.of(shard.members().count() + observed.missing);
    let min_available = (counted.count() + down).saturating_sub(limit);

    let down = shard.members().filter(|pod| pod.is_down()).map(|pod| match &pod.out {
        Some(Out::Left(by)) => format!("{} (left out by {by})", pod.name),
        Some(Out::Task(by)) => format!("{} (for {by})", pod.name),
        _ => pod.name.clone(),
    });
    let mut down = Vec::from_iter(down);
    let is_full = down.len() + shard.strays >= limit;
    down.extend((shard.strays > 0).then(|| format::count(shard.strays, "other pod")));
    let lack =
        is_full.then(|| format!("maxUnavailable is {limit}, and down are {}", format::list(down)));
    Room { min_available, lack }
}

/// Why any pod of the shard may be the next to need a hand-over.
fn role_in_flux(
    observed: &Observed,
    shard: &Shard,
    unsorted: &[&Pod],
    past: &mut Past,
    decision: &mut Decision,
) -> Option<String> {
    let is_led = shard.members().any(|pod| pod.needs_hand_over == Some(true) && pod.is_ready);
    past.has_led |= is_led;
    past.leaderless = past.leaderless.or(Some(observed.now)).filter(|_| past.has_led && !is_led);
    let elected_by = past.leaderless.map(|since| after(since, ELECTION));
    elected_by.into_iter().for_each(|time| decision.wake_at(time, observed.now));

    let mut pods = shard.members().chain(unsorted.iter().copied());
    let worker = pods.find_map(|pod| match &pod.out {
        Some(Out::Drain(by) | Out::Run(by)) => Some(format!("{by} is at work on {}", pod.name)),
        _ => None,
    });
    let is_ill = shard.members().any(|pod| !pod.is_ready || pod.needs_hand_over.is_none());
    if worker.is_some() {
        worker
    } else if observed.closing.contains(shard.name) {
        Some("a run is about to take a pod".to_owned())
    } else if !is_led && (is_ill || elected_by > Some(observed.now)) {
        Some("no Ready pod is known to need a hand-over, so any may be next".to_owned())
    } else {
        None
    }
}
