//! Planned pods that are missing or not Ready when they are next.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::preflight::Checks;
use crate::ledger::{Ending, Scope};
use crate::planner::attempt;
use crate::planner::call::Question;
use crate::planner::job::JobPlanner;
use crate::planner::waiting::{Held, Proceed};
use crate::time::after;
use crate::{Reason, format};

/// Since when each pod has been awaited, by position.
pub(super) type Awaited = BTreeMap<usize, Timestamp>;

#[derive(PartialEq, Eq)]
pub(super) enum Presence {
    There,
    Awaited,
}

/// What keeps the next step off the pod at `position`, if anything.
pub(in crate::planner) fn absence(
    job: &JobPlanner,
    position: usize,
) -> Option<(Reason, &'static str)> {
    let (pods, name) = (job.pods?, job.pod(position));
    let slot = job.run.slots.get(&position);
    // A sequence that starts over on a new pod has done nothing to that one.
    let is_new =
        slot.is_some_and(|slot| slot.step == 0 && slot.rewinds > 0 && slot.pod_uid.is_none());
    let must_be_ready =
        !job.plan.repair && !job.plan.read_only && (is_new || !job.is_prepared(position));
    match job.plan.scope {
        Scope::Target => None,
        Scope::Set if !must_be_ready || pods.shrunk_set(name).is_some() => None,
        _ if pods.uid(name).is_none() => Some((Reason::PodMissing, "missing")),
        _ if must_be_ready && !pods.is_ready(name) => Some((Reason::PodNotReady, "not Ready")),
        _ => None,
    }
}

/// For a job on one pod, which takes the pod that has the least.
pub(in crate::planner) fn unfitness(job: &JobPlanner, position: usize) -> (bool, bool) {
    let is_ready = || job.pods.is_some_and(|pods| pods.is_ready(job.pod(position)));
    (absence(job, position).is_some(), job.plan.read_only && !is_ready())
}

/// A pod that is given up ends the pass, since its failure has to meet the failure budget first.
pub(super) fn await_pod(
    job: &mut JobPlanner,
    position: usize,
    awaited: &Awaited,
    checks: &mut Checks,
) -> Result<Presence, Held> {
    let (name, policy) = (job.pod(position), job.task.policy);
    let is_query = job.plan.read_only && !job.cleans_up(position);
    let timeout = if is_query { policy.query_pod_timeout } else { policy.pod_timeout };
    let gone =
        job.pods.filter(|_| job.plan.scope == Scope::Pod).and_then(|it| it.gone_for_good(name));
    if gone.is_some() {
        // The pass ends here whether or not the live reading is in.
        let _ = skip_gone_pods(job, position, checks);
    } else {
        let Some((reason, state)) = absence(job, position) else { return Ok(Presence::There) };
        let cause = job.pods.map(|pods| pods.cause(name)).unwrap_or_default();
        let message = format!("pod {name} is {state}{cause}");
        if would_stop_other_shards(job, position) {
            job.task.wait(reason, &message, None)?;
        }
        let since = awaited.get(&position).copied().unwrap_or(job.task.now);
        let deadline = after(since, timeout);
        if job.task.now < deadline {
            job.run.awaited.insert(position, since);
            job.task.show_wait(reason, &message, Some(deadline));
            return Ok(Presence::Awaited);
        }
        let why = format!("{state} for {}{cause}", format::duration(timeout));
        attempt::end(job, position, Ending::Failed, why);
    }
    // The pods behind it have waited too, and keep their clocks.
    let open = |at: usize| job.run.states.as_slice().get(at) == Some(&None) && !job.cleans_up(at);
    let behind: Vec<_> = awaited.range(position + 1..).filter(|(at, _)| open(**at)).collect();
    job.run.awaited.extend(behind);
    Err(Held)
}

/// Whether to give this pod up could stop shards that are at work. Its clock then waits for them.
fn would_stop_other_shards(job: &JobPlanner, position: usize) -> bool {
    // A try that keeps being turned away may be waiting for this very pod.
    let at_work = job.slots(|slot| slot.is_busy() && slot.refused.is_none());
    job.failure_budget().is_some()
        && !job.run.slots.contains_key(&position)
        && at_work.iter().any(|at| !job.within().contains(at))
}

/// Skips `first` and all pending pods that are gone for good. A cache that is older than the plan
/// lacks pods too, so only a live reading is believed.
fn skip_gone_pods(job: &mut JobPlanner, first: usize, checks: &mut Checks) -> Proceed {
    if checks.live().is_none() {
        checks.consult(job, first, Question { pods: true, ..Question::default() })?;
    }
    let (live, _) = checks.live().ok_or(Held)?;
    let candidates = [first].into_iter().chain(job.pending(first + 1));
    let gone: Vec<_> =
        candidates.filter_map(|at| Some((at, live.gone_for_good(job.pod(at))?))).collect();
    if gone.first().is_none_or(|(at, _)| *at != first) {
        let message = format!("the operator's watch has yet to show pod {}", job.pod(first));
        return checks.back_off(job, first, Reason::PodMissing, message);
    }
    for (position, why) in gone {
        job.lose(position);
        attempt::end(job, position, Ending::Skipped, why);
    }
    Ok(())
}
