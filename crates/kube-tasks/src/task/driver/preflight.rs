//! Answers the planner's questions before a step: gate, chooser, guard, and a live reading.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::ledger::{Impact, Scope};
use kube_tasks_core::planner::{LivePods, Preflight, PreflightCall, Ranking, Verdict};
use tracing::Instrument;

use super::caller::{Assignment, Caller};
use super::ranking::Ranker;
use super::{daemon_nodes, prepare};
use crate::runtime::clock::now;
use crate::runtime::timeout;
use crate::task::found_pods;
use crate::task::packed_pod::PackedPod;
use crate::task::values::{CallValues, Room};
use crate::task::workloads::Reach;
use crate::{Attempt, Context, Result, Task, Work};

/// So many are cheaper to list for a chooser than a mark is to write and to remove.
const FEW_PODS: usize = 8;

pub(super) async fn answer<T: Task>(caller: &Caller<T>, call: &PreflightCall) -> Result<Preflight> {
    let assignment = Assignment::new(&call.plan, call.job, call.position.unwrap_or(0))?;
    let (Context { snapshot, target_api, .. }, question) = (&caller.cx, call.question);
    let mut answer = Preflight::new(Verdict::Ungated, now());
    if question.outdated {
        answer.outdated =
            Some(prepare::outdated(caller, &call.plan.target.key, assignment).await?.into());
    }

    if question.gate {
        let is_for_pod = assignment.job.scope != Scope::Target && *call.shard == *assignment.shard;
        let next = call.position.filter(|_| is_for_pod).map(|_| assignment.pod);
        let pod = next.map(|name| snapshot.pod(name).unpack());
        let asking =
            caller.command(assignment)?.gate(&caller.cx, &assignment.job.args, pod.as_ref());
        let span = tracing::info_span!("gate", job = assignment.job.name, pod = next);
        let gate = timeout::within(caller.timeout, asking).instrument(span).await;
        answer.verdict = gate.map_err(|error| error.context("the gate has failed"))?.0;
    }
    let mut live = None;
    if question.rank && answer.verdict.is_open() {
        let work = caller.work(assignment).await?;
        let is_large = snapshot.members().nth(FEW_PODS).is_some();
        let fresh = async { if is_large { by_mark(caller, Vec::new()).await } else { Ok(None) } };
        let (key, followed) = (&call.plan.target.key, BTreeSet::new());
        let (listed, _) =
            snapshot.reread_with(target_api, key, Reach::Known, &followed, fresh).await?;
        let Assignment { job, roster, .. } = assignment;
        let Context { client, shard, .. } = &caller.cx;
        let ranker = Ranker { client, snapshot: live.insert(listed), work: &work, job, roster };
        let ranking = ranker.rank(&call.pending, &call.in_flight, shard.as_ref(), call.position);
        let ranked = timeout::within(caller.timeout, ranking).await?;
        answer.ranking = Some(Arc::new(Ranking::new(ranked, &call.broken)));
    }
    let is_deferred = |at| answer.ranking.iter().any(|it| it.deferred.contains_key(&at));
    let deferred = call.position.is_some_and(is_deferred);
    if question.guard && answer.verdict.is_open() && !deferred {
        let work = caller.work(assignment).await?;
        let pod = match live.as_ref().filter(|live| live.is_selected(assignment.pod)) {
            Some(live) => live.pod(assignment.pod).unpack(),
            None => live_pod(&caller.cx, assignment).await?,
        };
        let objection = guard(caller, call, &work, assignment, &pod).await?;
        answer.verdict = objection.unwrap_or(answer.verdict);
    }
    answer.given = now();
    if !question.pods || !answer.verdict.is_open() || deferred {
        return Ok(answer);
    }
    let (reading, read_at) = read_pods(caller, call, assignment).await?;
    Ok(Preflight { reading: Some(Arc::new(reading)), given: read_at.min(answer.given), ..answer })
}

