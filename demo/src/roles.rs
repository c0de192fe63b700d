//! The other programs. `cargo run` builds only this binary, so it plays their parts too, under
//! their names.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use kube_tasks_testkit::{Cluster, Process};

pub const ETCD_OPERATOR: &str = "etcd-operator";
pub const PODTASK_OPERATOR: &str = "podtask-operator";
pub const PLUGIN: &str = "kubectl-task";

/// Runs the program that this process is named after, if any.
pub fn play() -> Option<ExitCode> {
    match Path::new(&std::env::args_os().next()?).file_name()?.to_str()? {
        ETCD_OPERATOR => Some(etcd_operator::main()),
        PODTASK_OPERATOR => Some(kube_tasks_cli::podtask_operator()),
        PLUGIN => Some(kube_tasks_cli::kubectl_task()),
        _ => None,
    }
}

pub fn bin(cluster: &Cluster) -> PathBuf {
    cluster.dir().join("bin")
}

/// Puts `program` into [`bin`] as `name`.
pub fn link(cluster: &Cluster, name: &str, program: &Path) -> Result<PathBuf> {
    let link = bin(cluster).join(name);
    if !link.is_symlink() {
        std::fs::create_dir_all(bin(cluster))?;
        std::os::unix::fs::symlink(program, &link)?;
    }
    Ok(link)
}

pub fn install(cluster: &Cluster, role: &str) -> Result<PathBuf> {
    link(cluster, role, &std::env::current_exe()?)
}

pub fn start(cluster: &Cluster, operator: &str) -> Result<Process> {
    let mut command = cluster.command(install(cluster, operator)?);
    // Otherwise a second process would wait out the Lease of one that was killed.
    command.arg("--leader-election=false");
    Ok(Process::spawn(&mut command, cluster.dir().join(format!("{operator}.log")))?)
}
