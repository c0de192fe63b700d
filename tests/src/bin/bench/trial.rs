//! One run of one operator process on one case.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube_tasks_testkit::{Process, Proxy, Signal, eventually_within};
use kube_tasks_tests::Usage;

use crate::case::{Case, Job};
use crate::contender::Contender;
use crate::fleet::{AT_ONCE, Fleet, WAITING, WARM_UP, target_name};
use crate::meter::{Figures, Meter};
use crate::successors::Successors;
use crate::{floor, plugin, schedules};

/// The label of the tasks that a trial creates.
pub const MEASURED: &str = "measured";

/// An operator that changes no task for this long is stuck.
pub const SILENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Batch {
    pub took: Duration,
    pub overtaken: usize,
    pub largest_bytes: usize,
    pub skipped_ticks: usize,
}

pub async fn run(
    case: &Case,
    fleet: &Fleet,
    contender: &Contender,
    idle: Duration,
) -> Result<Figures> {
    let (proxy, successors) = (fleet.cluster.proxy().await?, Successors::default());
    tokio::select! {
        ended = successors.serve(fleet, &proxy) => bail!("pods are no longer replaced: {ended:?}"),
        figures = measure(case, fleet, contender, idle, &proxy, &successors) => figures,
    }
}

async fn measure(
    case: &Case,
    fleet: &Fleet,
    contender: &Contender,
    idle: Duration,
    proxy: &Proxy,
    successors: &Successors,
) -> Result<Figures> {
    let mut command = proxy.command(&contender.program);
    command.envs(contender.is_floor.then_some((floor::ROLE, "1")));
    let log = fleet.cluster.dir().join(format!("{}.log", contender.name));
    let operator = Process::spawn(&mut command, log)?;
    let failed = || {
        let log = operator.log().unwrap_or_default();
        let tail = &log[log.floor_char_boundary(log.len().saturating_sub(2000))..];
        format!("{} on {}; its log ends:\n{tail}", contender.name, case.name)
    };
    complete(fleet, case, &[WARM_UP.to_owned()]).await.with_context(failed)?;
    clear(fleet).await?;
    let waiting = ListParams::default().labels(WAITING);
    let all_wait = || async {
        let tasks = fleet.tasks.list(&waiting).await.ok()?;
        tasks.iter().all(|task| task.data["status"]["waiting"].is_object()).then_some(())
    };
    eventually_within(SILENCE, "the other tasks to wait", all_wait).await.with_context(failed)?;
    // The operator prepares the waiting tasks a few at a time, which is no cost of the measured one.
    while case.waiting > 0 && proxy.requests().iter().any(|it| it.resource != "leases") {
        proxy.clear();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    if let Some(verb) = case.verb {
        let figures = plugin::measure(case, verb, fleet, contender).await.with_context(failed)?;
        return stop(&operator, fleet).await.map(|()| figures);
    }
    let tick = match case.scheduled {
        true => Some(schedules::prepare(fleet, case).await.with_context(failed)?),
        false => None,
    };
    let (began, meter) = (Instant::now(), Meter::start(proxy, &operator).with_context(failed)?);
    let targets: Vec<_> = (0..case.tasks).map(|task| target_name(task % case.targets)).collect();
    let batch = if let Some(tick) = tick {
        schedules::follow(fleet, case, tick).await.with_context(failed)?
    } else if targets.is_empty() {
        tokio::time::sleep(idle).await;
        Batch { took: began.elapsed(), ..Batch::default() }
    } else {
        complete(fleet, case, &targets).await.with_context(failed)?
    };
    let figures = meter.read(proxy, Usage::of(&operator).with_context(failed)?, batch.took);
    stop(&operator, fleet).await.with_context(failed)?;
    if case.scheduled {
        schedules::clear(fleet).await?;
    }

    let (mut node_calls, mut repeated_jobs, mut missed) = (0, 0, Vec::new());
    for node in &fleet.nodes {
        let calls: Vec<_> = node.requests().into_iter().filter(|call| call.at >= began).collect();
        let jobs = match case.job {
            Job::Restart => successors.of(node.name()),
            _ => calls.iter().filter(|call| call.method == "POST").count(),
        };
        match jobs.checked_sub(case.jobs * case.tasks / case.targets) {
            Some(extra) => repeated_jobs += extra,
            None => missed.push(node.name()),
        }
        node_calls += calls.len();
    }
    let excused = batch.skipped_ticks * case.pods_per_target();
    ensure!(missed.len() == excused, "{} missed {missed:?}", failed());
    Ok(Figures {
        node_calls,
        repeated_jobs,
        overtaken_tasks: batch.overtaken,
        skipped_ticks: batch.skipped_ticks,
        largest_task_bytes: batch.largest_bytes,
        pod_bytes: fleet.pod_bytes,
        ..figures
    })
}

/// A clean shutdown frees the leader's Lease for the next run.
async fn stop(operator: &Process, fleet: &Fleet) -> Result<()> {
    operator.signal(Signal::Term)?;
    tokio::time::timeout(SILENCE, operator.wait()).await??;
    clear(fleet).await
}

/// Creates a task on each of `targets`, and waits until all have succeeded and are let go.
pub async fn complete(fleet: &Fleet, case: &Case, targets: &[String]) -> Result<Batch> {
    let create = async |(number, target): (usize, &String)| -> Result<()> {
        let mut task = case.task(&format!("task-{number:04}"), target);
        task.labels_mut().insert(MEASURED.into(), number.to_string());
        fleet.tasks.create(&Default::default(), &task).await?;
        Ok(())
    };
    let creating = stream::iter(targets.iter().enumerate()).map(&create);
    let following = follow(fleet, targets);
    Ok(tokio::try_join!(following, creating.buffered(AT_ONCE).try_collect::<()>())?.0)
}

async fn follow(fleet: &Fleet, targets: &[String]) -> Result<Batch> {
    let (began, mut batch) = (Instant::now(), Batch::default());
    let config = watcher::Config::default().labels(MEASURED);
    let mut changes = pin!(watcher(fleet.tasks.clone(), config).applied_objects());
    let (mut ended, mut released, mut latest) = (HashSet::new(), HashSet::new(), HashMap::new());
    while released.len() < targets.len() {
        let change = tokio::time::timeout(SILENCE, changes.try_next()).await;
        let task: DynamicObject = change.context("the tasks are stuck")??.context("no watch")?;
        batch.largest_bytes = batch.largest_bytes.max(serde_json::to_vec(&task)?.len());
        let (number, status) = (task.labels()[MEASURED].parse::<usize>()?, &task.data["status"]);
        if status["completionTime"].is_null() {
            continue;
        }
        let succeeded = status["phase"] == "Succeeded"
            || (status["succeeded"].is_number() && status["failed"].is_null());
        ensure!(succeeded, "a task failed: {status}");
        if ended.insert(number) {
            batch.took = began.elapsed();
            let latest = latest.entry(&targets[number]).or_insert(number);
            batch.overtaken += usize::from(number < *latest);
            *latest = number.max(*latest);
        }
        released.extend(task.finalizers().is_empty().then_some(number));
    }
    Ok(batch)
}

pub async fn clear(fleet: &Fleet) -> Result<()> {
    let measured = ListParams::default().labels(MEASURED);
    fleet.tasks.delete_collection(&Default::default(), &measured).await?;
    Ok(())
}
