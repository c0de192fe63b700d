//! What the demo does, in order.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use etcd_operator::EtcdTask;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, CustomResourceExt};
use kube_tasks::{Phase, TaskStatus};
use kube_tasks_testkit::{Binary, Cluster, Namespace, Process, eventually};
use serde_json::json;
use tokio::time::Instant;

use crate::evidence::{Evidence, MemberEvidence};
use crate::screen::Screen;
use crate::{Flags, LocalEtcd, roles};

const TASK: &str = "defrag";
const BLOAT_MB: usize = 30;
/// Holds the task after its first member, so that the kill falls there however slow the machine.
const HOLD: &str = "1h";
/// Long enough to follow by eye.
const PACE: &str = "1s";
const PATIENCE: Duration = Duration::from_secs(60);

/// What still runs when the story is over. The cluster goes last.
pub struct Stage {
    _operator: Process,
    _etcd: LocalEtcd,
    pub namespace: Namespace,
    pub cluster: Cluster,
}

pub async fn play(screen: &mut Screen, flags: &Flags) -> Result<(Evidence, Stage)> {
    // A first download draws bars of its own, so it comes before ours.
    tokio::try_join!(
        Binary::Etcd.path(),
        Binary::ApiServer.path(),
        Binary::ControllerManager.path(),
        Binary::Kubectl.path()
    )?;

    screen.step("Starting a Kubernetes control plane");
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await?;
    cluster.install_crd(EtcdTask::crd()).await?;
    let namespace = cluster.namespace("demo").await?;
    let tasks = namespace.api::<EtcdTask>();

    screen.step("Starting three etcd members, each represented by a Pod");
    let etcd = LocalEtcd::start(&cluster, &namespace, "etcd").await?;

    screen.step(&format!("Bloating them with {BLOAT_MB} MB of overwritten values"));
    etcd.bloat(BLOAT_MB).await?;
    let (before, leader) = (etcd.sizes().await?, etcd.leader().await?);
    screen.add_members(&etcd, &before, leader);

    let first = roles::start(&cluster, roles::ETCD_OPERATOR)?;
    screen.step(&format!("Submitting a defrag task to the operator (pid {})", first.id()));
    submit(&tasks, HOLD).await?;
    let one_done = |status: &TaskStatus| status.counts.is_some_and(|counts| counts.succeeded > 0);
    follow(screen, &tasks, &etcd, &first, one_done).await?;

    screen.step(&format!("Killing the operator (pid {}) with SIGKILL", first.id()));
    let (signal, killed_at) = (first.kill()?.signal(), Timestamp::now());
    if flags.forget {
        screen.step("Replacing the task with one that remembers nothing");
        discard(&tasks).await?;
        submit(&tasks, PACE).await?;
    } else {
        screen.step(&format!("Shortening the task's pauseBetweenPods from {HOLD} to {PACE}"));
        edit(&tasks, json!({"spec": {"pauseBetweenPods": PACE}})).await?;
    }

    let second = roles::start(&cluster, roles::ETCD_OPERATOR)?;
    screen.step(&format!("Starting the operator again (pid {})", second.id()));
    let end = follow(screen, &tasks, &etcd, &second, |_| false).await?;

    let mut members = Vec::new();
    for (index, member) in etcd.members().iter().enumerate() {
        members.push(MemberEvidence {
            name: member.name().to_owned(),
            leader: index == leader,
            before: before[index],
            after: member.size().await?,
            runs: member.defrag_runs()?,
        });
    }
    let succeeded = end.phase == Some(Phase::Succeeded);
    let stage = Stage { _operator: second, _etcd: etcd, namespace, cluster };
    Ok((Evidence { members, killed_at, signal, succeeded }, stage))
}

async fn submit(tasks: &Api<EtcdTask>, pause: &str) -> Result<()> {
    let spec =
        json!({"cluster": "etcd", "jobs": [{"command": "defrag"}], "pauseBetweenPods": pause});
    let task = EtcdTask::new(TASK, serde_json::from_value(spec)?);
    tasks.create(&PostParams::default(), &task).await?;
    Ok(())
}

async fn edit(tasks: &Api<EtcdTask>, patch: serde_json::Value) -> Result<()> {
    tasks.patch(TASK, &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}

async fn discard(tasks: &Api<EtcdTask>) -> Result<()> {
    edit(tasks, json!({"metadata": {"finalizers": null}})).await?;
    tasks.delete(TASK, &Default::default()).await?;
    let gone = || async { tasks.get_opt(TASK).await.ok()?.is_none().then_some(()) };
    Ok(eventually("the task to go", gone).await?)
}

/// Shows the task's progress until it ends or its status is `enough`.
async fn follow(
    screen: &mut Screen,
    tasks: &Api<EtcdTask>,
    etcd: &LocalEtcd,
    operator: &Process,
    enough: impl Fn(&TaskStatus) -> bool,
) -> Result<TaskStatus> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let status = tasks.get(TASK).await.context("read the task")?.status.unwrap_or_default();
        screen.show_members(etcd).await?;
        screen.show_task(&status);
        if status.phase.is_some_and(Phase::is_final) || enough(&status) {
            return Ok(status);
        }
        if let Some(exit) = operator.try_wait()? {
            bail!("the operator ended with {exit}; its log:\n{}", operator.log()?);
        }
        if Instant::now() > deadline {
            bail!(
                "the task is stuck at {}; the operator's log:\n{}",
                json!(status),
                operator.log()?
            );
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
