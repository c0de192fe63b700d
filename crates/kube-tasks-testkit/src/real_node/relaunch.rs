//! Runs the calling test again inside the namespaces. A process with threads cannot enter them.

use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::cgroups::Cgroups;
use super::runtime::Runtime;
use super::{STATE, network, write};
use crate::endpoint::direct_command;
use crate::process::TempDir;
use crate::{Binary, Error, Process, Result};

/// Holds the name of this run in the inner process.
const RUN: &str = "KUBE_TASKS_REAL_NODE_RUN";

/// Proof that this process is the inner one.
pub(super) struct Inside {
    run: String,
}

impl Inside {
    pub(super) fn detect() -> Result<Option<Self>> {
        static USED: AtomicBool = AtomicBool::new(false);
        let Ok(run) = std::env::var(RUN) else { return Ok(None) };
        // A stray variable must never start a kubelet on the machine itself.
        if !Path::new(STATE).join(&run).is_file() {
            return Err(Error::real_node(format!("{RUN} is the testkit's own; unset it")));
        }
        if USED.swap(true, Ordering::Relaxed) {
            return Err(Error::real_node("a test can call `RealNode::run` only once"));
        }
        Ok(Some(Self { run }))
    }

    pub(super) fn report_success(&self) {
        println!("{}", receipt(&self.run));
    }
}

fn receipt(run: &str) -> String {
    format!("the body passed in {run}")
}

pub(super) async fn this_test() -> Result<()> {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    if !cfg!(target_os = "linux") || !rustix::process::geteuid().is_root() {
        return Err(Error::real_node("it needs Linux and root"));
    }
    let runtime = Runtime::find()?;
    // There is no network inside.
    futures::future::try_join_all(Binary::ALL.map(Binary::path)).await?;

    let dir = TempDir::new()?;
    let run = dir.path().file_name().unwrap_or_default().to_string_lossy();
    let cgroups = Cgroups::create(&run)?;
    write(&dir.path().join("cgroups"), cgroups.table())?;
    write(&dir.path().join("init.sh"), include_str!("init.sh"))?;

    let mut command = direct_command(&runtime.unshare);
    command
        .args(["--net", "--mount", "--pid", "--uts", "--ipc"])
        .args(["--fork", "--kill-child", "--mount-proc", "/bin/sh"])
        .arg(dir.path().join("init.sh"))
        .arg("join")
        .arg(std::env::current_exe().map_err(Error::io("find the test binary"))?)
        .args(["--exact", &test, "--include-ignored", "--nocapture"])
        .env(RUN, &*run)
        .env("TESTKIT_STATE", STATE)
        .env("TESTKIT_IP", &runtime.ip)
        .env("TESTKIT_UNSHARE", &runtime.unshare)
        .env("TESTKIT_BRIDGE", network::BRIDGE)
        .env("TESTKIT_ADDRESS", format!("{}/{}", network::NODE, network::PREFIX));
    let inner = dir.spawn(&mut command, "test.log")?;
    let status = relay_output(&inner).await?;
    judge(&test, status, inner.log()?.contains(&receipt(&run)))
}

/// Prints through the test harness, which shows it on failure or with `--nocapture`.
async fn relay_output(inner: &Process) -> Result<ExitStatus> {
    let mut printed = 0;
    loop {
        let status = inner.try_wait()?;
        let log = inner.log()?;
        let lines = log.split_inclusive('\n').skip(printed);
        for line in lines.filter(|line| status.is_some() || line.ends_with('\n')) {
            println!("| {}", line.trim_end());
            printed += 1;
        }
        if let Some(status) = status {
            return Ok(status);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// The harness also exits with 0 when its filter matches no test.
fn judge(test: &str, status: ExitStatus, receipt: bool) -> Result<()> {
    let problem = match (status.success(), receipt) {
        (true, true) => return Ok(()),
        (true, false) => format!(
            "the body of `{test}` did not run to its end; call `RealNode::run` on the test's own \
             thread, and return its result"
        ),
        (false, _) => format!("`{test}` ended with {status}; its output is marked with |"),
    };
    Err(Error::real_node(problem))
}
