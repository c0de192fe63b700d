//! Runs this test binary again as a process that starts a cluster, and ends it in several ways.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, fs};

use anyhow::Result;
use kube_tasks_testkit::{Binary, Cluster, Process, Signal, eventually};

#[tokio::test]
#[ignore = "the other tests here run it as a process of its own"]
async fn doomed() -> Result<()> {
    let Ok(fate) = env::var("FATE") else { return Ok(()) };
    let cluster = Cluster::shared().await?;
    cluster.namespace("doomed").await?;
    // A frozen process with a child of its own, never dropped.
    let frozen = Process::spawn(
        Command::new("sh").args(["-c", "sleep 600 & wait"]),
        cluster.dir().join("sh.log"),
    )?;
    frozen.signal(Signal::Stop)?;
    std::mem::forget(frozen);
    println!("cluster is up");
    match fate.as_str() {
        "panic" => panic!("as planned"),
        _ => std::future::pending().await,
    }
}

/// The live processes that inherited this `TMPDIR`.
pub(crate) fn descendants(tmp: &Path) -> usize {
    let mark = format!("TMPDIR={}\0", tmp.display());
    let environments = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("environ"));
    environments
        .flat_map(fs::read)
        .filter(|bytes| String::from_utf8_lossy(bytes).contains(&mark))
        .count()
}

async fn leaves_nothing(fate: &str) -> Result<ExitStatus> {
    // Any download happens here, with no deadline.
    tokio::try_join!(Binary::Etcd.path(), Binary::ApiServer.path(), Binary::Kubectl.path())?;
    let (tmp, log) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
    let mut command = Command::new(env::current_exe()?);
    command.args(["--exact", "leftovers::doomed", "--ignored", "--nocapture"]);
    command.env("FATE", fate).env("TMPDIR", tmp.path());
    // The cluster must start whatever these say.
    command
        .env("HTTPS_PROXY", "not a URL")
        .env("KUBECONFIG", "/no/such/file")
        .env("ETCD_DATA_DIR", "/no/such/dir");
    let test = Process::spawn(&mut command, &log)?;
    let up = eventually("its cluster", || async {
        test.log().ok().filter(|log| log.contains("cluster is up"))
    })
    .await;
    assert!(up.is_ok(), "{}", test.log()?);

    if fate != "panic" {
        assert!(descendants(tmp.path()) >= 5);
        assert_eq!(tmp.path().read_dir()?.count(), 1);
    }
    match fate {
        "interrupt" => test.signal(Signal::Int)?,
        "kill" => drop(test.kill()?),
        _ => {}
    }
    let status = eventually("its end", || async { test.try_wait().ok()? }).await?;
    eventually("its processes to end", || async { (descendants(tmp.path()) == 0).then_some(()) })
        .await?;
    assert_eq!(tmp.path().read_dir()?.count(), 0);
    Ok(status)
}

#[tokio::test]
async fn after_a_panic() -> Result<()> {
    assert_eq!(leaves_nothing("panic").await?.code(), Some(101));
    Ok(())
}

#[tokio::test]
async fn after_ctrl_c() -> Result<()> {
    // A shell's background jobs ignore SIGINT, and pass that on.
    let status = fs::read_to_string("/proc/self/status")?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or("0");
    if u64::from_str_radix(ignored.trim(), 16)? & 0b10 != 0 {
        eprintln!("skipped: SIGINT is ignored here");
        return Ok(());
    }
    assert_eq!(leaves_nothing("interrupt").await?.signal(), Some(2));
    Ok(())
}

#[tokio::test]
async fn after_sigkill() -> Result<()> {
    assert_eq!(leaves_nothing("kill").await?.signal(), Some(9));
    Ok(())
}
