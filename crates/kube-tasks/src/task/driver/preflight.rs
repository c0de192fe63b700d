//! Answers the planner's questions before a step: gate, chooser, guard, and a live reading.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use kube_tasks_core::ledger::{JobPlan, Roster, Scope};
use kube_tasks_core::planner::{Deferral, LivePods, Preflight, PreflightCall, Ranking, Verdict};
use serde::Deserialize;
use tracing::Instrument;

use super::caller::{Caller, Place};
use super::{daemon_nodes, prepare};
use crate::choosers::Chooser;
use crate::runtime::clock::now;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::{self, TargetSnapshot};
use crate::task::values::{CallValues, Room};
use crate::task::workloads::Reach;
use crate::{Attempt, Candidates, Context, Error, Result, Target, Task, Work, choosers};

pub(super) async fn answer<T: Task>(caller: &Caller<T>, call: &PreflightCall) -> Result<Preflight> {
    let place = Place::new(&call.plan, call.job, call.position.unwrap_or(0))?;
    let (Context { snapshot, target_api, .. }, question) = (&caller.cx, call.question);
    let mut answer = Preflight::new(Verdict::Ungated, now());
    if question.outdated {
        answer.outdated =
            Some(prepare::outdated(caller, &call.plan.target.key, place).await?.into());
    }

    if question.gate {
        let next = call.position.filter(|_| place.job.scope != Scope::Target).map(|_| place.pod);
        let pod = next.map(|name| snapshot.pod(name).unpack());
        let asking = caller.command(place)?.gate(&caller.cx, &place.job.args, pod.as_ref());
        let span = tracing::info_span!("gate", job = place.job.name, pod = next);
        let gate = timeout::within(caller.timeout, asking).instrument(span).await;
        answer.verdict = gate.map_err(|error| error.context("the gate has failed"))?.0;
    }
    let mut live = None;
    if question.rank && answer.verdict.is_open() {
        let work = caller.work(place).await?;
        let (listed, _) = snapshot.reread(target_api, &call.plan.target.key).await?;
        let pods = (&call.pending[..], &call.in_flight[..]);
        let ranking = rank(&work, place.job, live.insert(listed), place.roster, pods);
        let ranked = timeout::within(caller.timeout, ranking).await?;
        answer.ranking = Some(Arc::new(Ranking::new(ranked, &call.broken)));
    }
    let is_deferred = |at| answer.ranking.iter().any(|it| it.deferred.contains_key(&at));
    let deferred = call.position.is_some_and(is_deferred);
    if question.guard && answer.verdict.is_open() && !deferred {
        let work = caller.work(place).await?;
        let pod = match live.as_ref().filter(|live| live.is_selected(place.pod)) {
            Some(live) => live.pod(place.pod).unpack(),
            None => live_pod(&caller.cx, place).await?,
        };
        let objection = guard(caller, call, &work, place, &pod).await?;
        answer.verdict = objection.unwrap_or(answer.verdict);
    }
    answer.given = now();
    if !question.pods || !answer.verdict.is_open() || deferred {
        return Ok(answer);
    }
    let (reading, read_at) = read_pods(caller, call, place).await?;
    Ok(Preflight { reading: Some(Arc::new(reading)), given: read_at.min(answer.given), ..answer })
}

/// Also returns the time that the reading speaks for.
async fn read_pods<T: Task>(
    caller: &Caller<T>,
    call: &PreflightCall,
    place: Place<'_>,
) -> Result<(LivePods, Timestamp)> {
    let (Context { client, snapshot, target_api, .. }, key) = (&caller.cx, &call.plan.target.key);
    let batch = call.batch.iter().filter_map(|&at| place.roster.members().get(at));
    let batch: Vec<&str> = batch.map(|member| member.name.as_str()).collect();
    let by_mark = async {
        let in_flight = call.in_flight.iter().filter_map(|&at| place.roster.members().get(at));
        let own = batch.iter().copied().chain(in_flight.map(|member| member.name.as_str()));
        let mut names = own.chain(snapshot.members().map(PackedPod::name));
        let stays = |name: &&str| {
            snapshot.is_selected(name) && snapshot.pod(name).metadata.deletion_timestamp.is_none()
        };
        let Some((marker, name)) = caller.marker.as_ref().zip(names.find(stays)) else {
            return Ok(None);
        };
        let asked = now();
        Ok(marker.current_pods(&snapshot.pod(name)).await?.map(|pods| (pods, asked)))
    };
    let (live, read_at) =
        snapshot.reread_with(target_api, key, Reach::All, &caller.followed, by_mark).await?;

    let mut reading = LivePods { pods: live.view(), ..LivePods::default() };
    let pods: Vec<_> = live.members().collect();
    reading.zones =
        caller.engine.node_zones.of(client, &pods, caller.cx.zone_label()).await?.by_pod;
    if place.job.scope == Scope::Pod && place.job.replaces_from(call.step) {
        reading.barred = daemon_nodes::barred(client, &live, &batch).await?;
    }
    reading.batch = batch.into_iter().map(str::to_owned).collect();
    drop(live);
    caller.engine.scales.fill_in(client, &key.namespace, Arc::make_mut(&mut reading.pods)).await?;
    Ok((reading, read_at))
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

/// The pod past the cache, or a stand-in.
pub(super) async fn live_pod<T: Task>(cx: &Context<T>, place: Place<'_>) -> Result<Pod> {
    let mut found = None;
    if place.job.scope != Scope::Target {
        found = target_snapshot::live_pod(&cx.api(), place.pod).await?;
    }
    Ok(found.unwrap_or_else(|| cx.snapshot.absent(place.pod)).unpack())
}

/// The job's `pods.last` comes first, so that its pods go after those that the command puts last.
pub(super) async fn rank<G: Target>(
    work: &Work,
    job: &JobPlan,
    snapshot: &TargetSnapshot<G>,
    roster: &Roster,
    (pending, in_flight): (&[usize], &[usize]),
) -> Result<Vec<(usize, Option<Deferral>)>> {
    let pod = |&at: &usize| Some((at, snapshot.pod(&roster.members().get(at)?.name)));
    let in_flight = in_flight.iter().filter_map(pod).map(|(_, pod)| pod).collect();
    let (mut pods, mut unseen) = (Candidates::new(pending.iter().filter_map(pod), in_flight), None);
    if let Some(last) = &job.last {
        let selector = Selector::try_from(LabelSelector::deserialize(last)?);
        let selector = selector.map_err(|error| Error::terminal(error).context("pods.last"))?;
        // Any pod may be about to get the labels.
        if !snapshot.members().any(|pod| selector.matches(pod.labels())) {
            unseen = Some(Deferral::Last(format!("no pod has the labels {selector} of pods.last")));
        }
        pods = choosers::last(selector).choose(pods).await?;
    }
    let ranked = work.rank(pods).await?.pending.into_iter();
    Ok(ranked.map(|pod| (pod.position, pod.deferral().or(unseen.clone()))).collect())
}
