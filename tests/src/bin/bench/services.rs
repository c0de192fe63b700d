//! The interfaces that an author's own operator calls: the first sync, an idle time, and one change.

mod operators;
mod world;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kube_tasks_testkit::{Process, Proxy};
use kube_tasks_tests::Usage;

use self::world::World;
use crate::meter::{Figures, Meter};
use crate::report::Row;

/// The variable that makes the benchmark's own binary the operator of the case that it names.
pub const ROLE: &str = "KUBE_TASKS_BENCH_SERVICE";
/// A phase is over once the operator has made no request for this long.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    Runs,
    Jobs,
    Courier,
    Agent,
    Drains,
}

/// The size counts owners, Jobs, replicas or nodes.
pub const CASES: &[(&str, Interface, usize)] = &[
    ("task-sync-100", Interface::Runs, 100),
    ("task-sync-1000", Interface::Runs, 1000),
    ("job-sync-100", Interface::Jobs, 100),
    ("job-sync-1000", Interface::Jobs, 1000),
    ("courier-100", Interface::Courier, 100),
    ("courier-1000", Interface::Courier, 1000),
    ("agent-10", Interface::Agent, 10),
    ("agent-100", Interface::Agent, 100),
    ("nodes-500", Interface::Drains, 500),
    ("nodes-5000", Interface::Drains, 5000),
];

pub async fn serve(name: &str) -> Result<()> {
    let &(_, interface, size) = CASES.iter().find(|case| case.0 == name).context("no such case")?;
    operators::serve(interface, size).await
}

pub async fn measure(
    &(name, interface, size): &(&str, Interface, usize),
    idle: Duration,
) -> Result<Vec<Row>> {
    let world = World::create(interface, size).await?;
    let proxy = world.cluster.proxy().await?;
    let mut command = proxy.command(std::env::current_exe()?);
    let operator =
        Process::spawn(command.env(ROLE, name), world.cluster.dir().join("operator.log"))?;
    let phases = async {
        let first =
            phase(Meter::default(), &proxy, &operator, world.until_all_are_served()).await?;
        let resting = async {
            tokio::time::sleep(idle).await;
            Ok(())
        };
        let idle = phase(Meter::start(&proxy, &operator)?, &proxy, &operator, resting).await?;
        let change =
            phase(Meter::start(&proxy, &operator)?, &proxy, &operator, world.change_one()).await?;
        anyhow::Ok([("first", first), ("idle", idle), ("change", change)])
    };
    let phases = tokio::select! {
        ended = world.end_jobs() => bail!("Jobs no longer end: {ended:?}"),
        phases = phases => phases.with_context(|| format!("{name}: {}", operator.log().unwrap_or_default()))?,
    };
    Ok(phases
        .map(|(phase, figures)| {
            Row::median(format!("{name}, {phase}"), "kube-tasks", size, vec![figures])
        })
        .into())
}

/// The clock stops with `work`, and the counts once the requests that follow it have died down.
async fn phase(
    meter: Meter,
    proxy: &Proxy,
    operator: &Process,
    work: impl Future<Output = Result<()>>,
) -> Result<Figures> {
    let began = Instant::now();
    work.await?;
    let (took, mut requests) = (began.elapsed(), None);
    while requests.replace(proxy.requests().len()) != Some(proxy.requests().len()) {
        tokio::time::sleep(QUIET).await;
    }
    Ok(meter.read(proxy, Usage::of(operator)?, took))
}
