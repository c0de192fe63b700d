//! One run of one operator process on one case.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube_tasks_testkit::{Process, Proxy, Signal, Verb};
use kube_tasks_tests::Usage;
use serde::Serialize;

use crate::case::{Case, Job};
use crate::contender::Contender;
use crate::fleet::{AT_ONCE, Fleet, WARM_UP, target_name};
use crate::successors::Successors;
use crate::{floor, schedules};

/// The label of the tasks that a trial creates.
const MEASURED: &str = "measured";
/// Long enough for every watch to be renewed.
const IDLE_TIME: Duration = Duration::from_secs(65);
/// An operator that changes no task for this long is stuck.
pub const SILENCE: Duration = Duration::from_secs(120);

/// From the creation of the first task, or from the tick, to the end of the last.
#[derive(Serialize)]
pub struct Figures {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Over the process's whole life.
    pub peak_mib: f64,
    /// The bodies of all replies, with the events of watches.
    pub bytes_read: u64,
    /// The same over the process's whole life, which shows caches that were filled before.
    pub bytes_read_in_all: u64,
    pub reads: usize,
    /// Those of the reads that list tasks.
    pub task_lists: usize,
    pub writes: usize,
    pub conflicts: usize,
    /// By verb and resource.
    pub requests: BTreeMap<String, usize>,
    pub node_calls: usize,
    /// Jobs that nodes were given beyond one for each task.
    pub repeated_jobs: usize,
    /// Tasks that ended after a later one of their target.
    pub overtaken_tasks: usize,
    pub skipped_ticks: usize,
    pub largest_task_bytes: usize,
    pub pod_bytes: usize,
}

#[derive(Default)]
pub struct Batch {
    pub took: Duration,
    pub overtaken: usize,
    pub largest_bytes: usize,
    pub skipped_ticks: usize,
}

pub async fn run(case: &Case, fleet: &Fleet, contender: &Contender) -> Result<Figures> {
    let (proxy, successors) = (fleet.cluster.proxy().await?, Successors::default());
    tokio::select! {
        ended = successors.serve(fleet, &proxy) => bail!("pods are no longer replaced: {ended:?}"),
        figures = measure(case, fleet, contender, &proxy, &successors) => figures,
    }
}

async fn measure(
    case: &Case,
    fleet: &Fleet,
    contender: &Contender,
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
    let tick = match case.scheduled {
        true => Some(schedules::prepare(fleet, case).await.with_context(failed)?),
        false => None,
    };
    proxy.clear();
    let bytes_before = proxy.reply_bytes();

    let (began, before) = (Instant::now(), Usage::of(&operator).with_context(failed)?);
    let targets: Vec<_> = (0..case.tasks).map(|task| target_name(task % case.targets)).collect();
    let batch = if let Some(tick) = tick {
        schedules::follow(fleet, case, tick).await.with_context(failed)?
    } else if targets.is_empty() {
        tokio::time::sleep(IDLE_TIME).await;
        Batch { took: began.elapsed(), ..Batch::default() }
    } else {
        complete(fleet, case, &targets).await.with_context(failed)?
    };
    let (usage, requests) = (Usage::of(&operator).with_context(failed)?, proxy.requests());
    let bytes_read_in_all = proxy.reply_bytes();
    // A clean shutdown frees the leader's Lease for the next run.
    operator.signal(Signal::Term)?;
    tokio::time::timeout(SILENCE, operator.wait()).await.with_context(failed)??;
    clear(fleet).await?;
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
        match jobs.checked_sub(case.tasks / case.targets) {
            Some(extra) => repeated_jobs += extra,
            None => missed.push(node.name()),
        }
        node_calls += calls.len();
    }
    let excused = batch.skipped_ticks * case.pods_per_target();
    ensure!(missed.len() == excused, "{} missed {missed:?}", failed());
    let (tasks, lists) = (case.kind.resource(), requests.iter().filter(|it| it.verb == Verb::List));
    let mut by_kind = BTreeMap::new();
    for request in &requests {
        let part = request.subresource.as_ref().map_or(String::new(), |part| format!("/{part}"));
        let kind = format!("{:?} {}{part}", request.verb, request.resource).to_lowercase();
        *by_kind.entry(kind).or_default() += 1;
    }
    Ok(Figures {
        seconds: batch.took.as_secs_f64(),
        cpu_seconds: (usage.cpu - before.cpu).as_secs_f64(),
        peak_mib: usage.peak_kib as f64 / 1024.0,
        bytes_read: bytes_read_in_all - bytes_before,
        bytes_read_in_all,
        task_lists: lists.filter(|it| it.resource == tasks.plural).count(),
        reads: requests.iter().filter(|it| matches!(it.verb, Verb::Get | Verb::List)).count(),
        writes: requests.iter().filter(|it| it.is_write()).count(),
        conflicts: requests.iter().filter(|it| it.code == Some(409)).count(),
        requests: by_kind,
        node_calls,
        repeated_jobs,
        overtaken_tasks: batch.overtaken,
        skipped_ticks: batch.skipped_ticks,
        largest_task_bytes: batch.largest_bytes,
        pod_bytes: fleet.pod_bytes,
    })
}

/// Creates a task on each of `targets`, and waits until all have succeeded and are let go.
async fn complete(fleet: &Fleet, case: &Case, targets: &[String]) -> Result<Batch> {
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
