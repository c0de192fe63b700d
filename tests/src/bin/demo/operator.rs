//! The operator's process. `cargo run` builds only this binary, so it plays that part too.

use anyhow::Result;
use kube_tasks_testkit::{Cluster, Process};

/// Not a flag, because the operator reads the command line itself.
const ROLE: &str = "KUBE_TASKS_DEMO_OPERATOR";

pub fn is_this_process() -> bool {
    std::env::var_os(ROLE).is_some()
}

pub fn start(cluster: &Cluster) -> Result<Process> {
    let mut command = cluster.command(std::env::current_exe()?);
    // Otherwise the second process would wait out the Lease of the one that was killed.
    command.env(ROLE, "1").arg("--leader-election=false");
    Ok(Process::spawn(&mut command, cluster.dir().join("operator.log"))?)
}
