//! One command of the plugin, behind a proxy of its own, while the operator works.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::api::DynamicObject;
use kube_tasks_testkit::{Process, eventually_within};
use kube_tasks_tests::Usage;

use crate::case::{Case, FEATURES, PAUSE, PORT, Verb, set_name};
use crate::contender::{Contender, PLUGIN};
use crate::fleet::{Fleet, target_name};
use crate::meter::{Figures, Meter};
use crate::trial::{self, SILENCE};

/// The name that [`trial::complete`] gives its first task.
const TASK: &str = "task-0000";
/// A process that has ended no longer tells what it has used, so it is asked this often.
const SAMPLING: Duration = Duration::from_millis(5);

pub async fn measure(case: &Case, verb: Verb, fleet: &Fleet, ours: &Contender) -> Result<Figures> {
    let (targets, pods) = ([target_name(0)], case.pods_per_target());
    let (set, working) = (set_name(&targets[0]), trial::complete(fleet, case, &targets));
    let (pod, all) = (format!("{set}-{}", pods / 2), format!("{pods}/{pods}"));
    let call = async |line: String, proof: &str, times: usize| {
        let (figures, printed) = call(fleet, ours, &line).await?;
        ensure!(printed.matches(proof).count() >= times, "`{line}` has printed:\n{printed}");
        Ok(figures)
    };
    let (line, proof, times) = match verb {
        Verb::List => return call("list".into(), "finished-", case.finished).await,
        Verb::Run => {
            let line = format!(
                "run sts/{set} --name {TASK} --http {PORT}{FEATURES} --pause-between-pods {PAUSE}"
            );
            let figures = call(line, "cassandra_version", pods).await?;
            fleet.tasks.delete(TASK, &Default::default()).await?;
            until(fleet, Option::is_none).await?;
            return Ok(figures);
        }
        Verb::Describe => {
            working.await?;
            return call(format!("describe {TASK}"), "Succeeded", 1).await;
        }
        Verb::Watch => (format!("watch {TASK}"), all.as_str(), 1),
        Verb::Logs => (format!("logs -f {TASK}"), "cassandra_version", pods),
        Verb::LogsOfOne => (format!("logs -f {TASK} {pod}"), "cassandra_version", 1),
    };
    let following = async {
        until(fleet, Option::is_some).await?;
        call(line, proof, times).await
    };
    Ok(tokio::try_join!(working, following)?.1)
}

async fn until(fleet: &Fleet, holds: fn(&Option<DynamicObject>) -> bool) -> Result<()> {
    let look = || async { holds(&fleet.tasks.get_opt(TASK).await.ok()?).then_some(()) };
    Ok(eventually_within(SILENCE, "the task to come or go", look).await?)
}

/// Also returns what the plugin has printed.
async fn call(fleet: &Fleet, ours: &Contender, line: &str) -> Result<(Figures, String)> {
    let proxy = fleet.cluster.proxy().await?;
    let mut command = proxy.command(ours.program.with_file_name(PLUGIN));
    let log = fleet.cluster.dir().join(format!("plugin-{}.log", fastrand::u64(..)));
    let (began, plugin) = (Instant::now(), Process::spawn(command.args(line.split(' ')), &log)?);
    let mut usage = Usage::of(&plugin)?;
    let exit = loop {
        usage = Usage::of(&plugin).unwrap_or(usage);
        match plugin.try_wait()? {
            Some(exit) => break exit,
            None => tokio::time::sleep(SAMPLING).await,
        }
    };
    let (figures, printed) = (Meter::default().read(&proxy, usage, began.elapsed()), plugin.log()?);
    ensure!(exit.success(), "`{line}` has failed:\n{printed}");
    Ok((figures, printed))
}
