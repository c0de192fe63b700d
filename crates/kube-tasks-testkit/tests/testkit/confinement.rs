//! The real node leaves the machine as it was, and a test on it cannot pass without running.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use kube_tasks_testkit::{Binary, Process, RealNode, eventually};

use crate::leftovers::descendants;

#[tokio::test]
#[ignore = "the other tests here run it as a process of its own"]
async fn doomed() -> Result<()> {
    let Ok(fate) = env::var("FATE") else { return Ok(()) };
    RealNode::run(async |node| {
        node.cluster().namespace("doomed").await?.stateful_set("db", 1).create().await?;
        println!("pod is up");
        let gate = PathBuf::from(fate);
        eventually("the gate to open", || async { gate.exists().then_some(()) }).await?;
        bail!("as planned")
    })
    .await
}

fn doomed_command() -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["--exact", "confinement::doomed", "--ignored", "--nocapture"]);
    Ok(command)
}

/// What the kubelet, containerd and CNI would change if they were not confined.
fn machine() -> Result<String> {
    let script = "cat /proc/mounts; ls /sys/class/net; cd /proc/sys; \
        cat kernel/hostname kernel/panic kernel/panic_on_oops vm/overcommit_memory net/ipv4/ip_forward; \
        ls -d /run/testkit /run/containerd /run/netns /var/lib/kubelet /var/lib/cni /var/log/pods \
        /opt/containerd /etc/cni /usr/libexec/kubernetes /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io";
    Ok(String::from_utf8(Command::new("sh").args(["-c", script]).output()?.stdout)?)
}

/// The cgroups of this run, and how many processes are in one of them, containers included.
fn cgroups_and_members(run: &str) -> Result<(usize, usize)> {
    let pattern = format!("*/{run}*");
    let found =
        Command::new("find").args(["/sys/fs/cgroup", "-type", "d", "-path", &pattern]).output()?;
    let members = fs::read_dir("/proc")?
        .flatten()
        .flat_map(|entry| fs::read_to_string(entry.path().join("cgroup")))
        .filter(|groups| groups.contains(run));
    Ok((String::from_utf8(found.stdout)?.lines().count(), members.count()))
}

async fn leaves_nothing(
    end: impl FnOnce(&Process, &Path) -> Result<()>,
) -> Result<(ExitStatus, String)> {
    // Any download happens here, with no deadline.
    let binaries = [Binary::Etcd, Binary::Scheduler, Binary::Kubectl, Binary::Kubelet];
    futures::future::try_join_all(binaries.map(Binary::path)).await?;
    let (before, tmp, files) = (machine()?, tempfile::tempdir()?, tempfile::tempdir()?);
    let gate = files.path().join("gate");
    let mut command = doomed_command()?;
    command.env("FATE", &gate).env("TMPDIR", tmp.path());
    let test = Process::spawn(&mut command, files.path().join("log"))?;
    let is_up = || test.log().is_ok_and(|log| log.contains("pod is up"));
    let settled = || async { is_up().then_some(()).or_else(|| test.try_wait().ok()?.map(drop)) };
    assert!(eventually("its pod", settled).await.is_ok() && is_up(), "{}", test.log()?);

    let run = tmp.path().read_dir()?.next().context("the run has no directory")??.file_name();
    let run = run.to_string_lossy();
    let (cgroups, members) = cgroups_and_members(&run)?;
    assert!(cgroups >= 3 && members >= 10, "{cgroups} cgroups, {members} processes");
    assert_eq!(machine()?, before);

    end(&test, &gate)?;
    let status = eventually("its end", || async { test.try_wait().ok()? }).await?;
    eventually("its processes and cgroups to go", || async {
        (descendants(tmp.path()) == 0 && cgroups_and_members(&run).ok()? == (0, 0)).then_some(())
    })
    .await?;
    assert_eq!(tmp.path().read_dir()?.count(), 0);
    assert_eq!(machine()?, before);
    Ok((status, test.log()?))
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_reports_a_failure_and_leaves_nothing() -> Result<()> {
    let (status, log) = leaves_nothing(|_, gate| Ok(fs::write(gate, "")?)).await?;
    assert_eq!(status.code(), Some(101));
    assert!(log.contains("| Error: as planned") && log.contains("pod/db-0"), "{log}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_leaves_nothing_after_sigkill() -> Result<()> {
    let (status, _) = leaves_nothing(|test, _| Ok(test.kill().map(drop)?)).await?;
    assert_eq!(status.code(), None);
    Ok(())
}

#[test]
#[ignore = "needs Linux and root"]
fn real_node_fails_if_the_body_never_ran() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let run = move || runtime.block_on(RealNode::run(async |_| anyhow::Ok(())));
    let outcome = std::thread::Builder::new().name("no_such_test".into()).spawn(run)?.join();
    let error = outcome.ok().and_then(Result::err).context("it passed")?;
    assert!(error.to_string().contains("`no_such_test` did not run"), "{error}");
    Ok(())
}
