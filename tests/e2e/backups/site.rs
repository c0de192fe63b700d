//! Real containers, the operator of PodTasks, and the plugin.

use std::path::PathBuf;

use kube_tasks_testkit::{Cluster, RealNode, eventually};

use crate::kubectl::plugin::{Plugin, Said};
use crate::podtask::scene::Scene;

pub struct Site<'a> {
    pub scene: Scene<&'a Cluster>,
    pub plugin: Plugin<'a>,
    /// For the pods' `/data`.
    pub data: PathBuf,
}

impl<'a> Site<'a> {
    pub async fn new(node: &'a RealNode) -> Self {
        let scene = Scene::on(node.cluster(), &["--allow-exec", "--allow-secrets"]).await;
        let plugin = Plugin::new(node.cluster(), &scene.namespace);
        Self { scene, plugin, data: node.cluster().dir().join("data") }
    }

    /// With the StatefulSet `db` of busybox.
    pub async fn with_pods(node: &'a RealNode, replicas: u16) -> Self {
        let site = Self::new(node).await;
        site.scene
            .namespace
            .stateful_set("db", replicas)
            .host_path(&site.data, "/data")
            .create()
            .await
            .unwrap();
        site
    }

    pub fn command(&self, line: &str, script: &str) -> std::process::Command {
        let mut command = self.plugin.command(&format!("{line} -- sh -c"));
        command.arg(script);
        command
    }

    pub async fn run(&self, line: &str, script: &str) -> Said {
        Said::by(self.command(line, script)).await
    }

    /// What `script` prints in `pod`, as kubectl sees it.
    pub async fn inside(&self, node: &RealNode, pod: &str, script: &str) -> String {
        let mut kubectl = node.cluster().kubectl();
        kubectl.args(["exec", "-n", self.scene.namespace.name(), pod, "--", "sh", "-c", script]);
        let output = kubectl.output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn noted(&self, file: &str) -> String {
        std::fs::read_to_string(self.data.join(file)).unwrap_or_default()
    }

    pub async fn until_noted(&self, file: &str) -> String {
        eventually(file, || async { Some(self.noted(file)).filter(|it| it.ends_with('\n')) })
            .await
            .unwrap()
    }

    pub fn touch(&self, file: &str) {
        std::fs::write(self.data.join(file), "").unwrap();
    }
}