/// Also returns the time that the reading speaks for.
async fn read_pods<T: Task>(
    caller: &Caller<T>,
    call: &PreflightCall,
    assignment: Assignment<'_>,
) -> Result<(LivePods, Timestamp)> {
    let (Context { client, snapshot, target_api, .. }, key) = (&caller.cx, &call.plan.target.key);
    let batch = call.batch.iter().filter_map(|&at| assignment.roster.members().get(at));
    let batch: Vec<&str> = batch.map(|member| member.name.as_str()).collect();
    if assignment.job.is_disruptive() && !batch.is_empty() {
        let pods = Vec::from_iter(batch.iter().map(|name| snapshot.pod(name)));
        let is_up =
            |name: &str| snapshot.pod(name).health.ready_since.is_some() && !batch.contains(&name);
        let only = (assignment.job.scope == Scope::Pod).then_some(&pods[..]);
        caller.budgets().close(only, is_up).await?;
    }
    let held = held_pods(caller, call, assignment, &batch).await?;
    let in_flight = call.in_flight.iter().filter_map(|&at| assignment.roster.members().get(at));
    let own = batch.iter().copied().chain(in_flight.map(|member| member.name.as_str())).collect();
    let (live, read_at) = snapshot
        .reread_with(target_api, key, Reach::All, &caller.followed, by_mark(caller, own))
        .await?;

    let mut reading = LivePods { pods: live.view(), held, ..LivePods::default() };
    let pods: Vec<_> = live.members().collect();
    reading.zones =
        caller.engine.node_zones.of(client, &pods, caller.cx.zone_label()).await?.by_pod;
    if let Some(label) = &assignment.job.shard_label {
        let labelled = pods.iter().filter(|pod| !pod.label(label).is_empty());
        reading.shards =
            labelled.map(|pod| (pod.name().to_owned(), pod.label(label).to_owned())).collect();
        reading.template_shards = live.template_values(label);
    }
    if assignment.job.scope == Scope::Pod && assignment.job.replaces_from(call.step) {
        reading.barred = daemon_nodes::barred(client, &live, &batch).await?;
    }
    reading.batch = batch.into_iter().map(str::to_owned).collect();
    drop(live);
    caller.engine.scales.fill_in(client, &key.namespace, Arc::make_mut(&mut reading.pods)).await?;
    Ok((reading, read_at))
}

/// The cache's pods and their time, if a mark proves them current. It goes on one of `own` if it can.
async fn by_mark<T: Task>(
    caller: &Caller<T>,
    own: Vec<&str>,
) -> Result<Option<(Vec<Arc<PackedPod>>, Timestamp)>> {
    let snapshot = &caller.cx.snapshot;
    let stays = |name: &&str| {
        snapshot.is_selected(name) && snapshot.pod(name).metadata.deletion_timestamp.is_none()
    };
    let name = own.into_iter().chain(snapshot.members().map(PackedPod::name)).find(stays);
    let Some((marker, name)) = caller.marker.as_ref().zip(name) else { return Ok(None) };
    let asked = now();
    Ok(marker.current_pods(&snapshot.pod(name)).await?.map(|pods| (pods, asked)))
}

/// A first step that disrupts meets the budgets by itself. Any other would not find out in time.
async fn held_pods<T: Task>(
    caller: &Caller<T>,
    call: &PreflightCall,
    assignment: Assignment<'_>,
    batch: &[&str],
) -> Result<BTreeMap<String, String>> {
    let job = assignment.job;
    let disrupts_later = job.is_disruptive() && job.impact(0) == Impact::Harmless;
    if call.step > 0
        || batch.is_empty()
        || job.scope != Scope::Pod
        || !disrupts_later
        || caller.work(assignment).await?.ignores_disruption_budgets()
    {
        return Ok(BTreeMap::new());
    }
    let pods = batch.iter().map(|name| caller.cx.snapshot.pod(name));
    let ready = Vec::from_iter(pods.filter(|pod| pod.health.ready_since.is_some()));
    caller.budgets().held(&ready).await
}

async fn guard<T: Task>(
    caller: &Caller<T>,
    call: &PreflightCall,
    work: &Work,
    assignment: Assignment<'_>,
    pod: &Pod,
) -> Result<Option<Verdict>> {
    let Some(step) = work.steps().nth(call.step) else { return Ok(None) };
    let values = CallValues::new(call.values.clone(), Some(assignment.subject()), Room::ReadOnly)
        .in_shard(assignment.shard);
    let attempt = Attempt { values, ..caller.attempt(assignment, pod) };
    let span = tracing::info_span!("guard", job = assignment.job.name, pod = assignment.pod);
    let asking = timeout::within(caller.timeout, step.guards.objection(pod, &attempt));
    asking.instrument(span).await.map_err(|error| error.context("a guard has failed"))
}

/// The pod past the cache, or a stand-in.
pub(super) async fn live_pod<T: Task>(cx: &Context<T>, assignment: Assignment<'_>) -> Result<Pod> {
    let mut found = None;
    if assignment.job.scope != Scope::Target {
        found = found_pods::live_pod(&cx.api(), assignment.pod).await?;
    }
    Ok(found.unwrap_or_else(|| cx.snapshot.absent(assignment.pod)).unpack())
}
