use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube_tasks_testkit::{Cluster, Namespace, Process, Proxy};
use serde_json::json;

use super::receiver::Receiver;
use super::task::Draft;
use crate::harness::{Installed, example};

pub const PROGRAM: &str = "eirini-reporter";
/// Keeps delivered Jobs for the length of any test.
pub const KEEP: &str = "ttl_seconds: 3600";

/// A namespace in which the reporter is installed.
pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub namespace: Namespace,
    pub receiver: Receiver,
    pub kubeconfig: PathBuf,
}

impl<'a> Scene<'a> {
    pub async fn new() -> Self {
        Self::on(Cluster::shared().await.unwrap()).await
    }

    pub async fn on(cluster: &'a Cluster) -> Self {
        let namespace = cluster.namespace("eirini").await.unwrap();
        let kubeconfig = Installed::new(cluster, &namespace, PROGRAM).await.into_kubeconfig();
        Self { cluster, namespace, receiver: Receiver::start(None).await, kubeconfig }
    }

    pub fn new_path(&self) -> PathBuf {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        self.cluster.dir().join(format!("eirini-{}", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// With the rights of its service account. Only the file says which cluster and namespace.
    pub fn command(&self, settings: &str) -> Command {
        self.command_for(&self.kubeconfig, settings)
    }

    fn command_for(&self, kubeconfig: &Path, settings: &str) -> Command {
        let (file, namespace) = (self.new_path(), self.namespace.name());
        let place = format!("workloadsnamespace: {namespace}\nkube_config_path: {kubeconfig:?}");
        std::fs::write(&file, format!("{place}\n{settings}\n")).unwrap();
        let mut command = example(self.cluster, PROGRAM);
        command.env("KUBECONFIG", self.new_path()).arg("-c").arg(file);
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::spawn(command, self.new_path()).unwrap()
    }

    pub fn reporter(&self, settings: &str) -> Process {
        self.spawn(&mut self.command(&format!("cc_tls_disabled: true\n{settings}")))
    }

    pub fn reporter_behind(&self, proxy: &Proxy, settings: &str) -> Process {
        let settings = format!("cc_tls_disabled: true\n{settings}");
        self.spawn(&mut self.command_for(proxy.kubeconfig(), &settings))
    }

    /// A Job as Eirini makes it.
    pub fn task(&self, guid: &str) -> Draft {
        let labels = json!({"cloudfoundry.org/source_type": "TASK", "cloudfoundry.org/guid": guid});
        let callback = format!("{}/tasks/{guid}/completed?a=%20", self.receiver.url);
        let annotations = json!({
            "cloudfoundry.org/guid": guid,
            "cloudfoundry.org/completion_callback": callback,
            "cloudfoundry.org/opi-task-container-name": "opi-task",
        });
        let pod = json!({
            "restartPolicy": "Never",
            "containers": [{"name": "opi-task", "image": "task.invalid/task"}],
        });
        let template =
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod});
        let job = json!({
            "metadata": {"name": guid, "labels": labels, "annotations": annotations},
            "spec": {"parallelism": 1, "completions": 1, "backoffLimit": 0, "template": template},
        });
        Draft::new(&self.namespace, job)
    }

    /// Takes another task to its delivery, by when the reporter has seen all that came before.
    pub async fn catch_up(&self) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let guid = format!("later-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.task(&guid).finish(0).await;
        self.receiver.until(&guid, 1).await;
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = self.cluster.kubectl();
        let output = kubectl.args(["-n", self.namespace.name()]).args(arguments).output().await;
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}
