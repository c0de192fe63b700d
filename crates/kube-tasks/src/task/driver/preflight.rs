//! Answers the planner's questions before a step: gate, chooser, guard, and a live reading.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Api;
use kube::core::Selector;
use kube_tasks_core::ledger::{JobPlan, Roster, Scope};
use kube_tasks_core::planner::{LivePods, Preflight, PreflightCall, Ranking, Verdict};
use kube_tasks_core::{format, limits};
use serde::Deserialize;
use tracing::Instrument;

use super::caller::{Caller, Place};
use crate::runtime::clock::now;
use crate::runtime::object::by_name;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::TargetSnapshot;
use crate::task::values::{CallValues, Room};
use crate::{
    Attempt, Candidates, Chooser, Context, Error, Impact, Result, Target, Task, Work, choosers,
};

pub(super) async fn answer<T: Task>(caller: &Caller<T>, call: &PreflightCall) -> Result<Preflight> {
    let (place, question) = (Place::new(&call.plan, call.job, call.position)?, call.question);
    let Context { snapshot, target_api, .. } = &caller.cx;
    let key = &call.plan.target.key;
    let needs_work = question.rank || question.guard || question.pods;
    let work = if needs_work { Some(caller.work(place).await) } else { None };
    let built = || work.clone().unwrap_or_else(|| Err(super::caller::unplanned()));
    let mut answer =
        Preflight { verdict: Verdict::Ungated, reading: None, ranking: None, given: now() };

    if question.gate {
        let next = (place.job.scope != Scope::Target).then(|| snapshot.pod(place.pod).unpack());
        let asking = caller.command(place)?.gate(&caller.cx, &place.job.args, next.as_ref());
        let span = tracing::info_span!("gate", job = place.job.name, pod = place.pod);
        let gate = timeout::within(caller.timeout, asking).instrument(span).await;
        answer.verdict = gate.map_err(|error| error.context("the gate has failed"))?.0;
    }
    let mut live = None;
    if question.rank && answer.verdict.is_open() {
        let (listed, _) = snapshot.reread(target_api, key).await?;
        let pods = candidates(live.insert(listed), place.roster, &call.pending, &call.in_flight);
        let ranking = timeout::within(caller.timeout, rank(&built()?, place.job, pods)).await?;
        answer.ranking = Some(Arc::new(ranking));
    }
    let deferred = answer.ranking.iter().any(|it| it.deferred.contains_key(&call.position));
    if question.guard && answer.verdict.is_open() && !deferred {
        let pod = match &live {
            Some(live) => live.pod(place.pod).unpack(),
            None => live_pod(&caller.cx, place).await?,
        };
        let objection = guard(caller, call, &built()?, place, &pod).await?;
        answer.verdict = objection.unwrap_or(answer.verdict);
    }
    answer.given = now();
    if !question.pods || !answer.verdict.is_open() || deferred {
        return Ok(answer);
    }

    let together = if answer.verdict == Verdict::Open { 1 } else { usize::MAX };
    let names = call.batch.iter().take(together).filter_map(|&at| place.roster.members().get(at));
    let (names, mut marked): (Vec<_>, _) = (names.map(|it| it.name.clone()).collect(), None);
    let by_marks = async {
        let Some(marker) = &caller.marker else { return Ok(None) };
        let (asked, pods);
        (asked, (marked, pods)) = (now(), marker.mark(names).await?);
        Ok(pods.map(|pods| (pods, asked)))
    };
    let (live, read_at) = snapshot.reread_with(target_api, key, by_marks).await?;
    // If the work cannot be built, the attempt meets the same error, and is retried or fails on it.
    let impacts = built().map(|work| work.steps().map(|step| step.impact).collect());
    let impacts = impacts.unwrap_or_else(|_| vec![Impact::Replaces; place.job.repeatable.len()]);
    let pods: Vec<_> = live.members().collect();
    let zones = caller.engine.node_zones.of(&caller.cx.client, &pods, caller.cx.zone_label());
    let reading = LivePods { zones: zones.await?.by_pod, pods: live.view(), impacts, marked };
    Ok(Preflight { reading: Some(Arc::new(reading)), given: read_at.min(answer.given), ..answer })
}

async fn guard<T: Task>(
    caller: &Caller<T>,
    call: &PreflightCall,
    work: &Work,
    place: Place<'_>,
    pod: &Pod,
) -> Result<Option<Verdict>> {
    let Some(step) = work.steps().nth(call.step) else { return Ok(None) };
    let values = CallValues::new(call.values.clone(), Some(place.subject()), Room::ReadOnly);
    let attempt = Attempt { values, ..caller.attempt(place, pod) };
    let span = tracing::info_span!("guard", job = place.job.name, pod = place.pod);
    let asking = timeout::within(caller.timeout, step.guards.objection(pod, &attempt));
    asking.instrument(span).await.map_err(|error| error.context("a guard has failed"))
}

/// The pod past the cache, or a stand-in. A list needs no right that the cache lacks.
pub(super) async fn live_pod<T: Task>(cx: &Context<T>, place: Place<'_>) -> Result<Pod> {
    let mut found = None;
    if place.job.scope != Scope::Target {
        let pods: Api<PackedPod> = cx.api();
        found = timeout::api(pods.list(&by_name(place.pod))).await?.items.pop();
    }
    Ok(found.map_or_else(|| cx.snapshot.absent(place.pod), Arc::new).unpack())
}

pub(super) fn candidates<G: Target>(
    snapshot: &TargetSnapshot<G>,
    roster: &Roster,
    pending: &[usize],
    in_flight: &[usize],
) -> Candidates {
    let pod = |&at: &usize| Some((at, snapshot.pod(&roster.members().get(at)?.name)));
    let in_flight = in_flight.iter().filter_map(pod).map(|(_, pod)| pod).collect();
    Candidates::new(pending.iter().filter_map(pod), in_flight)
}

/// The job's `pods.last` comes first, so that its pods go after those that the command puts last.
pub(super) async fn rank(work: &Work, job: &JobPlan, mut pods: Candidates) -> Result<Ranking> {
    if let Some(last) = &job.last {
        let selector = Selector::try_from(LabelSelector::deserialize(last)?);
        let selector = selector.map_err(|error| Error::terminal(error).context("pods.last"))?;
        pods = choosers::last(selector).choose(pods).await?;
    }
    let mut ranking = Ranking::default();
    for pod in work.rank(pods).await?.pending {
        match pod.deferred {
            Some(why) => {
                _ = ranking.deferred.insert(pod.position, format::fit(&why, limits::NOTE_BYTES))
            }
            None => ranking.order.push(pod.position),
        }
    }
    Ok(ranking)
}
