use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use kube_tasks_testkit::{Cluster, Namespace, Process};

/// An example's binary, installed in one namespace from its own manifests.
pub struct Installed {
    cluster: &'static Cluster,
    program: &'static str,
    namespace: String,
    kubeconfig: PathBuf,
}

/// The command that runs an example's `main`.
pub fn example(cluster: &Cluster, program: &str) -> Command {
    let mut command = cluster.command(env!("CARGO_BIN_EXE_example"));
    command.env("EXAMPLE", program);
    command
}

impl Installed {
    pub async fn new(
        cluster: &'static Cluster,
        namespace: &Namespace,
        program: &'static str,
    ) -> Self {
        let namespace = namespace.name().to_owned();
        let mut manifests = example(cluster, program);
        manifests.args(["manifests", "-n", &namespace, "--install-namespace", &namespace]);
        let mut manifests = manifests.stdout(Stdio::piped()).spawn().unwrap();
        let mut apply = cluster.kubectl();
        apply.args(["apply", "-f", "-"]).stdin(manifests.stdout.take().unwrap());
        let applied = apply.stdout(Stdio::null()).status().await.unwrap();
        assert!(applied.success() && manifests.wait().unwrap().success());
        let kubeconfig = cluster.service_account_kubeconfig(&namespace, program).await.unwrap();
        Self { cluster, program, namespace, kubeconfig }
    }

    /// Runs it with exactly the rights of its service account.
    pub fn spawn(&self) -> Process {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let log = format!("{}-{}.log", self.namespace, RUNS.fetch_add(1, Ordering::Relaxed));
        let mut command = example(self.cluster, self.program);
        command.env("KUBECONFIG", &self.kubeconfig).args(["-n", &self.namespace]);
        Process::spawn(&mut command, self.cluster.dir().join(log)).unwrap()
    }
}
